//! What the application holds.

#[cfg(any(feature = "typed", feature = "interceptors"))]
mod extras;
mod handle;
#[cfg(all(feature = "metadata", heap))]
mod metadata;
mod receipt;
mod sending;
mod topic;
mod undelivered;

pub use handle::Producer;
pub use receipt::Receipt;
pub use topic::Topic;
pub use undelivered::Undelivered;
