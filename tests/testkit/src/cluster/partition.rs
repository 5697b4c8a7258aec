//! One partition's log, and its rules for idempotent producers.

use super::{
    Foreign, StoredRecord, UnknownProducer, batch::Decoded, coordinator::Producer, epochs::Epochs,
    foreign::Transactions, settings::Settings,
};
use bytes::Bytes;
use kafka_protocol::{
    ResponseError,
    records::{BatchDecodeInfo, Record},
};
use std::{
    cell::OnceCell,
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

const BATCHES_REMEMBERED: usize = 5;
const PRODUCER_ID_AT: usize = 43;

#[derive(Default)]
pub(crate) struct Partition {
    pub leader: Option<i32>,
    pub epochs: Epochs,
    /// A broker that still takes itself for the leader.
    pub former_leader: Option<FormerLeader>,
    pub start_offset: i64,
    pub transactions: Transactions,
    /// The end of the log, each time that a producer was forgotten.
    pub forgot_at: Vec<i64>,
    log: Vec<Entry>,
    end_offset: i64,
    producers: BTreeMap<i64, ProducerState>,
}

#[derive(Clone, Copy)]
pub(crate) struct FormerLeader {
    pub broker: i32,
    pub epoch: i32,
    pub end_offset: i64,
}

/// A batch as it was sent, and what the broker added.
struct Entry {
    bytes: Bytes,
    base_offset: i64,
    end_offset: i64,
    append_time: Option<i64>,
    /// The records of a batch that a test has made, which need not pass a broker's checks.
    foreign: Option<Vec<Record>>,
    /// Its records, once a test has read them. They do not know their partition.
    decoded: OnceCell<Vec<StoredRecord>>,
}

#[derive(Default)]
struct ProducerState {
    epoch: i16,
    next_sequence: i32,
    last_timestamp: i64,
    recent: VecDeque<Remembered>,
}

#[derive(Clone, Copy)]
struct Remembered {
    sequence: i32,
    count: i32,
    base_offset: i64,
    timestamp: i64,
}

pub(crate) struct Acknowledged {
    pub base_offset: i64,
    pub append_time: Option<i64>,
    pub is_repeat: bool,
}

impl Partition {
    pub fn led_by(broker: i32) -> Self {
        Self { leader: Some(broker), ..Self::default() }
    }

    pub fn elect(&mut self, leader: Option<i32>) {
        (self.leader, self.former_leader) = (leader, None);
        self.epochs.begin_next(self.end_offset);
    }

    pub fn elect_unnoticed(&mut self, leader: i32) {
        let (epoch, end_offset) = (self.epochs.current(), self.end_offset);
        let former = self.leader.map(|broker| FormerLeader { broker, epoch, end_offset });
        self.elect(Some(leader));
        self.former_leader = former;
    }

    /// Elects a leader that lacks the batch which holds `offset`, and all later ones. Gives the new end of the log.
    pub fn elect_unclean(&mut self, leader: i32, offset: i64) -> i64 {
        let kept = self.log.partition_point(|entry| entry.end_offset <= offset);
        let end = self.log.get(kept).map_or(self.end_offset, |entry| entry.base_offset);
        self.log.truncate(kept);
        (self.start_offset, self.end_offset) = (self.start_offset.min(end), end);
        self.transactions.truncate(end);
        self.producers.retain(|_, producer| {
            producer.recent.retain(|batch| batch.base_offset < end);
            let Some(last) = producer.recent.back() else { return false };
            producer.next_sequence = last.sequence.wrapping_add(last.count) & i32::MAX;
            true
        });
        self.elect(Some(leader));
        end
    }

    pub fn append(&mut self, batch: &Decoded, settings: &Settings, now_ms: i64) -> Result<Acknowledged, ResponseError> {
        let append_time = settings.log_append_time.then_some(now_ms);
        let timestamp = append_time.unwrap_or_else(|| batch.max_timestamp());
        let base_offset = self.end_offset;
        if batch.header.producer_id >= 0 {
            if let Some(original) = self.check_sequence(&batch.header, settings.unknown_producer)? {
                // Kafka fills in this time for a repeat on any topic.
                return Ok(Acknowledged {
                    base_offset: original.base_offset,
                    append_time: Some(original.timestamp),
                    is_repeat: true,
                });
            }
            self.remember(&batch.header, timestamp);
            self.transactions.note(&batch.records[0], base_offset);
        }
        self.end_offset += i64::from(batch.header.record_count);
        if settings.keep_history {
            let (bytes, end_offset) = (batch.bytes.clone(), self.end_offset);
            self.log.push(Entry {
                bytes,
                base_offset,
                end_offset,
                append_time,
                foreign: None,
                decoded: OnceCell::new(),
            });
        }
        Ok(Acknowledged { base_offset, append_time, is_repeat: false })
    }

    pub fn append_foreign(&mut self, batch: Foreign) {
        let (bytes, base_offset) = (batch.encode(), self.end_offset);
        self.end_offset += batch.span;
        self.transactions.note(&batch.records[0], base_offset);
        let foreign = Some(batch.records.into_iter().filter(|record| !record.control).collect());
        let (end_offset, decoded) = (self.end_offset, OnceCell::new());
        self.log.push(Entry { bytes, base_offset, end_offset, append_time: None, foreign, decoded });
    }

    /// Ends a transaction. A marker with a higher epoch has the partition refuse the older one.
    pub fn append_marker(&mut self, producer: Producer, commits: bool, now_ms: i64) {
        self.append_foreign(if commits { Foreign::commit(producer.id) } else { Foreign::abort(producer.id) });
        let known = self.producers.entry(producer.id).or_default();
        if producer.epoch > known.epoch {
            *known = ProducerState { epoch: producer.epoch, ..ProducerState::default() };
        }
        known.last_timestamp = now_ms;
    }

    /// Whether the partition holds a batch of the open transaction of `producer`.
    pub fn is_in_transaction(&self, producer: Producer) -> bool {
        self.transactions.is_open(producer.id)
            && self.producers.get(&producer.id).is_some_and(|it| it.epoch == producer.epoch)
    }

    /// The offset after the last record that a consumer may see.
    pub fn visible_end(&self, read_committed: bool) -> i64 {
        self.transactions.first_open().filter(|_| read_committed).unwrap_or(self.end_offset)
    }

    /// The offset of the first record whose timestamp is at least `timestamp`, or -1.
    pub fn first_offset_since(&self, timestamp: i64) -> i64 {
        let mut retained = self.records().filter(|record| record.offset >= self.start_offset);
        retained.find(|record| record.timestamp >= timestamp).map_or(-1, |record| record.offset)
    }

    pub fn remove_batch(&mut self, offset: i64) {
        self.log.retain(|entry| !(entry.base_offset..entry.end_offset).contains(&offset));
    }

    /// The batches that hold these offsets, as a consumer gets them.
    pub fn batches(&self, offsets: Range<i64>) -> impl Iterator<Item = Vec<u8>> {
        let first = self.log.partition_point(|entry| entry.end_offset <= offsets.start);
        self.log[first..].iter().take_while(move |entry| entry.base_offset < offsets.end).map(|entry| {
            let mut bytes = [&entry.base_offset.to_be_bytes(), &entry.bytes[8..]].concat();
            bytes[12..16].copy_from_slice(&self.epochs.at(entry.base_offset).to_be_bytes());
            if let Some(time) = entry.append_time {
                // The attribute that says so, the latest timestamp, and the checksum over both.
                bytes[22] |= 8;
                bytes[35..43].copy_from_slice(&time.to_be_bytes());
                let crc = crc32c::crc32c(&bytes[21..]);
                bytes[17..21].copy_from_slice(&crc.to_be_bytes());
            }
            bytes
        })
    }

    /// Gives the original if the batch is a repeat.
    fn check_sequence(
        &self,
        header: &BatchDecodeInfo,
        unknown: UnknownProducer,
    ) -> Result<Option<Remembered>, ResponseError> {
        let (sequence, count) = (header.base_sequence, header.record_count);
        let expected = match (self.producers.get(&header.producer_id), unknown) {
            (None, UnknownProducer::Accept) => sequence,
            (None, UnknownProducer::UnknownId) if sequence != 0 => {
                return Err(ResponseError::UnknownProducerId);
            }
            (Some(known), _) if header.producer_epoch < known.epoch => {
                return Err(ResponseError::InvalidProducerEpoch);
            }
            (Some(known), _) if header.producer_epoch == known.epoch => {
                let same = |old: &&Remembered| (old.sequence, old.count) == (sequence, count);
                if let Some(original) = known.recent.iter().find(same) {
                    return Ok(Some(*original));
                }
                known.next_sequence
            }
            _ => 0,
        };
        if sequence == expected { Ok(None) } else { Err(ResponseError::OutOfOrderSequenceNumber) }
    }

    fn remember(&mut self, header: &BatchDecodeInfo, timestamp: i64) {
        let producer = self.producers.entry(header.producer_id).or_default();
        if producer.epoch != header.producer_epoch {
            producer.epoch = header.producer_epoch;
            producer.recent.clear();
        }
        if producer.recent.len() == BATCHES_REMEMBERED {
            producer.recent.pop_front();
        }
        producer.recent.push_back(Remembered {
            sequence: header.base_sequence,
            count: header.record_count,
            base_offset: self.end_offset,
            timestamp,
        });
        producer.next_sequence = header.base_sequence.wrapping_add(header.record_count) & i32::MAX;
        producer.last_timestamp = timestamp;
    }

    /// Returns how many it forgot.
    pub fn forget_producers_before(&mut self, timestamp: i64) -> usize {
        let expired =
            |&id: &i64, known: &mut ProducerState| known.last_timestamp < timestamp && !self.transactions.is_open(id);
        let count = self.producers.extract_if(.., expired).count();
        self.forgot_at.extend((count > 0).then_some(self.end_offset));
        count
    }

    /// Keeps only what a snapshot holds: each producer's newest batch.
    pub fn forget_older_batches(&mut self) {
        for producer in self.producers.values_mut() {
            producer.recent.drain(..producer.recent.len().saturating_sub(1));
        }
    }

    pub fn records(&self) -> impl Iterator<Item = &StoredRecord> {
        self.log.iter().flat_map(Entry::records)
    }

    /// The records that a `read_committed` consumer gets.
    pub fn committed_records(&self) -> impl Iterator<Item = &StoredRecord> {
        let stable = self.log.iter().take_while(|entry| entry.base_offset < self.visible_end(true));
        let producer_of = |entry: &Entry| bytes::Buf::get_i64(&mut &entry.bytes[PRODUCER_ID_AT..]);
        stable
            .filter(move |entry| !self.transactions.is_aborted(producer_of(entry), entry.base_offset))
            .flat_map(Entry::records)
    }
}

impl Entry {
    fn records(&self) -> &[StoredRecord] {
        self.decoded.get_or_init(|| {
            let decode = || Decoded::new(self.bytes.clone()).expect("checked before it was stored").records;
            let records = self.foreign.clone().unwrap_or_else(decode).into_iter();
            let stored =
                records.zip(super::headers::of_each_record(&self.bytes)).map(|(record, headers)| StoredRecord {
                    partition: 0,
                    offset: self.base_offset + record.offset,
                    timestamp: self.append_time.unwrap_or(record.timestamp),
                    key: record.key.map(Vec::from),
                    value: record.value.map(Vec::from),
                    headers,
                });
            stored.collect()
        })
    }
}
