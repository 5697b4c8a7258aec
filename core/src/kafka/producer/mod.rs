//! What the application holds.

#[cfg(any(feature = "typed", feature = "interceptors"))]
mod extras;
mod handle;
mod receipt;
mod sending;
mod topic;
#[cfg(feature = "transactions")]
pub(crate) mod transaction;
mod undelivered;

pub use handle::Producer;
pub use receipt::Receipt;
pub use topic::Topic;
pub use undelivered::Undelivered;
