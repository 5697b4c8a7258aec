//! Reading zstd without C.

use batchling::consumer::Flaw;
use ruzstd::decoding::StreamingDecoder;

use super::{malformed, read_all};

pub fn decompress(mut packed: &[u8], limit: usize, plain: &mut Vec<u8>) -> Result<(), Flaw> {
    while !packed.is_empty() {
        read_all(StreamingDecoder::new(&mut packed).map_err(malformed)?, limit, plain)?;
    }
    Ok(())
}
