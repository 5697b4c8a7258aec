//! What the `alloc` feature adds to this firmware.

use core::alloc::{GlobalAlloc, Layout};

use batchling::{Error, Record, Topic};

/// Static memory must never allocate, so this allocator has nothing to give.
struct EmptyHeap;

#[global_allocator]
static HEAP: EmptyHeap = EmptyHeap;

// SAFETY: it gives out no memory.
unsafe impl GlobalAlloc for EmptyHeap {
    unsafe fn alloc(&self, _: Layout) -> *mut u8 {
        core::ptr::null_mut()
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

/// Sends a typed key and a typed value, which are serialized to the stack.
pub fn send_typed(topic: &Topic) -> Result<(), Error> {
    topic.try_send(Record::typed(&21.5_f32).typed_key(&7_u64))
}
