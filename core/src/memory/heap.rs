//! A producer on the heap.

use alloc::boxed::Box;
use alloc::sync::Arc;

use bytes::BytesMut;
use embassy_sync::blocking_mutex::{Mutex, raw::RawMutex};

use super::Capacity;
use crate::accumulator::{Accumulator, Batch};
use crate::cluster::{Brokers, Cluster, Topics};
use crate::config::MAX_HOST_LEN;
use crate::ledger::Ledger;
use crate::link::{Buffers, Incoming, Outgoing};
use crate::pool::{Page, Pool};
use crate::producer::Engine;
use crate::shared::{Shared, State};
use crate::storage::{Buffer, Grid, Item, Names, Node, Owned, Ref, Stack, Table};
use crate::wire::produce::PARTITION_LEN;
use crate::{Config, Error, Platform, Producer, Runner};

/// Waiters that there is room for from the start.
const WAITERS_RESERVED: usize = 1024;

/// Receipts have room from the start for a pool full of records of this size, up to a limit.
const SMALL_RECORD: usize = 64;
const MAX_RECEIPTS_RESERVED: usize = 1 << 20;

/// Makes a producer on the heap, with a lock of kind `M`. It is all freed once the handles and the runner are dropped.
///
/// The pool is one block, which on most systems is resident only as far as it has been used.
pub fn with_heap<M: RawMutex + Send + Sync + 'static>(
    config: Config,
    capacity: Capacity,
    platform: Arc<dyn Platform>,
) -> Result<(Producer, Runner), Error> {
    config.check()?;
    capacity.check()?;
    let pool_len = capacity.pages.checked_mul(capacity.page_size).filter(|&len| len <= isize::MAX as usize);
    let pool_len = pool_len.ok_or(Error::Config("the pool (buffer.memory) is too large"))?;

    let mut blanks = Stack::default();
    (0..capacity.pages).for_each(|_| blanks.push(item(Batch::default())));
    let limits = capacity.limits(&config);
    let (supply, reserve) = capacity.share_out(&config, heap_pool(capacity.pages, capacity.page_size), blanks);
    let names = |count| Names::heap(count, capacity.name);
    let state = State::new(
        Accumulator::new(supply, grid(&capacity)),
        heap_ledger(pool_len, capacity.waits),
        names(capacity.topics),
    );

    let (config, platform) = (Ref::Heap(Arc::new(config)), Ref::Heap(platform));
    let shared = Ref::Heap(Arc::new(Shared {
        state: Ref::Heap(Arc::new(Mutex::<M, _>::new(state))),
        platform: platform.clone(),
        config: config.clone(),
        limits,
    }));
    let cluster = Cluster::new(
        config,
        platform.entropy(),
        capacity.has_large_pool(),
        Topics::new(names(capacity.topics), grid(&capacity)),
        Brokers::new(Table::heap(0, capacity.brokers), names(capacity.brokers)),
        Table::heap(0, capacity.sockets),
    );
    let runner = Runner {
        engine: Owned::Heap(Box::new(Engine::new(shared.clone(), cluster, grid(&capacity), reserve))),
        platform,
        buffers: Table::heap(0, capacity.sockets),
        buffer_size: capacity.buffer,
        scratch_size: 0,
    };
    Ok((Producer { shared }, runner))
}

pub(crate) fn heap_ledger(pool_len: usize, waits: usize) -> Ledger {
    let receipts = Table::heap((pool_len / SMALL_RECORD).min(MAX_RECEIPTS_RESERVED), waits);
    Ledger::new(Table::heap(WAITERS_RESERVED, waits), receipts)
}

pub(crate) fn heap_pool(pages: usize, page_size: usize) -> Pool {
    // Asking for zeros would make it all resident whenever the allocator reuses memory, since that has to clear it.
    let (mut arena, mut pool) = (BytesMut::with_capacity(pages * page_size), Pool::empty(page_size as u32));
    // From the end, so that the first pages to be used are the first of the arena.
    for index in (0..pages).rev() {
        pool.put(item(Page::new(Buffer::Heap(arena.split_off(index * page_size)))));
    }
    pool
}

pub(crate) fn heap_buffers(size: usize, scratch: usize) -> Buffers {
    let (buffer, loans) = (|size| Buffer::Heap(BytesMut::zeroed(size)), size / PARTITION_LEN);
    Buffers {
        host: Owned::Heap(Box::new(heapless::String::<MAX_HOST_LEN, u8>::new())),
        incoming: Incoming::new(buffer(size)),
        outgoing: Outgoing::new(buffer(size + scratch), Table::heap(loans, loans)),
    }
}

fn item<T>(value: T) -> Item<T> {
    Item(Owned::Heap(Box::new(Node::new(value))))
}

fn grid<R, C>(capacity: &Capacity) -> Grid<R, C> {
    Grid::new(Table::heap(0, capacity.topics), Table::heap(0, capacity.partitions))
}
