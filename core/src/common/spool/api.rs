//! Store-and-forward: records that survive a loss of power, on flash or on disk.
//! Start with [`Runner::spool`](crate::Runner::spool).

pub use super::flash::Flash;
#[cfg(heap)]
pub use super::inspect::{Inspection, inspect};
pub use super::mailbox::Status;
pub use super::recovery::format;
pub use super::storage::{Geometry, Storage, StorageError};
pub use super::task::Spool;
pub use crate::common::errors::SpoolFailure as Failure;
