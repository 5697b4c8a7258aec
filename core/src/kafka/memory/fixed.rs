//! A producer in one `static`.

use core::mem::MaybeUninit;

use embassy_sync::blocking_mutex::CriticalSectionMutex;
use heapless::{String, Vec};

use crate::common::gated::Gated;
use crate::common::ledger::{Ledger, Stub, Waiter};
use crate::common::link::Buffers;
use crate::common::linked::HAS_PROVISIONING;
use crate::common::pool::{PAGE_SIZE, Page, Pool};
use crate::common::socket_memory::SocketMemory;
use crate::common::storage::{Buffer, FixedNames, Grid, Item, Lock, Names, Node, Owned, Ref, Row, Slot, Stack, Table};
use crate::common::tuning::Tuning;
use crate::kafka::accumulator::{Accumulator, Batch, PartitionBuffer, TopicBuffer};
use crate::kafka::client::{Broker, Brokers, Client, Connection, Links, MetadataCache, TopicState};
use crate::kafka::context::Context;
use crate::kafka::profile::StoredProfile;
use crate::kafka::protocol::KafkaProtocol;
use crate::kafka::provisioning::NextProfile;
use crate::kafka::runner::BufferSizes;
use crate::kafka::sender::{Partition, Sender, TopicQueue};
use crate::kafka::shared::{Limits, Shared, State};
use crate::{Capacity, Config, Error, Platform, Producer, Runner};

/// Batches in one write.
const LOANS: usize = 4;

/// All the memory of one producer. It starts out as zeros, so in a `static` it lands in `.bss`.
///
/// | size | what it counts |
/// |---|---|
/// | `PAGES` | pages of 256 bytes in the pool, two of which are the runner's reserve |
/// | `PARTITIONS` | partitions that can hold records at once, over all topics; a topic may have more |
/// | `TOPICS` | topics |
/// | `BROKERS` | broker addresses that are kept; a larger cluster works, with a request for each that is not |
/// | `WAITS` | calls that can wait at once, and receipts that can be held at once |
/// | `SOCKETS` | connections that can be open at once |
/// | `BUFFER` | bytes in each of a socket's two buffers; records do not pass through them |
/// | `NAME` | bytes in the longest name of a topic or a broker's host |
/// | `PROFILE` | bytes in a profile's brokers, client id, user and password, with the feature `provisioning` |
///
/// A size that proves too small is reported as `TooSmall`, with what to raise it to.
#[repr(C)] // The pages come last, so that all else is within a short offset.
pub struct Memory<
    const PAGES: usize,
    const PARTITIONS: usize,
    const TOPICS: usize = 1,
    const BROKERS: usize = 3,
    const WAITS: usize = 4,
    const SOCKETS: usize = 1,
    const BUFFER: usize = 512,
    const NAME: usize = 63,
    const PROFILE: usize = 0,
> {
    protocol: MaybeUninit<KafkaProtocol>,
    state: MaybeUninit<CriticalSectionMutex<State>>,
    shared: MaybeUninit<Shared>,
    config: MaybeUninit<Config>,
    buffers: Vec<Buffers, SOCKETS>,
    connections: Vec<Connection, SOCKETS>,
    waiters: Vec<Waiter, WAITS>,
    receipts: Vec<Slot<Stub>, WAITS>,
    brokers: Vec<Broker, BROKERS>,
    hosts: FixedNames<BROKERS, NAME>,
    /// Callers look topics up under the lock, so the runner has a copy of its own.
    topic_names: [FixedNames<TOPICS, NAME>; 2],
    partition_buffers: FixedGrid<TopicBuffer, PartitionBuffer, TOPICS, PARTITIONS>,
    topics: Vec<TopicState, TOPICS>,
    queues: FixedGrid<TopicQueue, Partition, TOPICS, PARTITIONS>,
    sockets: [SocketMemory<BUFFER, NAME, LOANS>; SOCKETS],
    /// Callers fill one while the runner goes by the other.
    profiles: [[u8; PROFILE]; 2],
    pages: [PageMemory; PAGES],
}

#[doc(hidden)]
#[macro_export]
macro_rules! __producer_memory {
    ($($size:ident: $value:expr),+ $(,)?) => {
        $crate::__sized!(Memory, { pages: 0, partitions: 0, topics: 1, brokers: 3, waits: 4, sockets: 1, buffer: 512, name: 63, profile: 0 }, { $($size: $value,)+ })
    };
}

/// A [`Memory`](struct@Memory) whose sizes are given by name, in any order. `pages` and `partitions` have no default.
///
/// ```
/// use batchling::Memory;
/// use static_cell::ConstStaticCell;
///
/// static MEMORY: ConstStaticCell<Memory!(pages: 16, partitions: 8, topics: 3)> = ConstStaticCell::new(Memory::new());
/// ```
#[doc(inline)]
pub use __producer_memory as Memory;

/// A page, and the batch that may start with it.
struct PageMemory {
    page: MaybeUninit<Node<Page>>,
    batch: MaybeUninit<Node<Batch>>,
    bytes: [u8; PAGE_SIZE],
}

struct FixedGrid<R, C, const ROWS: usize, const CELLS: usize>(Vec<Row<R>, ROWS>, Vec<C, CELLS>);

impl<R, C, const ROWS: usize, const CELLS: usize> FixedGrid<R, C, ROWS, CELLS> {
    const fn new() -> Self {
        Self(Vec::new(), Vec::new())
    }

    fn lend(&'static mut self) -> Grid<R, C> {
        Grid::new(Table::Fixed(&mut self.0), Table::Fixed(&mut self.1))
    }
}

impl<
    const PAGES: usize,
    const PARTITIONS: usize,
    const TOPICS: usize,
    const BROKERS: usize,
    const WAITS: usize,
    const SOCKETS: usize,
    const BUFFER: usize,
    const NAME: usize,
    const PROFILE: usize,
> Memory<PAGES, PARTITIONS, TOPICS, BROKERS, WAITS, SOCKETS, BUFFER, NAME, PROFILE>
{
    /// These sizes as a value.
    pub const CAPACITY: Capacity = Capacity {
        pages: PAGES,
        page_size: PAGE_SIZE,
        partitions: PARTITIONS,
        topics: TOPICS,
        brokers: BROKERS,
        waits: WAITS,
        sockets: SOCKETS,
        buffer: BUFFER,
        name: NAME,
        profile: PROFILE,
    };

    /// Memory that is not in use. Sizes that can never work fail the build.
    #[expect(clippy::new_without_default, reason = "it belongs in a static, and should never be made on the stack")]
    pub const fn new() -> Self {
        const {
            if let Err(Error::Config(problem)) = Self::CAPACITY.check() {
                panic!("{}", problem);
            }
            assert!(HAS_PROVISIONING || PROFILE == 0, "PROFILE needs the feature provisioning");
        }
        Self {
            protocol: MaybeUninit::uninit(),
            state: MaybeUninit::uninit(),
            shared: MaybeUninit::uninit(),
            config: MaybeUninit::uninit(),
            buffers: Vec::new(),
            connections: Vec::new(),
            waiters: Vec::new(),
            receipts: Vec::new(),
            brokers: Vec::new(),
            hosts: [const { String::new() }; _],
            topic_names: [const { [const { String::new() }; _] }; _],
            partition_buffers: FixedGrid::new(),
            topics: Vec::new(),
            queues: FixedGrid::new(),
            sockets: [const { SocketMemory::new() }; _],
            profiles: [[0; _]; _],
            pages: [const { PageMemory { page: MaybeUninit::uninit(), batch: MaybeUninit::uninit(), bytes: [0; _] } };
                _],
        }
    }

    #[inline(never)] // What it builds on the stack should be gone before the caller runs the runner.
    fn split(&'static mut self, config: Config, limits: Limits, platform: &'static dyn Platform) -> (Producer, Runner) {
        let (mut pool, mut blanks) = (Pool::empty(PAGE_SIZE as u32), Stack::default());
        for PageMemory { page, batch, bytes } in &mut self.pages {
            pool.put(Item(Owned::Static(page.write(Node::new(Page::fixed(bytes))))));
            blanks.push(Item(Owned::Static(batch.write(Node::new(Batch::default())))));
        }
        for socket in &mut self.sockets {
            _ = self.buffers.push(socket.buffers());
        }
        let (supply, reserve) = Self::CAPACITY.share_out(&config, pool);
        let (config, platform) = (Ref::Static(&*self.config.write(config)), Ref::Static(platform));
        let [sender_names, runner_names] = &mut self.topic_names;
        let [next_profile, active_profile] = &mut self.profiles;
        let mut state = State::new(
            Accumulator::new(supply, blanks, self.partition_buffers.lend()),
            Ledger::new(Table::Fixed(&mut self.waiters), Table::Fixed(&mut self.receipts)),
            Names::Fixed(sender_names),
        );
        state.next_profile = Gated::new(Some(NextProfile::new(
            Buffer::Static(next_profile),
            &Self::CAPACITY,
            config.transactional_name(),
        )));
        let state = Ref::<Lock<State>>::Static(self.state.write(CriticalSectionMutex::new(state)));
        let shared = Shared {
            state,
            platform: platform.clone(),
            config: config.clone(),
            limits,
            has_next_profile: Default::default(),
        };
        let shared = Ref::Static(&*self.shared.write(shared));
        let brokers = Brokers::new(Table::Fixed(&mut self.brokers), Names::Fixed(&mut self.hosts));
        let mut context = Context::new(config, platform.entropy());
        context.config.profile = Gated::new(Some(StoredProfile::blank(Buffer::Static(active_profile))));
        let client = Client::new(
            context,
            Links::new(Table::Fixed(&mut self.connections), brokers, Self::CAPACITY.has_large_pool()),
            MetadataCache::new(Names::Fixed(runner_names), Table::Fixed(&mut self.topics)),
        );
        let sender = Sender::new(shared.clone(), self.queues.lend(), reserve);
        let runner = Runner {
            protocol: Owned::Static(self.protocol.write(KafkaProtocol::new(client, sender))),
            platform,
            buffers: Table::Fixed(&mut self.buffers),
            buffer_sizes: Gated::new(BufferSizes { each: BUFFER, scratch: 0 }),
        };
        (Producer { shared }, runner)
    }
}

/// Makes a producer in static memory. Its lock is a critical section, so interrupts can send.
#[inline(always)] // Constant settings then cost no code.
pub fn new<
    const PAGES: usize,
    const PARTITIONS: usize,
    const TOPICS: usize,
    const BROKERS: usize,
    const WAITS: usize,
    const SOCKETS: usize,
    const BUFFER: usize,
    const NAME: usize,
    const PROFILE: usize,
>(
    config: Config,
    memory: &'static mut Memory<PAGES, PARTITIONS, TOPICS, BROKERS, WAITS, SOCKETS, BUFFER, NAME, PROFILE>,
    platform: &'static dyn Platform,
) -> Result<(Producer, Runner), Error> {
    config.check()?;
    let limits = Memory::<PAGES, PARTITIONS, TOPICS, BROKERS, WAITS, SOCKETS, BUFFER, NAME, PROFILE>::CAPACITY
        .limits(&config, Tuning::Device);
    Ok(memory.split(config, limits, platform))
}
