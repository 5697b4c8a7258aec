//! Keeps a consumer's hold on a partition in step with the partition's queue.
//!
//! The consumer counts a record as finished once it is in a queue, or has its dead letter there. The hold is what keeps
//! that record from being committed, so it is always set first.

use super::queue::{Hold, PartitionQueue};
use crate::common::ledger::Access;
use crate::kafka::consumer::Consumer;
use crate::kafka::consumer::partition_state::UNKNOWN;

/// Holds the partition for the consumer's current record, which is about to join `queue`. Gives `false` if a rebalance
/// or a seek has made the record stale.
pub(super) fn begin(consumer: &Consumer, queue: &mut PartitionQueue) -> bool {
    let tp = queue.tp;
    let is_revoking = consumer.shared.lock(|state| {
        state.hold_current_record().then(|| state.partition(tp).is_some_and(|partition| partition.is_revoking))
    });
    queue.hold = is_revoking.map_or(queue.hold, held);
    is_revoking.is_some()
}

/// Moves the hold to the queue's oldest record. Ends the hold if there is none, or if a rebalance need wait no longer.
pub(super) fn update(consumer: &Consumer, queue: &mut PartitionQueue) {
    if !queue.is_held() {
        return;
    }
    let (oldest, is_busy) = (queue.oldest_offset(), queue.is_running() || queue.awaits_letters());
    let mut wakes_runner = false;
    let hold = consumer.shared.lock(|state| {
        let partition = state.partition(queue.tp).filter(|partition| partition.held_from != UNKNOWN)?;
        partition.held_from = oldest.unwrap_or(UNKNOWN);
        // A truncated log moves the consumer back.
        if !consumer.finished && partition.finished != UNKNOWN {
            queue.end = queue.end.min(partition.finished);
        }
        queue.end_epoch = partition.epoch_for_commit(queue.end);
        wakes_runner = partition.is_revoking && (oldest.is_none() || !is_busy);
        if oldest.is_none() {
            return Some(Hold::None);
        } else if wakes_runner {
            partition.put_back_held();
            return None;
        }
        Some(held(partition.is_revoking))
    });
    match hold {
        Some(hold) => queue.hold = hold,
        None => queue.give_up(),
    }
    if wakes_runner {
        consumer.producer.shared.wake_runner();
    }
}

/// Has the consumer read a held partition from the end of its queue.
pub(super) fn seek_to_end(consumer: &mut Consumer, queue: &PartitionQueue) {
    consumer.update(|state| {
        if let Some(partition) = state.partition(queue.tp).filter(|partition| partition.held_from != UNKNOWN) {
            partition.seek_with_epoch(queue.end, queue.end_epoch);
        }
    });
}

fn held(is_revoking: bool) -> Hold {
    if is_revoking { Hold::Revoking } else { Hold::Held }
}
