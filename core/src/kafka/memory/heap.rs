//! A producer on the heap.

use alloc::boxed::Box;
use alloc::sync::Arc;

use embassy_sync::blocking_mutex::{Mutex, raw::RawMutex};

use crate::common::gated::Gated;
use crate::common::heap::BytesMut;
use crate::common::ledger::allocate::heap_ledger;
use crate::common::pool::allocate::heap_pool;
use crate::common::storage::{Buffer, Grid, Names, Owned, Ref, Table};
use crate::common::tuning::Tuning;
use crate::kafka::accumulator::{Accumulator, Blanks, PageFit};
use crate::kafka::client::{Brokers, Client, Links, MetadataCache};
use crate::kafka::context::Context;
use crate::kafka::profile::StoredProfile;
use crate::kafka::protocol::KafkaProtocol;
use crate::kafka::provisioning::NextProfile;
use crate::kafka::runner::BufferSizes;
use crate::kafka::sender::Sender;
use crate::kafka::shared::{Shared, State};
use crate::{Capacity, Config, Error, Platform, Producer, Runner};

/// Makes a producer on the heap, with a lock of kind `M`. It is all freed once the handles and the runner are dropped.
///
/// The pool is one block, which on most systems is resident only as far as it has been used.
pub fn with_heap<M: RawMutex + Send + Sync + 'static>(
    mut config: Config,
    capacity: Capacity,
    platform: Arc<dyn Platform>,
) -> Result<(Producer, Runner), Error> {
    config.check()?;
    capacity.check()?;
    let pool_len = capacity.pages.checked_mul(capacity.page_size).filter(|&len| len <= isize::MAX as usize);
    pool_len.ok_or(Error::Config("the pool (buffer.memory) is too large"))?;

    let (asked, capacity) = (capacity, with_large_pages(capacity));
    let blanks = Blanks::allocate(asked.pages as u32);
    let limits = capacity.limits(&config, Tuning::of_heap(&capacity));
    limits.page.lower_to(asked.page_size as u32);
    config.far_links.get_mut().into_iter().for_each(|far_links| far_links.is_host = !limits.tuning.is_device());
    let (supply, mut reserve) = capacity.share_out(&config, heap_pool(capacity.pages, capacity.page_size));
    reserve.add_spare_nodes(asked.pages - capacity.pages);
    let names = |count| Names::heap(count, capacity.name);
    let mut state =
        State::new(Accumulator::new(supply, blanks, grid(&capacity)), heap_ledger(&capacity), names(capacity.topics));
    state.accumulator.page_fit = Gated::new(PageFit::new(limits.page.get()));
    state.next_profile =
        Gated::new(Some(NextProfile::new(Buffer::Heap(BytesMut::new()), &capacity, config.transactional_name())));

    let (config, platform) = (Ref::Heap(Arc::new(config)), Ref::Heap(platform));
    let shared = Ref::Heap(Arc::new(Shared {
        state: Ref::Heap(Arc::new(Mutex::<M, _>::new(state))),
        platform: platform.clone(),
        config: config.clone(),
        limits,
        has_next_profile: Default::default(),
    }));
    let brokers = Brokers::new(Table::heap(0, capacity.brokers), names(capacity.brokers));
    let mut context = Context::new(config, platform.entropy());
    context.config.profile = Gated::new(Some(StoredProfile::blank(Buffer::Heap(BytesMut::new()))));
    let client = Client::new(
        context,
        Links::new(Table::heap(0, capacity.sockets), brokers, capacity.has_large_pool()),
        MetadataCache::new(names(capacity.topics), Table::heap(0, capacity.topics)),
    );
    let sender = Sender::new(shared.clone(), grid(&capacity), reserve);
    let runner = Runner {
        protocol: Owned::Heap(Box::new(KafkaProtocol::new(client, sender))),
        platform,
        buffers: Table::heap(0, capacity.sockets),
        buffer_sizes: Gated::new(BufferSizes { each: capacity.buffer, scratch: 0 }),
    };
    Ok((Producer { shared }, runner))
}

/// The same pool, in the pages that it starts with. The runner halves those if they turn out too large.
fn with_large_pages(mut capacity: Capacity) -> Capacity {
    const LARGEST: usize = 32 * 1024;
    const FEWEST: usize = 1024;

    while capacity.page_size.is_multiple_of(4096) && 2 * capacity.page_size <= LARGEST && capacity.pages >= 2 * FEWEST {
        capacity.page_size *= 2;
        capacity.pages /= 2;
    }
    capacity
}

fn grid<R, C>(capacity: &Capacity) -> Grid<R, C> {
    Grid::new(Table::heap(0, capacity.topics), Table::heap(0, capacity.partitions))
}
