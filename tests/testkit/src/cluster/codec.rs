//! Decompression that accepts the formats that Kafka's does.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use kafka_protocol::records::Compression;
use std::io::Read;

const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_HEADER_BYTES: usize = 16;
const LZ4_INDEPENDENT_BLOCKS: u8 = 0x20;

pub(crate) fn decompress(packed: &Bytes, codec: Compression) -> Result<Bytes> {
    match codec {
        Compression::None => Ok(packed.clone()),
        Compression::Gzip => read_all(flate2::read::MultiGzDecoder::new(&packed[..])),
        Compression::Snappy => snappy(packed),
        Compression::Lz4 => {
            let flags = packed.get(4).context("short lz4 frame")?;
            ensure!(flags & LZ4_INDEPENDENT_BLOCKS != 0, "linked lz4 blocks");
            read_all(lz4_flex::frame::FrameDecoder::new(&packed[..]))
        }
        Compression::Zstd => read_all(ruzstd::decoding::StreamingDecoder::new(&packed[..])?),
    }
}

fn read_all(mut reader: impl Read) -> Result<Bytes> {
    let mut plain = Vec::new();
    reader.read_to_end(&mut plain)?;
    Ok(plain.into())
}

/// Takes one raw block, or the chunks that the Java client writes.
fn snappy(packed: &[u8]) -> Result<Bytes> {
    let mut decoder = snap::raw::Decoder::new();
    if !packed.starts_with(XERIAL_MAGIC) {
        return Ok(decoder.decompress_vec(packed)?.into());
    }
    let mut plain = Vec::new();
    let mut chunks = packed.get(XERIAL_HEADER_BYTES..).context("short header")?;
    while let Some((length, rest)) = chunks.split_first_chunk() {
        let length = u32::from_be_bytes(*length) as usize;
        let (chunk, rest) = rest.split_at_checked(length).context("short chunk")?;
        plain.extend(decoder.decompress_vec(chunk)?);
        chunks = rest;
    }
    Ok(plain.into())
}
