//! What a spool adds to a partition's rules: batches in doubt that outlive a start, and numbering that a state fixes.

use super::{InFlightLimit, LAST_SEQUENCE, Numbering, Partition, Restart};
use crate::common::spool::Ordinal;
use crate::common::storage::Item;
use crate::common::time::Timer;
use crate::kafka::accumulator::{Batch, BatchState, Doubt};
use crate::kafka::sender::lane::Lane;
use crate::kafka::sender::sent::is_out;
use crate::kafka::wire::batch::ProducerIdAndEpoch;

/// The next sequence number of a partition whose batches in doubt have been rebuilt. It is past [`LAST_SEQUENCE`], so the
/// partition restarts as soon as those are settled.
const AFTER_RESUMING: i32 = i32::MAX;

impl Partition {
    pub(in crate::kafka::sender) fn oldest_batch(&self) -> Option<&Batch> {
        self.sent.oldest().or(self.waiting.front())
    }

    /// Where the spool has the oldest record that is not settled, unless the partition is in step and has none.
    pub(in crate::kafka::sender) fn oldest_stored(&self) -> Option<(Ordinal, u16)> {
        match self.oldest_batch() {
            Some(batch) => Some(batch.first_stored()),
            None => Some((self.lane.next?, self.lane.skip)),
        }
    }

    /// Takes the oldest waiting batch or, if it `takes_sent`, the oldest of all. No link may have it.
    pub(in crate::kafka::sender) fn pop_any(&mut self, takes_sent: bool) -> Option<Item<Batch>> {
        if takes_sent && self.has_sent() { self.sent.pop_oldest() } else { self.waiting.pop_front() }
    }

    /// Lets all batches leave the pool, if their state allows that. Gives whether it does.
    /// Those in doubt will be rebuilt under their numbers, as they would be after a start.
    pub(in crate::kafka::sender) fn prepare_to_unload(&mut self) -> bool {
        let is_idle = |batch: &Batch| matches!(batch.state, BatchState::Numbered) && batch.first == 0 && !is_out(batch);
        if !self.sent.iter().all(is_idle) || self.has_sent() && self.numbering != Numbering::Sound {
            return false;
        }
        if self.sent.iter().any(Batch::is_in_doubt) && !self.producer.is_none() {
            self.lane.in_doubt.iter_mut().zip(self.sent.iter()).for_each(|(count, batch)| *count = batch.count);
            self.next_sequence = self.sent.oldest().map_or(0, |oldest| oldest.sequence);
        } else if self.has_sent() {
            self.numbering = Numbering::Gap;
        }
        if self.lane.is_restoring() {
            self.lane.rebuilt = 0;
            let in_doubt = self.sent.iter_mut().chain(self.waiting.items_mut()).filter(|batch| batch.is_in_doubt());
            in_doubt.for_each(|batch| {
                // The batch may have a timestamp when it is rebuilt, but the broker goes by the copy that has none.
                batch.may_repeat |= !batch.has_wall_time();
                batch.doubt = Doubt::None;
            });
        }
        true
    }

    /// Whether an attempt to send its oldest batch has failed.
    pub(in crate::kafka::sender) fn has_failed(&self) -> bool {
        self.failures > 0
    }

    /// Whether it is waiting out the pause after a failed attempt.
    pub(in crate::kafka::sender) fn is_paused(&self, timer: &mut Timer) -> bool {
        self.in_flight_limit == InFlightLimit::Zero && !timer.is_past_or_arm(self.limit_until)
    }

    /// Takes up what an earlier boot has stored of the partition.
    pub(in crate::kafka::sender) fn restore(
        &mut self,
        lane: Lane,
        producer: ProducerIdAndEpoch,
        sequence: i32,
        next_offset: u32,
    ) {
        *self.lane = lane;
        self.next_offset = next_offset;
        if lane.is_restoring() {
            self.producer = producer;
            self.next_sequence = sequence;
            // A copy of the spool may use the old id too. So that id serves only the batches in doubt.
            self.next_restart = Restart::NewProducerId;
            if producer.is_none() || !(0..=LAST_SEQUENCE).contains(&sequence) {
                self.abandon_numbering();
            }
        }
    }

    /// The batches that were in doubt at the start are whole again, and go under their old sequence numbers.
    pub(in crate::kafka::sender) fn resume_sending(&mut self) {
        for _ in 0..core::mem::take(&mut self.lane.rebuilt) {
            let Some(mut batch) = self.waiting.pop_front() else { break };
            batch.sequence = self.next_sequence;
            batch.state = BatchState::Numbered;
            self.next_sequence = self.next_sequence.wrapping_add(batch.count.into());
            self.sent.push_newest(batch);
        }
        self.lane.in_doubt = Default::default();
        self.lane.repeats_probe = false;
        self.next_sequence = AFTER_RESUMING;
    }

    /// The broker has called the oldest batch out of order. Gives whether a probe is to follow.
    ///
    /// An earlier boot may have ended just after a probe succeeded. The broker then has the batch's first record alone
    /// under its sequence number, and recognises the same probe.
    pub(super) fn repeat_probe(&mut self) -> bool {
        let is_due = self.next_sequence == AFTER_RESUMING
            && self.numbering == Numbering::Sound
            && !self.is_probed
            && self.sent.oldest().is_some_and(|oldest| oldest.count > 1);
        if is_due {
            self.numbering = Numbering::Probing;
            self.lane.repeats_probe = true;
        }
        is_due
    }

    /// Whether a probe follows a batch that the broker has turned down, rather than one that never gets through.
    #[inline(always)]
    pub(super) fn is_repeating_probe(&self) -> bool {
        self.lane.if_linked().is_some_and(|lane| lane.repeats_probe) && self.next_sequence == AFTER_RESUMING
    }

    /// Keeps the batches in doubt that are whole, and gives up the numbering of the others.
    pub(in crate::kafka::sender) fn stop_rebuilding(&mut self) {
        let lane = &mut *self.lane;
        if lane.is_restoring() && lane.rebuilt == 0 {
            self.numbering = Numbering::Gap;
        }
        lane.skip = 0;
        lane.in_doubt.iter_mut().skip(lane.rebuilt.into()).for_each(|count| *count = 0);
        self.waiting.items_mut().filter(|batch| batch.is_open()).for_each(|batch| batch.drop_sequence(false));
    }

    /// The waiting batches that a state has named will get other sequence numbers, so another state must name them.
    pub(in crate::kafka::sender) fn forget_recorded(&mut self) {
        for batch in self.waiting.items_mut() {
            if matches!(batch.state, BatchState::Frozen | BatchState::Recording | BatchState::Recorded) {
                batch.state = BatchState::Routed;
            }
        }
    }

    /// The oldest waiting batch is about to fail. If a state has named it, no other records may get its numbers.
    pub(super) fn prepare_to_drop_waiting(&mut self) {
        if self.lane.is_restoring() {
            self.abandon_numbering();
        } else if let Some(Batch { state: BatchState::Recording | BatchState::Recorded, .. }) = self.waiting.front() {
            self.numbering = Numbering::Gap;
        }
    }
}
