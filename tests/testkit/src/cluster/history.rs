//! What the cluster remembers for a test to read.

use super::{Cluster, partition::Partition};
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
    /// The headers in order. A name may come more than once.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl StoredRecord {
    fn in_partition(&self, partition: i32) -> Self {
        Self { partition, ..self.clone() }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(self.value.as_deref().unwrap_or_default()).into_owned()
    }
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

/// What the cluster has received and stored.
impl Cluster {
    /// A topic's records, by partition and then by offset.
    pub fn records(&self, topic: &str) -> Vec<StoredRecord> {
        let mut state = self.state();
        (0..)
            .zip(&state.topic(topic).partitions)
            .flat_map(|(index, partition)| partition.records().map(move |record| record.in_partition(index)))
            .collect()
    }

    /// The values of [`records`](Self::records) as text. A null value is an empty string.
    pub fn values(&self, topic: &str) -> Vec<String> {
        self.state().topic(topic).partitions.iter().flat_map(Partition::records).map(StoredRecord::text).collect()
    }

    /// Whether a transaction of this id is open, or its markers are not written yet.
    pub fn has_open_transaction(&self, transactional_id: &str) -> bool {
        self.state().transactions.is_under_way(transactional_id)
    }

    /// The [`records`](Self::records) that a `read_committed` consumer gets.
    pub fn committed_records(&self, topic: &str) -> Vec<StoredRecord> {
        let mut state = self.state();
        let partitions = (0..).zip(&state.topic(topic).partitions);
        partitions
            .flat_map(|(index, partition)| partition.committed_records().map(move |record| record.in_partition(index)))
            .collect()
    }

    /// The values of [`committed_records`](Self::committed_records) as text.
    pub fn committed_values(&self, topic: &str) -> Vec<String> {
        self.committed_records(topic).iter().map(StoredRecord::text).collect()
    }

    /// Every request that a broker has taken up, in that order.
    pub fn requests(&self) -> Vec<Request> {
        self.state().requests.clone()
    }

    /// The batches of all the [`requests`](Self::requests), stored or not.
    pub fn batches(&self) -> Vec<Batch> {
        let state = self.state();
        let batches = state.requests.iter().flat_map(|request| &request.batches);
        batches.cloned().collect()
    }

    /// Each thing received that no correct client sends, such as a wrong checksum.
    pub fn violations(&self) -> Vec<String> {
        self.state().violations.clone()
    }

    /// How many times a partition has forgotten a producer.
    pub fn producers_forgotten(&self) -> usize {
        self.state().producers_forgotten
    }

    /// The offset at which a partition's log ended, each time that the partition forgot a producer.
    pub fn producers_forgotten_at(&self, topic: &str, partition: i32) -> Vec<i64> {
        self.state().partition(topic, partition).forgot_at.clone()
    }

    /// The size of each request that was over [the limit](Self::set_max_request_bytes), and so never taken up.
    pub fn oversized_requests(&self) -> Vec<usize> {
        self.state().oversized_requests.clone()
    }

    /// The offset that a group has committed for a partition: that of the next record to read.
    pub fn committed(&self, group: &str, topic: &str, partition: i32) -> Option<i64> {
        self.state().groups.get(group)?.committed(topic, partition)
    }

    /// The ids of a group's members, as of its last request.
    pub fn members(&self, group: &str) -> Vec<String> {
        self.state().groups.get(group).map(|group| group.member_ids()).unwrap_or_default()
    }

    /// How many rebalances a group has finished. Under the consumer protocol, it is how many have begun.
    pub fn rebalances(&self, group: &str) -> i32 {
        self.state().groups.get(group).map_or(0, |group| group.rebalances())
    }
}
