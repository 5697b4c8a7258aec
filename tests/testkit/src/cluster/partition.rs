//! One partition's log, and its rules for idempotent producers.

use super::{StoredRecord, UnknownProducer, batch::Decoded, settings::Settings};
use bytes::Bytes;
use kafka_protocol::{ResponseError, records::BatchDecodeInfo};
use std::collections::{BTreeMap, VecDeque};

const BATCHES_REMEMBERED: usize = 5;
const MAX_MS_AHEAD: i64 = 60 * 60 * 1000;

#[derive(Default)]
pub(crate) struct Partition {
    pub leader: Option<i32>,
    log: Vec<Entry>,
    end_offset: i64,
    producers: BTreeMap<i64, ProducerState>,
}

/// A batch as it was sent, and what the broker added.
struct Entry {
    bytes: Bytes,
    base_offset: i64,
    append_time: Option<i64>,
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

    pub fn append(&mut self, batch: &Decoded, settings: &Settings, now_ms: i64) -> Result<Acknowledged, ResponseError> {
        if batch.bytes.len() > settings.max_message_bytes {
            return Err(ResponseError::MessageTooLarge);
        }
        let append_time = settings.log_append_time.then_some(now_ms);
        let timestamp = append_time.unwrap_or_else(|| batch.max_timestamp());
        if timestamp > now_ms + MAX_MS_AHEAD {
            return Err(ResponseError::InvalidTimestamp);
        }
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
        }
        self.end_offset += i64::from(batch.header.record_count);
        if settings.keep_history {
            self.log.push(Entry { bytes: batch.bytes.clone(), base_offset, append_time });
        }
        Ok(Acknowledged { base_offset, append_time, is_repeat: false })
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
        let expired = |_: &i64, known: &mut ProducerState| known.last_timestamp < timestamp;
        self.producers.extract_if(.., expired).count()
    }

    pub fn records(&self, partition: i32) -> impl Iterator<Item = StoredRecord> {
        self.log.iter().flat_map(move |entry| {
            let batch = Decoded::new(entry.bytes.clone()).expect("checked before it was stored");
            batch.records.into_iter().map(move |record| StoredRecord {
                partition,
                offset: entry.base_offset + record.offset,
                timestamp: entry.append_time.unwrap_or(record.timestamp),
                key: record.key.map(Vec::from),
                value: record.value.map(Vec::from),
                headers: (record.headers.into_iter())
                    .map(|(name, value)| (name.to_string(), value.map(Vec::from)))
                    .collect(),
            })
        })
    }
}
