//! An in-memory Kafka cluster with a virtual clock and injected faults, for testing code that uses batchling.
//!
//! A [`Cluster`] models the brokers. A [`Simulation`] runs real producers against it in virtual time, with no threads
//! or sockets, so a plain `#[test]` is quick, repeatable and independent of others:
//!
//! ```
//! # use batchling::{Config, Record};
//! # use batchling_testkit::{Cluster, Simulation};
//! # use std::time::Duration;
//! let cluster = Cluster::new(3).with_topic("readings", 1);
//! let simulation = Simulation::new(&cluster);
//! let producer = simulation.producer(Config::new(Cluster::BOOTSTRAP));
//! simulation.go_offline();
//! producer.topic("readings")?.try_send(Record::new("21.5"))?;
//! simulation.advance(Duration::from_secs(3600));
//! assert!(cluster.records("readings").is_empty());
//! simulation.go_online();
//! simulation.block_on(producer.flush(Duration::from_secs(30)))?;
//! assert_eq!(cluster.values("readings"), ["21.5"]);
//! # Ok::<(), batchling::Error>(())
//! ```
//!
//! [`Cluster::listen`] serves the same model on loopback in real time, for `batchling-std` or any other client.

#![forbid(unsafe_code)]

#[cfg(feature = "amqp")]
pub mod amqp;
mod api;
mod cluster;
mod loopback;
mod server;
mod simulation;

pub use cluster::{Batch, Cluster, Fault, Foreign, Request, StoredRecord, UnknownProducer};
pub use kafka_protocol::{ResponseError, messages::ApiKey, records::Compression};
pub use loopback::Listener;
pub use server::{Next, Refusal, Server, Session};
pub use simulation::{Clock, Outage, Simulation, Stats};
#[cfg(feature = "spool")]
pub use simulation::{Disk, Flash};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning, so that a failed test shows its own panic and not one from a destructor.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
