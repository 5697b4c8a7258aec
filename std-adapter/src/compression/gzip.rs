//! The gzip container, around one deflate state that serves every batch.

use batchling::{Bytes, Codec, Error};
use flate2::{Compress, Compression, FlushCompress, Status};

/// The magic number; deflate; no flags, time or hints; an unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

/// On JSON, the usual 6 takes 70% more CPU to save 3% of the bytes.
const DEFAULT_LEVEL: u32 = 4;

pub(super) struct Gzip(Compress);

impl Gzip {
    pub fn new(level: Option<i32>) -> Result<Self, Error> {
        let level = match level {
            None => Compression::new(DEFAULT_LEVEL),
            Some(level @ 1..=9) => Compression::new(level as u32),
            Some(_) => return Err(Error::Config("gzip's compression level must be 1 to 9")),
        };
        Ok(Self(Compress::new(level, false)))
    }

    fn deflate(&mut self, input: &[u8], output: &mut [u8], flush: FlushCompress) -> Option<Status> {
        self.0.compress(input, output.get_mut(self.0.total_out() as usize..)?, flush).ok()
    }
}

impl Codec for Gzip {
    fn id(&self) -> u8 {
        1
    }

    fn compress(&mut self, records: Bytes<'_>, output: &mut [u8]) -> Option<usize> {
        let (header, body) = output.split_first_chunk_mut()?;
        *header = HEADER;
        self.0.reset();
        let mut crc = crc32fast::Hasher::new();
        for chunk in records.chunks() {
            crc.update(chunk);
            self.deflate(chunk, body, FlushCompress::None)?;
        }
        // Deflate leaves input behind only when the output is full, and then it cannot finish either.
        let finished = self.deflate(&[], body, FlushCompress::Finish)? == Status::StreamEnd;
        (finished && self.0.total_in() == records.len() as u64).then_some(())?;
        let (len, trailer) =
            (self.0.total_out() as usize, [crc.finalize(), records.len() as u32].map(u32::to_le_bytes));
        let trailer = trailer.as_flattened();
        body.get_mut(len..len + trailer.len())?.copy_from_slice(trailer);
        Some(HEADER.len() + len + trailer.len())
    }
}
