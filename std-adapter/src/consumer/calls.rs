//! A consumer's calls on partitions and offsets.

use std::ops::Range;
use std::time::Duration;

use batchling::Timestamp;
use futures_lite::{Stream, StreamExt, stream};

use super::{AssignedPartition, Consumer, Monitor, OffsetStore, OwnedRecord};
use crate::Error;

impl Consumer {
    /// The records as a `Stream` of copies. It ends where [`next`](Self::next) gives `None`, and after
    /// [`Error::Closed`]. Other errors are items, and the stream goes on after them.
    ///
    /// A record is finished when the stream is polled for the next. If an adapter works on several records at once, use
    /// [`Subscription::store_on_request`](super::Subscription::store_on_request).
    pub fn stream(&mut self) -> impl Stream<Item = Result<OwnedRecord, Error>> + Send + Unpin {
        Box::pin(stream::unfold(Some(self), |consumer| async move {
            let consumer = consumer?;
            let item = consumer.next_async().await.transpose()?.map(|record| record.detach());
            let is_open = !matches!(item, Err(Error::Closed));
            Some((item, is_open.then_some(consumer)))
        }))
        .fuse()
    }

    /// The partitions that this consumer reads now, with the position and the lag of each. It makes no request.
    pub fn assignment(&self) -> Vec<AssignedPartition> {
        self.core.assignment()
    }

    /// A handle that shows this consumer's partitions and metrics to any task or thread.
    pub fn monitor(&self) -> Monitor {
        self.core.monitor()
    }

    /// The offset after a partition's last record that was handed over, or else where reading starts. It makes no
    /// request, and gives `None` while a broker has yet to say. Fails with [`Error::NotAssigned`] once the consumer
    /// knows that it does not read the partition.
    pub fn position(&self, topic: &str, partition: u32) -> Result<Option<u64>, Error> {
        self.core.position(topic, partition)
    }

    /// Asks the group's coordinator for its offset in any partition, and blocks up to `limit`.
    pub fn committed(&mut self, topic: &str, partition: u32, limit: Duration) -> Result<Option<u64>, Error> {
        self.producer.blocker().block_on(self.core.committed(topic, partition, limit))
    }

    /// As [`committed`](Self::committed), to be awaited.
    pub async fn committed_async(
        &mut self,
        topic: &str,
        partition: u32,
        limit: Duration,
    ) -> Result<Option<u64>, Error> {
        self.core.committed(topic, partition, limit).await
    }

    /// Asks the leader of any partition where its log starts and ends, and blocks up to `limit`. Under
    /// [`read_committed`](super::Subscription::read_committed), the log ends at its first open transaction.
    pub fn watermarks(&mut self, topic: &str, partition: u32, limit: Duration) -> Result<Range<u64>, Error> {
        self.producer.blocker().block_on(self.core.watermarks(topic, partition, limit))
    }

    /// As [`watermarks`](Self::watermarks), to be awaited.
    pub async fn watermarks_async(
        &mut self,
        topic: &str,
        partition: u32,
        limit: Duration,
    ) -> Result<Range<u64>, Error> {
        self.core.watermarks(topic, partition, limit).await
    }

    /// Asks the leader of any partition for its first record whose timestamp is at least `time`, and blocks up to
    /// `limit`. To read from there, [`seek`](Self::seek) to [`Position::Time`](super::Position::Time).
    pub fn offset_at(
        &mut self,
        topic: &str,
        partition: u32,
        time: Timestamp,
        limit: Duration,
    ) -> Result<Option<u64>, Error> {
        self.producer.blocker().block_on(self.core.offset_at(topic, partition, time, limit))
    }

    /// As [`offset_at`](Self::offset_at), to be awaited.
    pub async fn offset_at_async(
        &mut self,
        topic: &str,
        partition: u32,
        time: Timestamp,
        limit: Duration,
    ) -> Result<Option<u64>, Error> {
        self.core.offset_at(topic, partition, time, limit).await
    }

    /// Asks a partition's leader how many offsets lie between the [position](Self::position) and the end of the log, and
    /// blocks up to `limit`. Fails with [`Error::NotAssigned`] unless this consumer reads the partition.
    pub fn lag(&mut self, topic: &str, partition: u32, limit: Duration) -> Result<u64, Error> {
        self.producer.blocker().block_on(self.core.lag(topic, partition, limit))
    }

    /// As [`lag`](Self::lag), to be awaited.
    pub async fn lag_async(&mut self, topic: &str, partition: u32, limit: Duration) -> Result<u64, Error> {
        self.core.lag(topic, partition, limit).await
    }

    /// Stops handing over and fetching a partition's records, until [`resume`](Self::resume). Records that have been
    /// fetched are kept. The pause outlasts a seek, and ends if a rebalance takes the partition.
    ///
    /// Fails as [`seek`](Self::seek) does.
    pub fn pause(&mut self, topic: &str, partition: u32) -> Result<(), Error> {
        self.core.pause(topic, partition)
    }

    /// Goes on with a partition from where it was [paused](Self::pause).
    pub fn resume(&mut self, topic: &str, partition: u32) -> Result<(), Error> {
        self.core.resume(topic, partition)
    }

    /// Commits an offset for each of some partitions, and blocks up to `limit` for the broker to confirm them. Each is a
    /// topic, a partition and the offset of the **next** record to read. No position moves.
    ///
    /// An automatic commit replaces these offsets, so turn those off with
    /// [`commit_interval`](super::Subscription::commit_interval). Unless this consumer reads all of the partitions, the
    /// call commits nothing and fails with [`Error::NotAssigned`].
    pub fn commit_offsets(&mut self, offsets: &[(impl AsRef<str>, u32, u64)], limit: Duration) -> Result<(), Error> {
        self.producer.blocker().block_on(self.core.commit_offsets(offsets, limit))
    }

    /// As [`commit_offsets`](Self::commit_offsets), to be awaited.
    pub async fn commit_offsets_async(
        &mut self,
        offsets: &[(impl AsRef<str>, u32, u64)],
        limit: Duration,
    ) -> Result<(), Error> {
        self.core.commit_offsets(offsets, limit).await
    }

    /// The handle that marks records as done. Fails with [`Error::Config`] unless the subscription has a group and
    /// [stores offsets on request](super::Subscription::store_on_request).
    pub fn offset_store(&self) -> Result<OffsetStore, Error> {
        self.core.offset_store()
    }
}
