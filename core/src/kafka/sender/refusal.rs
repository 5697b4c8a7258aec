//! Keeping the records that the cluster refuses, and ending the waits for them.

use super::{Engine, Partition};
use crate::common::ledger::Access;
use crate::common::linked;
use crate::kafka::accumulator::LaneId;
use crate::kafka::client::Refusal;
use crate::kafka::shared::Shared;
use crate::{Cause, ErrorCode, Trouble};

impl Engine {
    /// Acts on a refusal in the answer for one of `lane`'s batches.
    pub(super) fn take_refusal(&mut self, lane: LaneId, code: ErrorCode) {
        let cause = Cause::Broker(code);
        // A broker that fails unexpectedly may do so for one partition alone.
        if code == ErrorCode::UNKNOWN_SERVER_ERROR {
            return self.refuse(lane, Refusal::general(cause));
        }
        let queue = self.topics.queue(lane);
        queue.is_accepted = false;
        queue.new_refusal = Some(code);
        queue.is_refused = true;
    }

    /// A batch of `topic` has been delivered.
    pub(super) fn note_accepted(&mut self, topic: u16) {
        let queue = self.topics.head_mut(topic);
        queue.is_accepted = true;
        if core::mem::take(&mut queue.is_refused) {
            queue.refused_tries = 0;
            self.tell_senders(topic, 0, None);
        }
    }

    /// Ends the waits for the records of `lane`, which stay where they are.
    pub(super) fn refuse(&mut self, lane: LaneId, refusal: Refusal) {
        if !linked::FLUSHES.is_linked() || !self.cluster.is_held_up(lane.topic(), lane.index(), refusal) {
            return;
        }
        let partition = self.topics.lane(lane);
        if !partition.is_busy() {
            return;
        }
        partition.refused_in = Some(self.generation);
        self.has_refusal = true;
        if linked::RECEIPTS.is_linked() {
            let trouble = self.cluster.describe(refusal.cause, refusal.peer, Some(lane.topic()));
            refuse_receipts(&self.shared, lane, partition, &trouble);
        }
        self.topics.queue(lane).last_refusal = Some(refusal);
    }

    /// For `discard_refused`: why the topic's records must fail now, given this turn's `refusal`.
    pub(super) fn discard(&mut self, topic: u16, refusal: Option<Refusal>) -> Option<Cause> {
        // A refused topic's records normally wait for one more answer, but not while they fill the pool.
        let is_short = self.shortfall > 0 || self.topics.head_mut(topic).is_short;
        match refusal.filter(|refusal| refusal.is_general) {
            Some(refusal) => {
                self.cluster.ask_soon(topic, refusal.cause);
                Some(refusal.cause)
            }
            None => self.cluster.recent_refusal(topic).filter(|_| is_short),
        }
    }
}

fn refuse_receipts(shared: &Shared, lane: LaneId, partition: &Partition, refusal: &Trouble) {
    for batch in partition.batches().filter(|batch| !batch.tracked.is_empty()) {
        shared.refuse_receipts(shared.ledger(|ledger| ledger.receipts.cursor(&batch.tracked)), refusal);
    }
    // The open batch stays open. Sealing it at each refusal would spend a page on every few records.
    let open = shared.lock(|state| state.ledger.receipts.cursor(&state.accumulator.lane(lane).newest()?.tracked));
    shared.refuse_receipts(open, refusal);
}
