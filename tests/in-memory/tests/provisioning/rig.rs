//! Two clusters on one network, and producers that can reach both.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use batchling::{Capacity, Config, Error, Memory, Outcome, Producer, Record, Topic};
use batchling_testkit::{ApiKey, Cluster, Refusal, Server, Session, Simulation};

pub const TOPIC: &str = "readings";
pub const HOUR: Duration = Duration::from_secs(3600);

/// The bootstrap addresses of the two clusters.
pub const OLD: &str = "old.test:9092";
pub const NEW: &str = "new.test:9092";

pub type DeviceMemory = Memory!(pages: 32, partitions: 8, topics: 3, profile: 96);
pub const DEVICE: Capacity = DeviceMemory::CAPACITY;
pub const HOST: Capacity = Capacity { buffer: 4096, ..Capacity::host(64 * 1024) };

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// How many seeds a random test runs: `BATCHLING_PROVISIONING_SEEDS`, or else `default`.
pub fn seeds(default: u64) -> u64 {
    std::env::var("BATCHLING_PROVISIONING_SEEDS").map_or(default, |count| count.parse().unwrap())
}

pub fn leak<T>(value: T) -> &'static mut T {
    Box::leak(Box::new(value))
}

/// The numbers in `range`, as values that sort in that order.
pub fn numbered(range: std::ops::Range<usize>) -> Vec<String> {
    range.map(|number| format!("{number:04}")).collect()
}

#[derive(Clone)]
struct Both([Cluster; 2]);

impl Server for Both {
    fn accept(&self, address: &str) -> Result<Box<dyn Session>, Refusal> {
        self.0[usize::from(address.starts_with("new"))].accept(address)
    }
}

pub struct Rig {
    pub old: Cluster,
    pub new: Cluster,
    pub simulation: Simulation,
    outcomes: Arc<Mutex<Vec<(String, Outcome)>>>,
}

impl Rig {
    /// Two clusters of two brokers, whose topics have so many partitions.
    pub fn new(old: i32, new: i32) -> Self {
        Self::with_seed(old, new, 0)
    }

    pub fn with_seed(old: i32, new: i32, seed: u64) -> Self {
        let [old, new] = [("old", old), ("new", new)].map(|(name, partitions)| {
            let cluster = Cluster::new(2).with_topic(TOPIC, partitions);
            cluster.set_cluster_id(name);
            cluster.add_alias(&format!("{name}.test:9092"));
            (1..=2).for_each(|broker| cluster.move_broker(broker, &format!("{name}-{broker}.test:9092")));
            cluster
        });
        let simulation = Simulation::with_seed(&Both([old.clone(), new.clone()]), seed);
        Self { old, new, simulation, outcomes: Arc::default() }
    }

    /// Settings that note each outcome here.
    pub fn config(&self, bootstrap: &'static str) -> Config {
        let outcomes = Arc::clone(&self.outcomes);
        Config::new(bootstrap).on_outcome(move |settled| {
            for record in settled.records() {
                let value = String::from_utf8(record.value().unwrap().to_vec()).unwrap();
                outcomes.lock().unwrap().push((value, record.outcome()));
            }
        })
    }

    pub fn start(&self, bootstrap: &'static str, capacity: Capacity) -> (Producer, Topic) {
        let producer = self.simulation.producer_with(self.config(bootstrap), capacity);
        let topic = producer.topic(TOPIC).unwrap();
        (producer, topic)
    }

    /// A producer in static memory, as a firmware has it.
    pub fn start_device(&self, config: Config) -> (Producer, Topic) {
        let (memory, platform) = (leak(DeviceMemory::new()), leak(self.simulation.platform()));
        let (producer, mut runner) = batchling::new(config, memory, platform).unwrap();
        let transport = self.simulation.transport();
        self.simulation.spawn(async move { runner.run(transport).await });
        let topic = producer.topic(TOPIC).unwrap();
        (producer, topic)
    }

    pub fn flush(&self, producer: &Producer) -> Result<(), Error> {
        self.simulation.block_on(producer.flush(HOUR))
    }

    #[track_caller]
    pub fn deliver(&self, topic: &Topic, value: &str) {
        topic.try_send(Record::new(value)).unwrap();
        self.flush(topic.producer()).unwrap();
    }

    /// The outcomes of the record with this value.
    pub fn outcomes(&self, value: &str) -> Vec<Outcome> {
        self.outcomes.lock().unwrap().iter().filter(|(other, _)| other == value).map(|(_, outcome)| *outcome).collect()
    }

    /// What the one outcome of a delivered record says.
    #[track_caller]
    pub fn may_repeat(&self, value: &str) -> bool {
        let [outcome] = self.outcomes(value)[..] else { panic!("{value} has not exactly one outcome") };
        outcome.into_result().unwrap().may_repeat
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let violations = [self.old.violations(), self.new.violations()].concat();
        assert!(std::thread::panicking() || violations.is_empty(), "{violations:?}");
    }
}

pub fn requests(cluster: &Cluster, api: ApiKey) -> usize {
    cluster.requests().iter().filter(|request| request.api == api).count()
}

pub fn sorted(mut values: Vec<String>) -> Vec<String> {
    values.sort();
    values
}
