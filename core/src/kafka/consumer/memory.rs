//! Where a consumer's memory comes from: one `static` on a device, and the heap on a host.

#[cfg(heap)]
use alloc::{boxed::Box, sync::Arc};
use core::mem::MaybeUninit;

use embassy_sync::blocking_mutex::CriticalSectionMutex;
#[cfg(heap)]
use embassy_sync::blocking_mutex::{Mutex, raw::RawMutex};
use heapless::Vec;

use super::engine::{Aborted, ConnectionLease, Engine, Unpacker};
use super::fetch_buffer::FetchBuffer;
use super::subscription_state::{SharedState, Slot, SubscriptionState, TopicRow};
use super::{Consumer, Subscription};
use crate::common::ledger::Access;
use crate::common::storage::{Grid, Item, Node, Owned, Ref, Row, Stack, Table};
use crate::kafka::request_manager::RequestManager;
use crate::{Error, Producer, Topic};

/// Links in use at once: for fetching, for the group, and one more that is shared with the producer.
const LEASES: usize = 3;

/// Aborted transactions that one fetch keeps track of in each partition.
const ABORTS: usize = 8;
#[cfg(heap)]
const HEAP_ABORTS: usize = 4096;

/// All the memory of one [`Consumer`]. It starts out as zeros, so in a `static` it lands in `.bss`.
///
/// | size | what it counts |
/// |---|---|
/// | `BYTES` | the fetch buffer: at least 128, and 89 more than the largest record. Batches may be of any size |
/// | `PARTITIONS` | partitions that are read, over all topics |
/// | `TOPICS` | topics that are read |
///
/// The producer's [`Memory`](crate::Memory) must have room for these topics too, with all of their partitions.
pub struct ConsumerMemory<const BYTES: usize, const PARTITIONS: usize = 1, const TOPICS: usize = 1> {
    parts: Parts<BYTES, PARTITIONS, TOPICS>,
    engine: MaybeUninit<Engine>,
}

impl<const BYTES: usize, const PARTITIONS: usize, const TOPICS: usize> ConsumerMemory<BYTES, PARTITIONS, TOPICS> {
    /// Memory that is not in use. Sizes that can never work fail the build.
    #[expect(clippy::new_without_default, reason = "it belongs in a static, and should never be made on the stack")]
    pub const fn new() -> Self {
        Self { parts: Parts::new(), engine: MaybeUninit::uninit() }
    }
}

/// A consumer's memory, but for the place of its engine.
pub(super) struct Parts<const BYTES: usize, const PARTITIONS: usize, const TOPICS: usize> {
    bytes: Vec<u8, BYTES>,
    aborted: Vec<Aborted, ABORTS>,
    buffer: MaybeUninit<Node<FetchBuffer>>,
    topics: Vec<Row<TopicRow>, TOPICS>,
    handles: Vec<Topic, TOPICS>,
    slots: Vec<Slot, PARTITIONS>,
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
            slots: Vec::new(),
            leases: Vec::new(),
            state: MaybeUninit::uninit(),
        }
    }

    pub fn build(&'static mut self, producer: &Producer, settings: Subscription) -> Result<(Consumer, Engine), Error> {
        let unpacker = Unpacker::new(Table::Fixed(&mut self.aborted));
        let buffer = FetchBuffer { bytes: Table::Fixed(&mut self.bytes), broker: 0, unpacker };
        let mut empty = Stack::default();
        empty.push(Item(Owned::Static(self.buffer.write(Node::new(buffer)))));
        let state =
            SubscriptionState::new(Grid::new(Table::Fixed(&mut self.topics), Table::Fixed(&mut self.slots)), empty);
        let shared = SharedState(Ref::Static(self.state.write(CriticalSectionMutex::new(state))));
        assemble(producer, settings, shared, Table::Fixed(&mut self.handles), Table::Fixed(&mut self.leases))
    }
}

impl Consumer {
    /// Attaches a consumer in static memory to `producer`, whose runner starts to fetch for it.
    pub fn new<const BYTES: usize, const PARTITIONS: usize, const TOPICS: usize>(
        producer: &Producer,
        subscription: Subscription,
        memory: &'static mut ConsumerMemory<BYTES, PARTITIONS, TOPICS>,
    ) -> Result<Self, Error> {
        let (consumer, engine) = memory.parts.build(producer, subscription)?;
        attach(producer, Owned::Static(memory.engine.write(engine)))?;
        Ok(consumer)
    }

    /// Attaches a consumer on the heap to `producer`, with a lock of kind `M`. It takes memory as it needs it: a fetch
    /// buffer of about 1 MiB for each broker, and a second for each that it is behind.
    #[cfg(heap)]
    pub fn with_heap<M: RawMutex + Send + Sync + 'static>(
        producer: &Producer,
        subscription: Subscription,
    ) -> Result<Self, Error> {
        let (consumer, engine) = build_on_heap::<M>(producer, subscription)?;
        attach(producer, Owned::Heap(Box::new(engine)))?;
        Ok(consumer)
    }
}

#[cfg(heap)]
pub(super) fn build_on_heap<M: RawMutex + Send + Sync + 'static>(
    producer: &Producer,
    settings: Subscription,
) -> Result<(Consumer, Engine), Error> {
    let state =
        SubscriptionState::new(Grid::new(Table::heap(0, u16::MAX.into()), Table::heap(0, 1 << 22)), Stack::default());
    assemble(
        producer,
        settings,
        SharedState(Ref::Heap(Arc::new(Mutex::<M, _>::new(state)))),
        Table::heap(0, usize::MAX),
        Table::heap(0, usize::MAX),
    )
}

#[cfg(heap)]
pub(super) fn heap_buffer(limit: usize) -> Item<FetchBuffer> {
    let buffer =
        FetchBuffer { bytes: Table::heap(0, limit), broker: 0, unpacker: Unpacker::new(Table::heap(0, HEAP_ABORTS)) };
    Item(Owned::Heap(Box::new(Node::new(buffer))))
}

fn assemble(
    producer: &Producer,
    settings: Subscription,
    shared: SharedState,
    mut topics: Table<Topic>,
    leases: Table<ConnectionLease>,
) -> Result<(Consumer, Engine), Error> {
    settings.check()?;
    for name in settings.topics() {
        let topic = producer.topic(name)?;
        shared.lock(|state| state.add_topic(&settings))?;
        topics.push(topic);
    }
    let engine = Engine::new(producer, topics, settings.clone(), shared.clone(), leases);
    Ok((Consumer::from_parts(producer, settings, shared), engine))
}

/// Hands `manager` to the producer's runner.
pub(super) fn attach(producer: &Producer, manager: Owned<dyn RequestManager>) -> Result<(), Error> {
    // A request manager that is refused takes the lock as it is dropped.
    let mut manager = Some(manager);
    producer
        .shared
        .lock(|state| state.ledger.check_open().map(|()| manager.take().map(|it| state.arrivals.add(it))))?;
    producer.shared.wake_runner();
    Ok(())
}
