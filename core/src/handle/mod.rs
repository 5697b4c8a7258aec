//! What the application holds.

mod producer;
mod receipt;
mod sending;
mod topic;
mod undelivered;

pub use producer::Producer;
pub use receipt::Receipt;
pub use topic::Topic;
pub use undelivered::Undelivered;
