//! The headers of a stored batch's records. `kafka-protocol` keeps headers in a map, which loses a repeated name.

use super::codec::decompress;
use bytes::Bytes;
use kafka_protocol::records::Compression;

const CODEC_AT: usize = 22;
const RECORDS_AT: usize = 61;

type Headers = Vec<(String, Option<Vec<u8>>)>;

/// The headers of each record of `batch`. Those of a batch that a test has corrupted may be cut short.
pub(super) fn of_each_record(batch: &Bytes) -> Vec<Headers> {
    use Compression::*;
    let codec = [None, Gzip, Snappy, Lz4, Zstd][usize::from(batch[CODEC_AT] & 7)];
    let plain = decompress(&batch.slice(RECORDS_AT..), codec).expect("checked before it was stored");
    let mut records = Fields(&plain);
    std::iter::from_fn(|| Some(Fields(records.bytes()??).headers().unwrap_or_default())).collect()
}

/// What is left to read.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    /// Reads a whole record.
    fn headers(mut self) -> Option<Headers> {
        let _attributes = self.0.split_off_first()?;
        let _time_and_offset = (self.varint()?, self.varint()?);
        let _key_and_value = (self.bytes()?, self.bytes()?);
        let count = self.varint()?;
        let header = |_| Some((String::from_utf8_lossy(self.bytes()??).into_owned(), self.bytes()?.map(Vec::from)));
        Some((0..count).map_while(header).collect())
    }

    /// Bytes that follow their length, or null.
    fn bytes(&mut self) -> Option<Option<&'a [u8]>> {
        match usize::try_from(self.varint()?) {
            Ok(len) => self.0.split_off(..len).map(Some),
            Err(_) => Some(None),
        }
    }

    fn varint(&mut self) -> Option<i64> {
        let last = self.0.iter().position(|byte| byte & 0x80 == 0)?;
        let zigzag = self.0.split_off(..=last)?.iter().rev().fold(0_u64, |sum, byte| sum << 7 | u64::from(byte & 0x7f));
        Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }
}
