//! The Kafka producer, and the consumers that share its runner.

pub(crate) mod accumulator;
pub(crate) mod client;
pub(crate) mod compression;
pub(crate) mod config;
#[cfg(feature = "consumer")]
pub mod consumer;
pub(crate) mod interceptor;
pub(crate) mod memory;
#[cfg(all(feature = "metadata", heap))]
pub(crate) mod metadata_queries;
pub(crate) mod metrics;
pub mod partitioner;
pub(crate) mod producer;
pub(crate) mod record;
#[cfg(feature = "consumer")]
pub(crate) mod request_manager;
pub(crate) mod runner;
#[cfg(feature = "sasl")]
pub(crate) mod sasl;
pub(crate) mod sender;
pub(crate) mod settled;
pub(crate) mod shared;
pub(crate) mod wire;
