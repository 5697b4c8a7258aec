//! The handle that callers share.

use core::fmt;
use core::time::Duration;

use super::Undelivered;
use crate::common::ledger::{Access, calls};
use crate::common::linked;
use crate::common::storage::Ref;
use crate::kafka::shared::{Shared, State};
use crate::{Cause, Error, LinkState, PoolUsage, Timestamp, Trouble};

/// The handle that tasks, threads and interrupts share. A clone is one more pointer to the same producer.
///
/// Its waits are woken and timed by the [`Runner`](crate::Runner), so they work on any executor, but only while that
/// runs. Dropping any of its futures is safe: what was accepted stays accepted.
#[derive(Clone)]
pub struct Producer {
    pub(crate) shared: Ref<Shared>,
}

impl Producer {
    /// Sends everything now, and waits until each record accepted so far has its outcome.
    ///
    /// Fails with [`Error::Undelivered`] if any record has failed since the last flush that finished. At `limit` it
    /// fails with [`Error::TimedOut`], and the records are kept. It fails sooner with [`Error::Kept`], once the cluster
    /// has refused all that are left.
    pub fn flush(&self, limit: Duration) -> impl Future<Output = Result<(), Error>> {
        calls::flush(&*self.shared, limit)
    }

    /// Takes no more records, delivers what it can within `limit`, closes every socket and ends the runner.
    ///
    /// Records that are left fail with [`Cause::Closed`] and are handed back, with any failures that no flush has
    /// reported. While suspended, it tries nothing and hands them back at once. Once polled, the close goes on even if
    /// this future is dropped.
    ///
    /// With a spool, the records that are left are stored, and do not fail.
    pub async fn close(&self, limit: Duration) -> Result<(), Undelivered> {
        linked::CONTROL.link();
        let flush = calls::begin_close(&*self.shared, limit);
        calls::closed(&*self.shared).await;
        let left = self.shared.lock(|State { ledger, leftovers, names, .. }| {
            // After another call of `close`, the producer may be open again already.
            ledger.is_close_reported = ledger.link == LinkState::Closed;
            ledger.is_close_reported.then_some(())?;
            let failures = ledger.end_flush(&flush, true, names.as_ref()).err()?;
            Some((failures, ledger.obstacle(), leftovers.take(), names.take()))
        });
        let Some((failures, trouble, newest_first, names)) = left else { return Ok(()) };
        Err(Undelivered { failures, trouble, batches: newest_first.reversed(), names, shared: self.shared.clone() })
    }

    /// Closes every socket, and opens none until [`resume`](Self::resume). Records are still accepted, and metadata and
    /// the producer id are kept.
    ///
    /// Requests in flight get `limit` to be answered, and are otherwise sent again later. When this finishes, the radio
    /// can be turned off. To deliver waiting records first, [`flush`](Self::flush).
    pub fn suspend(&self, limit: Duration) -> impl Future<Output = ()> {
        linked::CONTROL.link();
        calls::suspend(&*self.shared, limit)
    }

    /// Ends a suspension, and any pause before reconnecting: call it whenever the network comes back.
    pub fn resume(&self) {
        linked::CONTROL.link();
        calls::resume(&*self.shared);
    }

    /// Gives the producer other brokers, another client id or other credentials. It keeps its records and its topics.
    ///
    /// The text is copied, and static memory needs room for it in its size `profile`. If this fails, nothing has changed.
    /// Records that are in flight get their answers, and then every connection is closed. All other records, and all
    /// that are sent from now on, go by the new profile.
    ///
    /// If the brokers are another cluster's, the producer takes a new id there and its consumers start again. A record
    /// whose answer was lost may then be in both clusters, and its outcome says that it may repeat.
    #[cfg(feature = "provisioning")]
    pub fn provision(&self, profile: crate::Profile<'_>) -> Result<(), Error> {
        self.shared.provision(profile)
    }

    /// Tells the time, on a [`Platform`](crate::Platform) that has no wall clock. Call it again to correct for drift.
    ///
    /// Until then records are sent without a timestamp. Those that are still unsent get their true time.
    pub fn set_wall_clock(&self, now: Timestamp) -> Result<(), Error> {
        if !now.is_plausible() {
            return Err(Error::Config("the wall clock cannot be set to before 2020; check the unit"));
        }
        let offset = now.0.min(i64::MAX / 2) - self.shared.now().as_millis() as i64;
        self.shared.lock(|state| state.wall_origin = Some(Timestamp(offset)));
        // A spool stores the time, so that it can date this boot's records after the next start.
        if linked::HAS_SPOOL && linked::SPOOL.is_linked() {
            self.shared.wake_runner();
        }
        Ok(())
    }

    /// The state of the connections.
    pub fn link_state(&self) -> LinkState {
        self.shared.ledger(|ledger| ledger.link)
    }

    /// What last kept records from being delivered, unless it is known to be over. A fault that keeps recurring stays
    /// until it has not come for 90 s.
    pub fn trouble(&self) -> Option<Trouble> {
        let now = self.shared.now();
        self.shared.ledger(|ledger| ledger.trouble_at(now)).filter(|trouble| trouble.cause() != Cause::StillConnecting)
    }

    /// How much of the pool is in use.
    pub fn pool_usage(&self) -> PoolUsage {
        self.shared.lock(|state| state.accumulator.supply.usage())
    }
}

#[cfg(feature = "metrics")]
impl Producer {
    /// A snapshot of the counts. It takes the lock once, to copy them.
    pub fn metrics(&self) -> crate::Metrics {
        let (counters, pool, link) =
            self.shared.lock(|state| (state.counters, state.accumulator.supply.usage(), state.ledger.link));
        let metrics = counters.snapshot(self.shared.limits.batch.get(), pool, link, self.shared.now());
        #[cfg(feature = "spool")]
        let metrics = {
            let spool = self.spool_status();
            let stored_age = spool.and_then(|spool| spool.age).map_or(0, |age| age.as_millis() as u64);
            crate::Metrics { spool, oldest_age_millis: metrics.oldest_age_millis.max(stored_age), ..metrics }
        };
        metrics
    }

    /// The counts of each topic that the producer has not [forgotten](Self::topic). It takes the lock once for each.
    pub fn topic_metrics(&self) -> impl Iterator<Item = crate::TopicMetrics> {
        self.shared.lock(|state| state.accumulator.topics.rows()).filter_map(|topic| {
            self.shared.lock(|state| {
                let (name, buffer) = (state.names.as_ref()?.get(topic), state.accumulator.topics.row(topic).0);
                let is_waiting = !self.shared.has_topics() || !buffer.is_idle();
                buffer.settled.snapshot(name, buffer.refusal.filter(|&cause| is_waiting && cause != Cause::Closed))
            })
        })
    }
}

#[cfg(feature = "transactions")]
impl Producer {
    /// Opens a transaction, waiting up to `limit` for the last one to end. It needs a
    /// [`transactional_id`](crate::Config::transactional_id).
    ///
    /// The first call fences every earlier producer with that id, and ends its transaction. Fails with
    /// [`Error::Unavailable`] if the cluster refuses the producer, or has fenced it.
    pub fn begin(&self, limit: Duration) -> impl Future<Output = Result<crate::Transaction, Error>> {
        super::transaction::begin(&self.shared, limit)
    }

    /// Waits up to `limit` for the latest transaction to end, and gives what its commit gives. Call it after
    /// [`Error::CommitUnknown`] or a commit that was dropped, before the next [`begin`](Self::begin).
    pub fn transaction_outcome(&self, limit: Duration) -> impl Future<Output = Result<(), Error>> {
        super::transaction::outcome(&self.shared, limit)
    }

    /// After a final error, has the next [`begin`](Self::begin) take the transactional id as a new start does. That
    /// fences any other producer that has the id by now.
    pub fn reclaim_transactional_id(&self) {
        super::transaction::reclaim(&self.shared);
    }
}

#[cfg(feature = "spool")]
impl Producer {
    /// Waits until each record accepted so far is durable in the spool, or has its outcome. It needs no broker.
    ///
    /// At `limit` it fails with [`Error::TimedOut`], which says if the spool is full or cannot be written.
    /// Without a spool it fails with [`Error::Config`].
    pub fn sync(&self, limit: Duration) -> impl Future<Output = Result<(), Error>> {
        crate::common::spool::sync(&*self.shared, limit)
    }

    /// What the spool holds, if there is one. After a [`close`](Self::close), this counts the records that were left.
    pub fn spool_status(&self) -> Option<crate::spool::Status> {
        let now = self.shared.now();
        self.shared.lock(|state| Some(state.mailbox.get()?.status(now)))
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").field("link", &self.link_state()).field("pool", &self.pool_usage()).finish()
    }
}
