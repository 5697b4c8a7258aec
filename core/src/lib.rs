//! A Kafka producer for everything from a microcontroller to a server.
//!
//! This crate is the `no_std` core: it batches, routes and encodes records in a fixed pool, and never allocates while
//! it sends. On a host, use it through `batchling-std`, which adds TCP, timers and a thread.
//!
//! [`new`] splits one static [`Memory`] into a [`Producer`], which any task or interrupt may share, and a [`Runner`],
//! which one task drives over a [`Transport`]:
//!
//! ```no_run
//! use batchling::{Config, Error, Memory, Platform, Record, Transport};
//! use core::time::Duration;
//! use embassy_futures::join::join;
//! use static_cell::ConstStaticCell;
//!
//! // A pool of 16 pages (4 KiB), and room for 8 partitions.
//! static MEMORY: ConstStaticCell<Memory<16, 8>> = ConstStaticCell::new(Memory::new());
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

#[cfg(any(heap, test))]
extern crate alloc;

mod accumulator;
#[cfg(feature = "amqp")]
pub mod amqp;
mod backoff;
mod cause;
mod cluster;
#[cfg(feature = "compression")]
mod compression;
mod config;
#[cfg(feature = "consumer")]
pub mod consumer;
mod error;
mod error_code;
#[cfg(feature = "consumer")]
mod guest;
mod handle;
#[cfg(feature = "interceptors")]
mod interceptor;
mod ledger;
mod link;
mod linked;
mod logging;
mod memory;
#[cfg(feature = "metrics")]
mod metrics;
mod outage_log;
mod outcome;
pub mod partitioner;
mod platform;
mod pool;
mod producer;
mod record;
mod runner;
#[cfg(feature = "sasl")]
mod sasl;
mod settled;
mod shared;
pub mod stacks;
mod storage;
#[cfg(all(feature = "metadata", heap))]
mod survey;
mod time;
#[cfg(all(feature = "tls", heap))]
mod tls;
mod trouble;
mod troubles;
#[cfg(feature = "typed")]
mod typed;
#[cfg(any(feature = "log", feature = "sasl", feature = "compression"))]
mod unwind;
mod wire;

pub use cause::{Cause, Size};
#[cfg(feature = "compression")]
pub use compression::Codec;
#[cfg(feature = "lz4")]
pub use compression::Lz4;
pub use config::{Acks, Config, WhenFull};
pub use error::{Error, Limit};
pub use error_code::ErrorCode;
pub use handle::{Producer, Receipt, Topic, Undelivered};
#[cfg(feature = "interceptors")]
pub use interceptor::{Intercepted, Interceptor};
pub use link::{Stream, TakeTurns, Transport, WriteChunks};
#[cfg(heap)]
pub use memory::with_heap;
pub use memory::{Capacity, Memory, new};
#[cfg(feature = "metrics")]
pub use metrics::{Metrics, Volume};
pub use outcome::{Delivery, Failures, Outcome};
pub use platform::Platform;
pub use pool::{Bytes, PoolUsage};
pub use record::{Header, Record};
pub use runner::Runner;
#[cfg(feature = "sasl")]
pub use sasl::{Mechanisms, Sasl, SaslFailure, TokenRequest};
pub use settled::{Settled, SettledRecord};
pub use storage::Text;
#[cfg(all(feature = "metadata", heap))]
pub use survey::{BrokerMetadata, Metadata, TopicMetadata};
pub use time::{Instant, Timestamp};
#[cfg(all(feature = "tls", heap))]
pub use tls::TlsFailure;
pub use trouble::{LinkState, Trouble};
#[cfg(feature = "typed")]
pub use typed::{Output, Serialize};
