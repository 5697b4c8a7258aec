//! Zstandard, with one context that serves every batch.

use batchling::{Bytes, Codec, Error};
use zstd::stream::raw::{CParameter, Encoder, InBuffer, Operation, OutBuffer};

/// A window of 1 MiB spans the largest batch that a broker takes by default. Every reader has to allocate as much.
const WINDOW_LOG: u32 = 20;

pub(super) struct Zstd(Encoder<'static>);

impl Zstd {
    pub fn new(level: Option<i32>) -> Result<Self, Error> {
        let level = level.unwrap_or(zstd::DEFAULT_COMPRESSION_LEVEL);
        if !zstd::compression_level_range().contains(&level) {
            return Err(Error::Config("zstd's compression level must be -131072 to 22"));
        }
        let mut encoder = Encoder::new(level).map_err(|_| Error::NoResources)?;
        encoder.set_parameter(CParameter::WindowLog(WINDOW_LOG)).map_err(|_| Error::NoResources)?;
        // The encoder allocates at its first input, so it gets one now. It is never told a batch's size, because it
        // would then allocate again.
        encoder.run_on_buffers(&[0], &mut []).map_err(|_| Error::NoResources)?;
        Ok(Self(encoder))
    }
}

impl Codec for Zstd {
    fn id(&self) -> u8 {
        4
    }

    fn compress(&mut self, records: Bytes<'_>, output: &mut [u8]) -> Option<usize> {
        self.0.reinit().ok()?;
        let mut output = OutBuffer::around(output);
        for chunk in records.chunks() {
            let mut input = InBuffer::around(chunk);
            while input.pos() < chunk.len() {
                self.0.run(&mut input, &mut output).ok().filter(|_| output.pos() < output.capacity())?;
            }
        }
        let unwritten = self.0.finish(&mut output, true).ok()?;
        (unwritten == 0).then(|| output.pos())
    }
}
