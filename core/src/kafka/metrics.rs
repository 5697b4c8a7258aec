//! Counts of what the producer has done.

use core::time::Duration;

use crate::kafka::accumulator::Batch;
use crate::{Instant, LinkState, Outcome, PoolUsage};

/// One consistent snapshot of a producer. Counts run from its start, so the difference of two gives rates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Metrics {
    /// Records that sends have accepted.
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
    /// The bytes of records at which a batch is full.
    pub batch_limit: u32,
    /// The pool's use, and its peak.
    pub pool: PoolUsage,
    /// The state of the connections.
    pub link: LinkState,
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

impl Metrics {
    /// Records that are accepted and have no outcome yet.
    pub fn pending(&self) -> u64 {
        self.accepted - self.delivered.records - self.not_written.records - self.unknown.records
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

impl Volume {
    fn add(&mut self, batch: &Batch, bytes: u32) {
        self.records += u64::from(batch.count);
        self.bytes += u64::from(bytes);
        self.batches += 1;
    }
}

/// The counts, which live under the lock.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counters {
    pub accepted: u64,
    delivered: Volume,
    not_written: Volume,
    unknown: Volume,
    sent: Volume,
    retries: u64,
    latency_total_millis: u64,
    latency_max_millis: u32,
}

impl Counters {
    /// Counts a batch that goes into a request as `bytes`.
    pub fn count_sent(&mut self, batch: &Batch, bytes: u32) {
        self.sent.add(batch, bytes);
        self.retries += u64::from(batch.attempted);
    }

    pub fn count_settled(&mut self, batch: &Batch, now: Instant) {
        let volume = match batch.outcome() {
            Outcome::NotWritten(_) => &mut self.not_written,
            Outcome::Unknown(_) => &mut self.unknown,
            Outcome::Delivered(_) => {
                // A sender may have read the clock after the runner did.
                let latency = now.as_millis().saturating_sub(batch.mark.opened.as_millis());
                let latency = u32::try_from(latency).unwrap_or(u32::MAX);
                self.latency_total_millis += u64::from(latency);
                self.latency_max_millis = self.latency_max_millis.max(latency);
                &mut self.delivered
            }
        };
        volume.add(batch, batch.len);
    }

    pub fn snapshot(&self, batch_limit: u32, pool: PoolUsage, link: LinkState) -> Metrics {
        Metrics {
            accepted: self.accepted,
            delivered: self.delivered,
            not_written: self.not_written,
            unknown: self.unknown,
            sent: self.sent,
            retries: self.retries,
            latency_total_millis: self.latency_total_millis,
            latency_max_millis: self.latency_max_millis,
            batch_limit,
            pool,
            link,
        }
    }
}
