//! A consumer in static memory, and the steps of starting a consumer in any memory.

use core::mem::MaybeUninit;

use embassy_sync::blocking_mutex::CriticalSectionMutex;
use heapless::Vec;

use super::batch_filter::{AbortedTransaction, BatchFilter, HAS_LZ4};
use super::fetch_buffer::FetchBuffer;
use super::manager::{ConnectionLease, ConsumerManager, Download, ManagerMemory};
use super::partition_state::PartitionState;
use super::subscription_state::{SharedState, SubscribedTopic, SubscriptionState};
use super::{Consumer, Subscription, linked};
use crate::common::linked::READERS;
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
    pub(super) fetch: FetchMemory<BYTES>,
    download: MaybeUninit<Node<Download>>,
    topics: Vec<Row<SubscribedTopic>, TOPICS>,
    handles: Vec<Topic, TOPICS>,
    partitions: Vec<PartitionState, PARTITIONS>,
    leases: Vec<ConnectionLease, LEASES>,
    state: MaybeUninit<CriticalSectionMutex<SubscriptionState>>,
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
        const { assert!(PARTITIONS > 0 && TOPICS > 0, "PARTITIONS and TOPICS must be at least 1") };
        Self {
            fetch: FetchMemory::new(),
            download: MaybeUninit::uninit(),
            topics: Vec::new(),
            handles: Vec::new(),
            partitions: Vec::new(),
            leases: Vec::new(),
            state: MaybeUninit::uninit(),
            manager: MaybeUninit::uninit(),
        }
    }

    /// Has lz4 batches read, with no allocator. It needs the feature `lz4`.
    ///
    /// `buffer` must hold one lz4 block both compressed and decompressed. A block is a producer's whole batch, up to
    /// 64 KiB decompressed. The fetch buffer still needs to hold only one record.
    #[must_use]
    pub fn with_lz4(&'static mut self, buffer: &'static mut [u8]) -> &'static mut Self {
        self.fetch.set_lz4_buffer(buffer);
        self
    }
}

/// The static memory that one fetch at a time is read into. A requester has one too.
pub(super) struct FetchMemory<const BYTES: usize> {
    bytes: Vec<u8, BYTES>,
    aborted: Vec<AbortedTransaction, ABORTS>,
    buffer: MaybeUninit<Node<FetchBuffer>>,
    lz4_buffer: Option<&'static mut [u8]>,
}

impl<const BYTES: usize> FetchMemory<BYTES> {
    pub const fn new() -> Self {
        const { assert!(BYTES >= 128, "BYTES must be at least 128") };
        Self { bytes: Vec::new(), aborted: Vec::new(), buffer: MaybeUninit::uninit(), lz4_buffer: None }
    }

    pub fn set_lz4_buffer(&mut self, buffer: &'static mut [u8]) {
        const { assert!(HAS_LZ4 || BYTES == 0, "with_lz4 needs the feature `lz4`") };
        linked::LZ4.link();
        self.lz4_buffer = Some(buffer);
    }

    pub fn build(&'static mut self) -> (Item<FetchBuffer>, BatchFilter) {
        let buffer = self.buffer.write(Node::new(FetchBuffer::new(Table::Fixed(&mut self.bytes))));
        (Item(Owned::Static(buffer)), BatchFilter::new(Table::Fixed(&mut self.aborted), self.lz4_buffer.take()))
    }
}

impl Consumer {
    /// Attaches a consumer in static memory to `producer`, whose runner starts to fetch for it.
    pub fn new<const BYTES: usize, const PARTITIONS: usize, const TOPICS: usize>(
        producer: &Producer,
        subscription: Subscription,
        memory: &'static mut ConsumerMemory<BYTES, PARTITIONS, TOPICS>,
    ) -> Result<Self, Error> {
        let ((buffer, filter), mut buffers, mut downloads) = (memory.fetch.build(), Stack::default(), Stack::default());
        buffers.push(buffer);
        downloads.push(Item(Owned::Static(memory.download.write(Node::new(Download::new(filter))))));
        let topics = Grid::new(Table::Fixed(&mut memory.topics), Table::Fixed(&mut memory.partitions));
        let state = memory.state.write(CriticalSectionMutex::new(SubscriptionState::new(topics, buffers)));
        let (topics, leases) = (Table::Fixed(&mut memory.handles), Table::Fixed(&mut memory.leases));
        let for_manager = ManagerMemory { topics, leases, downloads, allocator: None };
        let shared = SharedState { state: Ref::Static(state), progress: None };
        let (consumer, manager) = assemble(producer, subscription, shared, for_manager)?;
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
    READERS.link();
    settings.check()?;
    if linked::TRANSACTIONAL.is_linked() && settings.transactional && !producer.shared.config.is_transactional() {
        return Err(Error::Config("a transactional consumer needs a producer with a transactional.id"));
    }
    if settings.heap.has_pattern() && !memory.topics.grows() {
        return Err(Error::Config("a pattern of topics needs a consumer on the heap"));
    }
    if linked::STORED_OFFSETS.is_linked() {
        shared.lock(|state| state.stores_on_request = settings.stores_on_request);
    }
    for name in settings.topics() {
        let topic = producer.topic(name)?;
        shared.lock(|state| state.add_topic(&settings))?;
        memory.topics.push(topic);
    }
    let latency = producer.shared.config.command_latency.as_ref().copied();
    let manager = ConsumerManager::new(settings.clone(), shared.clone(), memory, latency);
    Ok((Consumer::from_parts(producer, settings, shared), manager))
}
