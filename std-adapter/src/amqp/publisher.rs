//! The handle that threads and tasks share.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use batchling::{Error, LinkState, PoolUsage, Trouble};

use super::{Builder, Config, Declaration, Message, Receipt, Transaction, Undelivered};
use crate::logging::report_loss;
use crate::reactor::{Blocker, Reactor};

/// A RabbitMQ publisher, with a pool and a thread of its own. A clone is one more handle on the same publisher.
///
/// A message is *accepted* when a publish returns `Ok`. It is then in the pool, and will get exactly one
/// [`Outcome`](super::Outcome). If a publish fails, or its future is dropped, nothing was queued.
///
/// End it with [`close`](Self::close), which says whether everything was confirmed. Otherwise, dropping the last clone
/// blocks for up to 10 seconds ([`Builder::flush_on_drop`]) to deliver what is left. Any loss then goes to the outcome
/// callback and to the log or, if no logger takes errors, to standard error.
#[derive(Clone)]
pub struct Publisher {
    core: batchling::amqp::Publisher,
    running: Arc<Running>,
}

struct Running {
    core: batchling::amqp::Publisher,
    reactor: Reactor,
    flush_on_drop: Duration,
}

impl Publisher {
    /// Starts a publisher with the settings of a [URL](Builder::from_url), without waiting for the broker.
    pub fn connect(url: impl AsRef<str>) -> Result<Self, Error> {
        Builder::from_url(url)?.connect()
    }

    /// Prepares a publisher with other settings.
    pub fn builder(config: Config) -> Builder {
        Builder::new(config)
    }

    pub(super) fn new(core: batchling::amqp::Publisher, reactor: Reactor, flush_on_drop: Duration) -> Self {
        Self { core: core.clone(), running: Arc::new(Running { core, reactor, flush_on_drop }) }
    }

    /// Accepts a message, blocking for room in the pool but not for the broker. The exchange with the empty name routes
    /// to the queue that `routing_key` names.
    #[inline]
    pub fn publish(&self, exchange: &str, routing_key: &str, message: Message<'_>) -> Result<(), Error> {
        self.blocker().block_on(self.core.publish(exchange, routing_key, message))
    }

    /// As [`publish`](Self::publish), to be awaited.
    #[inline]
    pub fn publish_async(
        &self,
        exchange: &str,
        routing_key: &str,
        message: Message<'_>,
    ) -> impl Future<Output = Result<(), Error>> + Send {
        self.core.publish(exchange, routing_key, message)
    }

    /// Accepts a message if there is room now, and otherwise fails with [`Error::Full`].
    #[inline]
    pub fn try_publish(&self, exchange: &str, routing_key: &str, message: Message<'_>) -> Result<(), Error> {
        self.core.try_publish(exchange, routing_key, message)
    }

    /// As [`publish`](Self::publish), with a receipt for the message's outcome.
    pub fn publish_tracked(&self, exchange: &str, routing_key: &str, message: Message<'_>) -> Result<Receipt, Error> {
        self.blocker().block_on(self.publish_tracked_async(exchange, routing_key, message))
    }

    /// As [`publish_tracked`](Self::publish_tracked), to be awaited.
    pub async fn publish_tracked_async(
        &self,
        exchange: &str,
        routing_key: &str,
        message: Message<'_>,
    ) -> Result<Receipt, Error> {
        Ok(Receipt::new(self.core.publish_tracked(exchange, routing_key, message).await?, self.blocker()))
    }

    /// As [`try_publish`](Self::try_publish), with a receipt for the message's outcome.
    pub fn try_publish_tracked(
        &self,
        exchange: &str,
        routing_key: &str,
        message: Message<'_>,
    ) -> Result<Receipt, Error> {
        Ok(Receipt::new(self.core.try_publish_tracked(exchange, routing_key, message)?, self.blocker()))
    }

    /// Makes an exchange, a queue or a binding unless it exists, and blocks until the broker answers. A refusal is
    /// [`Error::Unavailable`]. While no broker can be reached, only [`within`](Self::within) limits the wait.
    pub fn declare(&self, declaration: Declaration<'_>) -> Result<(), Error> {
        self.blocker().block_on(self.declare_async(declaration))
    }

    /// As [`declare`](Self::declare), to be awaited. Once it is in the pool, it goes on even if the future is dropped.
    pub async fn declare_async(&self, declaration: Declaration<'_>) -> Result<(), Error> {
        self.core.declare(declaration).await
    }

    /// Begins a transaction. A publisher has one at a time, so this blocks until the last has ended.
    /// With a spool it fails with [`Error::Config`].
    pub fn begin(&self) -> Result<Transaction, Error> {
        self.blocker().block_on(self.begin_async())
    }

    /// As [`begin`](Self::begin), to be awaited.
    pub async fn begin_async(&self) -> Result<Transaction, Error> {
        Ok(Transaction::new(self.core.begin().await?, self.clone()))
    }

    /// The same publisher, whose calls wait at most `limit` for room, and as long for the answer to a declaration or a
    /// commit. They then fail with [`Error::TimedOut`].
    #[must_use]
    pub fn within(&self, limit: Duration) -> Self {
        Self { core: self.core.within(limit), running: self.running.clone() }
    }

    /// Blocks until each message accepted so far has its outcome.
    ///
    /// Fails with [`Error::Undelivered`] if any message has not been confirmed since the last flush that finished. At
    /// `limit` it fails with [`Error::TimedOut`], and the messages are kept.
    pub fn flush(&self, limit: Duration) -> Result<(), Error> {
        self.blocker().block_on(self.flush_async(limit))
    }

    /// As [`flush`](Self::flush), to be awaited. Dropping the future loses nothing.
    pub async fn flush_async(&self, limit: Duration) -> Result<(), Error> {
        self.core.flush(limit).await
    }

    /// Takes no more messages from any clone, delivers what it can within `limit`, and ends the publisher's thread.
    /// Messages that are left are handed back, with any failures that no flush has reported. An open transaction is
    /// rolled back. With a spool, the messages that are left are stored, and do not fail.
    ///
    /// # Panics
    ///
    /// In this publisher's own callback, which cannot wait for the result. The close goes on.
    pub fn close(&self, limit: Duration) -> Result<(), Undelivered> {
        self.blocker().try_block_on(self.close_async(limit)).unwrap_or_else(|| panic!("{}", Error::WouldDeadlock))
    }

    /// As [`close`](Self::close), to be awaited. Once polled, the close goes on even if the future is dropped.
    pub async fn close_async(&self, limit: Duration) -> Result<(), Undelivered> {
        self.core.close(limit).await
    }

    /// The state of the connection.
    pub fn link_state(&self) -> LinkState {
        self.core.link_state()
    }

    /// What last kept messages from being delivered, unless it is known to be over.
    pub fn trouble(&self) -> Option<Trouble> {
        self.core.trouble()
    }

    /// The broker's own words when it last closed a channel or the connection, or blocked it. They name what a
    /// [`Reason`](super::Reason) cannot, such as the setting that differs.
    pub fn last_reply(&self) -> Option<String> {
        self.core.last_reply().as_deref().map(String::from)
    }

    /// How much of the pool is in use.
    pub fn pool_usage(&self) -> PoolUsage {
        self.core.pool_usage()
    }

    /// The handle that firmware holds: for code that is shared with a device, and for `suspend` and `resume`. It does
    /// not keep the publisher running.
    pub fn core(&self) -> &batchling::amqp::Publisher {
        &self.core
    }

    #[inline]
    pub(super) fn blocker(&self) -> Blocker {
        self.running.reactor.blocker
    }
}

#[cfg(feature = "spool")]
impl Publisher {
    /// Blocks until each message accepted so far is durable in the spool, or has its outcome. It needs no broker.
    ///
    /// At `limit` it fails with [`Error::TimedOut`], which says if the spool is full or cannot be written.
    /// Without a spool it fails with [`Error::Config`].
    pub fn sync(&self, limit: Duration) -> Result<(), Error> {
        self.blocker().block_on(self.sync_async(limit))
    }

    /// As [`sync`](Self::sync), to be awaited.
    pub async fn sync_async(&self, limit: Duration) -> Result<(), Error> {
        self.core.sync(limit).await
    }

    /// What the spool holds, if there is one. Its records are messages and declarations. After a
    /// [`close`](Self::close), this counts those that were left.
    pub fn spool_status(&self) -> Option<crate::spool::Status> {
        self.core.spool_status()
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.core.fmt(f)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(Err(loss)) = self.reactor.blocker.try_block_on(self.core.close(self.flush_on_drop)) {
            report_loss(format_args!("a publisher was dropped: {loss}"));
        }
    }
}
