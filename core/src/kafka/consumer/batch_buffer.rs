//! The records that `Consumer::next_batch` has gathered. Their partitions are held until the batch is finished.

use core::mem;
use core::ops::Range;

use super::partition_state::{PartitionState, UNKNOWN};
use super::received::Origin;
use super::subscription_state::SharedState;
use crate::Instant;
use crate::common::storage::Table;

pub(super) struct BatchBuffer {
    /// A batch can span fetch buffers, so its records are copied.
    pub bytes: Table<u8>,
    /// Each record's origin, and its place in `bytes`.
    pub records: Table<(Origin, Range<usize>)>,
    /// When the batch is handed over even if it is not full.
    pub deadline: Instant,
    /// The consumer's count of losses when the first record was taken.
    pub losses: u32,
    pub is_handed_over: bool,
}

impl BatchBuffer {
    /// Finishes a batch that the application has had. The records of a call that was cancelled are fetched again.
    pub fn end(&mut self, shared: &SharedState) {
        if self.records.is_empty() {
            return;
        }
        let is_finished = mem::take(&mut self.is_handed_over);
        shared.lock(|state| {
            state.rebalance.wakes_runner |= state.partitions().iter().any(|partition| partition.is_revoking);
            if is_finished {
                state.progress_lost = state.rebalance.losses != self.losses;
                state.partitions().iter_mut().for_each(|partition| partition.held_from = UNKNOWN);
            } else {
                state.current_record = None;
                state.partitions().iter_mut().for_each(PartitionState::put_back_held);
            }
        });
        self.clear();
    }

    pub fn clear(&mut self) {
        self.bytes.truncate(0);
        self.records.truncate(0);
    }
}
