//! batchling's Kafka producer on a host. This crate adds TCP, timers and a thread to the `no_std` core, whose records,
//! settings, errors and outcomes it re-exports.
//!
//! ```
//! use batchling_std::{Producer, Record};
//! use std::time::Duration;
//!
//! # let cluster = batchling_testkit::Cluster::new(1).with_topic("readings", 1).listen()?;
//! # let address = cluster.bootstrap();
//! let producer = Producer::connect(address)?;
//! let readings = producer.topic("readings")?;
//!
//! // Waits for room in the pool, but not for the broker.
//! readings.send(Record::new("21.5").key("sensor-7"))?;
//!
//! // Waits for this record's acknowledgement.
//! let delivery = readings.send_tracked(Record::new("21.6").key("sensor-7"))?.wait()?;
//! assert_eq!(delivery.offset, Some(1));
//!
//! // Fails unless every record was delivered.
//! producer.close(Duration::from_secs(30))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Each call that blocks has a twin that ends in `_async`. Those futures are `Send`, run on any executor, and never
//! block its thread. Logs go to the [`log`] crate.
#![deny(unsafe_code)]

mod addresses;
#[cfg(feature = "admin")]
pub mod admin;
#[cfg(feature = "amqp")]
pub mod amqp;
mod builder;
#[cfg(feature = "compression")]
mod compression;
#[cfg(feature = "consumer")]
pub mod consumer;
mod host;
#[cfg(any(feature = "oidc", feature = "registry"))]
mod http;
#[cfg(feature = "json")]
mod json;
mod lock;
mod logging;
#[cfg(feature = "metadata")]
mod metadata;
mod network;
mod producer;
#[cfg(feature = "properties")]
mod properties;
mod reactor;
mod receipt;
#[cfg(feature = "registry")]
pub mod registry;
#[cfg(feature = "sasl")]
pub mod sasl;
mod settings;
#[doc(hidden)]
pub mod simulator;
#[cfg(feature = "spool")]
pub mod spool;
mod tcp;
#[cfg(feature = "tls")]
mod tls;
mod topic;
#[cfg(feature = "transactions")]
mod transaction;

pub use batchling::{
    Acks, Bytes, Cause, Config, Delivery, Error, ErrorCode, Failures, Header, Limit, LinkState, Outcome, PoolUsage,
    Profile, Record, Settled, SettledRecord, Size, Timestamp, TlsFailure, TransactionFailure, Trouble, Undelivered,
    WhenFull, partitioner, schema,
};
#[cfg(feature = "metadata")]
pub use batchling::{BrokerMetadata, Metadata, TopicMetadata};
#[cfg(feature = "interceptors")]
pub use batchling::{Intercepted, Interceptor};
pub use batchling::{Mechanisms, Sasl, SaslFailure};
#[cfg(feature = "metrics")]
pub use batchling::{Metrics, TopicMetrics, Volume};
#[cfg(feature = "typed")]
pub use batchling::{Output, Serialize};
pub use builder::Builder;
#[cfg(feature = "compression")]
pub use compression::Compression;
#[cfg(feature = "json")]
pub use json::Json;
pub use producer::Producer;
#[cfg(feature = "properties")]
pub use properties::{Properties, PropertyError};
pub use receipt::Receipt;
#[cfg(feature = "tls")]
pub use tls::Tls;
pub use topic::Topic;
#[cfg(feature = "transactions")]
pub use transaction::Transaction;
