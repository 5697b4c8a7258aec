//! Keeping the messages that the broker refuses, and ending the waits for them.
//!
//! A refused message leaves the outbox for a run of its own, and later ones for its destination follow it unsent. So
//! other destinations and declarations go on. To try a destination again, that run passes through the outbox anew.

use core::mem;

use super::Engine;
use super::holds::GRACE;
use crate::amqp::shared::OpenRun;
use crate::common::ledger::{Access, Tracked};
use crate::{Cause, Error, Instant, Trouble};

/// The messages that wait for their destinations, in order. All are older than any in the outbox.
#[derive(Default)]
pub(super) struct Kept {
    pub run: OpenRun,
    pub tracked: Tracked,
    /// The receipts of those that are back in the outbox, where they come first.
    pub retrying: Tracked,
}

impl Kept {
    pub fn is_empty(&self) -> bool {
        self.run.len == 0
    }

    /// The flush generation of the oldest.
    pub fn generation(&self) -> Option<u32> {
        (!self.is_empty()).then_some(self.run.generation)
    }
}

/// A refusal of the connection, which holds every message.
#[derive(Default)]
pub(super) struct Denial {
    /// When it began, unless an entry has got through since.
    pub since: Option<Instant>,
    /// A lasting one, and the flush generation in which it last came.
    pub lasting: Option<(Trouble, u32)>,
}

impl Engine {
    /// Puts the kept messages back in the outbox, which must be empty.
    pub(super) fn requeue_kept(&mut self) {
        self.outbox.push(mem::take(&mut self.kept.run));
        self.kept.retrying = mem::take(&mut self.kept.tracked);
    }

    /// Tries the destinations again that are due, once the outbox has drained.
    pub(super) fn retry_kept(&mut self) {
        if self.outbox.is_empty() {
            self.holds.end_probes();
        }
        self.retry_waits = self.holds.is_due(&mut self.timer);
        if self.outbox.is_empty() && mem::take(&mut self.retry_waits) {
            self.holds.begin_probes(self.timer.now);
            self.requeue_kept();
            // Retries that follow each other closely must not starve new messages.
            self.take_run();
        }
    }

    /// Acts on a refusal of the connection. That must be closed.
    pub(super) fn take_denial(&mut self, refusal: &Trouble) {
        let (cause, now) = (refusal.cause(), self.timer.now);
        // A login that has worked is often being changed on the broker's side.
        let may_pass = self.dialler.admitted || matches!(cause, Cause::Amqp(reason) if reason.may_pass());
        if may_pass && now < *self.denial.since.get_or_insert(now) + GRACE {
            return;
        }
        // Once a broker has let us in, the settings are known to have been right.
        if self.shared.config.discard_refused && !self.dialler.admitted {
            return self.give_up(cause, None);
        }
        self.denial.lasting = Some((*refusal, self.control.generation));
        // A commit cannot be awaited again.
        if self.transaction.is_committing() {
            self.transaction.fail(&self.shared, Error::NotWritten(cause));
        }
        let cursors = self.shared.lock(|state| {
            [&self.kept.tracked, &self.kept.retrying, &state.tracked].map(|it| state.ledger.receipts.cursor(it))
        });
        cursors.into_iter().for_each(|cursor| self.shared.refuse_receipts(cursor, refusal));
    }

    /// The flush generations before which every entry has its outcome, and has its outcome or has been refused.
    /// Entries outside the kept run begin at generation `unsettled`.
    pub(super) fn flushed(&self, unsettled: u32) -> (u32, u32) {
        let flushed = self.kept.generation().unwrap_or(unsettled);
        let lead = |generation: u32| (generation.wrapping_sub(flushed) as i32).max(0);
        let held = self.holds.refused_in().map(|generation| generation.map_or(0, lead)).fold(lead(unsettled), i32::min);
        let denied = self.denial.lasting.map_or(0, |(_, generation)| lead(generation));
        (flushed, flushed.wrapping_add_signed(held.max(denied)))
    }
}
