//! Leaves the code for unused features out of a firmware.
//!
//! Settings are values in RAM, so a compiler cannot tell that a firmware never sets an expiry. Each feature therefore
//! has a flag here, which only the call that turns it on ever sets, and the code for the feature checks that flag. If a
//! firmware has no such call, link-time optimisation sees a flag that is always clear and drops the code.
//!
//! A flag says only that some client in the program may use the feature. The settings still decide whether one does.

use core::sync::atomic::{AtomicBool, Ordering};

/// Whether the target has no operating system.
pub(crate) const IS_BARE_METAL: bool = cfg!(target_os = "none");

pub(crate) const HAS_LOGS: bool = cfg!(logs);
pub(crate) const HAS_COMPRESSION: bool = cfg!(feature = "compression");
pub(crate) const HAS_SPOOL: bool = cfg!(feature = "spool");
pub(crate) const HAS_TRANSACTIONS: bool = cfg!(feature = "transactions");
pub(crate) const HAS_CONSUMER: bool = cfg!(feature = "consumer");
pub(crate) const HAS_PROVISIONING: bool = cfg!(feature = "provisioning");

/// Whether the program can meet another cluster while it still has batches that were numbered for the last one.
#[inline(always)]
pub(crate) fn tracks_cluster() -> bool {
    HAS_PROVISIONING || HAS_SPOOL && SPOOL.is_linked()
}

/// Whether a program uses one feature.
pub(crate) struct Feature(AtomicBool);

impl Feature {
    pub const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    /// Call it before the runner can see anything that needs the feature. The lock then orders the two.
    #[inline(always)]
    pub fn link(&self) {
        if IS_BARE_METAL {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    #[inline(always)]
    pub fn link_if(&self, is_used: bool) {
        if is_used {
            self.link();
        }
    }

    /// Gives `index`, which can only be zero without the feature. That lets the compiler drop the arithmetic on it.
    #[inline(always)]
    pub fn index<T: Default>(&self, index: T) -> T {
        if self.is_linked() { index } else { T::default() }
    }

    /// A program with an operating system has every feature.
    #[inline(always)]
    pub fn is_linked(&self) -> bool {
        !IS_BARE_METAL || self.0.load(Ordering::Relaxed)
    }
}

/// `Config::expiry`.
pub(crate) static EXPIRY: Feature = Feature::new();
/// `WhenFull::DropOldest`.
pub(crate) static DROP_OLDEST: Feature = Feature::new();
/// `Config::discard_refused`.
pub(crate) static DISCARD: Feature = Feature::new();
/// Fewer acks, no idempotence, or a limit on retries.
pub(crate) static WEAKER_DELIVERY: Feature = Feature::new();
/// `Config::on_outcome`.
pub(crate) static CALLBACK: Feature = Feature::new();
/// Another partitioner than the default.
pub(crate) static PARTITIONER: Feature = Feature::new();
/// Records that name their partition. Replies and dead letters do so too.
pub(crate) static NAMED_PARTITIONS: Feature = Feature(AtomicBool::new(HAS_CONSUMER));
/// Records with headers. Requests, replies and dead letters have them too.
pub(crate) static HEADERS: Feature = Feature(AtomicBool::new(HAS_CONSUMER));
/// Tracked sends.
pub(crate) static RECEIPTS: Feature = Feature::new();
/// Waits for records' outcomes: flushes, closes and receipts.
pub(crate) static FLUSHES: Feature = Feature::new();
/// `suspend`, `resume` and `close`.
pub(crate) static CONTROL: Feature = Feature::new();
/// Any wait but that of a send with no limit.
pub(crate) static TIMED_WAITS: Feature = Feature::new();
/// Asking for a topic's metadata without having records for it.
pub(crate) static INQUIRIES: Feature = Feature::new();
/// A memory for more than one topic.
pub(crate) static TOPICS: Feature = Feature::new();
/// A pool that holds more than a first request.
pub(crate) static LARGE_POOL: Feature = Feature::new();
/// Pages, batches and other items of lists that are on the heap.
pub(crate) static HEAP_LISTS: Feature = Feature::new();
/// A memory that is tuned for a host.
pub(crate) static HOST_TUNING: Feature = Feature::new();
/// `Config::log_search_bytes`.
pub(crate) static LOG_SEARCH: Feature = Feature::new();
/// `Config::transactional_id`.
pub(crate) static TRANSACTIONS: Feature = Feature::new();
/// `amqp::Config::external_login`.
pub(crate) static EXTERNAL_LOGIN: Feature = Feature::new();
/// A spool.
pub(crate) static SPOOL: Feature = Feature::new();
/// `Config::store_only_late`.
pub(crate) static ONLY_LATE: Feature = Feature::new();
/// A memory for more than one socket.
pub(crate) static SOCKETS: Feature = Feature::new();
/// A consumer or a listener. A requester in static memory needs no epochs, no topic ids and no flexible encoding.
pub(crate) static READERS: Feature = Feature::new();
