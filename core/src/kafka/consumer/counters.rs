//! The counts behind a consumer's metrics. Only a build with a heap keeps them.

use super::completed_fetch::CompletedFetch;
use super::linked;
use crate::common::gated::Gated;
use crate::common::heap;
use crate::kafka::wire::batch::HEADER_LEN;
use crate::kafka::wire::consumer::stored::Header;

/// A snapshot of a consumer. Counts run from its start, so the difference of two gives rates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct ConsumerMetrics {
    /// Fetch requests that have ended, with records or without.
    pub fetches: u64,
    /// Records that have been fetched for the application. A seek can have one fetched, and counted, again.
    pub records: u64,
    /// The bytes that held them, before decompression.
    pub bytes: u64,
    /// Offsets that the broker has confirmed. A commit has one for each partition that has moved on.
    pub commits: u64,
    /// Offsets that the broker has refused.
    pub failed_commits: u64,
    /// Errors that the runner has passed on for `next` to give.
    pub errors: u64,
    /// Calls of a listener's handler that have failed.
    pub failed_attempts: u64,
    /// A listener's dead letters that the broker has acknowledged.
    pub dead_letters: u64,
    /// Records that a listener has given up on under [`then_skip`](crate::consumer::Retries::then_skip).
    pub skipped: u64,
    /// How many partitions the consumer reads.
    pub partitions: u32,
    /// How many of them are paused.
    pub paused: u32,
    /// The sum of their [lags](crate::consumer::AssignedPartition::lag), where known.
    pub lag: u64,
    /// The largest of those lags.
    pub max_lag: u64,
}

/// Holds the counts of a [`ConsumerMetrics`]. A monitor works out the other fields when it is asked.
#[derive(Default)]
pub(super) struct Counters(Gated<ConsumerMetrics, { heap::IS_PRESENT as usize }>);

impl Counters {
    /// Whether anything can read the counts.
    #[inline(always)]
    pub fn are_linked() -> bool {
        heap::IS_PRESENT && linked::METRICS.is_linked()
    }

    #[inline(always)]
    pub fn count(&mut self, change: impl FnOnce(&mut ConsumerMetrics)) {
        self.0.get_mut().filter(|_| Self::are_linked()).map(change);
    }

    pub fn counts(&self) -> ConsumerMetrics {
        self.0.get().copied().unwrap_or_default()
    }
}

/// The records in a fetch buffer, by its batches' headers. Counting them as they are read would slow each one.
pub(super) fn records_in(mut buffer: &[u8]) -> u64 {
    let mut records = 0;
    while let Some(fetch) = CompletedFetch::read(buffer) {
        let Some((mut batches, rest)) = buffer[CompletedFetch::LEN..].split_at_checked(fetch.len as usize) else {
            break;
        };
        while let Some(batch) = Header::read(batches) {
            // The first batch may begin before the position, and the last may have been cut to fit.
            let offsets = batch.end_offset.min(fetch.until).saturating_sub(batch.base_offset.max(fetch.from));
            records += offsets.min(batch.count.into()).max(0) as u64;
            batches = batches.get(HEADER_LEN + batch.records_len as usize..).unwrap_or_default();
        }
        buffer = rest;
    }
    records
}
