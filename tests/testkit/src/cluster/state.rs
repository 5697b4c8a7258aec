//! Everything that the brokers know.

use super::{
    Cluster, Request,
    access::{Accounts, Denial},
    coordinator::{Coordinator, Marker, Participant},
    fault::Faults,
    fetch_session::FetchSessions,
    group::Group,
    partition::Partition,
    quota::Quota,
    settings::Settings,
};
use crate::{Refusal, api::sasl::Login};
use bytes::Bytes;
use std::{collections::BTreeMap, task::Waker, time::SystemTime};
use uuid::Uuid;

const SWEEP_INTERVAL_MS: i64 = 10 * 60 * 1000;
const PRODUCER_EXPIRY_MS: i64 = 24 * 60 * 60 * 1000;

#[derive(Default)]
pub(crate) struct State {
    pub brokers: Vec<Broker>,
    pub aliases: Vec<String>,
    pub topics: BTreeMap<String, Topic>,
    pub groups: BTreeMap<String, Group>,
    pub coordinator: i32,
    pub transactions: Coordinator,
    pub settings: Settings,
    pub accounts: Accounts,
    pub denials: BTreeMap<String, Denial>,
    pub faults: Faults,
    /// Requests that are still on their way, although their connections have ended.
    pub withheld: Vec<(Connection, Bytes)>,
    /// The latest time at which a broker has looked at a connection.
    pub now: Option<SystemTime>,
    /// Rises with everything that could change the answer to a fetch that waits.
    pub changes: u64,
    pub stale_metadata: Option<Metadata>,
    pub producer_ids: i64,
    pub producers_forgotten: usize,
    pub requests: Vec<Request>,
    pub oversized_requests: Vec<usize>,
    pub violations: Vec<String>,
    pub watcher: Option<Waker>,
    topics_created: u128,
    connections: usize,
    bootstraps: usize,
    last_sweep: i64,
    /// The time of the latest Produce request, which is the nearest that the cluster has to a clock.
    latest_ms: i64,
}

#[derive(Default)]
pub(crate) struct Broker {
    pub address: String,
    pub advertised: String,
    pub running: bool,
    /// A connection ends when this changes.
    pub restarts: u32,
    pub quota: Quota,
    pub rack: Option<String>,
    pub fetch_sessions: FetchSessions,
}

#[derive(Default)]
pub(crate) struct Topic {
    pub id: Uuid,
    pub compacted: bool,
    pub partitions: Vec<Partition>,
}

/// What the broker knows of one connection.
pub(crate) struct Connection {
    pub id: usize,
    pub broker: i32,
    pub restarts: u32,
    pub login: Login,
}

/// The cluster as a Metadata reply describes it.
#[derive(Clone)]
pub(crate) struct Metadata {
    pub addresses: Vec<String>,
    /// Each topic's id, and the leader of each of its partitions.
    pub topics: BTreeMap<String, (Uuid, Vec<Leader>)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Leader {
    pub broker: Option<i32>,
    pub epoch: i32,
}

impl Broker {
    pub fn stop(&mut self) {
        self.running = false;
        self.restarts += 1;
        self.fetch_sessions.clear();
    }

    pub fn restart_at(&mut self, address: &str) {
        self.stop();
        (self.address, self.advertised, self.running) = (address.into(), address.into(), true);
    }
}

impl State {
    pub fn new(brokers: i32) -> Self {
        let mut state = Self { coordinator: 1, ..Self::default() };
        state.aliases.push(Cluster::BOOTSTRAP.into());
        for id in 1..=brokers {
            state.brokers.push(Broker::default());
            state.broker(id).restart_at(&format!("kafka-{id}.test:9092"));
        }
        state
    }

    pub fn broker(&mut self, id: i32) -> &mut Broker {
        let broker = self.brokers.get_mut((id - 1) as usize);
        broker.unwrap_or_else(|| panic!("there is no broker {id}; they are numbered from 1"))
    }

    pub fn topic(&mut self, name: &str) -> &mut Topic {
        let topic = self.topics.get_mut(name);
        topic.unwrap_or_else(|| panic!("there is no topic {name:?}"))
    }

    pub fn partition(&mut self, topic: &str, index: i32) -> &mut Partition {
        let partition = self.topic(topic).partitions.get_mut(index as usize);
        partition.unwrap_or_else(|| panic!("topic {topic:?} has no partition {index}"))
    }

    pub fn create_topic(&mut self, name: &str, partitions: i32) {
        self.topics_created += 1;
        let id = Uuid::from_u128(1 << 100 | self.topics_created);
        let old = self.topics.insert(name.into(), Topic { id, ..Topic::default() });
        assert!(old.is_none(), "topic {name:?} exists already");
        self.add_partitions(name, partitions);
    }

    pub fn add_partitions(&mut self, topic: &str, count: i32) {
        let brokers = self.brokers.len();
        let partitions = &mut self.topic(topic).partitions;
        for _ in 0..count {
            partitions.push(Partition::led_by((partitions.len() % brokers) as i32 + 1));
        }
    }

    pub fn metadata(&self) -> Metadata {
        let leaders = |topic: &Topic| {
            topic.partitions.iter().map(|p| Leader { broker: p.leader, epoch: p.epochs.current() }).collect()
        };
        let topics = self.topics.iter();
        Metadata {
            addresses: self.brokers.iter().map(|b| b.advertised.clone()).collect(),
            topics: topics.map(|(n, t)| (n.clone(), (t.id, leaders(t)))).collect(),
        }
    }

    pub fn accept(&mut self, address: &str) -> Result<Connection, Refusal> {
        let is_alias = self.aliases.iter().any(|alias| alias == address);
        let count = self.brokers.len();
        let index = (self.bootstraps..self.bootstraps + count)
            .map(|turn| turn % count)
            .find(|&i| self.brokers[i].running && (is_alias || self.brokers[i].address == address))
            .ok_or_else(|| self.refusal(address))?;
        if is_alias {
            self.bootstraps = index + 1;
        }
        self.connections += 1;
        let (broker, restarts) = (index as i32 + 1, self.brokers[index].restarts);
        Ok(Connection { id: self.connections, broker, restarts, login: Login::default() })
    }

    fn refusal(&self, address: &str) -> Refusal {
        let host = host_and_port(address).0;
        let brokers = self.brokers.iter().map(|broker| &broker.address);
        let mut known = brokers.chain(&self.aliases);
        if known.any(|known| host_and_port(known).0 == host) { Refusal::NotListening } else { Refusal::UnknownHost }
    }

    /// Times transactions out, and writes the markers that are due.
    pub fn advance_transactions(&mut self, now: SystemTime) {
        self.now = Some(now);
        if self.transactions.is_empty() {
            return;
        }
        let now_ms = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        for Marker { producer, commits, participants } in self.transactions.advance(now) {
            self.changes += 1;
            for participant in participants {
                match participant {
                    Participant::Group(id) => {
                        self.groups.entry(id).or_default().offsets.end_transaction(producer.id, commits)
                    }
                    Participant::Partition(topic, index) => {
                        let partition =
                            self.topics.get_mut(&topic).and_then(|it| it.partitions.get_mut(index as usize));
                        partition.into_iter().for_each(|it| it.append_marker(producer, commits, now_ms));
                    }
                }
            }
        }
    }

    /// Runs the latest expiry sweep that is due. Like Kafka's, it goes by the records' timestamps.
    pub fn sweep(&mut self, now_ms: i64) {
        self.latest_ms = now_ms;
        let due = now_ms - now_ms % SWEEP_INTERVAL_MS;
        if due > self.last_sweep {
            self.last_sweep = due;
            self.forget_producers_before(due - PRODUCER_EXPIRY_MS);
        }
    }

    /// Kafka also expires producers as it loads a snapshot.
    pub fn restart(&mut self, id: i32) {
        let broker = self.broker(id);
        broker.stop();
        broker.running = true;
        for partition in self.topics.values_mut().flat_map(|t| &mut t.partitions).filter(|p| p.leader == Some(id)) {
            partition.forget_older_batches();
            self.producers_forgotten += partition.forget_producers_before(self.latest_ms - PRODUCER_EXPIRY_MS);
        }
    }

    pub fn forget_producers_before(&mut self, timestamp: i64) {
        for partition in self.topics.values_mut().flat_map(|t| &mut t.partitions) {
            self.producers_forgotten += partition.forget_producers_before(timestamp);
        }
    }
}

pub(crate) fn host_and_port(address: &str) -> (&str, u16) {
    let parts = address.rsplit_once(':');
    parts
        .and_then(|(host, port)| Some((host, port.parse().ok()?)))
        .unwrap_or_else(|| panic!("{address:?} is not host:port"))
}
