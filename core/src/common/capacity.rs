//! The numbers that size a producer.

use core::sync::atomic::{AtomicU32, Ordering};

use crate::Error;
use crate::common::heap;

/// The sizes of a producer's memory. On the heap all but the pool are limits, and are taken only as they are needed.
///
/// [`Memory::CAPACITY`](crate::Memory::CAPACITY) gives a firmware's sizes, for testing with them on a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Capacity {
    /// Pages in the pool: at least 3. Two, and one more in every 128, are the runner's reserve.
    pub pages: usize,
    /// Bytes in a page: at least 64.
    ///
    /// With a multiple of 4,096, a Kafka producer adapts the size, and the pool keeps its bytes. It joins pages for speed
    /// while batches are few and large, and halves them for more partitions than the pages could serve.
    pub page_size: usize,
    /// Partitions that can hold records at once, over all topics. A topic may have more.
    pub partitions: usize,
    /// Topics: at most 65,535.
    pub topics: usize,
    /// Broker addresses that are kept. A larger cluster works, with a request for each address that is not.
    pub brokers: usize,
    /// Calls that can wait at once, and receipts that can be held at once.
    pub waits: usize,
    /// Connections that can be open at once.
    pub sockets: usize,
    /// Bytes in each of a socket's two buffers: at least 128. Records do not pass through them.
    pub buffer: usize,
    /// Bytes in the longest name of a topic or a broker's host.
    pub name: usize,
    /// Bytes in the brokers, the client id, the user and the password of a profile: at most 65,535.
    pub profile: usize,
}

impl Capacity {
    /// A pool of `bytes`, and limits that no real program or cluster reaches.
    pub const fn host(bytes: usize) -> Self {
        // Small pools need more than a few pages, and large ones should not spend much on keeping track of them.
        let page_size = match bytes {
            ..0x4_0000 => 256,
            0x4_0000..=0x200_0000 => 4096,
            _ => (bytes / 8192).next_power_of_two(),
        };
        Self {
            pages: bytes / page_size,
            page_size,
            partitions: 1 << 22,
            topics: u16::MAX as usize,
            brokers: 4096,
            waits: 1 << 30,
            sockets: 4096,
            buffer: 128 * 1024,
            name: 255,
            profile: u16::MAX as usize,
        }
    }

    /// Whether it has more waits or partitions than a build without a heap can number.
    pub(crate) const fn exceeds_device_limits(&self) -> bool {
        self.waits > 255 || self.partitions > 65_535
    }

    pub(crate) const fn check(&self) -> Result<(), Error> {
        Err(Error::Config(if self.pages < 3 || self.page_size < 64 {
            "the pool (buffer.memory) needs at least 3 pages of at least 64 bytes"
        } else if self.page_size > 1 << 28 || self.pages > 1 << 24 {
            "the pool (buffer.memory) is too large"
        } else if self.buffer < 128 {
            "BUFFER must be at least 128"
        } else if self.partitions == 0 || self.topics == 0 || self.brokers == 0 || self.waits == 0 || self.sockets == 0
        {
            "PARTITIONS, TOPICS, BROKERS, WAITS and SOCKETS must be at least 1"
        } else if self.topics > 65_535 || self.brokers > 65_535 || self.sockets > 65_535 || self.name > 255 {
            "TOPICS, BROKERS and SOCKETS must be at most 65535, and NAME at most 255"
        } else if self.profile > 65_535 {
            "PROFILE must be at most 65535"
        } else if !heap::IS_PRESENT && self.exceeds_device_limits() {
            "WAITS must be at most 255, and PARTITIONS at most 65535, without an allocator"
        } else {
            return Ok(());
        }))
    }
}

/// Spells the type of a static memory from sizes that are given by name. The defaults come in the order of the type's
/// parameters. A size that has no default gets zero, which the memory's `new` refuses.
#[doc(hidden)]
#[macro_export]
macro_rules! __sized {
    ($($memory:ident)::+, $defaults:tt, $given:tt) => { $crate::__sized!(@each $($memory)::+, $defaults, $defaults, $given) };
    (@each $($memory:ident)::+, { $($size:ident: $_default:expr),* }, $defaults:tt, $given:tt) => {
        $crate::$($memory)::+<$({ $crate::__sized!(@one $size, $defaults, $given) }),*>
    };
    // A struct has the compiler refuse a name that is unknown or is given twice.
    (@one $size:ident, { $($known:ident: $default:expr),* }, { $($given:tt)* }) => {{
        #[allow(dead_code)]
        struct SizesByName { $($known: usize,)* _rest: () }
        SizesByName { $($given)* ..SizesByName { $($known: $default,)* _rest: () } }.$size
    }};
}

/// A size in bytes that is read without the lock. Only the runner changes it, and only downwards.
pub(crate) struct ByteLimit(AtomicU32);

impl ByteLimit {
    pub const fn new(bytes: u32) -> Self {
        Self(AtomicU32::new(bytes))
    }

    #[inline(always)]
    pub fn get(&self) -> u32 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn lower_to(&self, bytes: u32) {
        self.0.store(self.get().min(bytes), Ordering::Relaxed);
    }
}
