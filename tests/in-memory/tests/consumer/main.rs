//! Consumers, groups, requests and listeners, on the test kit and in virtual time.

mod calls;
mod fetching;
mod flaws;
mod groups;
mod host;
mod listener;
mod offsets;
mod properties;
mod random;
mod reading;
mod requests;
mod seeds;

use std::time::Duration;

use batchling::consumer::{Consumer, ConsumerMemory, Received, Subscription};
use batchling::{Capacity, Config, Error, Memory, Producer};
use batchling_testkit::{ApiKey, Cluster, Simulation};
use seeds::{Watched, for_each_seed};

const MINUTE: Duration = Duration::from_secs(60);

/// One socket, with buffers of 256 bytes.
const DEVICE: Capacity = Memory::<16, 16, 4, 3, 4, 1, 256>::CAPACITY;

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn config() -> Config {
    Config::new(Cluster::BOOTSTRAP)
}

fn start(cluster: &Cluster) -> (Simulation, Producer) {
    let simulation = Simulation::new(cluster);
    let producer = simulation.producer(config());
    (simulation, producer)
}

fn leak<T>(memory: T) -> &'static mut T {
    Box::leak(Box::new(memory))
}

/// A consumer with 512 bytes for records, on a device.
fn on_device(simulation: &Simulation, subscription: Subscription) -> Consumer {
    let producer = simulation.producer_with(config(), DEVICE);
    Consumer::new(&producer, subscription, leak(ConsumerMemory::<512, 8, 2>::new())).unwrap()
}

fn text(record: Received<'_>) -> String {
    String::from_utf8_lossy(record.value().unwrap_or_default()).into_owned()
}

/// The next value, if one comes within a minute.
fn next(simulation: &Simulation, consumer: &mut Consumer) -> Result<Option<String>, Error> {
    match simulation.block_on(consumer.next_within(MINUTE)) {
        Err(Error::TimedOut(_)) => Ok(None),
        result => result.map(|record| record.map(text)),
    }
}

/// Every value until none has come for a minute.
fn drain(simulation: &Simulation, consumer: &mut Consumer) -> Vec<String> {
    std::iter::from_fn(|| next(simulation, consumer).unwrap()).collect()
}

fn sorted(mut values: Vec<String>) -> Vec<String> {
    values.sort();
    values
}

fn numbered(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{prefix}{number:04}")).collect()
}

fn requests(cluster: &Cluster, api: ApiKey) -> usize {
    cluster.requests().iter().filter(|request| request.api == api).count()
}
