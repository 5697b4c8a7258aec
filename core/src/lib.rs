//! A Kafka producer for everything from a microcontroller to a server.
//!
//! This crate is the `no_std` core: it batches, routes and encodes records in a fixed pool, and never allocates while
//! it sends. On a host, use it through `batchling-std`, which adds TCP, timers and a thread.
//!
//! [`new`] splits one static [`Memory`](struct@Memory) into a [`Producer`], which any task or interrupt may share, and
//! a [`Runner`], which one task drives over a [`Transport`]:
//!
//! ```no_run
//! use batchling::{Config, Error, Memory, Platform, Record, Transport};
//! use core::time::Duration;
//! use embassy_futures::join::join;
//! use static_cell::ConstStaticCell;
//!
//! // A pool of 16 pages (4 KiB), and room for 8 partitions.
//! static MEMORY: ConstStaticCell<Memory!(pages: 16, partitions: 8)> = ConstStaticCell::new(Memory::new());
//!
//! async fn report(platform: &'static dyn Platform, socket: impl Transport) -> Result<(), Error> {
//!     let (producer, mut runner) = batchling::new(Config::new("kafka.example:9092"), MEMORY.take(), platform)?;
//!     let application = async {
//!         let readings = producer.topic("readings")?;
//!         readings.send(Record::new(b"21.5").key(b"sensor-7")).await?;
//!         Ok(producer.close(Duration::from_secs(30)).await?)
//!     };
//!     join(runner.run(socket), application).await.1
//! }
//! ```
//!
//! Every accepted record gets exactly one [`Outcome`]. Learn it from [`Config::on_outcome_static`], from a
//! [`Receipt`], or in sum from [`Producer::flush`].
#![no_std]
#![forbid(unsafe_code)]
// Code that only a feature calls is compiled in every build, and the linker drops it. So only a build with every
// feature can tell what is unused.
#![cfg_attr(not(all_features), allow(dead_code, unused_imports))]

#[cfg(any(heap, test))]
extern crate alloc;

#[cfg(feature = "amqp")]
pub mod amqp;
mod common;
mod kafka;

pub use common::capacity::Capacity;
pub use common::errors::{
    Cause, Delivery, Error, ErrorCode, Failures, Limit, LinkState, Outcome, Size, TlsFailure, TransactionFailure,
    Trouble,
};
#[cfg(feature = "sasl")]
pub use common::errors::{Mechanisms, SaslFailure};
pub use common::link::{Joined, Stream, TakeTurns, Transport, WriteChunks};
pub use common::platform::Platform;
pub use common::pool::{Bytes, PoolUsage};
#[cfg(feature = "spool")]
pub use common::spool::api as spool;
pub use common::stacks;
pub use common::storage::Text;
pub use common::time::{Instant, Timestamp};
#[cfg(feature = "typed")]
pub use common::typed::{Output, Serialize};
#[cfg(all(feature = "admin", heap))]
pub use kafka::admin;
#[cfg(feature = "compression")]
pub use kafka::compression::Codec;
#[cfg(feature = "lz4")]
pub use kafka::compression::lz4::Lz4;
pub use kafka::config::{Acks, Config, WhenFull};
#[cfg(feature = "consumer")]
pub use kafka::consumer;
#[cfg(feature = "interceptors")]
pub use kafka::interceptor::{Intercepted, Interceptor};
#[cfg(heap)]
pub use kafka::memory::with_heap;
pub use kafka::memory::{Memory, new};
#[cfg(feature = "metrics")]
pub use kafka::metrics::{Metrics, TopicMetrics, Volume};
pub use kafka::partitioner;
#[cfg(feature = "transactions")]
pub use kafka::producer::transaction::Transaction;
pub use kafka::producer::{Producer, Receipt, Topic, Undelivered};
#[cfg(feature = "provisioning")]
pub use kafka::profile::Profile;
#[cfg(all(feature = "metadata", heap))]
pub use kafka::query::{BrokerMetadata, Metadata, TopicMetadata};
pub use kafka::record::{Header, Record};
pub use kafka::runner::Runner;
#[cfg(feature = "sasl")]
pub use kafka::sasl::{Sasl, TokenRequest};
pub use kafka::schema;
pub use kafka::settled::{Settled, SettledRecord};
