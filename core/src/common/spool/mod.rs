//! The spool: a log on flash or disk that keeps records through a loss of power. `docs/spool-format.md` has its format.
//!
//! Two tasks share the work. The runner decides what to store and what to read back, and never waits for the storage.
//! [`Spool::run`] does the reading and writing. They pass one job at a time through the [`Mailbox`].
//!
//! | part | what it owns |
//! |---|---|
//! | [`Storage`] | the medium |
//! | `medium` | checksummed headers and frames on the storage |
//! | `recovery`, `log` | finding the end of the log at a start; the ring of segments |
//! | [`Journal`] | the runner's view: which records are stored, and when the next commit is due |
//! | [`ParkedReceipts`] | the receipts of records that have left the pool |

#[cfg(feature = "spool")]
pub mod api;
mod control;
mod field;
#[cfg(feature = "spool")]
mod flash;
mod format;
#[cfg(all(feature = "spool", heap))]
pub(crate) mod inspect;
mod job;
mod journal;
mod log;
mod mailbox;
mod marks;
mod medium;
mod ordinal;
mod receipts;
mod recovery;
mod shares;
mod storage;
mod task;
mod wind_down;

pub(crate) use control::{ControlWriter, RunHead, take_number};
pub(crate) use field::{IfSpooled, SpoolField};
pub(crate) use format::Protocol;
pub(crate) use job::{Commit, Job, Read};
pub(crate) use journal::{Journal, Opened, StoredRun};
pub(crate) use log::Log;
pub(crate) use mailbox::{Mailbox, Owner, Spooled, sync};
pub(crate) use marks::Marks;
pub(crate) use ordinal::Ordinal;
pub(crate) use receipts::ParkedReceipts;
pub(crate) use shares::PoolShares;
pub(crate) use storage::{Geometry, Storage, StorageError};
pub(crate) use task::Spool;
pub(crate) use wind_down::WindDown;
