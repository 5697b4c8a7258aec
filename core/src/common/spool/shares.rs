//! How a spool shares out the pool, and the limits that follow from that and from the size of a segment.

use super::RunHead;
use super::format::Layout;
use crate::common::errors::SpoolFailure;

/// Each use has pages of its own, so that taking in records and sending them never wait for each other's pages.
#[derive(Clone, Copy)]
pub(crate) struct PoolShares {
    /// The pages for a commit's control bytes.
    pub control: u32,
    /// The pages for the run that is being read back.
    pub reading: u32,
    /// The pages for records on their way to the broker. Callers keep the rest.
    pub sending: u32,
    /// The most bytes of one record.
    pub max_record: u32,
    /// The bytes at which a run is full.
    pub run: u32,
    /// The bytes of records at which a commit is full.
    pub commit: u32,
    /// The most control bytes of a commit.
    pub control_len: u32,
}

impl PoolShares {
    /// Shares out so many `pages`, for records of up to `max_record` bytes and batches of up to `batch`.
    pub fn new(pages: u32, page_size: u32, max_record: u32, batch: u32, layout: &Layout) -> Result<Self, SpoolFailure> {
        // A commit must fit a segment: half for records, a quarter for control bytes, and a quarter for the header.
        let in_segment = layout.segment_len / 2 - 512;
        let control_len = (pages / 32).saturating_mul(page_size).max(512).min(layout.segment_len / 4);
        let control = control_len.div_ceil(page_size);
        let third = pages.saturating_sub(control) / 3;
        let in_pages = third.saturating_mul(page_size).saturating_sub(RunHead::MAX_LEN);
        if in_pages < 128 {
            return Err(SpoolFailure::PoolTooSmall);
        }
        // Runs that an earlier start has stored under other settings should fit too, so this is not `max_record`.
        let reading = third.min((max_record.max(1 << 20) + RunHead::MAX_LEN).div_ceil(page_size));
        let max_record = max_record.min(in_pages).min(in_segment);
        let commit = (layout.segment_len / 8).max(8192).min(in_segment);
        let run = batch.min(max_record).min(commit).min(third / 2 * page_size);
        Ok(Self { control, reading, sending: pages - control - reading - third, max_record, run, commit, control_len })
    }
}
