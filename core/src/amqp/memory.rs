//! Where a publisher's memory comes from: one `static` on a device, and the heap on a host.

#[cfg(heap)]
use alloc::{boxed::Box, sync::Arc};
use core::mem::MaybeUninit;

use embassy_sync::blocking_mutex::CriticalSectionMutex;
#[cfg(heap)]
use embassy_sync::blocking_mutex::{Mutex, raw::RawMutex};
use heapless::{String, Vec};

use super::engine::{Engine, Slot as InFlight};
use super::machine::WithoutChecksum;
use super::shared::{Shared, State};
use super::{Config, Publisher, Runner};
use crate::common::admission::Supply;
use crate::common::bootstrap::MAX_HOST_LEN;
use crate::common::ledger::{Ledger, Stub, Waiter};
use crate::common::link::{Buffers, Incoming, Loan, Outgoing};
use crate::common::pool::{PAGE_SIZE, Page, Pool};
use crate::common::storage::{Buffer, Item, Lock, Node, Owned, Ref, Slot, Table};
use crate::{Error, Platform};

/// The login and the longest reply fit a buffer of this size.
const MIN_BUFFER: usize = 384;

/// All the memory of one publisher. It starts out as zeros, so in a `static` it lands in `.bss`.
///
/// | size | what it counts |
/// |---|---|
/// | `PAGES` | pages of 256 bytes in the pool, one of which is the runner's reserve |
/// | `IN_FLIGHT` | messages that can await their confirms at once |
/// | `WAITS` | calls that can wait at once, and receipts that can be held at once |
/// | `BUFFER` | bytes in each of the socket's two buffers: at least 384. Larger messages pass through in pieces. |
pub struct Memory<const PAGES: usize, const IN_FLIGHT: usize = 16, const WAITS: usize = 4, const BUFFER: usize = 512> {
    arena: [[u8; PAGE_SIZE]; PAGES],
    pages: [MaybeUninit<Node<Page>>; PAGES],
    in_flight: Vec<InFlight, IN_FLIGHT>,
    waiters: Vec<Waiter, WAITS>,
    receipts: Vec<Slot<Stub>, WAITS>,
    host: String<MAX_HOST_LEN, u8>,
    incoming: [u8; BUFFER],
    outgoing: [u8; BUFFER],
    loans: Vec<Loan, 0>,
    state: MaybeUninit<CriticalSectionMutex<State>>,
    platform: MaybeUninit<WithoutChecksum>,
    shared: MaybeUninit<Shared>,
    engine: MaybeUninit<Engine>,
}

impl<const PAGES: usize, const IN_FLIGHT: usize, const WAITS: usize, const BUFFER: usize>
    Memory<PAGES, IN_FLIGHT, WAITS, BUFFER>
{
    /// Memory that is not in use. Sizes that can never work fail the build.
    #[expect(clippy::new_without_default, reason = "it belongs in a static, and should never be made on the stack")]
    pub const fn new() -> Self {
        const {
            assert!(PAGES >= 2 && PAGES < 1 << 24, "PAGES must be at least 2, and under 4 GiB in all");
            assert!(IN_FLIGHT > 0 && WAITS > 0, "IN_FLIGHT and WAITS must be at least 1");
            assert!(cfg!(heap) || WAITS <= 255, "WAITS must be at most 255 without an allocator");
            assert!(BUFFER >= MIN_BUFFER, "BUFFER must be at least 384");
        }
        Self {
            arena: [[0; PAGE_SIZE]; PAGES],
            pages: [const { MaybeUninit::uninit() }; PAGES],
            in_flight: Vec::new(),
            waiters: Vec::new(),
            receipts: Vec::new(),
            host: String::new(),
            incoming: [0; BUFFER],
            outgoing: [0; BUFFER],
            loans: Vec::new(),
            state: MaybeUninit::uninit(),
            platform: MaybeUninit::uninit(),
            shared: MaybeUninit::uninit(),
            engine: MaybeUninit::uninit(),
        }
    }
}

/// Makes a publisher in static memory. Its lock is a critical section, so interrupts can publish.
pub fn new<const PAGES: usize, const IN_FLIGHT: usize, const WAITS: usize, const BUFFER: usize>(
    config: Config,
    memory: &'static mut Memory<PAGES, IN_FLIGHT, WAITS, BUFFER>,
    platform: &'static impl Platform,
) -> Result<(Publisher, Runner), Error> {
    config.check()?;
    let mut pool = Pool::empty(PAGE_SIZE as u32);
    for (bytes, page) in memory.arena.iter_mut().zip(&mut memory.pages) {
        pool.put(Item(Owned::Static(page.write(Node::new(Page::fixed(bytes))))));
    }
    let ledger = Ledger::new(Table::Fixed(&mut memory.waiters), Table::Fixed(&mut memory.receipts));
    let (state, reserve) = share_out(pool, ledger);
    let state = Ref::<Lock<State>>::Static(memory.state.write(CriticalSectionMutex::new(state)));
    let platform = memory.platform.write(WithoutChecksum(platform));
    let shared = Shared::new(state, Ref::Static(platform), config, PAGES, PAGE_SIZE);
    let shared = Ref::Static(&*memory.shared.write(shared));
    let engine = memory.engine.write(Engine::new(shared.clone(), Table::Fixed(&mut memory.in_flight), reserve));
    let outgoing = Outgoing::new(Buffer::Static(&mut memory.outgoing), Table::Fixed(&mut memory.loans));
    let (host, incoming) =
        (Owned::Static(memory.host.as_mut_view()), Incoming::new(Buffer::Static(&mut memory.incoming)));
    Ok(split(shared, Owned::Static(engine), Buffers { host, incoming, outgoing }))
}

/// Makes a publisher on the heap, with a lock of kind `M`. It is all freed once the handles and the runner are dropped.
///
/// Of the `capacity`, it takes the pool, `waits` and `buffer`.
#[cfg(heap)]
pub fn with_heap<M: RawMutex + Send + Sync + 'static>(
    config: Config,
    capacity: crate::Capacity,
    platform: Arc<dyn Platform>,
) -> Result<(Publisher, Runner), Error> {
    use crate::common::ledger::heap_ledger;
    use crate::common::link::heap_buffers;
    use crate::common::pool::heap_pool;

    config.check()?;
    capacity.check()?;
    let pool_len = capacity.pages.checked_mul(capacity.page_size).filter(|&len| len < 1 << 31);
    pool_len.ok_or(Error::Config("a publisher's pool must be under 2 GiB"))?;
    if capacity.buffer < MIN_BUFFER {
        return Err(Error::Config("BUFFER must be at least 384"));
    }
    let in_flight = Table::heap(config.max_in_flight.into(), usize::MAX);
    let (state, reserve) = share_out(heap_pool(capacity.pages, capacity.page_size), heap_ledger(&capacity));
    let state = Ref::<Lock<State>>::Heap(Arc::new(Mutex::<M, _>::new(state)));
    let shared =
        Ref::Heap(Arc::new(Shared::new(state, Ref::Heap(platform), config, capacity.pages, capacity.page_size)));
    let engine = Box::new(Engine::new(shared.clone(), in_flight, reserve));
    Ok(split(shared, Owned::Heap(engine), heap_buffers(capacity.buffer, 0)))
}

/// Sets the runner's reserve aside.
fn share_out(mut pool: Pool, ledger: Ledger) -> (State, Pool) {
    let mut reserve = Pool::empty(pool.page_size());
    pool.give(1, &mut reserve);
    (State::new(Supply::new(pool, 0, 1), ledger), reserve)
}

fn split(shared: Ref<Shared>, engine: Owned<Engine>, buffers: Buffers) -> (Publisher, Runner) {
    let (platform, limit) = (shared.platform.clone(), shared.config.send_timeout);
    (Publisher { shared, limit }, Runner { engine, platform, buffers })
}
