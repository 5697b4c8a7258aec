//! The runner's side of the transaction, which has a channel of its own.
//!
//! A transaction's messages are written as they come and their pages are freed, so it may be larger than the pool.
//! For the same reason they cannot be resent, and the transaction fails if its channel closes.

use core::mem;

use crate::amqp::Reason;
use crate::amqp::shared::{Shared, TransactionPhase, TransactionState};
use crate::amqp::wire::methods;
use crate::common::codec::Writer;
use crate::common::ledger::WakeReasons;
use crate::{Cause, Error, Failures};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TxEnd {
    Commit,
    Rollback,
}

#[derive(Default)]
pub(super) struct TxChannel {
    /// The callers' phase, as it stood when the turn began.
    phase: TransactionPhase,
    /// How many messages the callers had added by then.
    queued: u32,
    /// How many of those have been written or discarded.
    handled: u32,
    /// The broker may hold some of the messages.
    is_at_broker: bool,
    /// The method that has been written, and not answered.
    awaited: Option<TxEnd>,
    /// The messages that the broker has returned as unroutable.
    returned: Option<Failures>,
    has_failed: bool,
}

impl TxChannel {
    /// Takes in what callers have done with the transaction.
    pub fn follow(&mut self, state: &TransactionState) {
        self.phase = state.phase;
        self.queued = state.queued;
    }

    pub fn phase(&self) -> TransactionPhase {
        self.phase
    }

    /// Whether the transaction has failed or is being rolled back, so that its messages are to be discarded.
    pub fn is_aborted(&self) -> bool {
        self.has_failed || self.phase == TransactionPhase::RollbackWanted
    }

    pub fn is_committing(&self) -> bool {
        matches!(self.phase, TransactionPhase::CommitWanted | TransactionPhase::Committing)
    }

    pub fn is_at_broker(&self) -> bool {
        self.is_at_broker
    }

    pub fn awaits_reply(&self) -> bool {
        self.awaited.is_some()
    }

    /// One of the messages is about to be written.
    pub fn note_at_broker(&mut self) {
        self.is_at_broker = true;
    }

    /// Counts a message that is written or discarded.
    pub fn count_handled(&mut self) {
        self.handled = self.handled.wrapping_add(1);
    }

    /// Makes `error` the transaction's result, unless it has failed before.
    pub fn fail(&mut self, shared: &Shared, error: Error) {
        if !mem::replace(&mut self.has_failed, true) {
            shared.lock(|state| {
                state.transaction.result = Err(error);
                _ = state.ledger.signal.notify(WakeReasons::WAITERS);
            });
        }
    }

    /// Writes the commit or the rollback, if it is time to. The channel must be open.
    pub fn write_end(&mut self, shared: &Shared, out: &mut Writer<'_>) {
        if !self.has_handled_all() || !self.is_at_broker || self.awaits_reply() {
            return;
        }
        // The caller may withdraw a commit until this moment, so the phase is read again under the lock.
        let commits = shared.lock(|state| {
            let commits = state.transaction.phase == TransactionPhase::CommitWanted && !self.has_failed;
            if commits {
                state.transaction.phase = TransactionPhase::Committing;
            }
            commits
        });
        methods::end_transaction(out, commits);
        self.awaited = Some(if commits { TxEnd::Commit } else { TxEnd::Rollback });
    }

    pub fn returned(&mut self, reason: Reason) {
        self.returned.get_or_insert(Failures::none(reason.into())).not_written += 1;
    }

    /// Takes in a commit-ok or a rollback-ok.
    pub fn answered(&mut self, shared: &Shared, end: TxEnd) -> Result<(), Cause> {
        self.awaited.take_if(|awaited| *awaited == end).ok_or(Cause::Malformed)?;
        self.is_at_broker = false;
        if let Some(failures) = self.returned {
            self.fail(shared, Error::Undelivered(failures));
        }
        Ok(())
    }

    /// The channel has closed. If that was `about_publish`, the broker never got as far as the commit.
    pub fn interrupt(&mut self, shared: &Shared, cause: Cause, about_publish: bool) {
        let is_in_doubt = self.awaited.take() == Some(TxEnd::Commit) && !about_publish;
        if mem::take(&mut self.is_at_broker) {
            self.fail(shared, if is_in_doubt { Error::Unknown(cause) } else { Error::NotWritten(cause) });
        }
    }

    /// Makes way for the next transaction if this one is over, and gives whether it is.
    pub fn finish(&mut self, shared: &Shared) -> bool {
        let is_over = self.has_handled_all() && !self.is_at_broker;
        if is_over {
            shared.lock(|state| state.transaction.phase = TransactionPhase::Ended);
            *self = Self::default();
        }
        is_over
    }

    /// The publisher is closing, so a transaction that is not over fails.
    pub fn close(&mut self, shared: &Shared) {
        self.finish(shared);
        shared.lock(|state| {
            if mem::take(&mut state.transaction.phase) != TransactionPhase::Ended {
                state.transaction.result = state.transaction.result.and(Err(Error::NotWritten(Cause::Closed)));
            }
        });
    }

    /// Whether the transaction will get no more messages, and each that it has got is written or discarded.
    fn has_handled_all(&self) -> bool {
        !matches!(self.phase, TransactionPhase::Ended | TransactionPhase::Open) && self.handled == self.queued
    }
}
