//! All that needs an allocator: a publisher on the heap, boxed callbacks, and owned bodies and header values.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::task::Waker;

use embassy_sync::blocking_mutex::{Mutex, raw::RawMutex};

use super::last_reply::MAX_REPLY_LEN;
use super::memory::{DEVICE, MIN_BUFFER, TableSizes, share_out, split};
use super::protocol::{PublisherProtocol, Tables};
use super::shared::{Shared, State};
use super::{Body, Config, Publisher, Runner, Settled, Value};
use crate::common::ledger::allocate::heap_ledger;
use crate::common::link::allocate::heap_buffers;
use crate::common::platform::BasicPlatform;
use crate::common::pool::allocate::heap_pool;
use crate::common::storage::{Lock, Owned, Ref, Table};
use crate::{Capacity, Error, Instant, Platform, Timestamp};

const HOST: TableSizes = TableSizes { batches: 32, route_bytes: 512, refused: 32, reply_bytes: MAX_REPLY_LEN };

/// Makes a publisher on the heap, with a lock of kind `M`. It is all freed once the handles and the runner are dropped.
///
/// Of the `capacity`, it takes the pool, `waits` and `buffer`. A capacity with a device's sizes gives the publisher
/// the limits of a static [`Memory`](struct@super::Memory).
pub fn with_heap<M: RawMutex + Send + Sync + 'static>(
    config: Config,
    capacity: Capacity,
    platform: Arc<dyn Platform>,
) -> Result<(Publisher, Runner), Error> {
    config.check()?;
    capacity.check()?;
    if capacity.pages.checked_mul(capacity.page_size).is_none_or(|len| len >= 1 << 31) {
        return Err(Error::Config("a publisher's pool must be under 2 GiB"));
    }
    if capacity.buffer < MIN_BUFFER {
        return Err(Error::Config("BUFFER must be at least 384"));
    }
    let ledger = heap_ledger(&capacity);
    let sizes = if ledger.tuning.is_device() { DEVICE } else { HOST };
    let tables = Tables {
        slots: table(config.max_in_flight.into()),
        batches: table(sizes.batches),
        routes: table(sizes.route_bytes),
        refused: table(sizes.refused),
    };
    let (state, reserve) = share_out(heap_pool(capacity.pages, capacity.page_size), ledger, table(sizes.reply_bytes));
    let state = Ref::<Lock<State>>::Heap(Arc::new(Mutex::<M, _>::new(state)));
    let shared = Shared::new(state, Ref::Heap(Arc::new(platform)), config, capacity.pages, capacity.page_size);
    let shared = Ref::Heap(Arc::new(shared));
    let protocol = Box::new(PublisherProtocol::new(shared.clone(), tables, reserve));
    Ok(split(shared, Owned::Heap(protocol), heap_buffers(capacity.buffer, 0)))
}

/// A table that takes all of its memory now, so that publishing never allocates.
fn table<T>(limit: usize) -> Table<T> {
    Table::heap(limit, limit)
}

// One trait object cannot be cast to another, so the `Arc` that `with_heap` is given forwards each call.
impl BasicPlatform for Arc<dyn Platform> {
    fn now(&self) -> Instant {
        Platform::now(&**self)
    }

    fn wake_at(&self, at: Instant, waker: &Waker) {
        Platform::wake_at(&**self, at, waker);
    }

    fn entropy(&self) -> u32 {
        Platform::entropy(&**self)
    }

    fn shield(&self, callback: &mut dyn FnMut()) {
        Platform::shield(&**self, callback);
    }

    fn spool_clock(&self) -> Option<Timestamp> {
        Platform::wall_clock(&**self)
    }
}

impl Config {
    /// Has the runner call `callback` as each message gets its outcome. That is in the order of publishing, except that
    /// others pass a message which is kept after a refusal. Nothing is sent meanwhile, so keep it short. It may call
    /// `try_publish`, but must not wait for the publisher.
    pub fn on_outcome(mut self, callback: impl Fn(&Settled<'_>) + Send + Sync + 'static) -> Self {
        self.on_outcome = Some(Ref::Heap(Arc::new(callback)));
        self
    }
}

impl Body for String {
    const IS_TEXT: bool = true;

    #[inline]
    fn bytes(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl Body for Vec<u8> {
    #[inline]
    fn bytes(&self) -> &[u8] {
        self
    }
}

impl<'a> From<&'a String> for Value<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(text)
    }
}
