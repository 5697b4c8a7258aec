//! The cluster as a test sees it: its brokers, its topics and their faults.

pub(crate) mod access;
pub(crate) mod batch;
pub(crate) mod codec;
pub(crate) mod content;
pub(crate) mod coordinator;
mod epochs;
pub(crate) mod fault;
pub(crate) mod fetch_session;
mod foreign;
pub(crate) mod group;
mod headers;
mod history;
pub(crate) mod partition;
mod quota;
pub(crate) mod replica;
pub(crate) mod session;
mod settings;
pub(crate) mod state;

pub use fault::Fault;
pub use foreign::Foreign;
pub use history::{Batch, Request, StoredRecord};
pub use settings::UnknownProducer;

use crate::{Listener, Refusal, Server, Session, lock};
use session::{Channel, KafkaSession};
use state::State;
use std::{
    fmt, io,
    sync::{Arc, Mutex, MutexGuard},
    task::Waker,
};

/// A producer id that the cluster never gives out.
const FOREIGN_PRODUCER: i64 = i64::MAX;

/// An in-memory Kafka cluster. Clones share it, and any thread may use them.
///
/// Brokers are numbered from 1. Methods panic when given a broker, topic or partition that does not exist.
#[derive(Clone)]
pub struct Cluster(Arc<Mutex<State>>);

impl Cluster {
    /// A simulated address that leads to each running broker in turn.
    pub const BOOTSTRAP: &'static str = "kafka.test:9092";

    /// Makes a cluster with no topics. Broker `N` is at `kafka-N.test:9092`.
    pub fn new(brokers: i32) -> Self {
        assert!(brokers > 0, "a cluster needs a broker");
        Self(Arc::new(Mutex::new(State::new(brokers))))
    }

    /// Creates a topic and returns the cluster.
    #[must_use]
    pub fn with_topic(self, name: &str, partitions: i32) -> Self {
        self.create_topic(name, partitions);
        self
    }

    /// Moves every broker to a port of its own on 127.0.0.1, and serves there in real time.
    pub fn listen(&self) -> io::Result<Listener> {
        let brokers = self.state().brokers.len();
        let listener = Listener::bind(self.clone(), brokers)?;
        for (broker, address) in (1..).zip(listener.addresses()) {
            self.move_broker(broker, &address.to_string());
        }
        Ok(listener)
    }

    /// Creates a topic. Partition 0 is led by broker 1, partition 1 by broker 2, and so on round.
    pub fn create_topic(&self, name: &str, partitions: i32) {
        self.change(|state| state.create_topic(name, partitions));
    }

    /// Deletes a topic, with its records, its committed offsets and all that it knew of producers.
    pub fn delete_topic(&self, name: &str) {
        self.change(|state| delete_topic(state, name));
    }

    /// Deletes a topic and at once creates it again, empty, with this many partitions and another topic id.
    pub fn recreate_topic(&self, name: &str, partitions: i32) {
        self.change(|state| {
            delete_topic(state, name);
            state.create_topic(name, partitions);
        });
    }

    /// Says whether a topic is compacted, and so refuses records without a key. No record is ever removed.
    pub fn set_compacted(&self, topic: &str, compacted: bool) {
        self.change(|state| state.topic(topic).compacted = compacted);
    }

    /// Adds `count` partitions to a topic.
    pub fn add_partitions(&self, topic: &str, count: i32) {
        self.change(|state| state.add_partitions(topic, count));
    }

    /// How many partitions a topic has, if it exists.
    pub fn partitions(&self, topic: &str) -> Option<i32> {
        self.state().topics.get(topic).map(|topic| topic.partitions.len() as i32)
    }

    /// The broker that leads a partition.
    pub fn leader(&self, topic: &str, partition: i32) -> Option<i32> {
        self.state().partition(topic, partition).leader
    }

    /// Gives a partition a new leader, or none, and the next leader epoch.
    pub fn set_leader(&self, topic: &str, partition: i32, broker: impl Into<Option<i32>>) {
        self.change(|state| state.partition(topic, partition).elect(broker.into()));
    }

    /// As [`set_leader`](Self::set_leader), but the former leader does not hear of it.
    ///
    /// Until the next election it answers consumers as the leader, from its log as it is now. With
    /// [stale metadata](Self::set_stale_metadata), a consumer is also sent there.
    pub fn set_leader_unnoticed(&self, topic: &str, partition: i32, broker: i32) {
        self.change(|state| state.partition(topic, partition).elect_unnoticed(broker));
    }

    /// Holds an unclean election: `broker` becomes the leader, and lacks the batch that holds `offset` and all later ones.
    ///
    /// The broker may be the leader already, as after a crash that lost its unflushed log. A transaction whose marker
    /// is lost is open again. Gives the offset at which the log now ends.
    pub fn truncate(&self, topic: &str, partition: i32, broker: i32, offset: i64) -> i64 {
        self.change(|state| state.partition(topic, partition).elect_unclean(broker, offset))
    }

    /// Sets `broker.rack`. A leader sends a consumer to a follower in the consumer's rack, unless it is there itself.
    ///
    /// A partition's replicas are its leader and the next two brokers.
    pub fn set_rack(&self, broker: i32, rack: &str) {
        self.change(|state| state.broker(broker).rack = Some(rack.into()));
    }

    /// Has every broker forget its fetch sessions, as one does when its cache is full.
    pub fn evict_fetch_sessions(&self) {
        self.change(|state| state.brokers.iter_mut().for_each(|broker| broker.fetch_sessions.clear()));
    }

    /// Closes a broker's connections and refuses new ones.
    ///
    /// As just after a crash, metadata still names it as leader until [`set_leader`](Self::set_leader).
    pub fn stop_broker(&self, broker: i32) {
        self.change(|state| state.broker(broker).stop());
    }

    /// Starts a stopped broker. It has lost nothing.
    pub fn start_broker(&self, broker: i32) {
        self.change(|state| state.broker(broker).running = true);
    }

    /// Closes a broker's connections and starts it again from its snapshots, as Kafka does.
    ///
    /// Each partition that it leads then recognises only the newest batch of each producer. A repeat of an older
    /// batch gets `OUT_OF_ORDER_SEQUENCE_NUMBER`, although that batch is in the log.
    pub fn restart_broker(&self, broker: i32) {
        self.change(|state| state.restart(broker));
    }

    /// Where a broker listens, as `host:port`.
    pub fn address(&self, broker: i32) -> String {
        self.state().broker(broker).address.clone()
    }

    /// Restarts a broker at another `host:port`.
    pub fn move_broker(&self, broker: i32, address: &str) {
        self.change(|state| state.broker(broker).restart_at(address));
    }

    /// Makes metadata give `host:port` for a broker, wherever it really listens.
    pub fn advertise(&self, broker: i32, address: &str) {
        self.change(|state| state.broker(broker).advertised = address.into());
    }

    /// Makes `host:port` another [`BOOTSTRAP`](Self::BOOTSTRAP), so that firmware can keep its own settings.
    pub fn add_alias(&self, address: &str) {
        self.change(|state| state.aliases.push(address.into()));
    }

    /// Makes every broker repeat today's metadata, whatever changes, until told otherwise.
    pub fn set_stale_metadata(&self, stale: bool) {
        self.change(|state| state.stale_metadata = stale.then(|| state.metadata()));
    }

    /// Forgets every producer's epoch and sequences.
    ///
    /// Like Kafka, the cluster also does this by itself, every ten minutes, for each producer whose
    /// last batch has no timestamp or one over a day old.
    pub fn forget_producers(&self) {
        self.change(|state| state.forget_producers_before(i64::MAX));
    }

    /// Adds a batch to a partition's log.
    pub fn append(&self, topic: &str, partition: i32, batch: Foreign) {
        self.change(|state| state.partition(topic, partition).append_foreign(batch));
    }

    /// Moves the start of a partition's log, as retention does.
    pub fn delete_records_before(&self, topic: &str, partition: i32, offset: i64) {
        self.change(|state| state.partition(topic, partition).start_offset = offset);
    }

    /// Removes the batch that holds an offset and leaves a gap, as compaction does once all its keys have newer records.
    pub fn remove_batch(&self, topic: &str, partition: i32, offset: i64) {
        self.change(|state| state.partition(topic, partition).remove_batch(offset));
    }

    /// Has another broker coordinate the groups, which lose nothing. At first broker 1 coordinates every group.
    pub fn set_coordinator(&self, broker: i32) {
        self.change(|state| {
            state.broker(broker);
            state.coordinator = broker;
        });
    }

    /// Has another producer's open transaction commit an offset for a group. The offset is pending until
    /// [`end_foreign_commit`](Self::end_foreign_commit).
    pub fn begin_foreign_commit(&self, group: &str, topic: &str, partition: i32, offset: i64) {
        self.change(|state| {
            state.groups.entry(group.into()).or_default().offsets.add_pending(
                FOREIGN_PRODUCER,
                topic,
                partition,
                offset,
            );
        });
    }

    /// Commits or aborts the transaction of [`begin_foreign_commit`](Self::begin_foreign_commit).
    pub fn end_foreign_commit(&self, commits: bool) {
        self.change(|state| {
            state.groups.values_mut().for_each(|it| it.offsets.end_transaction(FOREIGN_PRODUCER, commits))
        });
    }

    /// Queues a fault. Of those that match a request, the first queued strikes.
    pub fn inject(&self, fault: Fault) {
        self.change(|state| state.faults.push(fault));
    }

    /// Drops the faults that have not struck yet.
    pub fn clear_faults(&self) {
        self.change(|state| state.faults.clear());
    }

    /// Carries out the requests that [`Fault::withhold`](crate::Fault::withhold) has kept, oldest first. Gives how many
    /// there were.
    pub fn release_withheld(&self) -> usize {
        self.change(|state| {
            let withheld = std::mem::take(&mut state.withheld);
            let count = withheld.len();
            for (connection, frame) in withheld {
                Channel::new(connection).carry_out(state, frame);
            }
            count
        })
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state();
        let result = change(&mut state);
        state.changes += 1;
        if let Some(watcher) = &state.watcher {
            watcher.wake_by_ref();
        }
        result
    }
}

pub(crate) fn delete_topic(state: &mut State, name: &str) {
    assert!(state.topics.remove(name).is_some(), "there is no topic {name:?}");
    state.groups.values_mut().for_each(|group| group.offsets.forget(name));
}

impl Server for Cluster {
    fn accept(&self, address: &str) -> Result<Box<dyn Session>, Refusal> {
        let connection = self.state().accept(address)?;
        Ok(Box::new(KafkaSession::new(self.clone(), connection)))
    }

    fn watch(&self, waker: Waker) {
        self.state().watcher = Some(waker);
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.state();
        f.debug_struct("Cluster")
            .field("brokers", &state.brokers.len())
            .field("topics", &state.topics.keys())
            .finish_non_exhaustive()
    }
}
