//! The free pages, and who may have them.

use super::{Batch, Entry, LaneId, Mark};
use crate::PoolUsage;
use crate::ledger::News;
use crate::pool::Pool;
use crate::storage::{Item, Stack};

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
    /// Pages kept back for a large record that waits, so that small ones cannot starve it.
    pub claimed: u32,
}

impl Supply {
    pub fn new(pool: Pool, blanks: Stack<Batch>, headroom: u32) -> Self {
        let capacity = pool.free_pages();
        Self { pool, blanks, capacity, headroom, fewest_free: capacity, wanted: 0, claimed: 0 }
    }

    /// Whether a sender may take `pages`. Adds to `news` if the runner should hear of it.
    #[inline]
    pub fn has(&mut self, pages: u32, news: &mut News) -> bool {
        let (needed, free) = (pages + self.claimed, self.pool.free_pages());
        let has = needed <= free;
        // A sender that keeps trying a full pool must not keep the runner awake.
        if if has { free - needed < self.headroom } else { needed > self.wanted } {
            *news |= News::CALL;
        }
        if !has {
            self.wanted = self.wanted.max(needed);
        }
        has
    }

    /// Takes up to `count` pages back. Senders that are still short will say so again.
    #[inline(always)]
    pub fn take_back(&mut self, pages: &mut Pool, count: u32) {
        pages.give(count, &mut self.pool);
        self.wanted = 0;
    }

    #[inline]
    pub fn note_use(&mut self) {
        self.fewest_free = self.fewest_free.min(self.pool.free_pages());
    }

    /// An empty batch, for `first` to go in.
    pub fn open_batch(&mut self, lane: LaneId, first: &Entry, mark: Mark) -> Option<Item<Batch>> {
        let mut batch = self.blanks.pop()?;
        *batch = Batch::new(lane, first, mark);
        Some(batch)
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
