//! Where a producer's memory comes from: one `static` on a device, and the heap on a host.

mod capacity;
mod fixed;
#[cfg(heap)]
mod heap;

pub use capacity::Capacity;
pub use fixed::{Memory, new};
#[cfg(heap)]
pub(crate) use heap::heap_buffers;
#[cfg(all(feature = "amqp", heap))]
pub(crate) use heap::heap_ledger;
#[cfg(all(any(test, feature = "amqp"), heap))]
pub(crate) use heap::heap_pool;
#[cfg(heap)]
pub use heap::with_heap;
