//! Handing out outcomes, and giving pages and news back to the senders.

use core::mem;

use super::Engine;
use crate::accumulator::{Batch, Progress};
use crate::ledger::Access;
use crate::logging::emit;
use crate::storage::Item;
use crate::{Cause, LinkState, Settled};

impl Engine {
    /// Gives each record of `batch` its outcome, and frees the batch. Every record ends here.
    pub(super) fn settle(&mut self, mut batch: Item<Batch>) {
        batch.finish();
        batch.stamp(&self.wall_origin);
        #[cfg(feature = "metrics")]
        self.shared.lock(|state| state.counters.count_settled(&batch, self.cluster.now()));
        #[cfg(feature = "interceptors")]
        if let Some(interceptor) = &self.cluster.config.interceptor {
            self.shared.platform.shield(&mut || interceptor.on_outcome(&self.settled(&batch)));
        }
        if let Some(call_back) = self.cluster.config.hooks.call_back {
            call_back(self, &batch);
        }
        if let Progress::Failed(cause) = batch.progress {
            emit!(warn, "{} records for {} failed: {}", { batch.count }, self.settled(&batch).topic, cause);
        }
        if let Some(tracking) = self.duties.tracking {
            (tracking.settle)(&self.shared, &mut batch);
        }
        self.recycle(batch);
        self.note_room();
    }

    pub(super) fn call_back(&self, batch: &Batch) {
        if let Some(callback) = &self.cluster.config.on_outcome {
            self.shared.platform.shield(&mut || callback(&self.settled(batch)));
        }
    }

    fn settled<'a>(&'a self, batch: &'a Batch) -> Settled<'a> {
        Settled { topic: self.cluster.topics.name(batch.lane.topic()), batch }
    }

    /// Counts a batch that has failed, and frees any but one that a close is to hand back.
    pub(super) fn recycle(&mut self, mut batch: Item<Batch>) {
        let is_left_over = matches!(batch.progress, Progress::Failed(Cause::Closed));
        if !is_left_over {
            mem::take(&mut batch.chain).free(&mut self.reserve.pages);
        }
        #[cfg(heap)]
        if batch.progress == Progress::Delivered && self.shared.limits.is_host() {
            return self.reserve.blanks.push(batch);
        }
        self.shared.lock(|state| {
            if let Progress::Failed(cause) = batch.progress {
                state.ledger.count_failed(batch.count, cause, batch.maybe_written);
            }
            if is_left_over { &mut state.leftovers } else { &mut state.accumulator.supply.blanks }.push(batch);
        });
    }

    /// Tells callers what the turn has changed, and wakes those that it may concern.
    pub(super) fn publish(&mut self, link: LinkState) {
        // A move that ran short has first call on pages that have come free since.
        if self.reserve.has_recovered() {
            self.findings.again = true;
        } else if self.reserve.surplus() > 0 {
            self.reserve.give_back();
            self.note_room();
        }
        let (flushed, trouble) = (self.generation.wrapping_sub(self.findings.oldest), self.cluster.trouble());
        self.shared.ledger(|ledger| {
            self.findings.progress |= ledger.update(link, self.resumes, flushed, trouble);
            ledger.bell.empty_handed = !self.findings.busy;
        });
        #[cfg(heap)]
        self.announce_room();
        self.shared.wake_waiters(self.cluster.now(), self.findings.progress);
    }
}
