//! The power supply, and the media that a device keeps its spool on.

mod disk;
mod flash;
mod supply;

pub use disk::Disk;
pub use flash::Flash;
pub(super) use supply::Power;
