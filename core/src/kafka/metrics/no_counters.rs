//! A stand-in for `counters.rs`, in a build without `metrics`. It takes no space, and does nothing.

use crate::Instant;
use crate::kafka::accumulator::Batch;

#[derive(Clone, Copy, Default)]
pub(crate) struct Counters {}

impl Counters {
    pub const IS_ENABLED: bool = false;

    pub fn count_accepted(&mut self, _records: u32) {}

    pub fn uncount_accepted(&mut self, _records: u32) {}

    pub fn count_sent(&mut self, _batch: &mut Batch, _bytes: u32) {}

    pub fn count_settled(&mut self, _batch: &Batch, _now: Instant) {}
}
