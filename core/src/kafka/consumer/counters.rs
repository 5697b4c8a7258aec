//! The counts behind a consumer's metrics. Only a build with a heap keeps them.

use super::completed_fetch::CompletedFetch;
use super::linked;
use crate::common::gated::Gated;
use crate::common::heap;
use crate::kafka::wire::batch::HEADER_LEN;
use crate::kafka::wire::consumer::stored::Header;

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub fetches: u64,
    pub records: u64,
    pub bytes: u64,
    pub commits: u64,
    pub failed_commits: u64,
    pub errors: u64,
    pub failed_attempts: u64,
    pub dead_letters: u64,
    pub skipped: u64,
}

#[derive(Default)]
pub(super) struct Counters(Gated<Counts, { heap::IS_PRESENT as usize }>);

impl Counters {
    /// Whether anything can read the counts.
    #[inline(always)]
    pub fn are_linked() -> bool {
        heap::IS_PRESENT && linked::METRICS.is_linked()
    }

    #[inline(always)]
    pub fn count(&mut self, change: impl FnOnce(&mut Counts)) {
        self.0.get_mut().filter(|_| Self::are_linked()).map(change);
    }

    #[allow(dead_code, reason = "only a build with a heap has metrics")]
    pub fn counts(&self) -> Counts {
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
