//! The command, run as a script would run it, against the test kit's cluster on loopback.

mod chores;
mod consume;
mod failures;
mod harness;
mod input;
mod jsonl;
mod kcat_modes;
mod metadata;
mod perf;
mod produce;
mod properties;
mod providers;
mod publish;
mod schemas;
#[cfg(unix)]
mod signals;
mod spool;
mod transactions;
