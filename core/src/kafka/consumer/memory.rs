//! A consumer in static memory, and the steps of starting a consumer in any memory.

use core::mem::MaybeUninit;

use embassy_sync::blocking_mutex::CriticalSectionMutex;
use heapless::Vec;

use super::batch_filter::AbortedTransaction;
use super::fetch_buffer::FetchBuffer;
use super::manager::{ConnectionLease, ConsumerManager, ManagerMemory};
use super::partition_state::PartitionState;
use super::subscription_state::{SharedState, SubscribedTopic, SubscriptionState};
use super::{Consumer, Subscription, linked};
use crate::common::storage::{Grid, Item, Node, Owned, Ref, Row, Stack, Table};
use crate::{Error, Producer, Topic};

/// Links in use at once: one for fetching, one for the group, and one that is shared with the producer.
const LEASES: usize = 3;

/// Aborted transactions that one fetch keeps track of in each partition.
const ABORTS: usize = 8;

/// All the memory of one [`Consumer`]. It starts out as zeros, so in a `static` it lands in `.bss`.
///
/// | size | what it counts |
/// |---|---|
/// | `BYTES` | the fetch buffer: at least 128, and 89 more than the largest record. Batches may be of any size |
/// | `PARTITIONS` | partitions that are read, over all topics |
/// | `TOPICS` | topics that are read |
///
/// The producer's [`Memory`](struct@crate::Memory) must have room for these topics too. Their partitions take none of
/// its slots.
pub struct ConsumerMemory<const BYTES: usize, const PARTITIONS: usize = 1, const TOPICS: usize = 1> {
    parts: Parts<BYTES, PARTITIONS, TOPICS>,
    manager: MaybeUninit<ConsumerManager>,
}

#[doc(hidden)]
#[macro_export]
macro_rules! __consumer_memory {
    ($($size:ident: $value:expr),+ $(,)?) => {
        $crate::__sized!(consumer::ConsumerMemory, { bytes: 0, partitions: 1, topics: 1 }, { $($size: $value,)+ })
    };
}

/// A [`ConsumerMemory`](struct@ConsumerMemory) whose sizes are given by name, in any order. `bytes` has no default.
///
/// ```
/// use batchling::consumer::ConsumerMemory;
/// use static_cell::ConstStaticCell;
///
/// static MEMORY: ConstStaticCell<ConsumerMemory!(bytes: 2048, partitions: 4)> = ConstStaticCell::new(ConsumerMemory::new());
/// ```
#[doc(inline)]
pub use __consumer_memory as ConsumerMemory;

impl<const BYTES: usize, const PARTITIONS: usize, const TOPICS: usize> ConsumerMemory<BYTES, PARTITIONS, TOPICS> {
    /// Memory that is not in use. Sizes that can never work fail the build.
    #[expect(clippy::new_without_default, reason = "it belongs in a static, and should never be made on the stack")]
    pub const fn new() -> Self {
        Self { parts: Parts::new(), manager: MaybeUninit::uninit() }
    }
}

/// A consumer's memory, except for its manager. A requester has a manager of another type.
pub(super) struct Parts<const BYTES: usize, const PARTITIONS: usize, const TOPICS: usize> {
    bytes: Vec<u8, BYTES>,
    aborted: Vec<AbortedTransaction, ABORTS>,
    buffer: MaybeUninit<Node<FetchBuffer>>,
    topics: Vec<Row<SubscribedTopic>, TOPICS>,
    handles: Vec<Topic, TOPICS>,
    partitions: Vec<PartitionState, PARTITIONS>,
    leases: Vec<ConnectionLease, LEASES>,
    state: MaybeUninit<CriticalSectionMutex<SubscriptionState>>,
}

impl<const BYTES: usize, const PARTITIONS: usize, const TOPICS: usize> Parts<BYTES, PARTITIONS, TOPICS> {
    pub const fn new() -> Self {
        const {
            assert!(BYTES >= 128, "BYTES must be at least 128");
            assert!(PARTITIONS > 0 && TOPICS > 0, "PARTITIONS and TOPICS must be at least 1");
        }
        Self {
            bytes: Vec::new(),
            aborted: Vec::new(),
            buffer: MaybeUninit::uninit(),
            topics: Vec::new(),
            handles: Vec::new(),
            partitions: Vec::new(),
            leases: Vec::new(),
            state: MaybeUninit::uninit(),
        }
    }

    pub fn build(
        &'static mut self,
        producer: &Producer,
        settings: Subscription,
    ) -> Result<(Consumer, ConsumerManager), Error> {
        let buffer = FetchBuffer::new(Table::Fixed(&mut self.bytes), Table::Fixed(&mut self.aborted));
        let mut buffers = Stack::default();
        buffers.push(Item(Owned::Static(self.buffer.write(Node::new(buffer)))));
        let topics = Grid::new(Table::Fixed(&mut self.topics), Table::Fixed(&mut self.partitions));
        let state = self.state.write(CriticalSectionMutex::new(SubscriptionState::new(topics, buffers)));
        let memory = ManagerMemory {
            topics: Table::Fixed(&mut self.handles),
            leases: Table::Fixed(&mut self.leases),
            new_buffer: None,
        };
        assemble(producer, settings, SharedState(Ref::Static(state)), memory)
    }
}

impl Consumer {
    /// Attaches a consumer in static memory to `producer`, whose runner starts to fetch for it.
    pub fn new<const BYTES: usize, const PARTITIONS: usize, const TOPICS: usize>(
        producer: &Producer,
        subscription: Subscription,
        memory: &'static mut ConsumerMemory<BYTES, PARTITIONS, TOPICS>,
    ) -> Result<Self, Error> {
        let (consumer, manager) = memory.parts.build(producer, subscription)?;
        producer.shared.attach(Owned::Static(memory.manager.write(manager)))?;
        Ok(consumer)
    }
}

/// Checks the settings, and makes a consumer's handle and its manager.
pub(super) fn assemble(
    producer: &Producer,
    settings: Subscription,
    shared: SharedState,
    mut memory: ManagerMemory,
) -> Result<(Consumer, ConsumerManager), Error> {
    settings.check()?;
    if linked::STORED_OFFSETS.is_linked() {
        shared.lock(|state| state.stores_on_request = settings.stores_on_request);
    }
    for name in settings.topics() {
        let topic = producer.topic(name)?;
        shared.lock(|state| state.add_topic(&settings))?;
        memory.topics.push(topic);
    }
    let manager = ConsumerManager::new(settings.clone(), shared.clone(), memory);
    Ok((Consumer::from_parts(producer, settings, shared), manager))
}
