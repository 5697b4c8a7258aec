//! Snappy in xerial's framing, as the Java client writes it. Snappy's own stream format would not be understood.

use batchling::{Bytes, Codec};

/// The magic number, the version, and the oldest version that can read it.
const HEADER: [u8; 16] = *b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";

/// Snappy looks no further than this for repeats.
const BLOCK: usize = 1 << 16;

pub(super) struct Snappy {
    encoder: snap::raw::Encoder,
    block: Vec<u8>,
}

impl Snappy {
    pub fn new() -> Self {
        let (mut encoder, block) = (snap::raw::Encoder::new(), vec![0; BLOCK]);
        // The encoder allocates its table when it first meets a large block.
        _ = encoder.compress_vec(&block);
        Self { encoder, block }
    }
}

impl Codec for Snappy {
    fn id(&self) -> u8 {
        2
    }

    fn compress(&mut self, mut records: Bytes<'_>, output: &mut [u8]) -> Option<usize> {
        *output.first_chunk_mut()? = HEADER;
        let mut end = HEADER.len();
        while let block @ [_, ..] = records.read(&mut self.block) {
            let (length, body) = output[end..].split_first_chunk_mut()?;
            let len = self.encoder.compress(block, body).ok()?;
            *length = (len as u32).to_be_bytes();
            end += length.len() + len;
        }
        Some(end)
    }
}
