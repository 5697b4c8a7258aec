//! The runner's side of the transaction.
//!
//! Its messages leave as they come and their pages are freed, so it may be larger than the pool. In return it cannot
//! outlive its channel.

use core::mem;

use crate::amqp::Reason;
use crate::amqp::shared::{Shared, Stage};
use crate::amqp::wire::methods;
use crate::common::codec::Writer;
use crate::common::ledger::WakeReasons;
use crate::{Cause, Error, Failures};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Commit,
    Rollback,
}

#[derive(Default)]
pub(super) struct Transacting {
    /// As callers had left it when the turn began.
    pub stage: Stage,
    pub queued: u32,
    /// How many of its messages have been written or discarded.
    pub passed: u32,
    /// The broker may hold some of them.
    pub at_broker: bool,
    asked: Option<Ending>,
    returned: Option<Failures>,
    failed: bool,
}

impl Transacting {
    /// Whether its messages are to be discarded.
    pub fn is_doomed(&self) -> bool {
        self.failed || self.stage == Stage::RollbackWanted
    }

    pub fn awaits_reply(&self) -> bool {
        self.asked.is_some()
    }

    pub fn is_committing(&self) -> bool {
        matches!(self.stage, Stage::CommitWanted | Stage::Committing)
    }

    pub fn fail(&mut self, shared: &Shared, error: Error) {
        if !mem::replace(&mut self.failed, true) {
            shared.lock(|state| {
                state.transaction.result = Err(error);
                _ = state.ledger.signal.notify(WakeReasons::WAITERS);
            });
        }
    }

    /// Writes the commit or the rollback, if it is time to. The channel must be open.
    pub fn write_ending(&mut self, shared: &Shared, out: &mut Writer<'_>) {
        if !self.is_complete() || !self.at_broker || self.awaits_reply() {
            return;
        }
        // The caller may withdraw a commit until this moment.
        let commit = shared.lock(|state| {
            let stage = &mut state.transaction.stage;
            let commit = *stage == Stage::CommitWanted && !self.failed;
            *stage = if commit { Stage::Committing } else { *stage };
            commit
        });
        methods::end_transaction(out, commit);
        self.asked = Some(if commit { Ending::Commit } else { Ending::Rollback });
    }

    pub fn returned(&mut self, reason: Reason) {
        self.returned.get_or_insert(Failures::none(reason.into())).not_written += 1;
    }

    pub fn answered(&mut self, shared: &Shared, ending: Ending) -> Result<(), Cause> {
        self.asked.take_if(|asked| *asked == ending).ok_or(Cause::Malformed)?;
        self.at_broker = false;
        if let Some(failures) = self.returned {
            self.fail(shared, Error::Undelivered(failures));
        }
        Ok(())
    }

    /// The channel has ended. If that was over a publish, the broker never got to the commit.
    pub fn interrupt(&mut self, shared: &Shared, cause: Cause, about_publish: bool) {
        let in_doubt = self.asked.take() == Some(Ending::Commit) && !about_publish;
        if mem::take(&mut self.at_broker) {
            self.fail(shared, if in_doubt { Error::Unknown(cause) } else { Error::NotWritten(cause) });
        }
    }

    /// Makes way for the next transaction, if this one is over.
    pub fn finish(&mut self, shared: &Shared) -> bool {
        let over = self.is_complete() && !self.at_broker;
        if over {
            shared.lock(|state| state.transaction.stage = Stage::Ended);
            *self = Self::default();
        }
        over
    }

    /// Whether it will get no more messages, and none of them is left.
    fn is_complete(&self) -> bool {
        !matches!(self.stage, Stage::Ended | Stage::Open) && self.passed == self.queued
    }
}
