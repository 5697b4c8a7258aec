//! What is checked of each batch: its framing, its CRC-32C and its sequence.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use bytes::Buf;
use crc_fast::{CrcAlgorithm::Crc32Iscsi, checksum};

const HEADER_BYTES: usize = 61;
const CODEC_BITS: i16 = 7;
const NOT_IDEMPOTENT: i64 = -1;

/// One partition, without its records.
#[derive(Clone, Default)]
pub struct Log {
    end_offset: i64,
    bytes: i64,
    /// By producer id and epoch.
    next_sequences: BTreeMap<(i64, i16), i32>,
}

impl Log {
    pub fn end_offset(&self) -> i64 {
        self.end_offset
    }

    /// The size of its batches, as they were sent.
    pub fn bytes(&self) -> i64 {
        self.bytes
    }

    /// Nothing here makes a client retry, so a repeat is refused like a gap.
    pub fn append(&mut self, mut batch: &[u8]) -> Result<()> {
        ensure!(batch.len() >= HEADER_BYTES, "a batch of {} bytes", batch.len());
        let bytes = batch.len() as i64;
        let (_base_offset, length) = (batch.get_i64(), batch.get_u32());
        ensure!(length as usize == batch.len(), "a batch whose length is wrong");
        let (_leader_epoch, magic, crc) = (batch.get_i32(), batch.get_u8(), batch.get_u32());
        ensure!(magic == 2, "a batch in format {magic}");
        ensure!(checksum(Crc32Iscsi, batch) == u64::from(crc), "a batch whose CRC is wrong");

        let (attributes, last_offset_delta, _timestamps) = (batch.get_i16(), batch.get_i32(), batch.get_u128());
        let (producer, sequence, count) = ((batch.get_i64(), batch.get_i16()), batch.get_i32(), batch.get_i32());
        ensure!(count > 0 && count - 1 == last_offset_delta, "{count} records, the last at {last_offset_delta}");
        if attributes & CODEC_BITS == 0 {
            (0..count).try_for_each(|_| skip_record(&mut batch))?;
            ensure!(batch.is_empty(), "{} bytes after the last record", batch.len());
        }
        if producer.0 != NOT_IDEMPOTENT {
            let next = self.next_sequences.entry(producer).or_default();
            ensure!(sequence == *next, "sequence {sequence} where {next} was due");
            *next = sequence.wrapping_add(count) & i32::MAX;
        }
        self.end_offset += i64::from(count);
        self.bytes += bytes;
        Ok(())
    }
}

fn skip_record(records: &mut &[u8]) -> Result<()> {
    let mut zigzag = 0;
    for shift in [0, 7, 14, 21] {
        let byte = records.try_get_u8()?;
        zigzag |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return records.split_off(..zigzag / 2).map(drop).context("a record that runs past its batch");
        }
    }
    bail!("a record that is longer than any request")
}

#[cfg(test)]
mod tests {
    use bytes::BufMut;

    use super::*;

    /// No key, and the value `v`.
    const RECORD: &[u8] = &[14, 0, 0, 0, 1, 2, b'v', 0];

    fn batch(sequence: i32, records: &[u8]) -> Vec<u8> {
        let checked = [&[0; 32][..], &sequence.to_be_bytes(), &1_i32.to_be_bytes(), records].concat();
        let mut batch = vec![0; 8];
        batch.put_u32(checked.len() as u32 + 9);
        batch.put_slice(&[0, 0, 0, 0, 2]);
        batch.put_u32(checksum(Crc32Iscsi, &checked) as u32);
        [batch, checked].concat()
    }

    #[test]
    fn only_whole_batches_in_sequence_are_counted() {
        let mut log = Log::default();
        log.append(&batch(0, RECORD)).unwrap();
        let mut damaged = batch(1, RECORD);
        damaged[HEADER_BYTES + 6] = b'w';
        for (batch, refusal) in [
            (batch(0, RECORD), "sequence 0 where 1 was due"),
            (batch(2, RECORD), "sequence 2 where 1 was due"),
            (damaged, "a batch whose CRC is wrong"),
            (batch(1, &RECORD[..7]), "a record that runs past its batch"),
            (batch(1, &RECORD.repeat(2)), "8 bytes after the last record"),
            (batch(1, RECORD).repeat(2), "a batch whose length is wrong"),
        ] {
            assert_eq!(log.append(&batch).unwrap_err().to_string(), refusal);
        }
        log.append(&batch(1, RECORD)).unwrap();
        assert_eq!((log.end_offset(), log.bytes()), (2, 2 * batch(0, RECORD).len() as i64));
    }
}
