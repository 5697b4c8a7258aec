//! A requester in static memory.

use core::mem::MaybeUninit;

use embassy_sync::blocking_mutex::CriticalSectionMutex;
use heapless::Vec;

use super::dispatcher::ReplyDispatcher;
use super::pending::{PendingRequests, ReplyBuffers, Request, SharedRequests};
use super::{Replies, Requester};
use crate::common::storage::{Owned, Ref, Slab, Slot, Table};
use crate::kafka::consumer::Consumer;
use crate::kafka::consumer::manager::ConsumerManager;
use crate::kafka::consumer::memory::Parts;
use crate::{Error, Instant, Topic};

/// All the memory of one [`Requester`]. It starts out as zeros, so in a `static` it lands in `.bss`.
///
/// | size | what it counts |
/// |---|---|
/// | `REPLY` | bytes in the key, value and headers of one reply. The default correlation id takes 37 |
/// | `PENDING` | requests that can be pending, and replies that can be held, at once |
/// | `BYTES` | the fetch buffer: 110 more than `REPLY` at least. More gets past others' replies in fewer fetches |
/// | `PARTITIONS` | partitions that are read: more than one only for [`Replies::from_any_partition`] |
///
/// The producer's [`Memory`](struct@crate::Memory) must have room for the reply topic too. Its partitions take none
/// of the slots.
pub struct RequesterMemory<
    const REPLY: usize = 256,
    const PENDING: usize = 1,
    const BYTES: usize = 512,
    const PARTITIONS: usize = 1,
> {
    parts: Parts<BYTES, PARTITIONS, 1>,
    bodies: [Vec<u8, REPLY>; PENDING],
    free_bodies: Vec<Table<u8>, PENDING>,
    requests: Vec<Slot<Request>, PENDING>,
    pending: MaybeUninit<CriticalSectionMutex<PendingRequests>>,
    dispatcher: MaybeUninit<ReplyDispatcher>,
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
            assert!(PENDING > 0, "PENDING must be at least 1");
            assert!(BYTES >= REPLY + 110, "BYTES must be at least 110 more than REPLY");
        }
        Self {
            parts: Parts::new(),
            bodies: [const { Vec::new() }; PENDING],
            free_bodies: Vec::new(),
            requests: Vec::new(),
            pending: MaybeUninit::uninit(),
            dispatcher: MaybeUninit::uninit(),
        }
    }
}

impl Requester {
    /// Attaches a requester in static memory to the producer of `requests`. It fetches only while a request is pending.
    pub fn new<const REPLY: usize, const PENDING: usize, const BYTES: usize, const PARTITIONS: usize>(
        requests: &Topic,
        replies: Replies,
        memory: &'static mut RequesterMemory<REPLY, PENDING, BYTES, PARTITIONS>,
    ) -> Result<Self, Error> {
        let parts = memory.parts.build(requests.producer(), replies.subscription()?)?;
        memory.bodies.iter_mut().for_each(|body| _ = memory.free_bodies.push(Table::Fixed(body)));
        let pending = PendingRequests::new(
            Slab::new(Table::Fixed(&mut memory.requests)),
            ReplyBuffers::Fixed(Table::Fixed(&mut memory.free_bodies)),
        );
        let pending_requests: SharedRequests = Ref::Static(memory.pending.write(CriticalSectionMutex::new(pending)));
        let (requester, dispatcher) = Self::assemble(requests, replies, parts, pending_requests, true)?;
        requests.producer().shared.attach(Owned::Static(memory.dispatcher.write(dispatcher)))?;
        Ok(requester)
    }

    pub(super) fn assemble(
        requests: &Topic,
        settings: Replies,
        (consumer, manager): (Consumer, ConsumerManager),
        pending_requests: SharedRequests,
        on_demand: bool,
    ) -> Result<(Self, ReplyDispatcher), Error> {
        let needs_producer_id = settings.ids.is_none();
        if needs_producer_id && !requests.producer().shared.config.is_idempotent() {
            return Err(Error::Config("without idempotence, a requester needs Replies::correlation_ids"));
        }
        let reply_topic = consumer.settings.topics.clone();
        let dispatcher = ReplyDispatcher {
            manager,
            consumer,
            pending_requests: pending_requests.clone(),
            id_header: settings.headers.correlation_id().clone(),
            needs_producer_id,
            on_demand,
            last_wanted: Instant::ORIGIN,
            salt: None,
        };
        Ok((Self { topic: requests.clone(), reply_topic, settings, pending_requests }, dispatcher))
    }
}
