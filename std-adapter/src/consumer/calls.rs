//! A consumer's calls on partitions and offsets.

use std::time::Duration;

use super::{Consumer, OffsetStore};
use crate::Error;

impl Consumer {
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
