//! What a spool adds to a partition's rules: batches in doubt that outlive a start, and numbering that a state fixes.

use super::{LAST_SEQUENCE, Numbering, Partition, Restart};
use crate::common::spool::Ordinal;
use crate::common::storage::Item;
use crate::kafka::accumulator::{Batch, BatchState};
use crate::kafka::client::{Client, NO_LEADER};
use crate::kafka::sender::lane::Lane;
use crate::kafka::wire::batch::ProducerIdAndEpoch;

impl Partition {
    pub(in crate::kafka::sender) fn oldest_batch(&self) -> Option<&Batch> {
        self.sent.oldest().or(self.waiting.front())
    }

    /// Where the spool has the oldest record that is not settled, unless the partition is in step and has none.
    pub(in crate::kafka::sender) fn oldest_stored(&self) -> Option<(Ordinal, u16)> {
        self.oldest_batch().map(Batch::first_stored).or(self.lane.next.map(|next| (next, self.lane.skip)))
    }

    /// Takes the oldest batch, whatever its state. No link may have it.
    pub(in crate::kafka::sender) fn pop_any(&mut self) -> Option<Item<Batch>> {
        self.sent.pop_oldest().or_else(|| self.waiting.pop_front())
    }

    /// Whether its records cannot be delivered for now.
    pub(in crate::kafka::sender) fn is_failing(&self, client: &mut Client) -> bool {
        self.leader == NO_LEADER || self.failures > 0 || client.links.has_failed(self.leader)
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
        // The partition then restarts as soon as they are settled.
        self.next_sequence = i32::MAX;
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

    /// Gives up the producer id. Batches that were in doubt under it may be repeated.
    pub(in crate::kafka::sender) fn abandon_numbering(&mut self) {
        if self.producer.is_none() && !self.lane.is_restoring() {
            return;
        }
        self.lane.may_repeat |= self.lane.is_restoring();
        self.lane.in_doubt = Default::default();
        self.lane.rebuilt = 0;
        self.sent.iter_mut().chain(self.waiting.items_mut()).for_each(|batch| batch.drop_sequence(false));
        self.numbering = Numbering::Gap;
        self.next_restart = Restart::NewProducerId;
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
