//! What the application holds.

mod publisher;
mod queueing;
mod receipt;
mod transaction;
mod undelivered;

pub use publisher::Publisher;
pub use receipt::Receipt;
pub use transaction::Transaction;
pub use undelivered::Undelivered;
