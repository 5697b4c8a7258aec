//! A publisher in one `static`.

use core::mem::MaybeUninit;

use embassy_sync::blocking_mutex::CriticalSectionMutex;
use heapless::Vec;

use super::last_reply::LastReply;
use super::protocol::{self, PublisherProtocol, RefusedDestination, SealedBatch, Tables};
use super::shared::{Shared, State};
use super::{Config, Publisher, Runner};
use crate::common::admission::Supply;
use crate::common::bootstrap::MAX_HOST_LEN;
use crate::common::heap;
use crate::common::ledger::{Ledger, Stub, Waiter};
use crate::common::link::Buffers;
use crate::common::pool::{PAGE_SIZE, Page, Pool};
use crate::common::socket_memory::SocketMemory;
use crate::common::storage::{Item, Lock, Node, Owned, Ref, Slot, Table};
use crate::{Error, Platform};

/// The sizes of the tables that the application does not choose.
pub(super) struct TableSizes {
    /// Batches of entries that can await their outcomes at once.
    pub batches: usize,
    /// The set of routes that the broker has accepted. It must be a power of two.
    pub route_bytes: usize,
    /// Refused destinations. The last one stands for all that do not fit.
    pub refused: usize,
    /// What is kept of the broker's last reply.
    pub reply_bytes: usize,
}

pub(super) const DEVICE: TableSizes = TableSizes { batches: 4, route_bytes: 8, refused: 4, reply_bytes: 95 };

/// The login and the longest reply fit a buffer of this size.
pub(super) const MIN_BUFFER: usize = 384;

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
    in_flight: Vec<protocol::Slot, IN_FLIGHT>,
    batches: Vec<SealedBatch, { DEVICE.batches }>,
    routes: Vec<u8, { DEVICE.route_bytes }>,
    refused: Vec<RefusedDestination, { DEVICE.refused }>,
    last_reply: Vec<u8, { DEVICE.reply_bytes }>,
    waiters: Vec<Waiter, WAITS>,
    receipts: Vec<Slot<Stub>, WAITS>,
    socket: SocketMemory<BUFFER, MAX_HOST_LEN, 0>,
    state: MaybeUninit<CriticalSectionMutex<State>>,
    shared: MaybeUninit<Shared>,
    protocol: MaybeUninit<PublisherProtocol>,
}

#[doc(hidden)]
#[macro_export]
macro_rules! __publisher_memory {
    ($($size:ident: $value:expr),+ $(,)?) => {
        $crate::__sized!(amqp::Memory, { pages: 0, in_flight: 16, waits: 4, buffer: 512 }, { $($size: $value,)+ })
    };
}

/// A [`Memory`](struct@Memory) whose sizes are given by name, in any order. `pages` has no default.
///
/// ```
/// use batchling::amqp::Memory;
/// use static_cell::ConstStaticCell;
///
/// static MEMORY: ConstStaticCell<Memory!(pages: 16, in_flight: 4)> = ConstStaticCell::new(Memory::new());
/// ```
#[doc(inline)]
pub use __publisher_memory as Memory;

impl<const PAGES: usize, const IN_FLIGHT: usize, const WAITS: usize, const BUFFER: usize>
    Memory<PAGES, IN_FLIGHT, WAITS, BUFFER>
{
    /// Memory that is not in use. Sizes that can never work fail the build.
    #[expect(clippy::new_without_default, reason = "it belongs in a static, and should never be made on the stack")]
    pub const fn new() -> Self {
        const {
            assert!(PAGES >= 2 && PAGES < 1 << 24, "PAGES must be at least 2, and under 4 GiB in all");
            assert!(IN_FLIGHT > 0 && WAITS > 0, "IN_FLIGHT and WAITS must be at least 1");
            assert!(heap::IS_PRESENT || WAITS <= 255, "WAITS must be at most 255 without an allocator");
            assert!(BUFFER >= MIN_BUFFER, "BUFFER must be at least 384");
        }
        Self {
            arena: [[0; PAGE_SIZE]; PAGES],
            pages: [const { MaybeUninit::uninit() }; PAGES],
            in_flight: Vec::new(),
            batches: Vec::new(),
            routes: Vec::new(),
            refused: Vec::new(),
            last_reply: Vec::new(),
            waiters: Vec::new(),
            receipts: Vec::new(),
            socket: SocketMemory::new(),
            state: MaybeUninit::uninit(),
            shared: MaybeUninit::uninit(),
            protocol: MaybeUninit::uninit(),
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
    let (state, reserve) = share_out(pool, ledger, Table::Fixed(&mut memory.last_reply));
    let state = Ref::<Lock<State>>::Static(memory.state.write(CriticalSectionMutex::new(state)));
    let shared = Shared::new(state, Ref::Static(platform), config, PAGES, PAGE_SIZE);
    let shared = Ref::Static(&*memory.shared.write(shared));
    let tables = Tables {
        slots: Table::Fixed(&mut memory.in_flight),
        batches: Table::Fixed(&mut memory.batches),
        routes: Table::Fixed(&mut memory.routes),
        refused: Table::Fixed(&mut memory.refused),
    };
    let protocol = memory.protocol.write(PublisherProtocol::new(shared.clone(), tables, reserve));
    Ok(split(shared, Owned::Static(protocol), memory.socket.buffers()))
}

/// Gives the state that callers share, and the page that is set aside as the runner's reserve.
pub(super) fn share_out(mut pool: Pool, ledger: Ledger, last_reply: Table<u8>) -> (State, Pool) {
    let mut reserve = Pool::empty(pool.page_size());
    pool.give(1, &mut reserve);
    (State::new(Supply::new(pool, 0, 1), ledger, LastReply(last_reply)), reserve)
}

pub(super) fn split(shared: Ref<Shared>, protocol: Owned<PublisherProtocol>, buffers: Buffers) -> (Publisher, Runner) {
    let (platform, limit) = (shared.platform.clone(), shared.config.send_timeout);
    (Publisher { shared, limit }, Runner { protocol, platform, buffers })
}
