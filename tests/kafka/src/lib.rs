//! Real Apache Kafka for tests: on loopback, on free ports, with its data in a scratch folder.
//!
//! [`shared`] gives the three brokers that `tests/run` keeps for tests that break nothing. A test
//! that needs faults or settings of its own starts a [`Cluster`]. Everything here panics when it
//! fails, and needs the environment that `tests/run` sets up.
//!
//! ```no_run
//! let kafka = batchling_kafka::shared();
//! let topic = kafka.new_topic(6, &[("max.message.bytes", "10000")]);
//! // Send to `topic` at `kafka.bootstrap()`, then:
//! for record in kafka.read_back(&topic) {
//!     println!("{record:?}");
//! }
//! ```

mod admin;
mod cluster;
pub mod java;
mod kafka;
mod kcat;
mod node;
mod old;
mod pipe;
mod port;
#[cfg(feature = "security")]
pub mod product;
mod proxy;
#[cfg(feature = "qemu")]
pub mod qemu;
mod record;
pub mod serializers;
mod settings;
mod uplink;

use std::time::{Duration, Instant};

pub use cluster::Cluster;
pub use kafka::{Kafka, shared};
pub use node::Node;
pub use old::OldKafka;
pub use port::Port;
pub use proxy::Proxy;
pub use record::{Content, Stored, StoredBatch};
pub use settings::{Listener, Settings};

/// How long a test waits for something that must happen. It is long, for the sake of busy machines.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// Polls until `attempt` gives a value, and panics if that takes longer than [`PATIENCE`].
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Chooses between the short form of a test and the form that `BATCHLING_FULL_SIZE` asks for.
pub fn short_or_full<T>(short: T, full: T) -> T {
    if std::env::var_os("BATCHLING_FULL_SIZE").is_some() { full } else { short }
}

fn from_tests_run(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set: run this through `tests/run`"))
}
