//! Records that `read_committed` consumers see together or not at all.

use std::fmt;
use std::time::Duration;

use batchling::{Error, Record};

use crate::{Producer, Topic};

/// Records that `read_committed` consumers see together or not at all. Dropping it aborts. It keeps its producer
/// running.
///
/// While it is open, every record that its producer accepts belongs to it, from whichever [`Topic`] or thread. Records
/// leave as they are sent, so a transaction may be larger than the pool. The commit answers for them all.
///
/// ```
/// use batchling_std::{Config, Producer, Record};
/// use std::time::Duration;
///
/// # let cluster = batchling_testkit::Cluster::new(1).with_topic("debits", 1).with_topic("credits", 1).listen()?;
/// # let address = cluster.bootstrap();
/// let producer = Producer::builder(Config::new(address).transactional_id("teller-1")).connect()?;
/// let (debits, credits) = (producer.topic("debits")?, producer.topic("credits")?);
///
/// let transaction = producer.begin(Duration::from_secs(30))?;
/// transaction.send(&debits, Record::new("100").key("alice"))?;
/// transaction.send(&credits, Record::new("100").key("bob"))?;
/// transaction.commit(Duration::from_secs(30))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a transaction that is dropped aborts"]
pub struct Transaction {
    core: batchling::Transaction,
    producer: Producer,
}

impl Producer {
    /// Opens a transaction, blocking up to `limit` for the last one to end. It needs a
    /// [`transactional_id`](crate::Config::transactional_id).
    ///
    /// The first call fences every earlier producer with that id, and ends its transaction. Fails with
    /// [`Error::Unavailable`] if the cluster refuses the producer, or has fenced it.
    pub fn begin(&self, limit: Duration) -> Result<Transaction, Error> {
        self.blocker().block_on(self.begin_async(limit))
    }

    /// As [`begin`](Self::begin), to be awaited.
    pub async fn begin_async(&self, limit: Duration) -> Result<Transaction, Error> {
        Ok(Transaction { core: self.core().begin(limit).await?, producer: self.clone() })
    }

    /// Blocks up to `limit` for the latest transaction to end, and gives what its commit gives. Call it after
    /// [`Error::CommitUnknown`], before the next [`begin`](Self::begin).
    pub fn transaction_outcome(&self, limit: Duration) -> Result<(), Error> {
        self.blocker().block_on(self.transaction_outcome_async(limit))
    }

    /// As [`transaction_outcome`](Self::transaction_outcome), to be awaited.
    pub async fn transaction_outcome_async(&self, limit: Duration) -> Result<(), Error> {
        self.core().transaction_outcome(limit).await
    }

    /// After a final error, has the next [`begin`](Self::begin) take the transactional id as a new start does. That
    /// fences any other producer that has the id by now.
    pub fn reclaim_transactional_id(&self) {
        self.core().reclaim_transactional_id();
    }
}

impl Transaction {
    /// Adds a record, blocking for room in the pool but not for the broker.
    ///
    /// Fails with [`Error::Aborted`] once the transaction cannot commit. After any other error the record is not
    /// queued, and the transaction can go on without it.
    #[inline]
    pub fn send(&self, topic: &Topic, record: Record<'_>) -> Result<(), Error> {
        self.core.check_topic(&topic.core)?;
        topic.send(record)
    }

    /// As [`send`](Self::send), to be awaited.
    #[inline]
    pub fn send_async(&self, topic: &Topic, record: Record<'_>) -> impl Future<Output = Result<(), Error>> + Send {
        self.core.send(&topic.core, record)
    }

    /// As [`send`](Self::send), but fails with [`Error::Full`] if there is no room now.
    #[inline]
    pub fn try_send(&self, topic: &Topic, record: Record<'_>) -> Result<(), Error> {
        self.core.try_send(&topic.core, record)
    }

    /// Has the commit also commit every record that `consumer` has handed over so far. It makes no request.
    ///
    /// The consumer must be [transactional](crate::consumer::Subscription::transactional), and attached to this
    /// transaction's producer. If it has lost a partition whose records it has handed over, the transaction aborts.
    #[cfg(feature = "consumer")]
    pub fn add_offsets(&self, consumer: &mut crate::consumer::Consumer) -> Result<(), Error> {
        self.core.add_offsets(&mut consumer.core)
    }

    /// Delivers the records that are left, and commits.
    ///
    /// It fails only with [`Error::Aborted`] or [`Error::CommitUnknown`]. At `limit` the transaction aborts, unless the
    /// commit has left. If it has, [`Producer::transaction_outcome`] waits for the answer. A callback cannot wait, so
    /// there it fails with [`Error::WouldDeadlock`], and aborts.
    pub fn commit(self, limit: Duration) -> Result<(), Error> {
        self.producer.blocker().block_on(self.commit_async(limit))
    }

    /// As [`commit`](Self::commit), to be awaited. Dropping the future aborts, unless the commit has left.
    pub async fn commit_async(self, limit: Duration) -> Result<(), Error> {
        let Self { core, producer: _running } = self;
        core.commit(limit).await
    }

    /// Aborts, as dropping does. There is nothing to wait for: only a commit could show the records. The producer tells
    /// the coordinator before the next transaction begins, and before a close ends.
    pub fn abort(self) {}
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.core.fmt(f)
    }
}
