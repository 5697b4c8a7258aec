//! Keeping the records that the cluster refuses, and ending the waits for them.

use super::{Partition, Sender};
use crate::common::ledger::Access;
use crate::common::linked;
use crate::kafka::accumulator::TopicPartition;
use crate::kafka::client::Refusal;
use crate::kafka::shared::Shared;
use crate::{Cause, ErrorCode, Trouble};

impl Sender {
    /// Acts on a refusal in the answer for a batch of `tp`.
    pub(super) fn take_refusal(&mut self, tp: TopicPartition, code: ErrorCode) {
        let cause = Cause::Broker(code);
        // A broker that fails unexpectedly may do so for one partition alone.
        if code == ErrorCode::UNKNOWN_SERVER_ERROR {
            return self.refuse(tp, Refusal::general(cause));
        }
        let queue = self.topics.queue(tp);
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

    /// Ends the waits for the records of `tp`, which stay where they are.
    pub(super) fn refuse(&mut self, tp: TopicPartition, refusal: Refusal) {
        if !linked::FLUSHES.is_linked() || !self.client.is_held_up(tp.topic(), tp.index(), refusal) {
            return;
        }
        let partition = self.topics.partition(tp);
        if !partition.is_busy() {
            return;
        }
        partition.refused_in = Some(self.generation);
        self.has_refusal = true;
        if linked::RECEIPTS.is_linked() {
            let trouble = self.client.describe(refusal.cause, refusal.peer, Some(tp.topic()));
            refuse_receipts(&self.shared, tp, partition, &trouble);
        }
        self.topics.queue(tp).last_refusal = Some(refusal);
    }

    /// For `discard_refused`: why the topic's records must fail now, given this turn's `refusal`.
    pub(super) fn discard(&mut self, topic: u16, refusal: Option<Refusal>) -> Option<Cause> {
        // A refused topic's records normally wait for one more answer, but not while they fill the pool.
        let is_short = self.shortfall > 0 || self.topics.head_mut(topic).is_short;
        match refusal.filter(|refusal| refusal.is_general) {
            Some(refusal) => {
                self.client.ask_soon(topic, refusal.cause);
                Some(refusal.cause)
            }
            None => self.client.recent_refusal(topic).filter(|_| is_short),
        }
    }
}

fn refuse_receipts(shared: &Shared, tp: TopicPartition, partition: &Partition, refusal: &Trouble) {
    for batch in partition.batches().filter(|batch| !batch.tracked.is_empty()) {
        shared.refuse_receipts(shared.ledger(|ledger| ledger.receipts.cursor(&batch.tracked)), refusal);
    }
    // The open batch stays open. Sealing it at each refusal would spend a page on every few records.
    let open = shared.lock(|state| state.ledger.receipts.cursor(&state.accumulator.buffer(tp).newest()?.tracked));
    shared.refuse_receipts(open, refusal);
}
