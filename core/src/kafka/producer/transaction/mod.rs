//! Records that `read_committed` consumers see together or not at all.

mod sends;

use core::fmt;
use core::time::Duration;

use crate::common::ledger::{Access, Wait};
use crate::common::storage::Ref;
use crate::common::time::Span;
use crate::kafka::shared::{Shared, State};
use crate::kafka::transaction_offsets::IdStatus;
use crate::kafka::transaction_state::{Ending, Phase};
use crate::{Cause, Error, TransactionFailure};

/// Records that `read_committed` consumers see together or not at all. Dropping it aborts.
///
/// While it is open, every record that its producer accepts belongs to it, from whichever topic. Records leave as they
/// are sent, so a transaction may be larger than the pool. A receipt or the outcome callback says only that the broker
/// has a record. The commit answers for them all, and one that fails, expires or is dropped aborts the transaction.
///
/// ```no_run
/// # use batchling::{Error, Producer, Record};
/// # use core::time::Duration;
/// # async fn transfer(producer: &Producer) -> Result<(), Error> {
/// let (debits, credits) = (producer.topic("debits")?, producer.topic("credits")?);
/// let transaction = producer.begin(Duration::from_secs(30)).await?;
/// transaction.send(&debits, Record::new("100").key("alice")).await?;
/// transaction.send(&credits, Record::new("100").key("bob")).await?;
/// transaction.commit(Duration::from_secs(30)).await
/// # }
/// ```
#[must_use = "a transaction that is dropped aborts"]
pub struct Transaction {
    pub(crate) shared: Ref<Shared>,
}

impl Transaction {
    /// Delivers the records that are left, and commits.
    ///
    /// | result | what `read_committed` consumers see |
    /// |---|---|
    /// | `Ok` | every record |
    /// | [`Error::Aborted`] | none, ever |
    /// | [`Error::CommitUnknown`] | all or none: the commit has left, and has no answer |
    ///
    /// There is no other error. At `limit`, or when the future is dropped, the transaction aborts unless the commit has
    /// left. If it has, the producer sends nothing else until it is answered, and
    /// [`transaction_outcome`](crate::Producer::transaction_outcome) waits for that.
    pub async fn commit(self, limit: Duration) -> Result<(), Error> {
        let shared = &*self.shared;
        shared.lock(|State { transaction, ledger, .. }| {
            if transaction.is_open() {
                transaction.phase = Phase::CommitWanted;
                // This ends the linger.
                ledger.begin_flush();
            }
        });
        shared.wake_runner();
        let (mut wait, mut obstacle) = (Wait::new(shared, Span::of(limit)), None);
        loop {
            let ending = shared.lock(|State { transaction, .. }| {
                // The runner takes the lock to send the commit, so it cannot do so after this abort.
                obstacle.into_iter().for_each(|cause| transaction.abort(cause));
                transaction.ending.or(obstacle.map(Ending::Unknown))
            });
            match ending {
                Some(ending) => return ending.into_result(),
                None => obstacle = wait.progress().await.err().map(cause_of),
            }
        }
    }

    /// Aborts, as dropping does. There is nothing to wait for: only a commit could show the records. The runner tells
    /// the coordinator before the next transaction begins, and before a close ends.
    pub fn abort(self) {}
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.shared.lock(|State { transaction, ledger, .. }| {
            transaction.has_handle = false;
            transaction.abort(Cause::Transaction(TransactionFailure::Abandoned));
            if transaction.ending != Some(Ending::Committed) {
                transaction.offsets.note_setback();
            }
            ledger.dismiss_failures();
        });
        self.shared.wake_runner_for_waiters();
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}

/// What has kept a wait from succeeding.
fn cause_of(error: Error) -> Cause {
    match error {
        Error::TimedOut(Some(trouble)) => trouble.cause(),
        Error::TooSmall { size, needed } => Cause::too_small(size, needed),
        _ => Cause::NoReply,
    }
}

/// A call of `begin` that has to wait. The runner asks for an epoch only while there is one.
struct WaitingBegin<'a>(&'a Shared);

impl<'a> WaitingBegin<'a> {
    fn new(shared: &'a Shared) -> Self {
        shared.lock(|State { transaction, .. }| {
            transaction.waiting = transaction.waiting.wrapping_add(1);
            transaction.refusal = None;
        });
        shared.wake_runner();
        Self(shared)
    }
}

impl Drop for WaitingBegin<'_> {
    fn drop(&mut self) {
        self.0.lock(|State { transaction, .. }| transaction.waiting = transaction.waiting.wrapping_sub(1));
    }
}

pub(super) async fn begin(shared: &Ref<Shared>, limit: Duration) -> Result<Transaction, Error> {
    if !shared.config.is_transactional() {
        return Err(Error::Config("a transaction needs a producer with a transactional.id"));
    }
    let (mut wait, mut waiting) = (Wait::new(&**shared, Span::of(limit)), None);
    loop {
        let has_begun = shared.lock(|State { transaction, ledger, .. }| {
            ledger.check_open()?;
            match (transaction.phase, transaction.refusal) {
                (Phase::Failed(cause), _) => Err(Error::Unavailable(cause)),
                (Phase::Ready, _) if !transaction.has_handle => {
                    transaction.phase = Phase::Open;
                    transaction.has_handle = true;
                    transaction.ending = None;
                    Ok(true)
                }
                (_, Some(cause)) if waiting.is_some() => Err(Error::Unavailable(cause)),
                _ => Ok(false),
            }
        })?;
        if has_begun {
            return Ok(Transaction { shared: shared.clone() });
        }
        waiting.get_or_insert_with(|| WaitingBegin::new(shared));
        wait.progress().await?;
    }
}

pub(super) async fn outcome(shared: &Shared, limit: Duration) -> Result<(), Error> {
    let (mut wait, mut obstacle) = (Wait::new(shared, Span::of(limit)), None);
    loop {
        match shared.lock(|State { transaction, .. }| (transaction.ending, transaction.is_undecided())) {
            (None, false) => return Err(Error::NoTransaction),
            (ending, _) => match ending.or(obstacle.map(Ending::Unknown)) {
                Some(ending) => return ending.into_result(),
                None => obstacle = wait.progress().await.err().map(cause_of),
            },
        }
    }
}

pub(super) fn reclaim(shared: &Shared) {
    shared.lock(|State { transaction, .. }| {
        if let Phase::Failed(_) = transaction.phase {
            transaction.phase = Phase::Unready;
            transaction.offsets.id = IdStatus::Unclaimed;
        }
    });
}
