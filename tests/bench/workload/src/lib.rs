//! The job that each client in the benchmark is given, and the figures that it reports.
//!
//! A driver takes a [`Job`] as its one argument and prints a [`Report`], both as JSON. Those in Rust implement
//! [`Driver`] and call [`drive`]; those in Go and Java follow the same steps.

mod drive;
mod items;
mod job;
pub mod spool;

pub use drive::{Driver, drive, measure};
pub use items::{Event, Item, Items, KEY_BYTES};
pub use job::{Codec, Job, Latency, Report, Style};
