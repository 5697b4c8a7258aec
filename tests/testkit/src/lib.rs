//! An in-memory Kafka cluster for tests.

#![forbid(unsafe_code)]

mod api;
mod cluster;
mod loopback;
mod server;

pub use cluster::{Batch, Cluster, Fault, Request, StoredRecord, UnknownProducer};
pub use kafka_protocol::{ResponseError, messages::ApiKey, records::Compression};
pub use loopback::Listener;
pub use server::{Next, Refusal, Server, Session};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning, so that a failed test shows its own panic and not one from a destructor.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
