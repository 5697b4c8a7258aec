//! Where a producer's memory comes from: one `static` on a device, and the heap on a host.

mod fixed;
#[cfg(heap)]
mod heap;
mod limits;

pub use fixed::{Memory, new};
#[cfg(heap)]
pub use heap::with_heap;
