//! A transactional producer and its cluster.

use std::thread;
use std::time::Duration;

use batchling::{Capacity, Cause, Config, Error, ErrorCode, Producer, Record, Topic, Transaction, TransactionFailure};
use batchling_testkit::{ApiKey, Cluster, Simulation};

pub const ID: &str = "teller-1";
pub const TOPIC: &str = "ledger";
pub const HOUR: Duration = Duration::from_secs(3600);
pub const GATEWAY: Capacity = Capacity { buffer: 4096, ..Capacity::host(64 * 1024) };

/// How a cluster runs transactions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kafka {
    /// Kafka 4 at `transaction.version` 2.
    Level2,
    /// Kafka 4 at level 1. It offers the same versions of each request.
    Level1,
    /// Kafka 2.8, whose leaders do not ask the coordinator.
    Unverified,
}

impl Kafka {
    pub const ALL: [Self; 3] = [Self::Level2, Self::Level1, Self::Unverified];
    pub const FIRST_DIALECT: [Self; 2] = [Self::Level1, Self::Unverified];

    /// Three brokers, each of which leads a partition of the topic. Broker 1 is the coordinator.
    pub fn cluster(self) -> Cluster {
        self.apply(Cluster::new(3).with_topic(TOPIC, 3))
    }

    pub fn apply(self, cluster: Cluster) -> Cluster {
        match self {
            Self::Level2 => {}
            Self::Level1 => cluster.set_transaction_version(1),
            Self::Unverified => cluster.act_as_kafka_2_8(),
        }
        cluster
    }
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn config() -> Config {
    Config::new(Cluster::BOOTSTRAP).transactional_id(ID)
}

pub fn aborted_by(code: ErrorCode) -> Result<(), Error> {
    Err(Error::Aborted(Cause::Broker(code)))
}

pub fn unavailable(failure: TransactionFailure) -> Error {
    Error::Unavailable(Cause::Transaction(failure))
}

pub struct Rig {
    pub kafka: Kafka,
    pub cluster: Cluster,
    pub simulation: Simulation,
    pub producer: Producer,
    pub topic: Topic,
}

/// A new rig for each kind of cluster.
pub fn rigs() -> impl Iterator<Item = Rig> {
    Kafka::ALL.into_iter().map(Rig::new)
}

impl Rig {
    pub fn new(kafka: Kafka) -> Self {
        Self::with(kafka, kafka.cluster(), config(), GATEWAY)
    }

    pub fn with(kafka: Kafka, cluster: Cluster, config: Config, capacity: Capacity) -> Self {
        let simulation = Simulation::new(&cluster);
        let producer = simulation.producer_with(config, capacity);
        Self { kafka, topic: producer.topic(TOPIC).unwrap(), cluster, simulation, producer }
    }

    pub fn try_begin(&self) -> Result<Transaction, Error> {
        self.simulation.block_on(self.producer.begin(HOUR))
    }

    /// Begins a transaction that has these values for partition 0.
    #[track_caller]
    pub fn begin(&self, values: &[&str]) -> Transaction {
        let transaction = self.try_begin().unwrap();
        values.iter().for_each(|value| self.send(0, value));
        transaction
    }

    #[track_caller]
    pub fn send(&self, partition: u32, value: &str) {
        self.topic.try_send(Record::new(value).partition(partition)).unwrap();
    }

    #[track_caller]
    pub fn flush(&self) {
        self.simulation.block_on(self.producer.flush(HOUR)).unwrap();
    }

    pub fn commit(&self, transaction: Transaction) -> Result<(), Error> {
        self.commit_within(transaction, HOUR)
    }

    pub fn commit_within(&self, transaction: Transaction, limit: Duration) -> Result<(), Error> {
        self.simulation.block_on(transaction.commit(limit))
    }

    /// Commits these values to partition 0.
    #[track_caller]
    pub fn transact(&self, values: &[&str]) {
        self.commit(self.begin(values)).unwrap();
    }

    pub fn outcome(&self) -> Result<(), Error> {
        self.simulation.block_on(self.producer.transaction_outcome(HOUR))
    }

    pub fn pass(&self, time: Duration) {
        self.simulation.advance(time);
    }

    /// What a `read_committed` consumer gets.
    pub fn committed(&self) -> Vec<String> {
        self.cluster.committed_values(TOPIC)
    }

    pub fn requests(&self, api: ApiKey) -> usize {
        self.versions(api).len()
    }

    pub fn versions(&self, api: ApiKey) -> Vec<i16> {
        self.cluster.requests().iter().filter(|request| request.api == api).map(|request| request.version).collect()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("the cluster was {:?}", self.kafka);
        } else {
            assert_eq!(self.cluster.violations(), [""; 0]);
        }
    }
}
