//! Where records' bytes live: one arena cut into equal pages, which are linked into chains.

mod chain;
mod sink;
#[cfg(all(test, heap))]
mod tests;
mod view;

pub(crate) use chain::{Chain, Draft};
pub(crate) use sink::{Paged, Sink};
pub use view::Bytes;

#[cfg(heap)]
use crate::common::storage::Buffer;
use crate::common::storage::{Item, Stack};

/// Pages that go back to the senders in one stretch under the lock.
pub(crate) const PAGES_AT_ONCE: u32 = if cfg!(heap) { 256 } else { 8 };

/// As much of a page as is brought into the cache in one go.
#[cfg(heap)]
const WARM_LEN: usize = 4096;

/// Memory with larger pages is taken for a host's.
pub(crate) const LARGEST_DEVICE_PAGE: u32 = 512;

/// The size of a page in static memory.
pub(crate) const PAGE_SIZE: usize = 256;

// A device has only static pages, and spends as little as it can on keeping track of them.
#[cfg(heap)]
type PageOffset = u32;
#[cfg(not(heap))]
type PageOffset = u16;

/// A piece of the arena, of which `start..end` is in use.
pub(crate) struct Page {
    #[cfg(heap)]
    buffer: Buffer,
    #[cfg(not(heap))]
    buffer: &'static mut [u8; PAGE_SIZE],
    start: PageOffset,
    end: PageOffset,
}

impl Page {
    pub const fn fixed(buffer: &'static mut [u8; PAGE_SIZE]) -> Self {
        #[cfg(heap)]
        let buffer = Buffer::Static(buffer);
        Self { buffer, start: 0, end: 0 }
    }

    #[cfg(heap)]
    pub const fn new(buffer: Buffer) -> Self {
        Self { buffer, start: 0, end: 0 }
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
    #[cfg(heap)]
    page_size: u32,
}

impl Pool {
    pub fn empty(page_size: u32) -> Self {
        debug_assert!(cfg!(heap) || page_size as usize == PAGE_SIZE);
        Self {
            free: Stack::default(),
            count: 0,
            #[cfg(heap)]
            page_size,
        }
    }

    #[inline]
    pub fn free_pages(&self) -> u32 {
        self.count
    }

    #[inline]
    pub fn page_size(&self) -> u32 {
        cfg_select! {
            heap => self.page_size,
            _ => PAGE_SIZE as u32,
        }
    }

    /// How many pages it takes to add `len` bytes to a chain that has `room` left.
    #[inline]
    pub fn pages_for(&self, len: u32, room: u32) -> u32 {
        if len <= room { 0 } else { (len - room - 1) / self.page_size() + 1 }
    }

    pub fn put(&mut self, mut page: Item<Page>) {
        (page.start, page.end) = (0, 0);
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

    /// Takes a page for a writer that copies `_at_once` bytes at a time.
    fn take_blank(&mut self, _at_once: usize) -> Option<Item<Page>> {
        #[cfg(heap)]
        if let Buffer::Heap(bytes) = &mut self.free.top_mut()?.buffer {
            // The runner's core read the page last. Small records would each wait for their part of it to come over.
            if _at_once < WARM_LEN / 8 {
                let len = bytes.len().min(WARM_LEN);
                bytes[..len].fill(0);
            }
            // A page is zeroed only now, so that it is not resident before.
            bytes.resize(self.page_size as usize, 0);
        }
        self.take()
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

/// A pool on the heap, in one block.
#[cfg(heap)]
pub(crate) fn heap_pool(pages: usize, page_size: usize) -> Pool {
    // Asking for zeros would make it all resident whenever the allocator reuses memory, since that has to clear it.
    let (mut arena, mut pool) = (bytes::BytesMut::with_capacity(pages * page_size), Pool::empty(page_size as u32));
    // From the end, so that the first pages to be used are the first of the arena.
    for index in (0..pages).rev() {
        pool.put(Item::boxed(Page::new(Buffer::Heap(arena.split_off(index * page_size)))));
    }
    pool
}
