//! Halving the pages of a host's pool.
//!
//! Only free pages are cut at once. A page that is in use counts as the pages that it will become, and is cut when it is
//! freed, trimmed or moved from. Cutting copies nothing. It allocates only once the pool's spare nodes are used up.

use core::mem;

use super::{Chain, Draft, Page, PageBuffer, PageOffset, Pool};
use crate::common::gated::Gated;
use crate::common::storage::{Item, Stack};
use crate::common::{heap, linked};

/// Smaller pages are slower even for batches of a few records.
const SMALLEST_HALF: u32 = 2048;

/// Whether any pool of the program can be halved.
#[inline(always)]
fn is_linked() -> bool {
    heap::IS_PRESENT && linked::HOST_TUNING.is_linked()
}

impl Page {
    /// The bytes of the arena that the page has beyond the first `size`.
    #[inline(always)]
    pub(super) fn excess(&self, size: u32) -> u32 {
        match &self.buffer {
            PageBuffer::Heap(bytes) if is_linked() => (bytes.capacity() as u32).saturating_sub(size),
            _ => 0,
        }
    }

    /// Gives what lies beyond the first `size` bytes, if anything does.
    fn split_off(&mut self, size: u32) -> Option<Self> {
        let has_excess = self.excess(size) > 0;
        let PageBuffer::Heap(bytes) = &mut self.buffer else { return None };
        let buffer = PageBuffer::Heap(has_excess.then(|| bytes.split_off(size as usize))?);
        let at = size as PageOffset;
        let rest = Self { buffer, start: self.start.saturating_sub(at), end: self.end.saturating_sub(at) };
        (self.start, self.end) = (self.start.min(at), self.end.min(at));
        Some(rest)
    }
}

impl Pool {
    #[inline(always)]
    pub fn can_halve(&self) -> bool {
        is_linked() && self.page_size().is_multiple_of(2 * SMALLEST_HALF)
    }

    /// Cuts each free page in two. The pages keep their order, so that those which are resident are still used first.
    pub fn halve(&mut self) {
        self.page_size = Gated::new(self.page_size() / 2);
        self.count = 0;
        let whole = self.free.take();
        self.put_all(whole.reversed());
    }

    /// Hands the spare nodes to `other`, and takes any that it has.
    pub fn swap_spare_nodes(&mut self, other: &mut Self) {
        mem::swap(&mut self.spare_nodes, &mut other.spare_nodes);
    }

    /// Takes the excess of a `page` from before the pool was halved.
    #[cold]
    pub(super) fn put_excess(&mut self, page: &mut Page) {
        while let Some(last) = self.split(page, page.excess(self.page_size()).max(self.page_size())) {
            self.put(last);
        }
    }

    /// Makes a page of what `page` has beyond its first `size` bytes, if it has any.
    fn split(&mut self, page: &mut Page, size: u32) -> Option<Item<Page>> {
        let rest = page.split_off(size)?;
        let Some(mut node) = self.spare_nodes.get_mut().and_then(Stack::pop) else { return Some(Item::boxed(rest)) };
        *node = rest;
        Some(node)
    }
}

impl Draft {
    /// Gives `pool` the pages that the last page would leave unused if it were cut to size. Gives how many those are.
    pub fn trim(&mut self, pool: &mut Pool) -> u32 {
        let (before, size) = (pool.free_pages(), pool.page_size() as usize);
        if let Some(page) = self.0.top_mut()
            && let Some(unused) = pool.split(page, (page.end as usize).next_multiple_of(size) as u32)
        {
            pool.put(unused);
        }
        pool.free_pages() - before
    }
}

impl Chain {
    /// Makes sure that no page of the first `len` bytes is larger than those of `pool`. [`Self::drain`] needs that.
    #[inline(always)]
    pub fn cut_to_size(&mut self, len: u32, pool: &mut Pool) {
        if is_linked() && self.has_excess(len, pool.page_size()) {
            self.cut_all(pool);
        }
    }

    /// Whether a page of the first `len` bytes is larger than `size`.
    fn has_excess(&self, mut len: u32, size: u32) -> bool {
        let mut pages = self.0.iter();
        while let Some(page) = pages.next().filter(|_| len > 0) {
            if page.excess(size) > 0 {
                return true;
            }
            len = len.saturating_sub(page.bytes().len() as u32);
        }
        false
    }

    #[cold]
    fn cut_all(&mut self, pool: &mut Pool) {
        let (mut empty, mut used) = (Stack::default(), Stack::default());
        while let Some(mut page) = self.0.pop() {
            pool.split(&mut page, pool.page_size()).into_iter().for_each(|rest| self.0.push(rest));
            if page.bytes().is_empty() { &mut empty } else { &mut used }.push(page);
        }
        // The empty pages go first, where the next drain frees them before it needs any.
        empty.rest_on(used.reversed());
        self.0 = empty;
    }
}
