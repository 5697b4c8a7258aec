//! Handing out outcomes, and giving pages and news back to the publishers.

use core::mem;
use core::task::Waker;

use super::Engine;
use super::window::Fate;
use crate::amqp::destination::Destination;
use crate::amqp::entry::{Kind, Prefix};
use crate::amqp::shared::{OpenRun, Stage, State};
use crate::amqp::{Outcome, Reason, Settled};
use crate::common::errors::TopicName;
use crate::common::ledger::{Access, Flushed, Status, Tracked};
use crate::common::logging::emit;
use crate::{Cause, Error, Instant, LinkState, Trouble};

impl Engine {
    /// Settles the oldest entries as far as they have outcomes or, given a `fail_with`, all that are in the outbox.
    /// Messages that are cut short move to `leftovers`, if given. Every entry leaves the outbox here.
    pub(super) fn settle(&mut self, fail_with: Option<Cause>, mut leftovers: Option<&mut OpenRun>) {
        let now = self.timer.now;
        while let Some(entry) = self.outbox.oldest() {
            let (mut prefix, slot, passed) = (entry.prefix, self.window.oldest(), self.window.passed());
            if self.half_written.is_some() && passed == 1 {
                return;
            }
            prefix.maybe_written |= slot.maybe_written;
            let is_message = prefix.kind == Kind::Confirmed;
            if matches!(slot.fate, Fate::Ended(_) | Fate::Refused(_)) && prefix.kind != Kind::Transacted {
                self.backlog.answered(prefix.entry_len(), now);
            }
            let outcome = match (slot.fate, fail_with) {
                (Fate::Ended(outcome), _) => {
                    self.dialler.failures = 0;
                    self.denial.since = None;
                    if prefix.kind == Kind::Declaration {
                        self.holds.note_declared(now);
                    } else if is_message && !self.holds.is_empty() && self.holds.release(&Destination::of(entry)) {
                        self.window.slow_start();
                    }
                    outcome
                }
                // The kept messages are older, so it has to get its outcome after them.
                (_, Some(_)) if is_message && !self.kept.is_empty() => {
                    self.keep_oldest(prefix, None);
                    continue;
                }
                (_, Some(cause)) => Outcome::failed(cause, prefix.maybe_written),
                (Fate::Refused(reason), _) if self.shared.config.discard_refused => {
                    Outcome::failed(reason.into(), prefix.maybe_written)
                }
                (Fate::Refused(_) | Fate::Held, _) => {
                    let destination = Destination::of(entry);
                    if let Fate::Refused(reason) = slot.fate {
                        let refusal = self.holds.refuse(&destination, reason, self.control.generation, now);
                        if self.troubles.topic_log.should_log(refusal.cause(), destination.hash() as u16) {
                            emit!(warn, "{}", refusal);
                        }
                    }
                    let refusal = prefix.tracked.then(|| self.holds.report(&destination)).flatten();
                    self.keep_oldest(prefix, refusal);
                    continue;
                }
                _ if prefix.kind == Kind::Transacted && self.transaction.is_doomed() => Outcome::Refused(Cause::Closed),
                _ => return,
            };
            match (prefix.kind, slot.fate) {
                (Kind::Confirmed, _) => {
                    if let Some(callback) = &self.shared.config.on_outcome {
                        self.shared.platform.shield(&mut || callback(&Settled { outcome, entry }));
                    }
                    if let crate::Outcome::NotWritten(cause) | crate::Outcome::Unknown(cause) = outcome.for_ledger() {
                        self.count_failed(&Destination::of(entry).trouble(cause), outcome);
                    }
                }
                (Kind::Transacted, Fate::Unsent) => {
                    self.transaction.passed = self.transaction.passed.wrapping_add(1);
                    if let Some(cause) = fail_with {
                        self.transaction.fail(&self.shared, Error::NotWritten(cause));
                    }
                }
                _ => {}
            }
            if prefix.tracked {
                // Whoever has waited for the last receipt finds the publisher idle.
                let is_last = self.kept.is_empty() && self.outbox.has_only(&prefix);
                let mut receipt = self.take_oldest_receipt(is_last);
                self.shared.settle_receipts(&mut receipt, 0, outcome.for_ledger());
            }
            let cut_short = is_message && !matches!(slot.fate, Fate::Ended(_));
            self.outbox.remove_oldest(prefix, leftovers.as_deref_mut().filter(|_| cut_short));
            self.forget_oldest(&prefix);
            // A publisher may be waiting for the place of a receipt that was dropped.
            self.progress |= prefix.tracked;
        }
    }

    /// Moves the oldest entry to the kept messages, and ends the wait for its receipt if there is a `refusal`.
    fn keep_oldest(&mut self, prefix: Prefix, refusal: Option<Trouble>) {
        if prefix.tracked {
            let mut receipt = self.take_oldest_receipt(false);
            if let Some(refusal) = &refusal {
                self.shared.refuse_receipts(self.shared.ledger(|ledger| ledger.receipts.cursor(&receipt)), refusal);
            }
            self.shared.ledger(|ledger| ledger.receipts.follow(&mut receipt, 0, &mut self.kept.tracked, 0));
        }
        self.outbox.remove_oldest(prefix, Some(&mut self.kept.run));
        self.forget_oldest(&prefix);
    }

    fn take_oldest_receipt(&mut self, is_last_entry: bool) -> Tracked {
        let mut receipt = Tracked::default();
        self.shared.lock(|State { ledger, tracked, open, .. }| {
            let oldest = if self.kept.retrying.is_empty() { tracked } else { &mut self.kept.retrying };
            ledger.receipts.follow(oldest, 0, &mut receipt, 0);
            ledger.signal.is_idle = is_last_entry && open.len == 0;
        });
        receipt
    }

    fn forget_oldest(&mut self, prefix: &Prefix) {
        self.window.remove_oldest();
        self.cursor = self.cursor.saturating_sub(prefix.entry_len());
    }

    fn count_failed(&mut self, failure: &Trouble, outcome: Outcome) {
        let (name, cause) = (TopicName::new(failure.topic().unwrap_or_default()), failure.cause());
        self.shared.lock(|state| {
            state.last_failed = name;
            state.ledger.count_failed(1, 0, cause, matches!(outcome, Outcome::Unknown(_)));
        });
        if self.last_failure.replace(cause) != Some(cause) {
            emit!(warn, "messages are failing: {}", failure);
        }
    }

    /// Fails every entry that has been accepted so far. The connection must be closed.
    pub(super) fn give_up(&mut self, cause: Cause, mut leftovers: Option<&mut OpenRun>) {
        self.settle(Some(cause), leftovers.as_deref_mut());
        self.take_run();
        self.settle(Some(cause), leftovers.as_deref_mut());
        self.requeue_kept();
        self.settle(Some(cause), leftovers);
    }

    /// What keeps messages from being delivered, and when that is no longer worth reporting.
    fn trouble(&self) -> (Option<Trouble>, Instant) {
        match (self.troubles.fault, self.holds.trouble()) {
            (Some(fault), held) if fault.until == Instant::NEVER || held.is_none() => {
                (Some(self.trouble_with_broker(self.faulty_broker, fault.cause)), fault.until)
            }
            (_, None) if self.is_connecting => {
                (Some(self.trouble_with_broker(self.dialler.broker, Reason::StillConnecting.into())), Instant::NEVER)
            }
            (_, held) => (held, Instant::NEVER),
        }
    }

    /// Tells callers what the turn has changed, and wakes those that it may concern.
    pub(super) fn announce(&mut self, link: LinkState) {
        while let Some(surplus @ 1..) = self.outbox.spare.free_pages().checked_sub(1) {
            self.shared.lock(|State { supply, share, ledger, .. }| {
                let pages = surplus.min(ledger.tuning.pages_at_once());
                supply.release(share, pages as i32);
                supply.take_back(&mut self.outbox.spare, pages);
            });
            self.progress = true;
        }
        self.troubles.topic = self.holds.trouble().map(|trouble| (trouble.cause(), 0));
        self.troubles.end_turn();
        let (resumes, (trouble, trouble_until)) = (self.control.resumes, self.trouble());
        let refusal = self.denial.lasting.map(|(refusal, _)| refusal).or_else(|| self.holds.refusal());
        self.progress |= self.shared.lock(|State { ledger, open, .. }| {
            let unsettled = self.outbox.generation().or((open.len > 0).then_some(open.generation));
            let (settled, refused) = self.flushed(unsettled.unwrap_or(ledger.control.generation));
            ledger.signal.is_idle = unsettled.is_none() && self.kept.is_empty();
            ledger.update(&Status { link, resumes, trouble, trouble_until })
                | ledger.update_flushes(&Flushed { settled, refused, refusal })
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
        self.shared.ledger(|ledger| _ = ledger.control.close_by.get_or_insert(Instant::ORIGIN));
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
