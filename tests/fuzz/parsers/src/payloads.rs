//! What a record's writer chooses, and no broker checks.

#[path = "../../../../std-adapter/src/consumer/decompress/mod.rs"]
mod adapter;

use batchling::consumer::{CodecId, Flaw};
use batchling::schema;

/// An input's first byte is a place in this list, or [`FRAMED`].
pub const CODECS: [CodecId; 4] = [CodecId::Gzip, CodecId::Snappy, CodecId::Lz4, CodecId::Zstd];
/// The input is a value in a schema registry's framing.
pub const FRAMED: u8 = CODECS.len() as u8;
const LIMIT: usize = 4096;

/// Decompresses an input, which must stop at the limit, or takes its framing off.
pub fn read(input: &[u8]) {
    let Some((&kind, bytes)) = input.split_first() else { return };
    let Some(&codec) = CODECS.get(usize::from(kind % (FRAMED + 1))) else { return read_framing(bytes) };
    let mut plain = Vec::new();
    let result = decompress(codec, bytes, LIMIT, &mut plain);
    assert!(plain.len() <= LIMIT + usize::from(result.is_err()), "{} bytes came out", plain.len());
}

fn read_framing(bytes: &[u8]) {
    let Ok((id, body)) = schema::read(bytes) else { return };
    assert_eq!([&schema::prefix(id), body].concat(), bytes);
    if let Ok((same_id, indexes, message)) = schema::read_protobuf(bytes) {
        assert!(same_id == id && body.ends_with(message));
        assert!((1..=body.len() - message.len()).contains(&indexes.count()), "each index takes a byte or more");
    }
}

pub(crate) fn decompress(codec: CodecId, packed: &[u8], limit: usize, plain: &mut Vec<u8>) -> Result<(), Flaw> {
    adapter::decompress(codec, packed, limit, plain)
}
