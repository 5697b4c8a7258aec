//! What a test can ask of a running cluster.

use std::process::{self, Command};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::UNIX_EPOCH;

use kafka_protocol::messages::MetadataResponse;
use kafka_protocol::messages::metadata_response::MetadataResponsePartition as Partition;

use crate::{Stored, StoredBatch, admin, from_tests_run, java, kcat, wait_for};

/// The three brokers that `tests/run` starts for the groups that call `shared_kafka`.
pub fn shared() -> Kafka {
    Kafka::at(from_tests_run("BATCHLING_KAFKA"))
}

/// A running cluster, reached over plaintext and past any proxy. Its brokers are numbered from 1.
#[derive(Clone, Debug)]
pub struct Kafka {
    bootstrap: String,
}

impl Kafka {
    pub(crate) fn at(bootstrap: String) -> Self {
        Self { bootstrap }
    }

    /// Every broker's `host:port`, separated by commas.
    pub fn bootstrap(&self) -> &str {
        &self.bootstrap
    }

    /// Creates a topic with a name that no other test has, and returns the name.
    pub fn new_topic(&self, partitions: u32, configs: &[(&str, &str)]) -> String {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let second = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let topic = format!("test-{second}-{}-{count}", process::id());
        self.create_topic(&topic, partitions, configs);
        topic
    }

    /// Creates a topic on every broker (three at most), and waits until its leaders are ready.
    pub fn create_topic(&self, topic: &str, partitions: u32, configs: &[(&str, &str)]) {
        admin::create_topic(self.live_broker(), topic, partitions, configs);
        self.wait_for_partitions(topic, partitions);
    }

    /// Adds partitions to make `total`, and waits until their leaders are ready.
    pub fn grow_topic(&self, topic: &str, total: u32) {
        admin::grow_topic(self.live_broker(), topic, total);
        self.wait_for_partitions(topic, total);
    }

    /// Deletes a topic, and waits until every live broker has forgotten it.
    pub fn delete_topic(&self, topic: &str) {
        admin::delete_topic(self.live_broker(), topic);
        self.wait_until_all_see("the topic to go", topic, <[_]>::is_empty);
    }

    /// Limits how fast the clients with this id may write to each broker.
    pub fn set_produce_quota(&self, client_id: &str, bytes_per_second: u32) {
        admin::set_produce_quota(self.live_broker(), client_id, bytes_per_second);
    }

    /// Denies everyone Write on a topic. The cluster needs an authorizer, which hears of it a moment later.
    pub fn deny_writes(&self, topic: &str) {
        admin::deny_writes(self.live_broker(), topic);
    }

    /// Undoes [`deny_writes`](Self::deny_writes).
    pub fn allow_writes(&self, topic: &str) {
        admin::allow_writes(self.live_broker(), topic);
    }

    /// Sets a user's password for SCRAM-SHA-256.
    pub fn set_password(&self, user: &str, password: &str) {
        let mut tool = java::command("org.apache.kafka.tools.ConfigCommand");
        tool.args(["--bootstrap-server", &self.bootstrap, "--alter", "--entity-type", "users", "--entity-name", user]);
        let ended = tool.args(["--add-config", &format!("SCRAM-SHA-256=[password={password}]")]).output();
        assert!(ended.as_ref().is_ok_and(|ended| ended.status.success()), "{ended:?}");
    }

    /// The broker that leads a partition, once one does and answers as its leader.
    pub fn leader(&self, topic: &str, partition: u32) -> u32 {
        wait_for("a leader", || {
            let view = self.views(topic).next()?;
            let partition = partitions(&view).iter().find(|p| p.partition_index == partition as i32)?;
            end_offset(&view, topic, partition).map(|_| partition.leader_id.0 as u32)
        })
    }

    /// Waits until every replica of the topic is in sync, as it should be before the next fault.
    pub fn wait_in_sync(&self, topic: &str) {
        let in_sync = |partition: &Partition| partition.isr_nodes.len() == partition.replica_nodes.len();
        self.wait_until_all_see("replicas to catch up", topic, |partitions| {
            !partitions.is_empty() && partitions.iter().all(in_sync)
        });
    }

    /// For each partition in turn, the offset after the last record that a consumer can read.
    pub fn end_offsets(&self, topic: &str) -> Vec<u64> {
        wait_for("every partition to have a leader", || {
            let view = self.views(topic).find(|view| !partitions(view).is_empty())?;
            let mut ends = vec![0; partitions(&view).len()];
            for partition in partitions(&view) {
                ends[partition.partition_index as usize] = end_offset(&view, topic, partition)?;
            }
            Some(ends)
        })
    }

    /// The offset that a group has committed for a partition, if any.
    pub fn committed(&self, group: &str, topic: &str, partition: u32) -> Option<u64> {
        self.bootstrap.split(',').find_map(|address| admin::committed(address, group, topic, partition as i32))
    }

    /// Waits until a topic has taken at least `count` records. Short of `acks=all`, a record can
    /// be acknowledged before it can be read.
    pub fn wait_for_records(&self, topic: &str, count: u64) {
        wait_for("the records to be readable", || (self.end_offsets(topic).iter().sum::<u64>() >= count).then_some(()));
    }

    /// Streams all that a topic holds through the Java consumer, which checks each batch's CRC.
    /// Each partition's records come in order; partitions are interleaved.
    pub fn read_back(&self, topic: &str) -> impl Iterator<Item = Stored> + use<> {
        java::read_back(&self.bootstrap, topic, "read_uncommitted")
    }

    /// The values, as text, that a `read_committed` Java consumer gets. They end at a partition's first open transaction.
    pub fn committed_values(&self, topic: &str) -> Vec<String> {
        let values = java::read_back(&self.bootstrap, topic, "read_committed").map(|stored| stored.content.value);
        values.map(|value| String::from_utf8(value.unwrap_or_default()).expect("text")).collect()
    }

    /// The values that a partition holds, through librdkafka, which checks each batch's CRC too.
    pub fn values_by_librdkafka(&self, topic: &str, partition: u32) -> Vec<Option<Vec<u8>>> {
        kcat::values(self.kcat(), topic, partition)
    }

    /// The batches that a partition holds.
    pub fn batches(&self, topic: &str, partition: u32) -> Vec<StoredBatch> {
        StoredBatch::split(&admin::log(self.leader_address(topic, partition), topic, partition as i32))
    }

    /// How many idempotent producers a partition remembers.
    pub fn producers(&self, topic: &str, partition: u32) -> usize {
        admin::producers(self.leader_address(topic, partition), topic, partition as i32)
    }

    /// A command that runs kcat, and so librdkafka, against this cluster. To consume, add
    /// `-Xcheck.crcs=true`.
    pub fn kcat(&self) -> Command {
        let mut kcat = Command::new("kcat");
        kcat.args(["-b", &self.bootstrap]);
        kcat
    }

    fn leader_address(&self, topic: &str, partition: u32) -> &str {
        self.bootstrap.split(',').nth(self.leader(topic, partition) as usize - 1).expect("brokers in order of id")
    }

    fn live_broker(&self) -> &str {
        let answers = |address: &&str| admin::metadata(address, None).is_some();
        wait_for("a broker to answer", || self.bootstrap.split(',').find(answers))
    }

    /// What each live broker knows of the topic.
    fn views(&self, topic: &str) -> impl Iterator<Item = MetadataResponse> {
        let addresses = self.bootstrap.split(',');
        addresses.filter_map(move |address| admin::metadata(address, Some(topic)))
    }

    fn wait_until_all_see(&self, what: &str, topic: &str, holds: impl Fn(&[Partition]) -> bool) {
        wait_for(what, || {
            let mut verdicts = self.views(topic).map(|view| holds(partitions(&view)));
            (verdicts.next()? && verdicts.all(|holds| holds)).then_some(())
        });
    }

    fn wait_for_partitions(&self, topic: &str, count: u32) {
        self.wait_until_all_see("new partitions", topic, |all| all.len() == count as usize);
        self.end_offsets(topic);
    }
}

fn partitions(view: &MetadataResponse) -> &[Partition] {
    &view.topics[0].partitions
}

fn end_offset(view: &MetadataResponse, topic: &str, partition: &Partition) -> Option<u64> {
    let leader = view.brokers.iter().find(|broker| broker.node_id == partition.leader_id)?;
    let address = format!("{}:{}", leader.host.as_str(), leader.port);
    admin::end_offset(&address, topic, partition.partition_index)
}
