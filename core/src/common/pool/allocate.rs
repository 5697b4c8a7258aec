//! The parts of the pool that allocate.

use alloc::vec::Vec;

use bytes::BytesMut;

use super::{Bytes, Page, PageBuffer, Pool};
use crate::common::storage::Item;

/// Pages that begin on such a boundary share no cache line, and are cleared and checksummed faster.
const HARDWARE_PAGE: usize = 4096;

/// A pool on the heap, in one block.
pub(crate) fn heap_pool(pages: usize, page_size: usize) -> Pool {
    // The block is not zeroed. An allocator that reuses memory would have to clear it, which makes all of it resident.
    let alignment = if page_size.is_multiple_of(HARDWARE_PAGE) { HARDWARE_PAGE } else { 1 };
    let mut block = BytesMut::with_capacity(pages * page_size + alignment - 1);
    let mut arena = block.split_off(block.as_ptr().addr().wrapping_neg() % alignment);
    // Each page must end where the next would begin, or the last one would count as larger than the others.
    drop(arena.split_off(pages * page_size));
    let mut pool = Pool::empty(page_size as u32);
    // The last page goes in first, so that the first pages to be used are the first of the arena.
    for index in (0..pages).rev() {
        let buffer = PageBuffer::Heap(arena.split_off(index * page_size));
        pool.put(Item::boxed(Page { buffer, start: 0, end: 0 }));
    }
    pool
}

impl Pool {
    /// Lets halving make `count` more pages without allocating.
    pub fn add_spare_nodes(&mut self, count: usize) {
        let Some(nodes) = self.spare_nodes.get_mut() else { return };
        (0..count).for_each(|_| {
            nodes.push(Item::boxed(Page { buffer: PageBuffer::Heap(BytesMut::new()), start: 0, end: 0 }))
        });
    }
}

impl Bytes<'_> {
    /// Copies the bytes to the heap.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.len());
        self.chunks().for_each(|chunk| bytes.extend_from_slice(chunk));
        bytes
    }
}
