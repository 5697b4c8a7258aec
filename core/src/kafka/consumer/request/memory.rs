//! A requester in static memory.

use core::mem::MaybeUninit;

use embassy_sync::blocking_mutex::CriticalSectionMutex;
use heapless::Vec;

use super::dispatcher::Dispatcher;
use super::fetcher::{ReplyFetcher, ReplyPartition};
use super::pending::{PendingRequests, ReplyBuffers, Request, SharedRequests};
use super::{Replies, Requester};
use crate::common::storage::{Owned, Ref, Slab, Slot, Table};
use crate::kafka::consumer::memory::FetchMemory;
use crate::{Error, Topic};

/// All the memory of one [`Requester`]. It starts out as zeros, so in a `static` it lands in `.bss`.
///
/// | size | what it counts |
/// |---|---|
/// | `REPLY` | bytes in the key, value and headers of one reply. The default correlation id takes 37 |
/// | `PENDING` | requests that can be pending, and replies that can be held, at once |
/// | `BYTES` | the fetch buffer: 110 more than `REPLY` at least. More gets past others' replies in fewer fetches |
/// | `PARTITIONS` | partitions that are read: more than one only for [`Replies::from_any_partition`] |
///
/// The reply topic takes no room in the producer's [`Memory`](struct@crate::Memory).
pub struct RequesterMemory<
    const REPLY: usize = 256,
    const PENDING: usize = 1,
    const BYTES: usize = 512,
    const PARTITIONS: usize = 1,
> {
    fetch: FetchMemory<BYTES>,
    partitions: Vec<ReplyPartition, PARTITIONS>,
    bodies: [Vec<u8, REPLY>; PENDING],
    free_bodies: Vec<Table<u8>, PENDING>,
    requests: Vec<Slot<Request>, PENDING>,
    pending: MaybeUninit<CriticalSectionMutex<PendingRequests>>,
    fetcher: MaybeUninit<ReplyFetcher>,
}

#[doc(hidden)]
#[macro_export]
macro_rules! __requester_memory {
    ($($size:ident: $value:expr),+ $(,)?) => {
        $crate::__sized!(consumer::RequesterMemory, { reply: 256, pending: 1, bytes: 512, partitions: 1 }, { $($size: $value,)+ })
    };
}

/// A [`RequesterMemory`](struct@RequesterMemory) whose sizes are given by name, in any order. Each has a default.
///
/// ```
/// use batchling::consumer::RequesterMemory;
/// use static_cell::ConstStaticCell;
///
/// static MEMORY: ConstStaticCell<RequesterMemory!(reply: 128, pending: 2)> = ConstStaticCell::new(RequesterMemory::new());
/// ```
#[doc(inline)]
pub use __requester_memory as RequesterMemory;

impl<const REPLY: usize, const PENDING: usize, const BYTES: usize, const PARTITIONS: usize>
    RequesterMemory<REPLY, PENDING, BYTES, PARTITIONS>
{
    /// Memory that is not in use. Sizes that can never work fail the build.
    #[expect(clippy::new_without_default, reason = "it belongs in a static, and should never be made on the stack")]
    pub const fn new() -> Self {
        const {
            assert!(PENDING > 0 && PARTITIONS > 0, "PENDING and PARTITIONS must be at least 1");
            assert!(BYTES >= REPLY + 110, "BYTES must be at least 110 more than REPLY");
        }
        Self {
            fetch: FetchMemory::new(),
            partitions: Vec::new(),
            bodies: [const { Vec::new() }; PENDING],
            free_bodies: Vec::new(),
            requests: Vec::new(),
            pending: MaybeUninit::uninit(),
            fetcher: MaybeUninit::uninit(),
        }
    }

    /// Has lz4 replies read, as [`ConsumerMemory::with_lz4`](crate::consumer::ConsumerMemory::with_lz4) does.
    #[must_use]
    pub fn with_lz4(&'static mut self, buffer: &'static mut [u8]) -> &'static mut Self {
        self.fetch.set_lz4_buffer(buffer);
        self
    }
}

impl Requester {
    /// Attaches a requester in static memory to the producer of `requests`. It fetches only while a request is pending.
    pub fn new<const REPLY: usize, const PENDING: usize, const BYTES: usize, const PARTITIONS: usize>(
        requests: &Topic,
        replies: Replies,
        memory: &'static mut RequesterMemory<REPLY, PENDING, BYTES, PARTITIONS>,
    ) -> Result<Self, Error> {
        memory.bodies.iter_mut().for_each(|body| _ = memory.free_bodies.push(Table::Fixed(body)));
        let buffers = ReplyBuffers::Fixed(Table::Fixed(&mut memory.free_bodies));
        let pending = PendingRequests::new(Slab::new(Table::Fixed(&mut memory.requests)), None, buffers);
        let pending_requests: SharedRequests = Ref::Static(memory.pending.write(CriticalSectionMutex::new(pending)));
        let (requester, dispatcher) = Self::assemble(requests, replies, pending_requests)?;
        let (settings, partitions) = (requester.settings.clone(), Table::Fixed(&mut memory.partitions));
        let fetcher = ReplyFetcher::new(dispatcher, settings, partitions, memory.fetch.build());
        requests.producer().shared.attach(Owned::Static(memory.fetcher.write(fetcher)))?;
        Ok(requester)
    }

    pub(super) fn assemble(
        requests: &Topic,
        settings: Replies,
        pending_requests: SharedRequests,
    ) -> Result<(Self, Dispatcher), Error> {
        settings.check()?;
        let needs_producer_id = settings.ids.is_none();
        if needs_producer_id && !requests.producer().shared.config.is_idempotent() {
            return Err(Error::Config("without idempotence, a requester needs Replies::correlation_ids"));
        }
        let dispatcher = Dispatcher {
            producer: requests.producer().clone(),
            pending_requests: pending_requests.clone(),
            id_header: settings.headers.correlation_id().clone(),
            needs_producer_id,
            salt: None,
        };
        Ok((Self { topic: requests.clone(), settings, pending_requests }, dispatcher))
    }
}
