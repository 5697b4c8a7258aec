//! The heap that rustls needs, with a record of its peak to size it by.

use core::alloc::{GlobalAlloc, Layout};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use embedded_alloc::LlffHeap;
use static_cell::ConstStaticCell;

static ARENA: ConstStaticCell<[u8; 32 * 1024]> = ConstStaticCell::new([0; _]);

#[global_allocator]
static HEAP: Heap = Heap { inner: LlffHeap::empty(), peak: AtomicUsize::new(0) };

struct Heap {
    inner: LlffHeap,
    peak: AtomicUsize,
}

pub fn start() {
    let arena = ARENA.take();
    // SAFETY: the cell gives its memory out once, and nothing else keeps a reference to it.
    unsafe { HEAP.inner.init(arena.as_mut_ptr() as usize, arena.len()) }
}

/// The most bytes that have been in use at once.
pub fn peak() -> usize {
    HEAP.peak.load(Relaxed)
}

// SAFETY: each call is passed on as it is.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = unsafe { self.inner.alloc(layout) };
        self.peak.fetch_max(self.inner.used(), Relaxed);
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { self.inner.dealloc(block, layout) }
    }
}
