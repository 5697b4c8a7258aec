//! Messages that reach their queues together or not at all.

use core::fmt;

use super::queueing::Queueing;
use crate::amqp::Message;
use crate::amqp::entry::Kind;
use crate::amqp::shared::{Shared, State, TransactionPhase, TransactionState};
use crate::amqp::wire::Content;
use crate::common::ledger::{Access, Wait};
use crate::common::storage::Ref;
use crate::common::time::Span;
use crate::{Cause, Error};

/// Messages that the broker holds back until [`commit`](Self::commit). Dropping it rolls back.
///
/// It has a channel of its own, so it never meets the confirms of the publisher that began it. Its messages have no
/// receipts and do not reach the outcome callback or a flush: the commit answers for them all.
///
/// ```compile_fail,E0599
/// # use batchling::amqp::{Message, Transaction};
/// fn confirm_within(transaction: Transaction) {
///     transaction.publish_tracked("", "orders", Message::new("7"));
/// }
/// ```
///
/// They leave as they are published, so a transaction may be larger than the pool. If the connection is lost, the
/// broker discards them, and the next call fails with [`Error::NotWritten`].
#[must_use = "a transaction that is dropped rolls back"]
pub struct Transaction {
    shared: Ref<Shared>,
    limit: Span,
}

impl Transaction {
    pub(super) async fn begin(shared: &Ref<Shared>, limit: Span) -> Result<Self, Error> {
        if shared.has_spool() {
            return Err(Error::Config("a transaction cannot be stored or sent again; use a publisher without a spool"));
        }
        let mut wait = Wait::new(&**shared, limit);
        let try_begin = |State { ledger, transaction, .. }: &mut State| -> Result<bool, Error> {
            ledger.check_open()?;
            let free = transaction.phase == TransactionPhase::Ended && !transaction.has_handle;
            if free {
                *transaction =
                    TransactionState { phase: TransactionPhase::Open, has_handle: true, queued: 0, result: Ok(()) };
            }
            Ok(free)
        };
        while !shared.lock(try_begin)? {
            wait.progress().await?;
        }
        Ok(Self { shared: shared.clone(), limit })
    }

    /// Adds a message, waiting for room in the pool but not for the broker.
    pub async fn publish(&self, exchange: &str, routing_key: &str, message: Message<'_>) -> Result<(), Error> {
        let content = Content::Message { address: [exchange, routing_key], message: &message };
        Queueing::new(&self.shared, content, Kind::Transacted, false)?.enqueue(self.limit).await.map(drop)
    }

    /// Commits, and waits until the queues have the messages.
    ///
    /// | error | what became of the messages |
    /// |---|---|
    /// | [`Error::NotWritten`], [`Error::TimedOut`], [`Error::Closed`] | none was queued |
    /// | [`Error::Undelivered`] | so many were unroutable, and the rest are queued |
    /// | [`Error::Unknown`] | any of them may be queued: the commit left, but was not answered or a queue rejected some |
    ///
    /// Dropping the future rolls back, unless the commit has left.
    pub async fn commit(self) -> Result<(), Error> {
        let shared = &*self.shared;
        shared.lock(|State { ledger, transaction, .. }| {
            transaction.result.and(ledger.check_open()).map(|()| transaction.phase = TransactionPhase::CommitWanted)
        })?;
        shared.wake_runner();
        let (mut wait, mut waited) = (Wait::new(shared, self.limit), Ok(()));
        loop {
            let result = shared.lock(|State { ledger, transaction, .. }| match (transaction.phase, waited) {
                (phase, _) if phase == TransactionPhase::Ended || transaction.result.is_err() => {
                    Some(transaction.result)
                }
                (_, Ok(())) => None,
                (TransactionPhase::Committing, _) => {
                    Some(Err(Error::Unknown(ledger.trouble.map_or(Cause::NoReply, |trouble| trouble.cause()))))
                }
                // The wait has failed. The lock is still held, so the runner cannot send the commit after all.
                _ => {
                    transaction.phase = TransactionPhase::RollbackWanted;
                    Some(waited)
                }
            });
            match result {
                Some(result) => return result,
                None => waited = wait.progress().await,
            }
        }
    }

    /// Discards the messages, as dropping does. There is nothing to wait for: only a commit could queue them.
    pub fn rollback(self) {}
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.shared.lock(|State { transaction, .. }| {
            transaction.has_handle = false;
            if matches!(transaction.phase, TransactionPhase::Open | TransactionPhase::CommitWanted) {
                transaction.phase = TransactionPhase::RollbackWanted;
            }
        });
        self.shared.wake_runner_for_waiters();
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}
