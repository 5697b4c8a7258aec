//! A producer, its cluster and the outcomes so far.

use batchling::{Capacity, Cause, Config, Delivery, Error, ErrorCode, Memory, Outcome, Producer, Record, Topic};
use batchling_testkit::{ApiKey, Cluster, Simulation};
use std::{
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

/// The topic that most tests use.
pub const TOPIC: &str = "readings";

pub const HOUR: Duration = Duration::from_secs(3600);
pub const UNKNOWN_TOPIC: Cause = Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);

/// A 4 KiB pool and one socket.
pub const DEVICE: Capacity = Memory::<16, 8, 2>::CAPACITY;
pub const GATEWAY: Capacity = Capacity { buffer: 4096, ..Capacity::host(64 * 1024) };
pub const SERVER: Capacity = Capacity::host(4 << 20);

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn cluster(brokers: i32, partitions: i32) -> Cluster {
    Cluster::new(brokers).with_topic(TOPIC, partitions)
}

pub fn defaults() -> Config {
    Config::new(Cluster::BOOTSTRAP)
}

/// The numbers below `count`, each padded to `width` bytes.
pub fn numbered(count: usize, width: usize) -> Vec<String> {
    (0..count).map(|number| format!("{number:0width$}")).collect()
}

pub struct Rig {
    pub cluster: Cluster,
    pub simulation: Simulation,
    pub producer: Producer,
    pub topic: Topic,
    outcomes: Arc<Mutex<Vec<(String, Outcome)>>>,
}

impl Rig {
    pub fn new(cluster: Cluster, config: Config) -> Self {
        Self::sized(cluster, config, GATEWAY)
    }

    pub fn sized(cluster: Cluster, config: Config, capacity: Capacity) -> Self {
        Self::with(cluster, config, |simulation, config| simulation.producer_with(config, capacity))
    }

    pub fn with(cluster: Cluster, config: Config, start: impl FnOnce(&Simulation, Config) -> Producer) -> Self {
        let (simulation, outcomes) = (Simulation::new(&cluster), Arc::new(Mutex::new(Vec::new())));
        let seen = Arc::clone(&outcomes);
        let config = config.on_outcome(move |settled| {
            for record in settled.records() {
                let value = record.value().map(|value| value.to_vec()).unwrap_or_default();
                seen.lock().unwrap().push((String::from_utf8_lossy(&value).into_owned(), record.outcome()));
            }
        });
        let producer = start(&simulation, config);
        Self { topic: producer.topic(TOPIC).unwrap(), cluster, simulation, producer, outcomes }
    }

    /// Has the producer learn the topic's partitions.
    pub fn informed(self) -> Self {
        self.simulation.block_on(self.topic.partitions(HOUR)).unwrap();
        self
    }

    #[track_caller]
    pub fn send(&self, value: &str) {
        self.topic.try_send(Record::new(value)).unwrap();
    }

    #[track_caller]
    pub fn send_to(&self, partition: u32, value: &str) {
        self.topic.try_send(Record::new(value).partition(partition)).unwrap();
    }

    /// Waits for room as need be.
    #[track_caller]
    pub fn send_all(&self, values: &[String]) {
        let sending = async {
            for value in values {
                self.topic.send(Record::new(value)).await.unwrap();
            }
        };
        self.simulation.block_on(sending);
    }

    /// Sends records of `width` bytes until the pool is full, and gives them.
    pub fn fill(&self, width: usize) -> Vec<String> {
        let values = (0..).map(|number| format!("{number:0width$}"));
        values.take_while(|value| self.topic.try_send(Record::new(value)) != Err(Error::Full)).collect()
    }

    pub fn flush(&self) -> Result<(), Error> {
        self.simulation.block_on(self.producer.flush(HOUR))
    }

    #[track_caller]
    pub fn deliver(&self, value: &str) {
        self.send(value);
        self.flush().unwrap();
    }

    pub fn pass(&self, time: Duration) {
        self.simulation.advance(time);
    }

    /// Lets time pass, a millisecond at a time, until something is so.
    #[track_caller]
    pub fn pass_until(&self, is_so: impl Fn() -> bool) {
        let limit = self.simulation.elapsed() + secs(60);
        while !is_so() {
            assert!(self.simulation.elapsed() < limit, "it was not so within a minute");
            self.pass(ms(1));
        }
    }

    /// The topic must hold these values, which are sorted: each once, and in order within its partition.
    #[track_caller]
    pub fn assert_stored_once(&self, values: &[String]) {
        let mut records = self.cluster.records(TOPIC);
        assert_eq!(records.len(), values.len());
        assert!(records.is_sorted_by_key(|record| (record.partition, &record.value)), "records are out of order");
        records.sort_by(|a, b| a.value.cmp(&b.value));
        let stored = records.iter().map(|record| record.value.as_deref());
        assert!(stored.eq(values.iter().map(|value| Some(value.as_bytes()))), "other records are stored");
    }

    /// The cause that a flush names when it times out at `limit`.
    #[track_caller]
    pub fn obstacle(&self, limit: Duration) -> Cause {
        match self.simulation.block_on(self.producer.flush(limit)) {
            Err(Error::TimedOut(Some(trouble))) => trouble.cause(),
            other => panic!("the flush gave {other:?}"),
        }
    }

    pub fn values(&self) -> Vec<String> {
        self.cluster.values(TOPIC)
    }

    /// How many records each partition holds.
    pub fn spread<const PARTITIONS: usize>(&self) -> [usize; PARTITIONS] {
        let mut counts = [0; PARTITIONS];
        self.cluster.records(TOPIC).iter().for_each(|record| counts[record.partition as usize] += 1);
        counts
    }

    pub fn requests(&self, api: ApiKey) -> usize {
        self.cluster.requests().iter().filter(|request| request.api == api).count()
    }

    pub fn outcomes(&self) -> Vec<(String, Outcome)> {
        self.outcomes.lock().unwrap().clone()
    }

    /// The one outcome of the record with this value.
    #[track_caller]
    pub fn outcome(&self, value: &str) -> Outcome {
        let outcomes: Vec<_> = self.outcomes().into_iter().filter(|(other, _)| other == value).collect();
        assert_eq!(outcomes.len(), 1, "{value:?} has the outcomes {outcomes:?}");
        outcomes[0].1
    }

    #[track_caller]
    pub fn delivery(&self, value: &str) -> Delivery {
        self.outcome(value).into_result().unwrap()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        assert!(thread::panicking() || self.cluster.violations().is_empty(), "{:?}", self.cluster.violations());
    }
}
