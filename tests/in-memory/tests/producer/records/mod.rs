//! What can happen to a record on its way: serializers, interceptors, compression, and the counts of it all.

mod compression;
mod interceptors;
mod metrics;
mod schema;
mod typed;

use std::time::Duration;

use batchling::{Capacity, Config, Memory, Producer};
use batchling_testkit::{Cluster, Simulation};

const PATIENCE: Duration = Duration::from_secs(120);
const DEVICE: Capacity = Memory::<16, 8>::CAPACITY;
const HOST: Capacity = Capacity::host(1 << 20);

fn config() -> Config {
    Config::new(Cluster::BOOTSTRAP)
}

/// One broker with the one-partition topic `t`, and a producer for it.
fn start(config: Config, capacity: Capacity) -> (Cluster, Simulation, Producer) {
    let cluster = Cluster::new(1).with_topic("t", 1);
    let sim = Simulation::new(&cluster);
    let producer = sim.producer_with(config, capacity);
    (cluster, sim, producer)
}

fn values(cluster: &Cluster) -> Vec<Vec<u8>> {
    cluster.records("t").into_iter().map(|record| record.value.unwrap()).collect()
}
