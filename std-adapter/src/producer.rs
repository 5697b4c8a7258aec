//! The handle that threads and tasks share.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use batchling::{Config, Error, LinkState, PoolUsage, Profile, Trouble, Undelivered};

use crate::logging::report_loss;
use crate::reactor::{Blocker, Reactor};
use crate::{Builder, Topic};

/// A Kafka producer, with a pool and a thread of its own. A clone is one more handle on the same producer.
///
/// End it with [`close`](Self::close), which says whether everything was delivered. Otherwise, dropping the last clone
/// and [`Topic`] blocks for up to 10 seconds ([`Builder::flush_on_drop`]) to deliver what is left. Any loss then goes
/// to the outcome callback and to the log or, if no logger takes errors, to standard error.
#[derive(Clone)]
pub struct Producer(Arc<Running>);

pub(crate) struct Running {
    pub core: batchling::Producer,
    pub reactor: Reactor,
    pub flush_on_drop: Duration,
    #[cfg(feature = "consumer")]
    pub consumer_defaults: crate::consumer::Defaults,
}

impl Producer {
    /// Starts a producer with the default settings, without waiting for a broker. `bootstrap` is `host:port`, or
    /// several with commas between.
    pub fn connect(bootstrap: impl AsRef<str>) -> Result<Self, Error> {
        Self::builder(Config::new(bootstrap.as_ref().to_owned())).connect()
    }

    /// Prepares a producer with other settings.
    pub fn builder(config: Config) -> Builder {
        Builder::new(config)
    }

    pub(crate) fn new(running: Running) -> Self {
        Self(Arc::new(running))
    }

    /// The topic of this name. Nothing is asked of the cluster until a record is sent to it.
    pub fn topic(&self, name: &str) -> Result<Topic, Error> {
        Ok(Topic::new(self.0.core.topic(name)?, self.clone()))
    }

    /// Sends everything now, and blocks until each record accepted so far has its outcome.
    ///
    /// Fails with [`Error::Undelivered`] if any record has failed since the last flush that finished. At `limit` it
    /// fails with [`Error::TimedOut`], and as soon as only refused records are left with [`Error::Kept`]. After either,
    /// the records are kept and tried again.
    pub fn flush(&self, limit: Duration) -> Result<(), Error> {
        self.blocker().block_on(self.flush_async(limit))
    }

    /// As [`flush`](Self::flush), to be awaited. Dropping the future loses nothing.
    pub async fn flush_async(&self, limit: Duration) -> Result<(), Error> {
        self.0.core.flush(limit).await
    }

    /// Takes no more records from any clone, delivers what it can within `limit`, and ends the producer's thread.
    /// Records that are left are handed back, with any failures that no flush has reported. With a spool they are
    /// stored, and do not fail.
    ///
    /// # Panics
    ///
    /// In this producer's own callback, which cannot wait for the result. The close goes on.
    pub fn close(&self, limit: Duration) -> Result<(), Undelivered> {
        self.blocker().try_block_on(self.close_async(limit)).unwrap_or_else(|| panic!("{}", Error::WouldDeadlock))
    }

    /// As [`close`](Self::close), to be awaited. Once polled, the close goes on even if the future is dropped.
    pub async fn close_async(&self, limit: Duration) -> Result<(), Undelivered> {
        self.0.core.close(limit).await
    }

    /// Gives the producer other brokers, another client id or other credentials, without blocking. It keeps its records,
    /// its topics and its TLS settings. [The core's call](batchling::Producer::provision) has the details.
    pub fn provision(&self, profile: Profile<'_>) -> Result<(), Error> {
        self.0.core.provision(profile)
    }

    /// The state of the connections.
    pub fn link_state(&self) -> LinkState {
        self.0.core.link_state()
    }

    /// What last kept records from being delivered, unless it is known to be over.
    pub fn trouble(&self) -> Option<Trouble> {
        self.0.core.trouble()
    }

    /// How much of the pool is in use.
    pub fn pool_usage(&self) -> PoolUsage {
        self.0.core.pool_usage()
    }

    /// A snapshot of the counts. It takes the lock once, to copy them.
    #[cfg(feature = "metrics")]
    pub fn metrics(&self) -> crate::Metrics {
        self.0.core.metrics()
    }

    /// The counts of each topic that the producer has not forgotten. It takes the lock once for each.
    #[cfg(feature = "metrics")]
    pub fn topic_metrics(&self) -> impl Iterator<Item = crate::TopicMetrics> {
        self.0.core.topic_metrics()
    }

    /// The handle that firmware holds: for code that is shared with a device, and for `suspend` and `resume`. It does
    /// not keep the producer running.
    pub fn core(&self) -> &batchling::Producer {
        &self.0.core
    }

    #[cfg(feature = "consumer")]
    pub(crate) fn consumer_defaults(&self) -> &crate::consumer::Defaults {
        &self.0.consumer_defaults
    }

    #[inline]
    pub(crate) fn blocker(&self) -> Blocker {
        self.0.reactor.blocker
    }
}

#[cfg(feature = "spool")]
impl Producer {
    /// Blocks until each record accepted so far is durable in the spool, or has its outcome. It needs no broker.
    ///
    /// At `limit` it fails with [`Error::TimedOut`], which says if the spool is full or cannot be written.
    /// Without a spool it fails with [`Error::Config`].
    pub fn sync(&self, limit: Duration) -> Result<(), Error> {
        self.blocker().block_on(self.sync_async(limit))
    }

    /// As [`sync`](Self::sync), to be awaited.
    pub async fn sync_async(&self, limit: Duration) -> Result<(), Error> {
        self.0.core.sync(limit).await
    }

    /// What the spool holds, if there is one. After a [`close`](Self::close), this counts the records that were left.
    pub fn spool_status(&self) -> Option<crate::spool::Status> {
        self.0.core.spool_status()
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.core.fmt(f)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(Err(loss)) = self.reactor.blocker.try_block_on(self.core.close(self.flush_on_drop)) {
            report_loss(format_args!("a producer was dropped: {loss}"));
        }
    }
}
