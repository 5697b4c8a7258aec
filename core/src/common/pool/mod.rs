//! Where records' bytes live: one arena cut into equal pages, which are linked into chains.

#[cfg(heap)]
pub(crate) mod allocate;
mod chain;
mod halving;
mod sink;
#[cfg(all(test, heap))]
mod tests;
mod view;

use core::ops::{Deref, DerefMut};

pub(crate) use chain::{Chain, Draft};
pub(crate) use sink::{Paged, Sink};
pub use view::Bytes;
pub(crate) use view::FOR_SPEED;

use crate::common::gated::Gated;
use crate::common::heap::{self, BytesMut};
use crate::common::linked;
use crate::common::storage::{Item, Stack};

/// The size of a page in static memory.
pub(crate) const PAGE_SIZE: usize = 256;

type PageOffset = heap::Index;

/// A page's bytes. All static pages have one size, so their pointers hold no length.
enum PageBuffer {
    Static(&'static mut [u8; PAGE_SIZE]),
    Heap(BytesMut),
}

impl Deref for PageBuffer {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Static(bytes) => *bytes,
            Self::Heap(bytes) if linked::HEAP_LISTS.is_linked() => bytes,
            Self::Heap(_) => unreachable!(),
        }
    }
}

impl DerefMut for PageBuffer {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Static(bytes) => *bytes,
            Self::Heap(bytes) if linked::HEAP_LISTS.is_linked() => bytes,
            Self::Heap(_) => unreachable!(),
        }
    }
}

/// A piece of the arena, of which `start..end` is in use.
pub(crate) struct Page {
    buffer: PageBuffer,
    start: PageOffset,
    end: PageOffset,
}

impl Page {
    pub const fn fixed(bytes: &'static mut [u8; PAGE_SIZE]) -> Self {
        Self { buffer: PageBuffer::Static(bytes), start: 0, end: 0 }
    }

    fn bytes(&self) -> &[u8] {
        self.buffer.get(self.start as usize..self.end as usize).unwrap_or_default()
    }

    #[inline(always)]
    fn room(&mut self) -> &mut [u8] {
        self.buffer.split_at_mut_checked(self.end as usize).unwrap_or_default().1
    }
}

/// Free pages. The last one freed is used first, so that memory stays warm and little of it is resident.
pub(crate) struct Pool {
    free: Stack<Page>,
    count: u32,
    /// Without a heap, every page has [`PAGE_SIZE`] bytes.
    page_size: Gated<u32, { heap::IS_PRESENT as usize }>,
    /// Nodes with no bytes, for the pages that [halving](Self::halve) makes.
    spare_nodes: Gated<Stack<Page>, { heap::IS_PRESENT as usize }>,
}

impl Pool {
    pub fn empty(page_size: u32) -> Self {
        debug_assert!(heap::IS_PRESENT || page_size as usize == PAGE_SIZE);
        Self { free: Stack::default(), count: 0, page_size: Gated::new(page_size), spare_nodes: Gated::default() }
    }

    #[inline]
    pub fn free_pages(&self) -> u32 {
        self.count
    }

    #[inline]
    pub fn page_size(&self) -> u32 {
        self.page_size.get().map_or(PAGE_SIZE as u32, |size| *size)
    }

    /// How many pages it takes to add `len` bytes to a chain that has `room` left.
    #[inline]
    pub fn pages_for(&self, len: u32, room: u32) -> u32 {
        if len <= room { 0 } else { (len - room - 1) / self.page_size() + 1 }
    }

    pub fn put(&mut self, mut page: Item<Page>) {
        if page.excess(self.page_size()) > 0 {
            self.put_excess(&mut page);
        }
        page.start = 0;
        page.end = 0;
        self.free.push(page);
        self.count += 1;
    }

    fn put_all(&mut self, mut pages: Stack<Page>) {
        while let Some(page) = pages.pop() {
            self.put(page);
        }
    }

    fn take(&mut self) -> Option<Item<Page>> {
        let page = self.free.pop()?;
        self.count -= 1;
        Some(page)
    }

    /// Takes a page to be written to.
    fn take_blank(&mut self) -> Option<Item<Page>> {
        let page_size = self.page_size() as usize;
        let mut page = self.take()?;
        if linked::HEAP_LISTS.is_linked()
            && let PageBuffer::Heap(bytes) = &mut page.buffer
        {
            // A page is zeroed only now, so that it is not resident before.
            bytes.resize(page_size, 0);
        }
        Some(page)
    }

    /// Takes all the free pages.
    pub fn take_all(&mut self) -> Self {
        core::mem::replace(self, Self::empty(self.page_size()))
    }

    /// Moves up to `count` pages to `other`.
    pub fn give(&mut self, count: u32, other: &mut Self) {
        for _ in 0..count {
            let Some(page) = self.take() else { break };
            other.put(page);
        }
    }
}

/// How much of the pool is in use, in bytes of whole pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct PoolUsage {
    /// Bytes that hold records now.
    pub used: usize,
    /// The most that `used` has been.
    pub peak: usize,
    /// Bytes that senders can fill.
    pub capacity: usize,
}
