//! The handle on one topic.

use std::fmt;
use std::pin::pin;
use std::time::Duration;

use batchling::{Error, Record};

use crate::{Producer, Receipt};

/// Sends records to one topic. Keep it: sending through it looks nothing up by name. It keeps its producer running.
///
/// A record is *accepted* when a send returns `Ok`. It is then in the pool, and will get exactly one
/// [`Outcome`](crate::Outcome). If a send fails, or its future is dropped, nothing was queued.
#[derive(Clone)]
pub struct Topic {
    pub(crate) core: batchling::Topic,
    producer: Producer,
}

impl Topic {
    pub(crate) fn new(core: batchling::Topic, producer: Producer) -> Self {
        Self { core, producer }
    }

    /// Accepts a record, blocking for room in the pool but not for the broker.
    #[inline]
    pub fn send(&self, record: Record<'_>) -> Result<(), Error> {
        self.core.send_blocking(record, |wait| self.producer.blocker().block_on(wait))
    }

    /// As [`send`](Self::send), to be awaited.
    #[inline]
    pub fn send_async(&self, record: Record<'_>) -> impl Future<Output = Result<(), Error>> + Send {
        self.core.send(record)
    }

    /// Accepts a record if there is room now, and otherwise fails with [`Error::Full`].
    #[inline]
    pub fn try_send(&self, record: Record<'_>) -> Result<(), Error> {
        self.core.try_send(record)
    }

    /// As [`send`](Self::send), with a receipt for the record's outcome.
    #[inline]
    pub fn send_tracked(&self, record: Record<'_>) -> Result<Receipt, Error> {
        let blocker = self.producer.blocker();
        Ok(Receipt::new(blocker.block_on(pin!(self.core.send_tracked(record)))?, blocker))
    }

    /// As [`send_tracked`](Self::send_tracked), to be awaited.
    #[inline]
    pub async fn send_tracked_async(&self, record: Record<'_>) -> Result<Receipt, Error> {
        Ok(Receipt::new(self.core.send_tracked(record).await?, self.producer.blocker()))
    }

    /// As [`try_send`](Self::try_send), with a receipt for the record's outcome.
    #[inline]
    pub fn try_send_tracked(&self, record: Record<'_>) -> Result<Receipt, Error> {
        Ok(Receipt::new(self.core.try_send_tracked(record)?, self.producer.blocker()))
    }

    /// The same topic, whose sends wait for room at most `limit`, and then fail with [`Error::TimedOut`].
    #[must_use]
    pub fn within(&self, limit: Duration) -> Self {
        Self::new(self.core.within(limit), self.producer.clone())
    }

    /// How many partitions the topic has. If that is not known yet, this asks the cluster and blocks up to `limit`.
    pub fn partitions(&self, limit: Duration) -> Result<u32, Error> {
        self.producer.blocker().block_on(self.partitions_async(limit))
    }

    /// As [`partitions`](Self::partitions), to be awaited.
    pub async fn partitions_async(&self, limit: Duration) -> Result<u32, Error> {
        self.core.partitions(limit).await
    }

    /// The producer that this topic belongs to.
    pub fn producer(&self) -> &Producer {
        &self.producer
    }
}

impl fmt::Debug for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.core.fmt(f)
    }
}
