//! The counters, in a build with `metrics`.

use super::{Metrics, Volume};
use crate::kafka::accumulator::Batch;
use crate::{Instant, LinkState, Outcome, PoolUsage};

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
    accepted: u64,
    delivered: Volume,
    not_written: Volume,
    unknown: Volume,
    sent: Volume,
    retries: u64,
    latency_total_millis: u64,
    latency_max_millis: u32,
}

impl Counters {
    /// Whether this build counts. Ask before taking the lock only to count.
    pub const IS_ENABLED: bool = true;

    #[inline(always)]
    pub fn uncount_accepted(&mut self, records: u32) {
        self.accepted = self.accepted.saturating_sub(records.into());
    }

    pub fn count_accepted(&mut self, records: u32) {
        self.accepted += u64::from(records);
    }

    /// Counts a batch that goes into a request as `bytes`.
    pub fn count_sent(&mut self, batch: &mut Batch, bytes: u32) {
        self.sent.add(batch, bytes);
        self.retries +=
            u64::from(batch.attempted.get_mut().is_some_and(|attempted| core::mem::replace(attempted, true)));
    }

    pub fn count_settled(&mut self, batch: &Batch, now: Instant) {
        let volume = match batch.outcome() {
            Outcome::NotWritten(_) => &mut self.not_written,
            Outcome::Unknown(_) => &mut self.unknown,
            Outcome::Delivered(_) => {
                // A caller may have read the clock after the runner did.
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
            #[cfg(feature = "spool")]
            spool: None,
        }
    }
}
