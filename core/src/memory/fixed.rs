//! A producer in one `static`.

use core::mem::MaybeUninit;

use embassy_sync::blocking_mutex::CriticalSectionMutex;
use heapless::Vec;

use super::Capacity;
use crate::accumulator::{Accumulator, Batch, Lane, TopicLanes};
use crate::cluster::{Broker, Brokers, Cluster, Connection, NodeId, TopicState, Topics};
use crate::ledger::{Ledger, Stub, Waiter};
use crate::link::{Buffers, Loan, Outgoing};
use crate::pool::{PAGE_SIZE, Page, Pool};
use crate::producer::{Engine, Partition, TopicQueue};
use crate::shared::{Shared, State};
use crate::storage::{Buffer, FixedNames, Grid, Item, Lock, Node, Owned, Ref, Row, Slot, Stack, Table};
use crate::{Config, Error, Platform, Producer, Runner};

/// Batches in one write.
const LOANS: usize = 4;

/// All the memory of one producer. It starts out as zeros, so in a `static` it lands in `.bss`.
///
/// | size | what it counts |
/// |---|---|
/// | `PAGES` | pages of 256 bytes in the pool, two of which are the runner's reserve |
/// | `PARTITIONS` | partitions, over all topics |
/// | `TOPICS` | topics |
/// | `BROKERS` | broker addresses that are kept; a larger cluster works, with a request for each that is not |
/// | `WAITS` | calls that can wait at once, and receipts that can be held at once |
/// | `SOCKETS` | connections that can be open at once |
/// | `BUFFER` | bytes in each of a socket's two buffers; records do not pass through them |
/// | `NAME` | bytes in the longest name of a topic or a broker's host |
///
/// A size that proves too small is reported as `TooSmall`, with what to raise it to.
pub struct Memory<
    const PAGES: usize,
    const PARTITIONS: usize,
    const TOPICS: usize = 1,
    const BROKERS: usize = 3,
    const WAITS: usize = 4,
    const SOCKETS: usize = 1,
    const BUFFER: usize = 512,
    const NAME: usize = 63,
> {
    arena: [[u8; PAGE_SIZE]; PAGES],
    pages: [MaybeUninit<Node<Page>>; PAGES],
    batches: [MaybeUninit<Node<Batch>>; PAGES],
    lanes: FixedGrid<TopicLanes, Lane, TOPICS, PARTITIONS>,
    queues: FixedGrid<TopicQueue, Partition, TOPICS, PARTITIONS>,
    leaders: FixedGrid<TopicState, NodeId, TOPICS, PARTITIONS>,
    /// Senders look topics up under the lock, so the runner has a copy of its own.
    topic_names: [FixedNames<TOPICS, NAME>; 2],
    brokers: Vec<Broker, BROKERS>,
    hosts: FixedNames<BROKERS, NAME>,
    waiters: Vec<Slot<Waiter>, WAITS>,
    receipts: Vec<Slot<Stub>, WAITS>,
    connections: Vec<Connection, SOCKETS>,
    sockets: [Socket<BUFFER>; SOCKETS],
    buffers: Vec<Buffers, SOCKETS>,
    config: MaybeUninit<Config>,
    state: MaybeUninit<CriticalSectionMutex<State>>,
    shared: MaybeUninit<Shared>,
    engine: MaybeUninit<Engine>,
}

struct Socket<const BUFFER: usize> {
    incoming: [u8; BUFFER],
    outgoing: [u8; BUFFER],
    loans: Vec<Loan, LOANS>,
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
> Memory<PAGES, PARTITIONS, TOPICS, BROKERS, WAITS, SOCKETS, BUFFER, NAME>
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
    };

    /// Memory that is not in use. Sizes that can never work fail the build.
    #[expect(clippy::new_without_default, reason = "it belongs in a static, and should never be made on the stack")]
    pub const fn new() -> Self {
        const {
            if let Err(Error::Config(problem)) = Self::CAPACITY.check() {
                panic!("{}", problem);
            }
        }
        Self {
            arena: [[0; PAGE_SIZE]; PAGES],
            pages: [const { MaybeUninit::uninit() }; PAGES],
            batches: [const { MaybeUninit::uninit() }; PAGES],
            lanes: FixedGrid::new(),
            queues: FixedGrid::new(),
            leaders: FixedGrid::new(),
            topic_names: [Vec::new(), Vec::new()],
            brokers: Vec::new(),
            hosts: Vec::new(),
            waiters: Vec::new(),
            receipts: Vec::new(),
            connections: Vec::new(),
            sockets: [const { Socket { incoming: [0; BUFFER], outgoing: [0; BUFFER], loans: Vec::new() } }; SOCKETS],
            buffers: Vec::new(),
            config: MaybeUninit::uninit(),
            state: MaybeUninit::uninit(),
            shared: MaybeUninit::uninit(),
            engine: MaybeUninit::uninit(),
        }
    }
}

/// Makes a producer in static memory. Its lock is a critical section, so interrupts can send.
#[inline(never)] // What it builds on the stack should be gone before the caller runs the runner.
pub fn new<
    const PAGES: usize,
    const PARTITIONS: usize,
    const TOPICS: usize,
    const BROKERS: usize,
    const WAITS: usize,
    const SOCKETS: usize,
    const BUFFER: usize,
    const NAME: usize,
>(
    config: Config,
    memory: &'static mut Memory<PAGES, PARTITIONS, TOPICS, BROKERS, WAITS, SOCKETS, BUFFER, NAME>,
    platform: &'static dyn Platform,
) -> Result<(Producer, Runner), Error> {
    let capacity = Memory::<PAGES, PARTITIONS, TOPICS, BROKERS, WAITS, SOCKETS, BUFFER, NAME>::CAPACITY;
    let config = &*memory.config.write(config);
    config.check()?;

    let (mut pool, mut blanks) = (Pool::empty(PAGE_SIZE as u32), Stack::default());
    for ((bytes, page), batch) in memory.arena.iter_mut().zip(&mut memory.pages).zip(&mut memory.batches) {
        pool.put(Item(Owned::Static(page.write(Node::new(Page::fixed(bytes))))));
        blanks.push(Item(Owned::Static(batch.write(Node::new(Batch::default())))));
    }
    for Socket { incoming, outgoing, loans } in &mut memory.sockets {
        let outgoing = Outgoing::new(Buffer::Static(outgoing), Table::Fixed(loans));
        _ = memory.buffers.push(Buffers { incoming: Buffer::Static(incoming), outgoing });
    }

    let (supply, reserve, limits) = capacity.share_out(config, pool, blanks);
    let (config, platform) = (Ref::Static(config), Ref::Static(platform));
    let [sender_names, runner_names] = &mut memory.topic_names;
    let state = Ref::<Lock<State>>::Static(memory.state.write(CriticalSectionMutex::new(State::new(
        Accumulator::new(supply, memory.lanes.lend()),
        Ledger::new(Table::Fixed(&mut memory.waiters), Table::Fixed(&mut memory.receipts)),
        Owned::Static(sender_names),
    ))));
    let shared = Shared { state, platform: platform.clone(), config: config.clone(), limits };
    let shared = Ref::Static(&*memory.shared.write(shared));
    let cluster = Cluster::new(
        config,
        platform.entropy(),
        Topics::new(Owned::Static(runner_names), memory.leaders.lend()),
        Brokers::new(Table::Fixed(&mut memory.brokers), Owned::Static(&mut memory.hosts)),
        Table::Fixed(&mut memory.connections),
    );
    let runner = Runner {
        engine: Owned::Static(memory.engine.write(Engine::new(shared.clone(), cluster, memory.queues.lend(), reserve))),
        platform,
        buffers: Table::Fixed(&mut memory.buffers),
        #[cfg(heap)]
        buffer_size: BUFFER,
        #[cfg(heap)]
        scratch_size: 0,
    };
    Ok((Producer { shared }, runner))
}
