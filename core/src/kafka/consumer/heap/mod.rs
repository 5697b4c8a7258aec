//! A consumer whose memory is on the heap.

mod owned_record;
mod topic_table;

use alloc::boxed::Box;
use alloc::sync::Arc;

use embassy_sync::blocking_mutex::Mutex;
use embassy_sync::blocking_mutex::raw::RawMutex;

pub use owned_record::OwnedRecord;

use super::fetch_buffer::FetchBuffer;
use super::manager::{ConsumerManager, ManagerMemory};
use super::memory::assemble;
use super::parked::ParkedFetches;
use super::subscription_state::{SharedState, SubscriptionState};
use super::{Consumer, Subscription};
use crate::common::storage::{Grid, Item, Owned, Ref, Stack, Table};
use crate::{Error, Producer};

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
        producer.shared.attach(Owned::Heap(Box::new(manager)))?;
        Ok(consumer)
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
        new_buffer: Some(new_buffer),
    };
    assemble(producer, settings, SharedState(Ref::Heap(Arc::new(Mutex::<M, _>::new(state)))), memory)
}

fn new_parked_buffer(bytes: usize) -> Item<FetchBuffer> {
    Item::boxed(FetchBuffer::new(Table::heap(bytes, bytes), Table::heap(0, 0)))
}

fn new_buffer(settings: &Subscription) -> Item<FetchBuffer> {
    Item::boxed(FetchBuffer::new(Table::heap(0, settings.heap.max_batch_size), Table::heap(0, ABORTS)))
}
