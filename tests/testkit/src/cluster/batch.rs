//! The checks that a broker makes on a record batch by itself.

use super::codec::decompress;
use anyhow::{Error, Result, anyhow, ensure};
use bytes::{Buf, Bytes};
use kafka_protocol::{
    ResponseError,
    records::{BatchDecodeInfo, Record, RecordBatchDecoder, TimestampType},
};

const LAST_OFFSET_DELTA_AT: usize = 23;

/// A well-formed batch.
pub(crate) struct Decoded {
    pub header: BatchDecodeInfo,
    pub records: Vec<Record>,
    pub bytes: Bytes,
}

impl Decoded {
    /// Decodes a partition's part of a Produce request, or gives the broker's answer and the reason.
    pub fn new(bytes: Bytes) -> Result<Self, (ResponseError, Error)> {
        let headers = RecordBatchDecoder::decode_batch_info(&mut bytes.clone())
            .map_err(|why| (ResponseError::CorruptMessage, why))?;
        <[_; 1]>::try_from(headers)
            .map_err(|all| anyhow!("{} v2 batches for one partition", all.len()))
            .and_then(|[header]| Self::validate(header, bytes))
            .map_err(|why| (ResponseError::InvalidRecord, why))
    }

    fn validate(header: BatchDecodeInfo, bytes: Bytes) -> Result<Self> {
        let count = header.record_count;
        let unpack = |packed: &mut Bytes, codec| {
            let plain = decompress(packed, codec)?;
            ensure!(holds_exactly(&plain, count), "not {count} whole records");
            Ok(plain)
        };
        let mut rest = bytes.clone();
        let set = RecordBatchDecoder::decode_with_custom_compression(&mut rest, Some(unpack))?;
        let last_delta = (&bytes[LAST_OFFSET_DELTA_AT..]).get_i32();
        let offsets = set.records.iter().map(|record| record.offset);

        ensure!(rest.is_empty(), "bytes after the batch");
        ensure!(count > 0, "no records");
        ensure!(last_delta == count - 1, "wrong last offset delta");
        ensure!(offsets.eq(0..count.into()), "offsets do not count from 0");
        ensure!(!header.control, "a control batch");
        ensure!(header.timestamp_type == TimestampType::Creation, "marked as stamped by the broker");
        ensure!(
            header.producer_id < 0 || (header.base_sequence >= 0 && header.producer_epoch >= 0),
            "a negative sequence or epoch"
        );
        Ok(Self { header, records: set.records, bytes })
    }

    /// The broker works this out from the records, whatever the header says.
    pub fn max_timestamp(&self) -> i64 {
        let timestamps = self.records.iter().map(|record| record.timestamp);
        timestamps.max().unwrap_or(-1)
    }
}

/// The decoder ignores whatever follows the last record, which a broker does not.
fn holds_exactly(mut plain: &[u8], count: i32) -> bool {
    for _ in 0..count {
        let Some(last) = plain.iter().take(5).position(|byte| byte & 0x80 == 0) else {
            return false;
        };
        let groups = plain[..=last].iter().rev();
        let zigzag = groups.fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f));
        let Some(rest) = plain.get(last + 1 + zigzag / 2..) else {
            return false;
        };
        plain = rest;
    }
    plain.is_empty()
}
