//! What the harness and a driver tell each other.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

/// One run of one client. Every job has acks=all, and idempotence where the client has it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Job {
    /// The broker's `host:port`.
    pub broker: String,
    /// With a file here, connections use TLS and trust that certificate.
    pub ca_file: Option<String>,
    /// Records go to each of these in turn.
    pub topics: Vec<String>,
    /// How many partitions each topic has.
    pub partitions: usize,

    /// A file of [`Event`](crate::Event)s, one on each line, which values are cut from.
    pub corpus: String,
    /// The size of each value.
    pub value_bytes: usize,
    /// How many different values there are, if the corpus holds as many.
    pub values: usize,
    /// How many different 10-byte keys there are; 0 for keyless records.
    pub keys: usize,
    /// Every record's headers.
    pub headers: Vec<(String, String)>,

    /// How the client is called.
    pub style: Style,
    /// How many threads send.
    pub threads: u64,
    /// How many records may await their outcomes in [`Style::Awaiting`].
    pub window: usize,
    /// The pause before each record in [`Style::OneAtATime`].
    pub pause_ms: u64,

    /// Leaves the client's batches, memory and linger as they come, and a peer's compression too.
    pub defaults: bool,
    /// The size of a batch; without one, the size that suits the client.
    pub batch_bytes: Option<usize>,
    /// The bytes of records that the client may hold.
    pub memory_bytes: usize,
    /// How long a batch waits for more records.
    pub linger_ms: u64,
    /// The compression.
    pub codec: Codec,
    /// A peer's level of compression; without one, its default.
    pub level: Option<i32>,

    /// Sending ends at this many records, or after `seconds`.
    pub records: u64,
    /// Sending ends after this long, or at `records`.
    pub seconds: f64,
    /// How long the client sends before the clock starts. With 0, connecting is timed too.
    pub warm_up_seconds: f64,
    /// The clock is read once in this many records.
    pub stride: u64,
}

impl Job {
    /// The job that this process was given.
    pub fn given() -> &'static Self {
        static JOB: LazyLock<Job> =
            LazyLock::new(|| serde_json::from_str(&std::env::args().nth(1).unwrap_or_default()).expect("a job"));
        &JOB
    }

    /// For a client that sets a whole batch aside for each partition: large, but so that two for each fit its memory.
    pub fn whole_batch_bytes(&self) -> usize {
        let share = self.memory_bytes / (2 * self.partitions * self.topics.len());
        self.batch_bytes.unwrap_or(share.min(256 << 10))
    }
}

/// How a client is called. One with no such way of its own takes the nearest that it has.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Style {
    /// Its cheapest send, then a flush.
    #[default]
    Plain,
    /// The same from an async task.
    Async,
    /// Each value is an [`Event`](crate::Event), made into JSON as it is sent.
    Typed,
    /// Code of the caller's sees each record's outcome.
    Callbacks,
    /// Each record has a future, and the oldest is awaited when the window is full.
    Awaiting,
    /// Each record is acknowledged before the next is sent, and timed.
    OneAtATime,
    /// Nothing leaves until the client's memory is full.
    Backlog,
    /// The client reads `records` from the start of the topic.
    Consume,
    /// Each record goes to the first topic, is answered in the second, and is timed.
    RequestReply,
    /// Each `stride` records are one transaction, which is committed before the next begins.
    Transactions,
}

/// Kafka's compression formats.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs)]
pub enum Codec {
    #[default]
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

/// The figures of one run, under the names that `batchling perf --json` gives them.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Report {
    /// The records that were acknowledged while the clock ran.
    pub records: u64,
    /// Those that were acknowledged before it started.
    pub warm_up_records: u64,
    /// From the first send to the last acknowledgement.
    pub records_per_second: f64,
    /// User and system time, over all threads.
    pub cpu_ns_per_record: f64,
    /// Peak resident memory, less the keys and values that were made beforehand.
    pub peak_rss_bytes: u64,
    /// The most of its pool that batchling used.
    pub pool_peak_bytes: Option<u64>,
    /// The bytes of keys and values over those of their batches, as the broker has counted them.
    pub compression_ratio: Option<f64>,
    /// From sending to the acknowledgement, or to the reply.
    pub latency_us: Option<Latency>,
}

/// Two percentiles.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[expect(missing_docs)]
pub struct Latency {
    pub p50: f64,
    pub p99: f64,
}
