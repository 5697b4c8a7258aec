//! A heap with the interface of C's, whose `free` is not told the size.

use core::alloc::Layout;
use core::ptr::NonNull;

/// Each block starts with its size. This much room for the size keeps what follows aligned as `malloc` would.
pub const ALIGN: usize = 2 * size_of::<usize>();

pub struct Heap {
    blocks: linked_list_allocator::Heap,
    peak: usize,
}

impl Heap {
    /// Gives `None` if `memory` is too small for the allocator's own use.
    ///
    /// # Safety
    /// Nothing else may use `memory` while the heap or one of its blocks is in use.
    pub unsafe fn new(memory: &mut [u8]) -> Option<Self> {
        if memory.len() < 2 * ALIGN {
            return None;
        }
        // SAFETY: the caller leaves the memory to the heap.
        let blocks = unsafe { linked_list_allocator::Heap::new(memory.as_mut_ptr(), memory.len()) };
        Some(Self { blocks, peak: 0 })
    }

    /// How far into its memory the heap has reached. That counts the gaps between blocks.
    pub fn peak(&self) -> usize {
        self.peak
    }

    /// Takes `len` bytes, and does not clear them.
    pub fn allocate(&mut self, len: usize) -> Option<NonNull<u8>> {
        let size =
            len.checked_add(ALIGN)?.checked_next_multiple_of(ALIGN).filter(|&size| size <= self.blocks.size())?;
        let block = self.blocks.allocate_first_fit(Layout::from_size_align(size, ALIGN).ok()?).ok()?;
        self.peak = self.peak.max(block.addr().get() + size - self.blocks.bottom().addr());
        // SAFETY: the block is aligned, and has `ALIGN` bytes more than the caller gets.
        unsafe {
            block.cast::<usize>().write(size);
            Some(block.add(ALIGN))
        }
    }

    /// # Safety
    /// `bytes` must have come from `allocate` of this heap, and must not be used again.
    pub unsafe fn free(&mut self, bytes: NonNull<u8>) {
        // SAFETY: `allocate` has made this layout, and has put its size before the bytes.
        unsafe {
            let block = bytes.sub(ALIGN);
            self.blocks.deallocate(block, Layout::from_size_align_unchecked(block.cast::<usize>().read(), ALIGN));
        }
    }
}
