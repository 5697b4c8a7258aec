//! The counters, in a build with `metrics`.

use super::{Gauges, Metrics, TopicMetrics, Volume};
use crate::{Cause, Instant, LinkState, Outcome, PoolUsage};

impl Volume {
    fn add(&mut self, other: Self) {
        self.records += other.records;
        self.bytes += other.bytes;
        self.batches += other.batches;
    }
}

/// What has been settled, of one topic or of all.
#[derive(Clone, Copy, Default)]
pub(crate) struct OutcomeCounters {
    delivered: Volume,
    not_written: Volume,
    unknown: Volume,
}

impl OutcomeCounters {
    pub fn count(&mut self, batch: Volume, outcome: Outcome) {
        let volume = match outcome {
            Outcome::Delivered(_) => &mut self.delivered,
            Outcome::NotWritten(_) => &mut self.not_written,
            Outcome::Unknown(_) => &mut self.unknown,
        };
        volume.add(batch);
    }

    pub fn snapshot(&self, name: &str, refusal: Option<Cause>) -> Option<TopicMetrics> {
        let Self { delivered, not_written, unknown } = *self;
        Some(TopicMetrics { name: name.try_into().ok()?, delivered, not_written, unknown, refusal })
    }
}

/// The counts, which live under the lock.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counters {
    accepted: u64,
    settled: OutcomeCounters,
    sent: Volume,
    retries: u64,
    latency_total_millis: u64,
    latency_max_millis: u32,
    oldest: Option<Instant>,
    /// The time in all pauses so far, up to `throttled_until`.
    throttled_millis: u64,
    throttled_until: Instant,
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

    /// Counts a batch that goes into a request.
    pub fn count_sent(&mut self, batch: Volume, is_retry: bool) {
        self.sent.add(batch);
        self.retries += u64::from(is_retry);
    }

    pub fn count_settled(&mut self, batch: Volume, outcome: Outcome, opened: Instant, now: Instant) {
        self.settled.count(batch, outcome);
        if let Outcome::Delivered(_) = outcome {
            let latency = now.since(opened).0;
            self.latency_total_millis += u64::from(latency);
            self.latency_max_millis = self.latency_max_millis.max(latency);
        }
    }

    /// Takes in how things stand at the end of a turn. Pauses that overlap count once.
    pub fn update(&mut self, gauges: Gauges, now: Instant) {
        self.oldest = gauges.oldest;
        if let Some(until) = gauges.throttled_until.filter(|&until| until > self.throttled_until) {
            self.throttled_millis += until.millis_since(now.max(self.throttled_until));
            self.throttled_until = until;
        }
    }

    pub fn snapshot(&self, batch_limit: u32, pool: PoolUsage, link: LinkState, now: Instant) -> Metrics {
        Metrics {
            accepted: self.accepted,
            delivered: self.settled.delivered,
            not_written: self.settled.not_written,
            unknown: self.settled.unknown,
            sent: self.sent,
            retries: self.retries,
            latency_total_millis: self.latency_total_millis,
            latency_max_millis: self.latency_max_millis,
            oldest_age_millis: self.oldest.map_or(0, |oldest| now.millis_since(oldest)),
            throttled_millis: self.throttled_millis.saturating_sub(self.throttled_until.millis_since(now)),
            batch_limit,
            pool,
            link,
            #[cfg(feature = "spool")]
            spool: None,
        }
    }
}
