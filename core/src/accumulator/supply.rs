//! The free pages, and who may have them.

use super::Batch;
use crate::ledger::News;
use crate::pool::Pool;
use crate::storage::{Item, Stack};
use crate::{Error, PoolUsage};

pub(crate) struct Supply {
    pub pool: Pool,
    /// Unused batches. There are as many batches as pages, and one in use holds a page.
    pub blanks: Stack<Batch>,
    /// Pages that senders have in all.
    capacity: u32,
    /// The runner is told when fewer pages than this are free.
    headroom: u32,
    fewest_free: u32,
    /// The most pages that a sender has been refused since some last came back.
    wanted: u32,
    /// Whether the runner has yet to be told that `wanted` has risen.
    wants_more: bool,
    /// Pages kept back for a large record that waits, so that small ones cannot starve it.
    pub claimed: u32,
}

impl Supply {
    pub fn new(pool: Pool, blanks: Stack<Batch>, headroom: u32) -> Self {
        let capacity = pool.free_pages();
        Self { pool, blanks, capacity, headroom, fewest_free: capacity, wanted: 0, wants_more: false, claimed: 0 }
    }

    /// Whether a sender may take `pages`, and if so whether the runner should hear of it.
    #[inline]
    pub fn check(&mut self, pages: u32) -> Result<News, Error> {
        match self.pool.free_pages().checked_sub(pages + self.claimed) {
            Some(left) if left < self.headroom => Ok(News::CALL),
            Some(_) => Ok(News::NONE),
            None => {
                self.wants_more |= pages + self.claimed > self.wanted;
                self.wanted = self.wanted.max(pages + self.claimed);
                Err(Error::Full)
            }
        }
    }

    /// What a refusal means to the runner. A sender that keeps trying a full pool must not keep it awake.
    pub fn refusal_news(&mut self) -> News {
        if core::mem::take(&mut self.wants_more) { News::CALL } else { News::NONE }
    }

    /// Takes up to `count` pages back. Senders that are still short will say so again.
    pub fn take_back(&mut self, pages: &mut Pool, count: u32) {
        pages.give(count, &mut self.pool);
        self.wanted = 0;
    }

    #[inline]
    pub fn note_use(&mut self) {
        self.fewest_free = self.fewest_free.min(self.pool.free_pages());
    }

    pub fn take_blank(&mut self) -> Option<Item<Batch>> {
        self.blanks.pop()
    }

    /// How many more pages would have to be free for no sender to be short.
    pub fn shortfall(&self) -> u32 {
        self.wanted.max(self.headroom).saturating_sub(self.pool.free_pages())
    }

    #[cfg(heap)]
    pub fn is_large_and_nearly_full(&self) -> bool {
        self.capacity >= 2048 && self.pool.free_pages() < self.capacity / 8
    }

    pub fn usage(&self) -> PoolUsage {
        let bytes = |pages: u32| pages as usize * self.pool.page_size() as usize;
        PoolUsage {
            used: bytes(self.capacity - self.pool.free_pages()),
            peak: bytes(self.capacity - self.fewest_free),
            capacity: bytes(self.capacity),
        }
    }
}
