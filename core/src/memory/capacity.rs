//! The numbers that size a producer, and what follows from them.

use crate::accumulator::{Batch, Supply, inline_len};
use crate::link::Throughput;
use crate::linked;
use crate::pool::Pool;
use crate::shared::Limits;
use crate::storage::Stack;
use crate::wire::batch::HEADER_LEN;
use crate::wire::produce::MAX_FRAMING_LEN;
use crate::wire::record::MAX_PREFIX_LEN;
use crate::{Config, Error};

/// The sizes of a producer's memory. On the heap all but the pool are limits, and are taken only as they are needed.
///
/// [`Memory::CAPACITY`](crate::Memory::CAPACITY) gives a firmware's sizes, for testing with them on a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Capacity {
    /// Pages in the pool: at least 3. Two, and one more in every 128, are the runner's reserve.
    pub pages: usize,
    /// Bytes in a page: at least 64.
    pub page_size: usize,
    /// Partitions, over all topics.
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
}

impl Capacity {
    /// A pool of `bytes`, and limits that no real program or cluster reaches.
    pub const fn host(bytes: usize) -> Self {
        // Pages of 4 KiB are as fast as any. Small pools need more than a few, and large ones should not spend much on
        // keeping track of them.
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
        }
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
        } else if cfg!(not(heap)) && (self.waits > 255 || self.partitions > 65_535) {
            "WAITS must be at most 255, and PARTITIONS at most 65535, without an allocator"
        } else {
            return Ok(());
        }))
    }

    /// Sets the runner's reserve aside from `pool`.
    #[inline(always)]
    pub(super) fn share_out(&self, config: &Config, mut pool: Pool, blanks: Stack<Batch>) -> (Supply, Pool) {
        linked::TOPICS.link_if(self.topics > 1);
        linked::SOCKETS.link_if(self.sockets > 1);
        linked::LARGE_POOL.link_if(self.has_large_pool());
        let mut reserve = Pool::empty(self.page_size as u32);
        pool.give(self.reserve(), &mut reserve);
        (Supply::new(pool, blanks, self.headroom(config), self.topics as u32), reserve)
    }

    #[inline(always)]
    pub(super) fn limits(&self, config: &Config) -> Limits {
        let page = self.page_size as u32;
        let pool_len = (self.pages as u32 - self.reserve() - self.headroom(config)).saturating_mul(page);
        let in_request = config.max_request_size - HEADER_LEN as u32;
        let max_body = in_request.min(pool_len) - MAX_PREFIX_LEN;
        let in_framed_request = config.max_framed_request() - MAX_FRAMING_LEN;
        Limits {
            inline_body: inline_len(page).min(max_body),
            max_body,
            pool: pool_len,
            page,
            batch: config
                .batch_size
                .saturating_sub(HEADER_LEN as u32)
                .min(in_request.min(in_framed_request))
                .min(pool_len / 2),
            buffer: self.buffer.try_into().unwrap_or(u32::MAX),
            has_topics: self.topics > 1,
        }
    }

    /// Whether it holds more than a first request, so that requests have to be sized by the link.
    #[inline(always)]
    pub(super) fn has_large_pool(&self) -> bool {
        self.pages.saturating_mul(self.page_size) > Throughput::UNKNOWN.limit() as usize
    }

    #[inline(always)]
    fn reserve(&self) -> u32 {
        2 + self.pages as u32 / 128
    }

    /// The pages that the runner keeps free by dropping records.
    #[inline(always)]
    fn headroom(&self, config: &Config) -> u32 {
        if config.drops_oldest() { (self.pages as u32 - self.reserve()) / 8 } else { 0 }
    }
}
