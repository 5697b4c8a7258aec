//! Decompressing all four of Kafka's codecs. A consumer cannot choose which of them it gets.

#[cfg(feature = "zstd")]
mod zstd_in_c;
#[cfg(any(test, not(feature = "zstd")))]
mod zstd_in_rust;

use std::io::Read;

use batchling::consumer::{CodecId, Flaw};

/// What the Java client puts before its snappy blocks. Two version numbers follow.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";

pub(super) fn decompress(codec: CodecId, packed: &[u8], limit: usize, plain: &mut Vec<u8>) -> Result<(), Flaw> {
    match codec {
        CodecId::Gzip => read_all(flate2::bufread::MultiGzDecoder::new(packed), limit, plain),
        CodecId::Lz4 => read_all(lz4_flex::frame::FrameDecoder::new(packed), limit, plain),
        #[cfg(feature = "zstd")]
        CodecId::Zstd => zstd_in_c::decompress(packed, limit, plain),
        #[cfg(not(feature = "zstd"))]
        CodecId::Zstd => zstd_in_rust::decompress(packed, limit, plain),
        CodecId::Snappy => {
            let Some(framed) = packed.strip_prefix(XERIAL_MAGIC) else { return snappy_block(packed, limit, plain) };
            let mut blocks = framed.get(8..).ok_or(Flaw::Malformed)?;
            while !blocks.is_empty() {
                let (len, rest) = blocks.split_first_chunk().ok_or(Flaw::Malformed)?;
                let (block, rest) = rest.split_at_checked(u32::from_be_bytes(*len) as usize).ok_or(Flaw::Malformed)?;
                snappy_block(block, limit, plain)?;
                blocks = rest;
            }
            Ok(())
        }
    }
}

fn read_all(decoder: impl Read, limit: usize, plain: &mut Vec<u8>) -> Result<(), Flaw> {
    decoder.take((limit - plain.len()) as u64 + 1).read_to_end(plain).map_err(malformed)?;
    if plain.len() > limit { Err(Flaw::ExpandsTooFar) } else { Ok(()) }
}

fn snappy_block(block: &[u8], limit: usize, plain: &mut Vec<u8>) -> Result<(), Flaw> {
    let (start, len) = (plain.len(), snap::raw::decompress_len(block).map_err(malformed)?);
    if len > limit - start {
        return Err(Flaw::ExpandsTooFar);
    }
    plain.resize(start + len, 0);
    snap::raw::Decoder::new().decompress(block, &mut plain[start..]).map(drop).map_err(malformed)
}

fn malformed<E>(_: E) -> Flaw {
    Flaw::Malformed
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn packed(codec: CodecId, plain: &[u8]) -> Vec<u8> {
        match codec {
            CodecId::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
                encoder.write_all(plain).unwrap();
                encoder.finish().unwrap()
            }
            CodecId::Lz4 => {
                let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
                encoder.write_all(plain).unwrap();
                encoder.finish().unwrap()
            }
            CodecId::Snappy => snap::raw::Encoder::new().compress_vec(plain).unwrap(),
            CodecId::Zstd => ruzstd::encoding::compress_to_vec(plain, ruzstd::encoding::CompressionLevel::Fastest),
        }
    }

    fn check(codec: CodecId, decompress: impl Fn(&[u8], usize, &mut Vec<u8>) -> Result<(), Flaw>) {
        let plain = b"a reading that repeats itself, ".repeat(1000);
        let (packed, mut out) = (packed(codec, &plain), Vec::new());
        assert_eq!(decompress(&packed, 1000, &mut out), Err(Flaw::ExpandsTooFar), "{codec}");
        assert!(out.len() <= 1001, "{codec}");
        let half = &packed[..packed.len() / 2];
        assert_eq!(decompress(half, 1 << 20, &mut Vec::new()), Err(Flaw::Malformed), "{codec}");
        let mut out = Vec::new();
        assert_eq!(decompress(&packed, plain.len(), &mut out), Ok(()), "{codec}");
        assert_eq!(out, plain, "{codec}");
    }

    #[test]
    fn every_codec_stops_at_the_cap_and_refuses_a_stream_that_is_cut_short() {
        for codec in [CodecId::Gzip, CodecId::Snappy, CodecId::Lz4, CodecId::Zstd] {
            check(codec, |packed, limit, plain| decompress(codec, packed, limit, plain));
        }
        check(CodecId::Zstd, zstd_in_rust::decompress);
    }
}
