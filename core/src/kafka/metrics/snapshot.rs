//! The counts, as the application gets them.

use core::time::Duration;

use crate::common::storage::TopicString;
use crate::{Cause, LinkState, PoolUsage};

/// One consistent snapshot of a producer. Counts run from its start, so the difference of two gives rates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Metrics {
    /// Records that sends have accepted, and those that a spool held at the start.
    pub accepted: u64,
    /// What the broker has.
    pub delivered: Volume,
    /// What is not in the log.
    pub not_written: Volume,
    /// What may or may not be in the log.
    pub unknown: Volume,
    /// Batches that have gone into requests, again for each retry, and their bytes after compression.
    pub sent: Volume,
    /// How many times a batch was sent again.
    pub retries: u64,
    /// The sum, over delivered batches, of the milliseconds from accepting the first record to the acknowledgement.
    pub latency_total_millis: u64,
    /// The longest of those times.
    pub latency_max_millis: u32,
    /// How long the oldest record that has no outcome has waited, in the pool or in a spool. It is zero if none waits.
    /// A spool stores times to about a second.
    pub oldest_age_millis: u64,
    /// For how long in all some broker has held this client back for its quota. Pauses that overlap count once.
    pub throttled_millis: u64,
    /// The bytes of records at which a batch is full.
    pub batch_limit: u32,
    /// The pool's use, and its peak.
    pub pool: PoolUsage,
    /// The state of the connections.
    pub link: LinkState,
    /// The spool's backlog, its age and the room left, if there is a spool.
    #[cfg(feature = "spool")]
    pub spool: Option<crate::spool::Status>,
}

/// The counts of one topic. They start again if the producer forgets the topic.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicMetrics {
    pub(super) name: TopicString,
    /// What the broker has.
    pub delivered: Volume,
    /// What is not in the log.
    pub not_written: Volume,
    /// What may or may not be in the log.
    pub unknown: Volume,
    /// Why the cluster refuses the records that wait, if it does. A topic that stays missing counts as refused.
    pub refusal: Option<Cause>,
}

/// An amount of records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Volume {
    /// How many records.
    pub records: u64,
    /// Their encoded bytes, without batch headers.
    pub bytes: u64,
    /// How many batches they were in.
    pub batches: u64,
}

impl TopicMetrics {
    /// The topic's name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl Volume {
    pub(crate) fn of_batch(records: u16, bytes: u32) -> Self {
        Self { records: records.into(), bytes: bytes.into(), batches: 1 }
    }
}

impl Metrics {
    /// Records that are accepted and have no outcome yet.
    pub fn pending(&self) -> u64 {
        self.accepted.saturating_sub(self.delivered.records + self.not_written.records + self.unknown.records)
    }

    /// How full the delivered batches were on average, where 1 is `batch.size`. Lone large records can take it past 1.
    pub fn batch_fill(&self) -> f32 {
        self.delivered.bytes as f32 / (self.delivered.batches.max(1) as f32 * self.batch_limit.max(1) as f32)
    }

    /// The mean time from accepting a batch's first record to its acknowledgement.
    pub fn mean_latency(&self) -> Duration {
        Duration::from_micros(self.latency_total_millis.saturating_mul(1000) / self.delivered.batches.max(1))
    }
}
