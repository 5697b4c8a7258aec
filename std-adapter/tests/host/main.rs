//! The producer as a host program meets it: over TCP, in real time, from threads and executors.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod addresses;
mod callbacks;
mod ending;
mod executors;
mod panics;
mod refusals;
mod scale;
mod simulated;
#[cfg(all(unix, feature = "spool"))]
mod spool;
#[path = "../support/mod.rs"]
mod support;
mod timeouts;

use std::time::Duration;

use batchling_std::{Builder, Config, Producer, Topic};
use batchling_testkit::{Cluster, Listener};

const TOPIC: &str = "readings";
/// A limit that a test wants to see reached.
const BRIEF: Duration = Duration::from_millis(20);

/// One broker on loopback, with a topic of one partition.
struct Broker {
    cluster: Cluster,
    listener: Listener,
}

impl Broker {
    fn start() -> Self {
        let cluster = Cluster::new(1).with_topic(TOPIC, 1);
        Self { listener: cluster.listen().unwrap(), cluster }
    }

    fn stopped() -> Self {
        let broker = Self::start();
        broker.cluster.stop_broker(1);
        broker
    }

    fn builder(&self) -> Builder {
        builder(self.listener.bootstrap())
    }

    fn values(&self) -> Vec<String> {
        self.cluster.values(TOPIC)
    }
}

/// A small pool, quick retries, and a drop that outwaits a busy machine.
fn builder(address: String) -> Builder {
    let config = Config::new(address).retry_backoff(BRIEF, BRIEF).reconnect_backoff(BRIEF, BRIEF);
    Producer::builder(config).buffer_memory(16 << 10).flush_on_drop(support::PATIENCE)
}

fn topic(builder: Builder) -> Topic {
    builder.connect().unwrap().topic(TOPIC).unwrap()
}

fn numbers(count: usize) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}
