//! The chores in virtual time, through lost replies and other faults. `tests/run kafka-cli` tries them on real Kafka.

mod groups;
mod replay;
mod topics;

use std::time::Duration;

use batchling_std::admin::{Admin, AdminError};
use batchling_std::{Config, Producer};
use batchling_testkit::{ApiKey, Cluster, Fault, Foreign, ResponseError, Simulation};

const LIMIT: Duration = Duration::from_secs(120);

/// Three brokers with the topic `t`, whose two partitions hold ten records and four.
struct Site {
    admin: Admin,
    producer: Producer,
    simulation: Simulation,
    cluster: Cluster,
}

impl Site {
    fn new() -> Self {
        let cluster = Cluster::new(3).with_topic("t", 2);
        cluster.append("t", 0, Foreign::of(["old"; 10]));
        cluster.append("t", 1, Foreign::of(["old"; 4]));
        let simulation = Simulation::new(&cluster);
        let producer = simulation.connect(Producer::builder(Config::new(Cluster::BOOTSTRAP))).unwrap();
        Self { admin: Admin::new(&producer), producer, simulation, cluster }
    }

    fn count(&self, api: ApiKey) -> usize {
        self.cluster.requests().iter().filter(|request| request.api == api).count()
    }

    /// Has `fault` strike the request that follows the trial of a create or a grow.
    fn inject_after_trial(&self, api: ApiKey, fault: Fault) {
        self.cluster.inject(Fault::delay(Duration::from_millis(1)).on(api));
        self.cluster.inject(fault.on(api));
    }

    /// Runs `act` as soon as a broker has taken up this many requests of `api`.
    fn after(&self, count: usize, api: ApiKey, act: impl FnOnce(&Cluster) + 'static) {
        let (cluster, clock) = (self.cluster.clone(), self.simulation.clock());
        self.simulation.spawn(async move {
            while cluster.requests().iter().filter(|request| request.api == api).count() < count {
                clock.sleep(Duration::from_millis(5)).await;
            }
            act(&cluster);
        });
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        assert!(std::thread::panicking() || self.cluster.violations().is_empty(), "{:?}", self.cluster.violations());
    }
}
