//! Messages that reach their queues together or not at all.

use std::fmt;

use batchling::Error;

use super::{Message, Publisher};

/// Messages that the broker holds back until [`commit`](Self::commit). Dropping it rolls back. It keeps its publisher
/// running.
///
/// It has a channel of its own, and its messages have no receipts: the commit answers for them all. They leave as they
/// are published, so a transaction may be larger than the pool. If the connection is lost, the broker discards them,
/// and the next call fails with [`Error::NotWritten`].
#[must_use = "a transaction that is dropped rolls back"]
pub struct Transaction {
    core: batchling::amqp::Transaction,
    publisher: Publisher,
}

impl Transaction {
    pub(super) fn new(core: batchling::amqp::Transaction, publisher: Publisher) -> Self {
        Self { core, publisher }
    }

    /// Adds a message, blocking for room in the pool but not for the broker.
    pub fn publish(&self, exchange: &str, routing_key: &str, message: Message<'_>) -> Result<(), Error> {
        self.publisher.blocker().block_on(self.publish_async(exchange, routing_key, message))
    }

    /// As [`publish`](Self::publish), to be awaited.
    pub async fn publish_async(&self, exchange: &str, routing_key: &str, message: Message<'_>) -> Result<(), Error> {
        self.core.publish(exchange, routing_key, message).await
    }

    /// Commits, and blocks until the queues have the messages. After [`Error::Unknown`] any of them may be queued, and
    /// after [`Error::Undelivered`] all but the unroutable ones are. After any other error, none is.
    pub fn commit(self) -> Result<(), Error> {
        self.publisher.blocker().block_on(self.commit_async())
    }

    /// As [`commit`](Self::commit), to be awaited. Dropping the future rolls back, unless the commit has left.
    pub async fn commit_async(self) -> Result<(), Error> {
        self.core.commit().await
    }

    /// Discards the messages, as dropping does. There is nothing to wait for: only a commit could queue them.
    pub fn rollback(self) {}
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.core.fmt(f)
    }
}
