//! What the cluster remembers for a test to read.

use kafka_protocol::{ResponseError, messages::ApiKey, records::Compression};
use std::time::SystemTime;

/// A record in a partition's log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredRecord {
    /// The partition that holds it.
    pub partition: i32,
    /// Its place in that partition.
    pub offset: i64,
    /// Milliseconds since 1970, or -1 for none.
    pub timestamp: i64,
    /// The key, unless null.
    pub key: Option<Vec<u8>>,
    /// The value, unless null.
    pub value: Option<Vec<u8>>,
    /// The headers in order. The decoder keeps only the last value of a repeated name.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

/// A request that a broker took up.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Request {
    /// When it was taken up.
    pub at: SystemTime,
    /// The broker that received it.
    pub broker: i32,
    /// The connection that carried it, counting from 1 across the cluster.
    pub connection: usize,
    /// Its API.
    pub api: ApiKey,
    /// The version of that API.
    pub version: i16,
    /// The client id in its header.
    pub client_id: Option<String>,
    /// Its size, with the length prefix.
    pub bytes: usize,
    /// The acknowledgements that a Produce request asked for: 0, 1, or -1 for all.
    pub acks: Option<i16>,
    /// The well-formed batches of a Produce request, unless a fault struck before they were read.
    pub batches: Vec<Batch>,
    /// The topic, partition and offset of each part of a Fetch request.
    pub fetches: Vec<(String, i32, i64)>,
}

/// A record batch in a Produce request, and what became of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Batch {
    /// The topic that it was sent to.
    pub topic: String,
    /// The partition that it was sent to.
    pub partition: i32,
    /// The producer id, or -1 without idempotence.
    pub producer_id: i64,
    /// The producer epoch, or -1 without idempotence.
    pub epoch: i16,
    /// The sequence of its first record, or -1 without idempotence.
    pub sequence: i32,
    /// How many records it holds.
    pub records: i32,
    /// Its size as sent, with its header.
    pub bytes: usize,
    /// Its codec.
    pub compression: Compression,
    /// Whether it was added to the log. A recognised repeat is not, and has no error.
    pub appended: bool,
    /// The error that the broker answered.
    pub error: Option<ResponseError>,
}
