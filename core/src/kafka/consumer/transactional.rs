//! A consumer whose offsets are committed by its producer's transactions.

use super::batch_buffer::BatchBuffer;
use super::linked;
use super::partition_state::{FetchPosition, UNKNOWN};
use super::subscription_state::{SharedState, SubscriptionState};
use crate::kafka::shared::Shared;

/// The setbacks of the producer's transactions that a consumer's handle has followed.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Setbacks(u32);

impl Setbacks {
    pub fn so_far(producer: &Shared) -> Self {
        let count = || producer.lock(|state| state.transaction.offsets().map_or(0, |offsets| offsets.setbacks));
        Self(if linked::has_transactions() { count() } else { 0 })
    }

    /// Moves the consumer back if a transaction has failed since the last call. Gives whether one has.
    pub fn follow(&mut self, producer: &Shared, consumer: &SharedState, batch: Option<&mut BatchBuffer>) -> bool {
        let Self(count) = Self::so_far(producer);
        let has_failed = core::mem::replace(&mut self.0, count) != count;
        if has_failed {
            batch.into_iter().for_each(BatchBuffer::clear);
            consumer.lock(move_back);
        }
        has_failed
    }
}

/// Has every partition read from the group's offset again. The group's coordinator withholds that offset while a
/// transaction has it pending, so this also settles a commit whose outcome is unknown.
fn move_back(state: &mut SubscriptionState) {
    state.current_record = None;
    state.is_transaction_overtaken = false;
    state.rebalance.losses = state.rebalance.losses.wrapping_add(1);
    for partition in state.partitions().iter_mut().filter(|it| it.position != FetchPosition::Unassigned) {
        partition.seek(FetchPosition::Committed);
        partition.end_commit();
        partition.held_from = UNKNOWN;
    }
}
