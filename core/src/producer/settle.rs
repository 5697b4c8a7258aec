//! Handing out outcomes, and giving pages and news back to the senders.

use core::mem;

use super::Engine;
use crate::accumulator::Batch;
use crate::ledger::Access;
use crate::logging::emit;
use crate::pool::PAGES_AT_ONCE;
use crate::storage::Item;
use crate::{Cause, Instant, LinkState, Outcome, Settled};

impl Engine {
    /// Gives each record of `batch` its outcome, and frees the batch. Every record ends here.
    pub(super) fn settle(&mut self, mut batch: Item<Batch>) {
        batch.finish();
        batch.stamp(self.wall_offset);
        let settled = Settled { topic: self.cluster.topics.name(batch.lane.topic), batch: &batch };
        let (outcome, count, first) = (batch.outcome(), batch.count(), batch.first);
        #[cfg(feature = "metrics")]
        self.shared.lock(|state| state.counters.count_settled(&batch, self.cluster.now()));
        #[cfg(feature = "interceptors")]
        if let Some(interceptor) = &self.cluster.config.interceptor {
            self.shared.platform.shield(&mut || interceptor.on_outcome(&settled));
        }
        if let Some(callback) = &self.cluster.config.on_outcome {
            self.shared.platform.shield(&mut || callback(&settled));
        }
        if let Outcome::NotWritten(cause) | Outcome::Unknown(cause) = outcome {
            emit!(warn, "{} records for {} failed: {}", count, settled.topic, cause);
            self.shared.ledger(|ledger| ledger.count(outcome, count.into()));
        }
        self.shared.settle_receipts(&mut batch.tracked, first, outcome);
        match outcome {
            Outcome::NotWritten(Cause::Closed) | Outcome::Unknown(Cause::Closed) => {
                self.shared.lock(|state| state.leftovers.push(batch));
            }
            _ => self.recycle(batch),
        }
        self.note_room();
    }

    pub(super) fn recycle(&mut self, mut batch: Item<Batch>) {
        mem::take(&mut batch.chain).free(&mut self.spare);
        self.shared.lock(|state| state.accumulator.supply.blanks.push(batch));
    }

    /// Ends the wait of a caller that has asked about `topic`.
    pub(super) fn refuse_inquiry(&mut self, topic: u16, cause: Cause) {
        self.queue(topic).inquiry = false;
        self.shared.lock(|state| state.accumulator.topics.row_mut(topic).0.refusal = Some(cause));
        self.findings.progress = true;
    }

    /// Tells callers what the turn has changed, and wakes those that it may concern.
    pub(super) fn publish(&mut self, link: LinkState) {
        // A move that ran short has first call on pages that have come free since.
        if self.findings.short_with.is_some_and(|spare| self.spare.free_pages() > spare) {
            self.findings.again = true;
        } else {
            self.return_pages();
        }
        let flushed = self.orders.generation.wrapping_sub(self.findings.oldest);
        let trouble = self.cluster.trouble_news();
        self.shared.ledger(|ledger| {
            // A suspension that has ended since this turn began must not pass for the next one.
            let resumed = link == LinkState::Suspended && ledger.orders.resumes != self.orders.resumes;
            let link = if resumed { LinkState::Idle } else { link };
            self.findings.progress |= (ledger.link, ledger.flushed) != (link, flushed) || trouble.is_some();
            ledger.bell.empty_handed = !self.findings.busy;
            (ledger.link, ledger.flushed) = (link, flushed);
            if let Some(trouble) = &trouble {
                ledger.trouble = *trouble;
            }
        });
        #[cfg(heap)]
        self.announce_room();
        if self.findings.progress || self.waiters_due <= self.cluster.now() {
            self.waiters_due = self.shared.wake_waiters(self.cluster.now(), self.findings.progress);
        }
    }

    fn return_pages(&mut self) {
        while let Some(surplus @ 1..) = self.spare.free_pages().checked_sub(self.reserve) {
            self.shared.lock(|state| state.accumulator.supply.take_back(&mut self.spare, surplus.min(PAGES_AT_ONCE)));
            self.note_room();
        }
    }

    /// Takes no more records, and settles those that are left. Every link must be closed.
    pub fn close(&mut self) {
        if mem::replace(&mut self.closed, true) {
            return;
        }
        self.shared.ledger(|ledger| _ = ledger.orders.close_by.get_or_insert(Instant::ORIGIN));
        self.collect(self.shared.now());
        for topic in self.topics.rows() {
            self.for_each_busy(topic, &mut |engine, lane| engine.give_up(lane, Some(Cause::Closed)));
            self.give_up_backlog(topic, Some(Cause::Closed));
        }
        #[cfg(feature = "consumer")]
        self.tell_guests_closed(None);
        self.findings = Default::default();
        self.publish(LinkState::Closed);
    }
}
