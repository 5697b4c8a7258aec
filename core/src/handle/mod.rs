//! What the application holds.

#[cfg(any(feature = "typed", feature = "interceptors"))]
mod extras;
mod producer;
mod receipt;
mod sending;
mod topic;
mod undelivered;

pub use producer::Producer;
pub use receipt::Receipt;
pub use topic::Topic;
pub use undelivered::Undelivered;
