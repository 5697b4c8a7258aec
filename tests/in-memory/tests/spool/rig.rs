//! A device with a spool, its cluster, and the outcomes of all its boots.

use batchling::{Capacity, Config, Error, Memory, Outcome, Producer, Record, spool::Status};
use batchling_testkit::{Cluster, Disk, Flash, Simulation};
use std::{
    ops::Range,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

pub const TOPIC: &str = "readings";
pub const HOUR: Duration = Duration::from_secs(3600);
pub const KIB: usize = 1024;
/// The write size of a disk.
pub const DISK: usize = 4096;
pub const WRITE_SIZES: [usize; 7] = [1, 2, 4, 8, 16, 32, DISK];

/// A 4 KiB pool and one socket.
pub const DEVICE: Capacity = Memory::<16, 8, 2>::CAPACITY;
pub const GATEWAY: Capacity = Capacity { buffer: 4096, ..Capacity::host(64 * KIB) };

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// The seeds of a random test: `BATCHLING_SEEDS`, or else `default`.
pub fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(seeds) = std::env::var("BATCHLING_SEEDS") else { return default };
    let (first, end) = seeds.split_once("..").expect("BATCHLING_SEEDS must be FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

pub fn cluster(brokers: i32, partitions: i32) -> Cluster {
    Cluster::new(brokers).with_topic(TOPIC, partitions)
}

pub fn defaults() -> Config {
    Config::new(Cluster::BOOTSTRAP)
}

/// The value of record `number`.
pub fn value(number: usize) -> String {
    format!("{number:040}")
}

/// A flash with any size of word, or a disk.
pub trait Medium {
    fn boot(&self, simulation: &Simulation, config: Config, capacity: Capacity) -> Result<Producer, Error>;
    fn bytes(&self) -> Vec<u8>;
    fn set_bytes(&self, image: &[u8]);
    fn broken_rules(&self) -> u64;
}

impl<const WORD: usize> Medium for Flash<WORD> {
    fn boot(&self, simulation: &Simulation, config: Config, capacity: Capacity) -> Result<Producer, Error> {
        simulation.boot(config, capacity, self.storage())
    }

    fn bytes(&self) -> Vec<u8> {
        self.image()
    }

    fn set_bytes(&self, image: &[u8]) {
        self.set_image(image);
    }

    fn broken_rules(&self) -> u64 {
        self.second_writes()
    }
}

impl Medium for Disk {
    fn boot(&self, simulation: &Simulation, config: Config, capacity: Capacity) -> Result<Producer, Error> {
        simulation.boot(config, capacity, self.clone())
    }

    fn bytes(&self) -> Vec<u8> {
        self.image()
    }

    fn set_bytes(&self, image: &[u8]) {
        self.set_image(image);
    }

    fn broken_rules(&self) -> u64 {
        0
    }
}

/// Flash with words of `word` bytes or, for a `word` of 4,096, a disk.
pub fn medium(simulation: &Simulation, word: usize, has_ecc: bool, len: usize) -> Box<dyn Medium> {
    fn flash<const WORD: usize>(simulation: &Simulation, has_ecc: bool, len: usize) -> Box<dyn Medium> {
        let flash = Flash::<WORD>::new(simulation, len);
        Box::new(if has_ecc { flash.with_ecc() } else { flash })
    }
    match word {
        1 => flash::<1>(simulation, has_ecc, len),
        2 => flash::<2>(simulation, has_ecc, len),
        4 => flash::<4>(simulation, has_ecc, len),
        8 => flash::<8>(simulation, has_ecc, len),
        16 => flash::<16>(simulation, has_ecc, len),
        32 => flash::<32>(simulation, has_ecc, len),
        DISK => Box::new(Disk::new(simulation, len)),
        _ => panic!("no medium has words of {word} bytes"),
    }
}

pub struct Rig {
    pub cluster: Cluster,
    pub simulation: Simulation,
    medium: Box<dyn Medium>,
    pub config: Config,
    pub capacity: Capacity,
    outcomes: Arc<Mutex<Vec<(usize, Outcome)>>>,
}

impl Rig {
    /// A device with so many bytes of flash.
    pub fn flash(cluster: Cluster, len: usize) -> Self {
        Self::new(cluster, DEVICE, 0, |simulation| medium(simulation, 8, false, len))
    }

    /// A gateway with a file of so many bytes.
    pub fn disk(cluster: Cluster, len: usize) -> Self {
        Self::new(cluster, GATEWAY, 0, |simulation| medium(simulation, DISK, false, len))
    }

    /// A device and a gateway, each with its own cluster.
    pub fn both(cluster: impl Fn() -> Cluster) -> [Self; 2] {
        [Self::flash(cluster(), 256 * KIB), Self::disk(cluster(), 2048 * KIB)]
    }

    /// A rig on a medium that the test keeps a handle on.
    pub fn on<M: Medium + Clone + 'static>(
        cluster: Cluster,
        capacity: Capacity,
        make: impl FnOnce(&Simulation) -> M,
    ) -> (Self, M) {
        let mut kept = None;
        let rig = Self::new(cluster, capacity, 0, |simulation| Box::new(kept.insert(make(simulation)).clone()));
        (rig, kept.unwrap())
    }

    pub fn new(
        cluster: Cluster,
        capacity: Capacity,
        seed: u64,
        medium: impl FnOnce(&Simulation) -> Box<dyn Medium>,
    ) -> Self {
        let simulation = Simulation::with_seed(&cluster, seed);
        Self {
            medium: medium(&simulation),
            cluster,
            simulation,
            config: defaults(),
            capacity,
            outcomes: Arc::default(),
        }
    }

    pub fn with(mut self, change: impl FnOnce(Config) -> Config) -> Self {
        self.config = change(self.config.clone());
        self
    }

    pub fn offline(self) -> Self {
        self.simulation.go_offline();
        self
    }

    #[track_caller]
    pub fn boot(&self) -> Producer {
        self.try_boot().unwrap()
    }

    pub fn try_boot(&self) -> Result<Producer, Error> {
        let seen = Arc::clone(&self.outcomes);
        let config = self.config.clone().on_outcome(move |settled| {
            let outcomes =
                settled.records().map(|record| (number_in(&record.value().unwrap().to_vec()), record.outcome()));
            seen.lock().unwrap().extend(outcomes);
        });
        self.medium.boot(&self.simulation, config, self.capacity)
    }

    pub fn image(&self) -> Vec<u8> {
        self.medium.bytes()
    }

    /// Cuts the power, and replaces what the medium holds.
    pub fn set_image(&self, image: &[u8]) {
        self.simulation.cut_power();
        self.medium.set_bytes(image);
    }

    /// A wait that is stuck fails its test after a simulated hour.
    #[track_caller]
    pub fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        self.simulation.run_for(HOUR + secs(60), future).expect("the wait has not ended")
    }

    /// Sends these records, each with one of a few keys.
    #[track_caller]
    pub fn send(&self, producer: &Producer, numbers: Range<usize>) {
        self.send_to(producer, TOPIC, numbers);
    }

    #[track_caller]
    pub fn send_to(&self, producer: &Producer, topic: &str, numbers: Range<usize>) {
        let topic = producer.topic(topic).unwrap();
        self.wait(async {
            for number in numbers {
                topic.send(Record::new(&value(number)).key(&format!("key-{}", number % 7))).await.unwrap();
            }
        });
    }

    /// Sends these records, and waits until they are durable.
    #[track_caller]
    pub fn store(&self, producer: &Producer, numbers: Range<usize>) {
        self.send(producer, numbers);
        self.wait(producer.sync(secs(60))).unwrap();
    }

    /// Brings the network up, and waits until all is delivered.
    #[track_caller]
    pub fn drain(&self, producer: &Producer) {
        self.simulation.go_online();
        self.wait(producer.flush(HOUR)).unwrap();
        assert_eq!(status(producer).records, 0);
    }

    /// The numbers of the records that `topic` holds, sorted. Each key's records must be in order.
    #[track_caller]
    pub fn delivered_to(&self, topic: &str) -> Vec<usize> {
        let records = self.cluster.records(topic);
        let mut numbers = Vec::from_iter(records.iter().map(|record| number_in(record.value.as_ref().unwrap())));
        let mut newest = std::collections::BTreeMap::new();
        for (index, (record, &number)) in records.iter().zip(&numbers).enumerate() {
            let newest = newest.entry((record.partition, &record.key)).or_insert(number);
            assert!(*newest <= number || numbers[..index].contains(&number), "{number} came after {newest}");
            *newest = number.max(*newest);
        }
        numbers.sort();
        numbers
    }

    #[track_caller]
    pub fn assert_delivered_once(&self, numbers: Range<usize>) {
        assert_eq!(self.delivered_to(TOPIC), Vec::from_iter(numbers));
    }

    /// Each of these records must be delivered, and flagged if it is delivered twice. Gives how many are.
    #[track_caller]
    pub fn assert_repeats_are_flagged(&self, numbers: Range<usize>) -> usize {
        let mut delivered = self.delivered_to(TOPIC);
        let repeated = Vec::from_iter(delivered.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]));
        let flagged = self.numbers_with(|outcome| matches!(outcome, Outcome::Delivered(it) if it.may_repeat));
        assert!(repeated.iter().all(|number| flagged.contains(number)), "{repeated:?} are not all in {flagged:?}");
        delivered.dedup();
        assert_eq!(delivered, Vec::from_iter(numbers));
        repeated.len()
    }

    pub fn outcomes(&self) -> Vec<(usize, Outcome)> {
        self.outcomes.lock().unwrap().clone()
    }

    /// The records that the callback has seen with such an outcome, sorted.
    pub fn numbers_with(&self, is_such: impl Fn(Outcome) -> bool) -> Vec<usize> {
        let outcomes = self.outcomes.lock().unwrap();
        let mut numbers = Vec::from_iter(outcomes.iter().filter(|(_, outcome)| is_such(*outcome)).map(|it| it.0));
        numbers.sort();
        numbers
    }
}

pub fn status(producer: &Producer) -> Status {
    producer.spool_status().unwrap()
}

pub fn number_in(value: &[u8]) -> usize {
    str::from_utf8(value).unwrap().parse().unwrap()
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !thread::panicking() {
            assert!(self.cluster.violations().is_empty(), "{:?}", self.cluster.violations());
            assert_eq!(self.medium.broken_rules(), 0, "a word was written twice");
        }
    }
}
