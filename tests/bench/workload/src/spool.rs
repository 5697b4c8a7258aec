//! The jobs of the spool's benchmark. Its driver takes a [`Job`] as its one argument and prints a [`Report`], as JSON.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The bytes of each record's key.
pub const KEY_LEN: usize = 10;
/// The bytes of each record's value.
pub const VALUE_LEN: usize = 100;
/// The bytes of each record, without any framing.
pub const RECORD_LEN: usize = KEY_LEN + VALUE_LEN;

/// What is timed.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub enum Task {
    /// Sending the records to a spool, through to `sync`.
    #[default]
    Store,
    /// Sending the records, through to `flush`. With no records, that drains the spool.
    Deliver,
    /// Opening a spool that holds the records.
    Start,
    /// Inserting the records into a SQLite outbox.
    SqliteStore,
    /// Reading, sending and deleting all that the outbox holds.
    SqliteDrain,
    /// Writing as many bytes as the records have, with an `fdatasync` after each write.
    Write,
    /// Dropping the file's pages from the kernel's cache.
    Evict,
}

/// One run of the driver.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Job {
    /// What is timed.
    pub task: Task,
    /// The spool, the database or the plain file. A producer that has none keeps its records in RAM.
    pub file: Option<PathBuf>,
    /// The size of a new spool or plain file.
    pub file_len: u64,
    /// Without one, the driver listens on loopback itself and never answers.
    pub broker: Option<String>,
    /// Where the records go.
    pub topic: String,
    /// How many records there are.
    pub records: u64,
    /// The records of each commit, or before each `flush`. Without it, a spool sizes its own commits.
    pub commit: Option<u64>,
    /// The bytes of each plain write.
    pub write_len: usize,
    /// Turns on `store_only_late`.
    pub only_late: bool,
}

/// What a run has measured.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Report {
    /// The records that were stored or delivered.
    pub records: u64,
    /// When the timed part began, in seconds since the Unix epoch.
    pub began: f64,
    /// How long it took.
    pub seconds: f64,
    /// The user and system time of the whole process, for the timed part.
    pub cpu_seconds: f64,
    /// The most that the process had resident.
    pub peak_bytes: u64,
}

/// The key and then the value of the record with this `number`. The bytes are printable, so that syslog can carry them.
pub fn record(number: u64) -> Vec<u8> {
    let value = (0..VALUE_LEN as u64).map(|index| b'a' + (number.wrapping_mul(index + 1) % 26) as u8);
    format!("{number:0KEY_LEN$}").bytes().chain(value).collect()
}
