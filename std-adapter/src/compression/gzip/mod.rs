//! The gzip container, around a deflate stream.

mod deflate;

use batchling::{Bytes, Codec, Error};
use flate2::Compression;

use deflate::Deflater;

use crate::reactor::no_resources;

/// The magic number; deflate; no flags, time or hints; an unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

/// On JSON, the usual 6 takes 70% more CPU to save 3% of the bytes.
const DEFAULT_LEVEL: u32 = 4;

pub(super) struct Gzip(Deflater);

impl Gzip {
    pub fn new(level: Option<i32>) -> Result<Self, Error> {
        let level = match level {
            None => Compression::new(DEFAULT_LEVEL),
            Some(level @ 1..=9) => Compression::new(level as u32),
            Some(_) => return Err(Error::Config("gzip's compression level must be 1 to 9")),
        };
        Deflater::new(level).map(Self).map_err(no_resources)
    }
}

impl Codec for Gzip {
    fn id(&self) -> u8 {
        1
    }

    fn compress(&mut self, records: Bytes<'_>, output: &mut [u8]) -> Option<usize> {
        let (header, body) = output.split_first_chunk_mut()?;
        *header = HEADER;
        let len = self.0.deflate(records, body)?;
        let mut crc = crc32fast::Hasher::new();
        records.chunks().for_each(|chunk| crc.update(chunk));
        let trailer = [crc.finalize(), records.len() as u32].map(u32::to_le_bytes);
        let trailer = trailer.as_flattened();
        body.get_mut(len..len + trailer.len())?.copy_from_slice(trailer);
        Some(HEADER.len() + len + trailer.len())
    }
}
