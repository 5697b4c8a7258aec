//! Store-and-forward: records that survive a crash or a loss of power, in one file of a fixed size.
//! Turn it on with [`Builder::spool`](crate::Builder::spool).

mod file;
mod inspect;
mod open;
mod thread;

pub use batchling::spool::{Failure, Inspection, Status};
pub use inspect::{inspect, is_in_use};
pub(crate) use open::SpoolSettings;
pub(crate) use thread::{attach, spawn};
