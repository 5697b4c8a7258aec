//! A stand-in for `counters.rs`, in a build without `metrics`. It takes no space, and does nothing.

use super::{Gauges, Volume};
use crate::{Instant, Outcome};

#[derive(Clone, Copy, Default)]
pub(crate) struct OutcomeCounters {}

impl OutcomeCounters {
    pub fn count(&mut self, _batch: Volume, _outcome: Outcome) {}
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Counters {}

impl Counters {
    pub const IS_ENABLED: bool = false;

    pub fn count_accepted(&mut self, _records: u32) {}

    pub fn uncount_accepted(&mut self, _records: u32) {}

    pub fn count_sent(&mut self, _batch: Volume, _is_retry: bool) {}

    pub fn count_settled(&mut self, _batch: Volume, _outcome: Outcome, _opened: Instant, _now: Instant) {}

    pub fn update(&mut self, _gauges: Gauges, _now: Instant) {}
}
