//! A device with a spool, its broker, and the outcomes of all its boots.

use std::cell::Cell;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::thread;

use batchling::amqp::{Config, Message, Outcome, Publisher};
use batchling::spool::Status;
use batchling::{Capacity, Error};
use batchling_testkit::amqp::Broker;
use batchling_testkit::{Disk, Flash, Simulation};

use crate::{MINUTE, QUEUE};

pub const KIB: usize = 1024;
/// A firmware's pool of 4 KiB.
pub const SMALL: Capacity = Capacity { buffer: 512, ..batchling::Memory::<16, 8, 4>::CAPACITY };
pub const LARGE: Capacity = Capacity { buffer: 4096, ..Capacity::host(256 * KIB) };

pub enum Medium {
    Bytes(Flash<1>),
    Words(Flash<8>),
    WideWords(Flash<32>),
    Disk(Disk),
}

/// An outcome that the callback has seen.
#[derive(Clone, Copy, Debug)]
pub struct Report {
    pub boot: u32,
    pub number: u64,
    pub outcome: Outcome,
}

pub struct Device {
    pub broker: Broker,
    pub simulation: Simulation,
    pub medium: Medium,
    pub config: Config,
    pub capacity: Capacity,
    boots: Cell<u32>,
    reports: Arc<Mutex<Vec<Report>>>,
}

impl Device {
    pub fn flash(len: usize) -> Self {
        Self::new(0, SMALL, |simulation| Medium::Words(Flash::new(simulation, len)))
    }

    pub fn disk(len: usize) -> Self {
        Self::new(0, LARGE, |simulation| Medium::Disk(Disk::new(simulation, len)))
    }

    pub fn both() -> [Self; 2] {
        [Self::flash(64 * KIB), Self::disk(512 * KIB)]
    }

    pub fn new(seed: u64, capacity: Capacity, medium: impl FnOnce(&Simulation) -> Medium) -> Self {
        let broker = Broker::new().with_queue(QUEUE);
        let simulation = Simulation::with_seed(&broker, seed);
        let (medium, config) = (medium(&simulation), Config::new(Broker::ADDRESS).max_in_flight(16));
        Self { broker, simulation, medium, config, capacity, boots: Cell::new(0), reports: Arc::default() }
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
    pub fn boot(&self) -> Publisher {
        self.try_boot().unwrap()
    }

    pub fn try_boot(&self) -> Result<Publisher, Error> {
        let (reports, boot) = (Arc::clone(&self.reports), self.boots.replace(self.boots.get() + 1));
        let config = self.config.clone().on_outcome(move |message| {
            reports.lock().unwrap().push(Report { boot, number: message.tag(), outcome: message.outcome() });
        });
        let Self { simulation, capacity, .. } = self;
        match &self.medium {
            Medium::Bytes(flash) => simulation.boot_publisher(config, *capacity, flash.storage()),
            Medium::Words(flash) => simulation.boot_publisher(config, *capacity, flash.storage()),
            Medium::WideWords(flash) => simulation.boot_publisher(config, *capacity, flash.storage()),
            Medium::Disk(disk) => simulation.boot_publisher(config, *capacity, disk.clone()),
        }
    }

    /// The chip of a device that [`Self::flash`] has made.
    pub fn chip(&self) -> &Flash<8> {
        let Medium::Words(flash) = &self.medium else { panic!("another medium") };
        flash
    }

    pub fn file(&self) -> &Disk {
        let Medium::Disk(disk) = &self.medium else { panic!("another medium") };
        disk
    }

    /// A wait that is stuck fails its test after two simulated hours.
    #[track_caller]
    pub fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        self.simulation.run_for(120 * MINUTE, future).expect("the wait has not ended")
    }

    /// Publishes these messages to `exchange`, with the routing key of the one queue.
    #[track_caller]
    pub fn publish_to(&self, publisher: &Publisher, exchange: &str, numbers: Range<u64>) {
        self.wait(async {
            for number in numbers {
                publisher.publish(exchange, QUEUE, Message::new(&body(number)).tag(number)).await.unwrap();
            }
        });
    }

    /// Publishes these messages to the queue, and waits until they are durable.
    #[track_caller]
    pub fn store(&self, publisher: &Publisher, numbers: Range<u64>) {
        self.publish_to(publisher, "", numbers);
        self.wait(publisher.sync(MINUTE)).unwrap();
    }

    /// Brings the network up, and waits until all is confirmed.
    #[track_caller]
    pub fn drain(&self, publisher: &Publisher) {
        self.simulation.go_online();
        self.wait(publisher.flush(60 * MINUTE)).unwrap();
        assert_eq!((status(publisher).records, publisher.pool_usage().used), (0, 0));
    }

    /// The numbers of the messages in `queue`, in its order.
    pub fn numbers_in(&self, queue: &str) -> Vec<u64> {
        self.broker.bodies(queue).iter().map(|body| body.parse().unwrap()).collect()
    }

    #[track_caller]
    pub fn assert_queued(&self, numbers: impl IntoIterator<Item = u64>) {
        assert_eq!(self.numbers_in(QUEUE), Vec::from_iter(numbers));
    }

    pub fn reports(&self) -> Vec<Report> {
        self.reports.lock().unwrap().clone()
    }

    /// The messages that have had this outcome, in the order of their outcomes.
    pub fn numbers_with(&self, outcome: Outcome) -> Vec<u64> {
        self.reports().iter().filter(|report| report.outcome == outcome).map(|report| report.number).collect()
    }
}

pub fn body(number: u64) -> String {
    format!("{number:040}")
}

pub fn status(publisher: &Publisher) -> Status {
    publisher.spool_status().unwrap()
}

impl Drop for Device {
    fn drop(&mut self) {
        let second_writes = match &self.medium {
            Medium::Bytes(flash) => flash.second_writes(),
            Medium::Words(flash) => flash.second_writes(),
            Medium::WideWords(flash) => flash.second_writes(),
            Medium::Disk(_) => 0,
        };
        if !thread::panicking() {
            assert_eq!((self.broker.seen().violations, second_writes), (vec![], 0));
        }
    }
}
