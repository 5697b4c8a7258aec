//! The publisher with a spool, on the test kit's flash and disk.

mod backlog;
mod damage;
mod device;
mod format;
mod lives;
mod refusals;
