//! What follows for a Kafka producer from its capacity and its settings.

use crate::common::admission::{Supply, inline_len};
use crate::common::capacity::ByteLimit;
use crate::common::link::Throughput;
use crate::common::linked;
use crate::common::pool::Pool;
use crate::common::tuning::Tuning;
use crate::kafka::shared::Limits;
use crate::kafka::wire::batch::HEADER_LEN;
use crate::kafka::wire::produce::MAX_FRAMING_LEN;
use crate::kafka::wire::record::MAX_PREFIX_LEN;
use crate::{Capacity, Config};

impl Capacity {
    /// Sets the runner's reserve aside from `pool`.
    #[inline(always)]
    pub(super) fn share_out(&self, config: &Config, mut pool: Pool) -> (Supply, Pool) {
        linked::TOPICS.link_if(self.topics > 1);
        linked::SOCKETS.link_if(self.sockets > 1);
        linked::LARGE_POOL.link_if(self.has_large_pool());
        let mut reserve = Pool::empty(self.page_size as u32);
        pool.give(self.reserve(), &mut reserve);
        (Supply::new(pool, self.headroom(config), self.topics as u32), reserve)
    }

    #[inline(always)]
    pub(super) fn limits(&self, config: &Config, tuning: Tuning) -> Limits {
        let page = self.page_size as u32;
        let pool_len = (self.pages as u32 - self.reserve() - self.headroom(config)).saturating_mul(page);
        let in_request = config.max_request_size - HEADER_LEN as u32;
        let max_body = in_request.min(pool_len) - MAX_PREFIX_LEN;
        let in_framed_request = config.max_framed_request() - MAX_FRAMING_LEN;
        let batch = config.batch_size.saturating_sub(HEADER_LEN as u32).min(in_request.min(in_framed_request));
        Limits {
            inline_body: ByteLimit::new(inline_len(page).min(max_body)),
            max_body: ByteLimit::new(max_body),
            pool: pool_len,
            page: ByteLimit::new(page),
            batch: ByteLimit::new(batch.min(pool_len / 2)),
            buffer: self.buffer.try_into().unwrap_or(u32::MAX),
            has_topics: self.topics > 1,
            tuning,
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
