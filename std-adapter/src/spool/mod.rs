//! Store-and-forward: records that survive a crash or a loss of power, in one file of a fixed size.
//! Turn it on with [`Builder::spool`](crate::Builder::spool).

mod file;
mod open;
mod thread;

pub use batchling::spool::{Failure, Status};
pub(crate) use open::SpoolSettings;
pub(crate) use thread::start;
