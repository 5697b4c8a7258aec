//! Choosing a codec.

#[cfg(feature = "gzip")]
mod gzip;
#[cfg(feature = "snappy")]
mod snappy;
#[cfg(feature = "zstd")]
mod zstd;

use batchling::{Codec, Error};

/// A compression format. Each is behind the feature of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Batches go as they are.
    None,
    /// The slowest, and the only one that Azure Event Hubs takes. Levels are 1 to 9, and 4 by default.
    #[cfg(feature = "gzip")]
    Gzip,
    /// Much like lz4. It has no levels.
    #[cfg(feature = "snappy")]
    Snappy,
    /// The fastest. It has no levels.
    #[cfg(feature = "lz4")]
    Lz4,
    /// The smallest output. Levels are -131,072 to 22, and 3 by default. It compiles C.
    #[cfg(feature = "zstd")]
    Zstd,
}

impl Compression {
    pub(crate) fn codec(self, level: Option<i32>) -> Result<Option<Box<dyn Codec>>, Error> {
        match (self, level) {
            (Self::None, _) => Ok(None),
            #[cfg(feature = "gzip")]
            (Self::Gzip, _) => Ok(Some(Box::new(gzip::Gzip::new(level)?))),
            #[cfg(feature = "snappy")]
            (Self::Snappy, _) => Ok(Some(Box::new(snappy::Snappy::new()))),
            #[cfg(feature = "lz4")]
            (Self::Lz4, _) => Ok(Some(batchling::Lz4::boxed())),
            #[cfg(feature = "zstd")]
            (Self::Zstd, _) => Ok(Some(Box::new(zstd::Zstd::new(level)?))),
        }
    }
}
