//! Batches that a test puts straight into a log, and the transactions that they belong to.

use crate::simulation::START_UNIX_MS;
use bytes::Bytes;
use kafka_protocol::records::{Compression, Record, RecordBatchEncoder, RecordEncodeOptions, TimestampType};
use lz4_flex::frame::{FrameEncoder, FrameInfo};
use std::{collections::BTreeMap, io::Write};

const LENGTH_AT: usize = 8;
const CRC_AT: usize = 17;
const CODEC_AT: usize = 22;
const LAST_OFFSET_DELTA_AT: usize = 23;
const HEADER_LEN: usize = 61;

/// A batch from some other producer. Pass it to [`Cluster::append`](crate::Cluster::append).
///
/// ```
/// # use batchling_testkit::{Cluster, Foreign};
/// # let cluster = Cluster::new(1).with_topic("commands", 1);
/// cluster.append("commands", 0, Foreign::of(["reboot"]).key("pump-7").header("from", "ops"));
/// cluster.append("commands", 0, Foreign::of(["erase"]).in_transaction(5));
/// cluster.append("commands", 0, Foreign::abort(5));
/// ```
#[derive(Clone, Debug)]
#[must_use = "a batch does nothing until it is appended"]
pub struct Foreign {
    pub(crate) records: Vec<Record>,
    /// The offsets that it takes up.
    pub(crate) span: i64,
    is_corrupt: bool,
    lz4_block: Option<usize>,
}

impl Foreign {
    /// One record for each value. There must be at least one.
    pub fn of(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let record = |(offset, value): (i32, Bytes)| Record {
            transactional: false,
            control: false,
            delete_horizon: false,
            partition_leader_epoch: 0,
            producer_id: -1,
            producer_epoch: -1,
            timestamp_type: TimestampType::Creation,
            offset: offset.into(),
            sequence: offset - 1,
            timestamp: START_UNIX_MS as i64 + i64::from(offset),
            key: None,
            value: Some(value),
            headers: Default::default(),
        };
        let values = values.into_iter().map(|value| Bytes::copy_from_slice(value.as_ref()));
        let records: Vec<Record> = (0..).zip(values).map(record).collect();
        assert!(!records.is_empty(), "a batch needs a record");
        Self { span: records.len() as i64, records, is_corrupt: false, lz4_block: None }
    }

    /// The marker that commits this producer's transaction.
    pub fn commit(producer: i64) -> Self {
        Self::marker(producer, 1)
    }

    /// The marker that aborts this producer's transaction.
    pub fn abort(producer: i64) -> Self {
        Self::marker(producer, 0)
    }

    /// Gives each record this key.
    pub fn key(self, key: impl AsRef<[u8]>) -> Self {
        self.each(|record| record.key = Some(Bytes::copy_from_slice(key.as_ref())))
    }

    /// Gives each record this header.
    pub fn header(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.each(|record| _ = record.headers.insert(name.to_owned().into(), Some(value.as_ref().to_vec().into())))
    }

    /// Makes it part of this producer's transaction, which stays open until its marker.
    pub fn in_transaction(self, producer: i64) -> Self {
        self.each(|record| (record.transactional, record.producer_id, record.producer_epoch) = (true, producer, 0))
    }

    /// Has it take up this many offsets, as if compaction had removed its later records.
    pub fn spanning(self, offsets: i64) -> Self {
        Self { span: offsets.max(self.span), ..self }
    }

    /// Compresses it with lz4, in blocks of this many bytes and with every checksum that a frame can have.
    pub fn lz4(self, block_bytes: usize) -> Self {
        Self { lz4_block: Some(block_bytes), ..self }
    }

    /// Flips a bit of its last record, so that it fails its checksum.
    pub fn corrupt(self) -> Self {
        Self { is_corrupt: true, ..self }
    }

    pub(crate) fn encode(&self) -> Bytes {
        let (mut bytes, options) = (Vec::new(), RecordEncodeOptions { version: 2, compression: Compression::None });
        RecordBatchEncoder::encode(&mut bytes, &self.records, &options).expect("encoding a batch");
        if let Some(block_bytes) = self.lz4_block {
            compress(&mut bytes, block_bytes).expect("compressing a batch");
        }
        bytes[LAST_OFFSET_DELTA_AT..][..4].copy_from_slice(&(self.span as i32 - 1).to_be_bytes());
        let crc = crc32c::crc32c(&bytes[CRC_AT + 4..]);
        bytes[CRC_AT..][..4].copy_from_slice(&crc.to_be_bytes());
        let last = bytes.len() - 2;
        bytes[last] ^= u8::from(self.is_corrupt);
        bytes.into()
    }

    fn marker(producer: i64, kind: u8) -> Self {
        Self::of([[0; 6]]).key([0, 0, 0, kind]).in_transaction(producer).each(|record| record.control = true)
    }

    fn each(mut self, change: impl FnMut(&mut Record)) -> Self {
        self.records.iter_mut().for_each(change);
        self
    }
}

fn compress(batch: &mut Vec<u8>, block_bytes: usize) -> anyhow::Result<()> {
    let records = batch.split_off(HEADER_LEN);
    let frame = FrameInfo::new().content_size(Some(records.len() as u64)).block_checksums(true).content_checksum(true);
    let mut encoder = FrameEncoder::with_frame_info(frame, &mut *batch);
    for block in records.chunks(block_bytes) {
        encoder.write_all(block)?;
        encoder.flush()?;
    }
    encoder.finish()?;
    let counted = (batch.len() - LENGTH_AT - 4) as u32;
    batch[LENGTH_AT..][..4].copy_from_slice(&counted.to_be_bytes());
    batch[CODEC_AT] |= Compression::Lz4 as u8;
    Ok(())
}

/// One partition's transactions.
#[derive(Default)]
pub(crate) struct Transactions {
    /// The first offset of each producer's.
    open: BTreeMap<i64, i64>,
    /// The producer, the first offset and that of the marker.
    aborted: Vec<(i64, i64, i64)>,
    /// The first record and the offset of each batch that has been noted.
    noted: Vec<(Record, i64)>,
}

impl Transactions {
    /// Takes note of a batch, given its first record.
    pub fn note(&mut self, first: &Record, offset: i64) {
        self.noted.extend(first.transactional.then(|| (first.clone(), offset)));
        let producer = first.producer_id;
        if !first.control {
            first.transactional.then(|| self.open.entry(producer).or_insert(offset));
        } else if let Some(start) = self.open.remove(&producer).filter(|_| first.key.as_deref() == Some(&[0; 4])) {
            self.aborted.push((producer, start, offset));
        }
    }

    /// Forgets the batches from `end` on.
    pub fn truncate(&mut self, end: i64) {
        let noted = std::mem::take(self).noted;
        noted.iter().filter(|(_, offset)| *offset < end).for_each(|(first, offset)| self.note(first, *offset));
    }

    pub fn is_open(&self, producer: i64) -> bool {
        self.open.contains_key(&producer)
    }

    /// Whether the batch of `producer` at `offset` belongs to a transaction that has been aborted.
    pub fn is_aborted(&self, producer: i64, offset: i64) -> bool {
        self.aborted.iter().any(|&(id, first, marker)| id == producer && (first..marker).contains(&offset))
    }

    pub fn first_open(&self) -> Option<i64> {
        self.open.values().copied().min()
    }

    /// The producer and first offset of each aborted transaction that reaches `offset`.
    pub fn aborted_after(&self, offset: i64) -> impl Iterator<Item = (i64, i64)> {
        self.aborted.iter().filter(move |aborted| aborted.2 >= offset).map(|aborted| (aborted.0, aborted.1))
    }
}
