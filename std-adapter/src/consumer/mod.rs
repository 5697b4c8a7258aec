//! Reading records, request and reply, and listeners with retries and dead letters.
//!
//! Each is attached to a [`Producer`], whose thread, settings and security it shares, and which it keeps running. It
//! gets connections of its own, so a fetch that waits holds up no record.
//!
//! ```
//! use batchling_std::consumer::{Consumer, Subscription};
//!
//! # let cluster = batchling_testkit::Cluster::new(1).with_topic("readings", 1);
//! # cluster.append("readings", 0, batchling_testkit::Foreign::of(["21.5"]));
//! # let cluster = cluster.listen()?;
//! # let address = cluster.bootstrap();
//! let mut consumer = Consumer::connect(address, Subscription::new("readings").group("archive").stop_at_end())?;
//! while let Some(record) = consumer.next()? {
//!     println!("{:?} at offset {}", record.value(), record.offset());
//! }
//! consumer.close(std::time::Duration::from_secs(10))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod calls;
mod decompress;
mod defaults;
mod listener;
mod pattern;
mod request;

use std::fmt;
use std::time::Duration;

use batchling::consumer as core;
pub use batchling::consumer::{
    AssignedPartition, Assignor, Batch, CodecId, ConsumerMetrics, Event, Flaw, GroupProtocol, HandlerError, Monitor,
    OffsetStore, OwnedRecord, Position, Received, Replies, Reply, ReplyHeaders, Retries, Stopper, Subscription,
    Unreadable,
};
pub(crate) use defaults::Defaults;
#[cfg(feature = "properties")]
pub(crate) use defaults::Refusal;
pub use listener::Listener;
pub use pattern::topics_matching;
pub use request::{PendingReply, Requester, Responder};

use crate::lock::HostLock;
use crate::logging::emit;
use crate::{Error, Producer};

/// How long a consumer that is dropped without a close may take to commit and to leave its group.
const CLOSE_ON_DROP: Duration = Duration::from_secs(5);

/// Hands out the records of a [`Subscription`], in order within each partition. It reads all four codecs.
///
/// A record is *finished* once the application asks for the next, commits or closes, and only finished records are
/// ever committed. So each is seen at least once, even if the program dies while working on it.
///
/// No error ends a consumer: after any but [`Error::Closed`] it can be asked again. Dropping it without a
/// [`close`](Self::close) blocks for up to 5 seconds to commit, and leaves the last record unfinished.
pub struct Consumer {
    pub(crate) core: core::Consumer,
    producer: Producer,
}

impl Consumer {
    /// Starts a consumer with the default connection settings, without waiting for a broker.
    pub fn connect(bootstrap: impl AsRef<str>, subscription: Subscription) -> Result<Self, Error> {
        Self::new(&Producer::connect(bootstrap)?, subscription)
    }

    /// Starts a consumer that is attached to `producer`.
    ///
    /// If the producer was made from properties, those of a consumer fill in what `subscription` leaves unset. One that
    /// cannot be honoured is an [`Error::Config`], and so is a `group.id` while `subscription` has no group.
    pub fn new(producer: &Producer, subscription: Subscription) -> Result<Self, Error> {
        let subscription = producer.consumer_defaults().for_consumer(subscription)?;
        Ok(Self { core: attach(producer, subscription)?, producer: producer.clone() })
    }

    /// Blocks until there is a record. Gives `None` once the consumer has been [stopped](Self::stopper), or has caught
    /// up under [`Subscription::stop_at_end`].
    #[expect(clippy::should_implement_trait, reason = "an iterator cannot lend its items")]
    #[inline]
    pub fn next(&mut self) -> Result<Option<Received<'_>>, Error> {
        self.next_within(Duration::MAX)
    }

    /// As [`next`](Self::next), to be awaited. Dropping the future loses nothing.
    #[inline]
    pub fn next_async(&mut self) -> impl Future<Output = Result<Option<Received<'_>>, Error>> + Send {
        self.core.next()
    }

    /// As [`next`](Self::next), but fails with [`Error::TimedOut`] at `limit`, which may be zero.
    #[inline]
    pub fn next_within(&mut self, limit: Duration) -> Result<Option<Received<'_>>, Error> {
        if self.core.advance_at_once() {
            return Ok(Some(self.core.record()));
        }
        self.producer.blocker().block_on(self.core.next_within(limit))
    }

    /// As [`next_within`](Self::next_within), to be awaited.
    pub async fn next_within_async(&mut self, limit: Duration) -> Result<Option<Received<'_>>, Error> {
        self.core.next_within(limit).await
    }

    /// Blocks for up to `max_records` records. The batch is handed over once it is full, `linger` after its first
    /// record, or when a rebalance begins. Gives `None` where [`next`](Self::next) would.
    ///
    /// The whole batch is finished at the next call to this consumer. Until then none of its records is committed, and
    /// a rebalance waits for it, for up to [`max_poll_interval`](Subscription::max_poll_interval).
    pub fn next_batch(&mut self, max_records: usize, linger: Duration) -> Result<Option<Batch<'_>>, Error> {
        self.producer.blocker().block_on(self.core.next_batch(max_records, linger))
    }

    /// As [`next_batch`](Self::next_batch), to be awaited. If the future is dropped, the next batch starts with the
    /// records that it had.
    pub async fn next_batch_async(&mut self, max_records: usize, linger: Duration) -> Result<Option<Batch<'_>>, Error> {
        self.core.next_batch(max_records, linger).await
    }

    /// As [`next`](Self::next), but also gives the changes in a member's partitions, in order with the records.
    pub fn next_event(&mut self) -> Result<Option<Event<'_>>, Error> {
        self.next_event_within(Duration::MAX)
    }

    /// As [`next_event`](Self::next_event), to be awaited. Dropping the future loses nothing.
    pub async fn next_event_async(&mut self) -> Result<Option<Event<'_>>, Error> {
        self.core.next_event().await
    }

    /// As [`next_event`](Self::next_event), but fails with [`Error::TimedOut`] at `limit`, which may be zero.
    pub fn next_event_within(&mut self, limit: Duration) -> Result<Option<Event<'_>>, Error> {
        self.producer.blocker().block_on(self.core.next_event_within(limit))
    }

    /// As [`next_event_within`](Self::next_event_within), to be awaited.
    pub async fn next_event_within_async(&mut self, limit: Duration) -> Result<Option<Event<'_>>, Error> {
        self.core.next_event_within(limit).await
    }

    /// Moves a partition. Fails with [`Error::NotAssigned`] unless this consumer reads it.
    ///
    /// A partition that does not exist gives [`Error::NoSuchPartition`]: here or, while the topic's partitions are not
    /// yet known, once from [`next`](Self::next).
    pub fn seek(&mut self, topic: &str, partition: u32, to: Position) -> Result<(), Error> {
        self.core.seek(topic, partition, to)
    }

    /// Gives up on records that cannot be read, and goes on after them.
    pub fn skip(&mut self, unreadable: &Unreadable) -> Result<(), Error> {
        self.core.skip(unreadable)
    }

    /// Commits every record that has been handed over or, under [`Subscription::store_on_request`], stored. Blocks up
    /// to `limit` for the broker to confirm it.
    ///
    /// Fails with [`Error::NotCommitted`] if the broker refuses, or a rebalance has taken a partition first.
    pub fn commit(&mut self, limit: Duration) -> Result<(), Error> {
        self.producer.blocker().block_on(self.core.commit(limit))
    }

    /// As [`commit`](Self::commit), to be awaited.
    pub async fn commit_async(&mut self, limit: Duration) -> Result<(), Error> {
        self.core.commit(limit).await
    }

    /// As [`commit`](Self::commit), without waiting. If the broker refuses, [`next`](Self::next) says so.
    pub fn commit_in_background(&mut self) -> Result<(), Error> {
        self.core.commit_in_background()
    }

    /// Commits, unless that is [left to the application](Subscription::commit_interval), and leaves the group, all
    /// within `limit`. Fails with [`Error::TimedOut`] if either is not done by then.
    pub fn close(&mut self, limit: Duration) -> Result<(), Error> {
        self.producer.blocker().block_on(self.core.close(limit))
    }

    /// As [`close`](Self::close), to be awaited.
    pub async fn close_async(&mut self, limit: Duration) -> Result<(), Error> {
        self.core.close(limit).await
    }

    /// A handle with which another thread can end this consumer's records.
    pub fn stopper(&self) -> Stopper {
        self.core.stopper()
    }

    /// The producer that this consumer is attached to. It knows the state of the connections.
    pub fn producer(&self) -> &Producer {
        &self.producer
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        close_on_drop(&self.producer, self.core.abandon(CLOSE_ON_DROP));
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.core.fmt(f)
    }
}

pub(crate) fn attach(producer: &Producer, subscription: Subscription) -> Result<core::Consumer, Error> {
    core::Consumer::with_heap::<HostLock>(producer.core(), subscription.decompress_with(decompress::decompress))
}

fn close_on_drop(producer: &Producer, close: impl Future<Output = Result<(), Error>>) {
    if let Some(Err(error)) = producer.blocker().try_block_on(close) {
        emit!(warn, "a consumer was dropped without closing in full, so its last records may be read again: {error}");
    }
}
