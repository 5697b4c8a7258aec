//! Handing out outcomes, and giving pages back to the senders.

use core::mem;
use core::task::Waker;

use super::Sender;
use crate::common::ledger::{Access, Status};
use crate::common::linked;
use crate::common::logging::emit;
use crate::common::storage::Item;
use crate::kafka::accumulator::{Batch, BatchState, TopicPartition};
use crate::kafka::shared::State;
use crate::{Cause, LinkState, Settled};

impl Sender {
    /// Gives each record of `batch` its outcome, and frees the batch. Every record ends here.
    pub(super) fn settle(&mut self, mut batch: Item<Batch>) {
        batch.finish();
        batch.stamp(&self.wall_origin);
        #[cfg(feature = "metrics")]
        self.shared.lock(|state| state.counters.count_settled(&batch, self.client.now()));
        if self.client.config.observes_outcomes() {
            self.client.config.report_outcome(&self.settled(&batch), &*self.shared.platform);
        }
        let topic = batch.tp.topic();
        match batch.state {
            BatchState::Failed(cause) if self.failure_log.is_due(cause, topic, self.client.now()) => {
                emit!(warn, "{} records for {} failed: {}", { batch.count }, self.client.topics.name(topic), cause);
            }
            BatchState::Failed(_) => {}
            _ => self.note_accepted(topic),
        }
        if linked::RECEIPTS.is_linked() && !batch.tracked.is_empty() {
            let (first, outcome) = (batch.first, batch.outcome());
            self.shared.settle_receipts(&mut batch.tracked, first, outcome);
        }
        // A backlog may have been waiting for this batch's answer.
        self.turn.again |= !self.topics.queue(batch.tp).backlog.waiting.is_empty();
        self.recycle(batch);
        self.note_room();
    }

    fn settled<'a>(&'a self, batch: &'a Batch) -> Settled<'a> {
        Settled { topic: self.client.topics.name(batch.tp.topic()), batch }
    }

    /// Counts a batch that has failed, and frees any but one that a close is to hand back.
    pub(super) fn recycle(&mut self, mut batch: Item<Batch>) {
        let is_left_over = matches!(batch.state, BatchState::Failed(Cause::Closed));
        if !is_left_over {
            let before = self.reserve.pages.free_pages();
            mem::take(&mut batch.chain).free(&mut self.reserve.pages);
            self.note_freed(batch.tp, (self.reserve.pages.free_pages() - before) as i32);
        }
        #[cfg(heap)]
        if matches!(batch.state, BatchState::Delivered) && self.shared.limits.is_host() {
            return self.reserve.blanks.push(batch);
        }
        self.shared.lock(|state| {
            if let BatchState::Failed(cause) = batch.state {
                state.ledger.count_failed(batch.count, batch.tp.topic(), cause, batch.maybe_written);
            }
            if is_left_over { &mut state.leftovers } else { &mut state.accumulator.blanks.0 }.push(batch);
        });
    }

    /// Tells callers what the turn has changed, and wakes those that it may concern.
    pub(super) fn publish(&mut self, link: LinkState) {
        // A move that ran short has first call on pages that have come free since.
        if self.reserve.has_recovered() {
            self.turn.again = true;
        } else if self.reserve.surplus() > 0 {
            self.reserve.give_back();
            self.note_room();
        }
        if linked::FLUSHES.is_linked() {
            self.report_flushes();
        }
        let (trouble, trouble_until) = self.client.end_turn();
        let status = Status { link, resumes: self.resumes, trouble, trouble_until };
        self.shared.ledger(|ledger| {
            self.turn.progress |= ledger.update(&status);
            ledger.signal.is_idle = !self.turn.busy;
        });
        let wakes_senders = self.announce_room();
        for topic in self.topics.rows() {
            self.release(topic, wakes_senders);
        }
        self.shared.wake_waiters(self.client.now(), self.turn.progress);
    }

    /// Counts pages that the topic of `tp` has given up or, below zero, that a move has added to it.
    pub(super) fn note_freed(&mut self, tp: TopicPartition, pages: i32) {
        if self.shared.has_topics() {
            self.topics.queue(tp).freed += pages;
        }
    }

    /// Tells senders of the pages that `topic` has freed and, if it `wakes_senders`, wakes the first that has room.
    fn release(&mut self, topic: u16, wakes_senders: bool) {
        let (queue, has_topics) = (self.topics.head_mut(topic), self.shared.has_topics());
        if has_topics && queue.freed == 0 && !(queue.is_short && wakes_senders) {
            return;
        }
        let sender = self.shared.lock(|State { accumulator, ledger, .. }| {
            let (supply, share) = (&mut accumulator.supply, &mut accumulator.topics.head_mut(topic).share);
            if has_topics {
                supply.release(share, mem::take(&mut queue.freed));
                queue.is_short = share.is_short;
            }
            wakes_senders.then(|| supply.next_sender(share, ledger, &mut self.client.timer))?
        });
        sender.into_iter().for_each(Waker::wake);
    }
}
