//! Handing out outcomes, and giving pages and news back to the publishers.

use core::mem;
use core::task::Waker;

use super::Engine;
use super::window::Fate;
use crate::amqp::entry::Kind;
use crate::amqp::shared::{OpenRun, Stage, State};
use crate::amqp::{Outcome, Settled};
use crate::ledger::{Access, Status, Tracked};
use crate::logging::emit;
use crate::pool::PAGES_AT_ONCE;
use crate::{Cause, Error, Instant, LinkState};

impl Engine {
    /// Settles the oldest entries as far as they have outcomes or, with a `doom`, all that are in the outbox. Messages
    /// that are doomed move to `keep`, if there is one. Every entry ends here.
    pub(super) fn settle(&mut self, doom: Option<Cause>, mut keep: Option<&mut OpenRun>) {
        while let Some(entry) = self.outbox.oldest() {
            let (mut prefix, slot, passed) = (entry.prefix, self.window.oldest(), self.window.passed());
            let outcome = match (slot.fate, doom) {
                _ if self.half_written.is_some() && passed == 1 => return,
                (Fate::Ended(outcome), _) => {
                    self.dialler.failures = 0;
                    outcome
                }
                (_, Some(cause)) => Outcome::failed(cause, slot.maybe_written),
                _ if prefix.kind == Kind::Transacted && self.transaction.is_doomed() => Outcome::Refused(Cause::Closed),
                _ => return,
            };
            match (prefix.kind, slot.fate) {
                (Kind::Confirmed, _) => {
                    if let Some(callback) = &self.shared.config.on_outcome {
                        self.shared.platform.shield(&mut || callback(&Settled { outcome, entry }));
                    }
                    self.count(outcome);
                }
                (Kind::Transacted, Fate::Unsent) => {
                    self.transaction.passed = self.transaction.passed.wrapping_add(1);
                    doom.into_iter().for_each(|cause| self.transaction.fail(&self.shared, Error::NotWritten(cause)));
                }
                _ => {}
            }
            if prefix.tracked {
                let mut receipt = Tracked::default();
                self.shared.lock(|state| state.ledger.receipts.follow(&mut state.tracked, 0, &mut receipt, 0));
                self.shared.settle_receipts(&mut receipt, 0, outcome.for_ledger());
            }
            let cut_short = prefix.kind == Kind::Confirmed && slot.fate == Fate::Unsent;
            prefix.maybe_written = slot.maybe_written;
            self.outbox.remove_oldest(prefix, keep.as_deref_mut().filter(|_| cut_short));
            self.window.remove_oldest();
            self.cursor = self.cursor.saturating_sub(prefix.entry_len());
            // A publisher may be waiting for the place of a receipt that was dropped.
            self.progress |= prefix.tracked;
        }
    }

    fn count(&mut self, outcome: Outcome) {
        if let failure @ (crate::Outcome::NotWritten(cause) | crate::Outcome::Unknown(cause)) = outcome.for_ledger() {
            self.shared
                .ledger(|ledger| ledger.count_failed(1, 0, cause, matches!(failure, crate::Outcome::Unknown(_))));
            if self.last_failure.replace(cause) != Some(cause) {
                emit!(warn, "messages are failing: {}", cause);
            }
        }
    }

    /// Fails every entry that has been accepted so far. The connection must be closed.
    pub(super) fn give_up(&mut self, cause: Cause, mut keep: Option<&mut OpenRun>) {
        self.settle(Some(cause), keep.as_deref_mut());
        self.take_run();
        self.settle(Some(cause), keep);
    }

    /// Tells callers what the turn has changed, and wakes those that it may concern.
    pub(super) fn announce(&mut self, link: LinkState) {
        while let Some(surplus @ 1..) = self.outbox.spare.free_pages().checked_sub(1) {
            let pages = surplus.min(PAGES_AT_ONCE);
            self.shared.lock(|State { supply, share, .. }| {
                supply.release(share, pages as i32);
                supply.take_back(&mut self.outbox.spare, pages);
            });
            self.progress = true;
        }
        self.progress |= self.shared.lock(|state| {
            let (ledger, open) = (&mut state.ledger, (state.open.len > 0).then_some(state.open.generation));
            let flushed = self.outbox.generation().or(open).unwrap_or(ledger.orders.generation);
            let (resumes, trouble) = (self.orders.resumes, self.trouble);
            ledger.update(&Status {
                link,
                resumes,
                flushed,
                flushed_or_refused: flushed,
                trouble,
                trouble_until: Instant::NEVER,
                is_refused: false,
            })
        });
        let sender =
            self.shared.lock(|State { supply, share, ledger, .. }| supply.next_sender(share, ledger, &mut self.timer));
        sender.into_iter().for_each(Waker::wake);
        self.shared.wake_waiters(self.timer.now, mem::take(&mut self.progress));
    }

    /// Takes no more entries, and settles those that are left. The connection must be closed.
    pub fn close(&mut self) {
        if mem::replace(&mut self.closed, true) {
            return;
        }
        self.shared.ledger(|ledger| _ = ledger.orders.close_by.get_or_insert(Instant::ORIGIN));
        self.collect();
        let mut leftovers = OpenRun::default();
        self.give_up(Cause::Closed, Some(&mut leftovers));
        self.transaction.finish(&self.shared);
        self.shared.lock(|state| {
            if mem::take(&mut state.transaction.stage) != Stage::Ended {
                state.transaction.result = state.transaction.result.and(Err(Error::NotWritten(Cause::Closed)));
            }
            state.open = leftovers;
        });
        self.announce(LinkState::Closed);
    }
}
