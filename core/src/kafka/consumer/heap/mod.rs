//! A consumer whose memory is on the heap.

mod batch;
mod event;
mod monitor;
mod offset_query;
mod owned_record;
mod pattern;
mod topic_table;

use alloc::borrow::ToOwned;
use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use core::time::Duration;

use embassy_sync::blocking_mutex::Mutex;
use embassy_sync::blocking_mutex::raw::RawMutex;

pub use batch::Batch;
pub use event::Event;
pub use monitor::{AssignedPartition, Monitor};
use offset_query::{Caller, OffsetQuery, Question};
pub use owned_record::OwnedRecord;
use pattern::PatternManager;

use super::batch_filter::BatchFilter;
use super::fetch_buffer::FetchBuffer;
use super::manager::{ConsumerManager, Download, FetchAllocator, ManagerMemory};
use super::memory::assemble;
use super::parked::ParkedFetches;
use super::subscription_state::{SharedState, SubscriptionState};
use super::{Consumer, Subscription, linked};
use crate::common::ledger::Access;
use crate::common::storage::{Grid, Item, Owned, Ref, Stack, Table};
use crate::common::time::Span;
use crate::kafka::wire::consumer::list_offsets::{EARLIEST, LATEST};
use crate::{Error, Instant, Producer, Timestamp};

const MAX_PARTITIONS: usize = 1 << 22;

/// Aborted transactions that one fetch keeps track of in each partition.
const ABORTS: usize = 4096;

impl Consumer {
    /// Attaches a consumer on the heap to `producer`, with a lock of kind `M`. It takes memory as it needs it: a fetch
    /// buffer of about 1 MiB for each broker, and a second for each that it is behind.
    pub fn with_heap<M: RawMutex + Send + Sync + 'static>(
        producer: &Producer,
        subscription: Subscription,
    ) -> Result<Self, Error> {
        let (mut consumer, manager) = build::<M>(producer, subscription)?;
        consumer.parked = Some(Box::new(ParkedFetches::new(Table::heap(0, usize::MAX), new_parked_buffer)));
        producer.shared.attach(Owned::Heap(match consumer.settings.heap.pattern.clone() {
            Some(pattern) if linked::PATTERNS.is_linked() => {
                let (shared, settings) = (consumer.shared.clone(), consumer.settings.clone());
                Box::new(PatternManager::new(manager, producer.clone(), shared, settings, pattern))
            }
            _ => Box::new(manager),
        }))?;
        Ok(consumer)
    }

    /// Waits for up to `max_records` records. The batch is handed over once it is full, `linger` after its first record,
    /// or when a rebalance begins. Gives `None` where [`next`](Self::next) would.
    ///
    /// The whole batch is finished at the next call to this consumer. Until then none of its records is committed, and
    /// a rebalance waits for it, for up to [`max_poll_interval`](Subscription::max_poll_interval).
    ///
    /// The records are copied to the heap. If the future is dropped, the next batch starts with those that it had.
    pub async fn next_batch(&mut self, max_records: usize, linger: Duration) -> Result<Option<Batch<'_>>, Error> {
        batch::next(self, max_records, Span::of(linger)).await
    }

    /// As [`next`](Self::next), but also gives the changes in a member's partitions, in order with the records.
    pub async fn next_event(&mut self) -> Result<Option<Event<'_>>, Error> {
        event::next(self, Span::FOREVER).await
    }

    /// As [`next_event`](Self::next_event), but fails with [`Error::TimedOut`] at `limit`, which may be zero.
    pub async fn next_event_within(&mut self, limit: Duration) -> Result<Option<Event<'_>>, Error> {
        event::next(self, Span::of(limit)).await
    }

    /// The partitions that this consumer reads now, with the position and the lag of each. It makes no request.
    pub fn assignment(&self) -> Vec<AssignedPartition> {
        self.monitor().assignment()
    }

    /// A handle that shows this consumer's partitions and metrics to any task or thread.
    pub fn monitor(&self) -> Monitor {
        linked::METRICS.link();
        Monitor { shared: self.shared.clone(), topics: self.settings.topics.clone() }
    }

    /// Asks the group's coordinator for its offset in any partition, and waits up to `limit`.
    pub async fn committed(&mut self, topic: &str, partition: u32, limit: Duration) -> Result<Option<u64>, Error> {
        self.check_group()?;
        let question = Question::Committed { group: self.settings.group_id().to_owned().into() };
        self.ask(topic, partition, question, self.deadline(limit)).await
    }

    /// Asks the leader of any partition where its log starts and ends, and waits up to `limit`. Under
    /// [`read_committed`](Subscription::read_committed), the log ends at its first open transaction.
    pub async fn watermarks(&mut self, topic: &str, partition: u32, limit: Duration) -> Result<Range<u64>, Error> {
        let deadline = self.deadline(limit);
        let start = self.list_offset(topic, partition, EARLIEST, deadline).await?.unwrap_or(0);
        let end = self.list_offset(topic, partition, LATEST, deadline).await?.unwrap_or(0);
        Ok(start..end.max(start))
    }

    /// Asks the leader of any partition for its first record whose timestamp is at least `time`, and waits up to `limit`.
    pub async fn offset_at(
        &mut self,
        topic: &str,
        partition: u32,
        time: Timestamp,
        limit: Duration,
    ) -> Result<Option<u64>, Error> {
        self.list_offset(topic, partition, time.0, self.deadline(limit)).await
    }

    /// Asks a partition's leader how many offsets lie between the [position](Self::position) and the end of the log, and
    /// waits up to `limit`. Fails with [`Error::NotAssigned`] unless this consumer reads the partition.
    pub async fn lag(&mut self, topic: &str, partition: u32, limit: Duration) -> Result<u64, Error> {
        let deadline = self.deadline(limit);
        let end = self.list_offset(topic, partition, LATEST, deadline).await?.unwrap_or(0);
        let tp = self.find(topic, partition)?;
        let mut position = None;
        self.wait_until(deadline, |state| {
            position = state.position(tp);
            position.is_some() || state.assigned && !state.is_assigned(tp)
        })
        .await?;
        Ok(end.saturating_sub(position.ok_or(Error::NotAssigned)?))
    }

    fn deadline(&self, limit: Duration) -> Instant {
        self.producer.shared.now() + Span::of(limit)
    }

    async fn list_offset(
        &mut self,
        topic: &str,
        partition: u32,
        timestamp: i64,
        deadline: Instant,
    ) -> Result<Option<u64>, Error> {
        let question = Question::Listed { timestamp, read_committed: self.settings.read_committed };
        self.ask(topic, partition, question, deadline).await
    }

    /// The state has room for one answer. That is enough, because each query borrows the consumer.
    async fn ask(
        &mut self,
        topic: &str,
        partition: u32,
        question: Question,
        deadline: Instant,
    ) -> Result<Option<u64>, Error> {
        let index = partition.try_into().map_err(|_| Error::NoSuchPartition { partition, count: u16::MAX.into() })?;
        let is_waiting = Arc::new(());
        let caller = Caller { shared: self.shared.clone(), is_waiting: Arc::downgrade(&is_waiting) };
        let query = OffsetQuery::new(caller, self.producer.topic(topic)?, index, question);
        let mut answer = self.shared.lock(|state| state.answer.take());
        self.producer.shared.attach(Owned::Heap(Box::new(query)))?;
        self.wait_until(deadline, |state| {
            answer = state.answer.take();
            answer.is_some()
        })
        .await?;
        answer.map_or(Ok(None), |answer| answer.map(|offset| offset.try_into().ok()))
    }
}

pub(super) fn build<M: RawMutex + Send + Sync + 'static>(
    producer: &Producer,
    mut settings: Subscription,
) -> Result<(Consumer, ConsumerManager), Error> {
    settings.topics = settings.topics.into_table();
    let topics = Grid::new(Table::heap(0, u16::MAX.into()), Table::heap(0, MAX_PARTITIONS));
    let state = SubscriptionState::new(topics, Stack::default());
    let memory = ManagerMemory {
        topics: Table::heap(0, usize::MAX),
        leases: Table::heap(0, usize::MAX),
        downloads: Stack::default(),
        allocator: Some(FetchAllocator { buffer: new_buffer, download: new_download }),
    };
    let state = Arc::new(Mutex::<M, _>::new(state));
    assemble(producer, settings, SharedState { state: Ref::Heap(state), progress: Some(Arc::default()) }, memory)
}

fn new_parked_buffer(bytes: usize) -> Item<FetchBuffer> {
    Item::boxed(FetchBuffer::new(Table::heap(bytes, bytes)))
}

fn new_buffer(settings: &Subscription) -> Item<FetchBuffer> {
    Item::boxed(FetchBuffer::new(Table::heap(0, settings.heap.max_batch_size)))
}

fn new_download() -> Item<Download> {
    Item::boxed(Download::new(BatchFilter::new(Table::heap(0, ABORTS), None)))
}
