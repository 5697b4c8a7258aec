//! The Kafka producer, and the consumers that share its runner.

pub(crate) mod accumulator;
#[cfg(all(feature = "admin", heap))]
pub mod admin;
pub(crate) mod client;
pub(crate) mod compression;
pub(crate) mod config;
#[cfg(feature = "consumer")]
pub mod consumer;
pub(crate) mod context;
pub(crate) mod interceptor;
pub(crate) mod memory;
pub(crate) mod metrics;
pub mod partitioner;
pub(crate) mod producer;
pub(crate) mod profile;
pub(crate) mod protocol;
pub(crate) mod provisioning;
#[cfg(all(feature = "metadata", heap))]
pub(crate) mod query;
pub(crate) mod record;
pub(crate) mod request_manager;
pub(crate) mod runner;
pub(crate) mod sasl;
pub mod schema;
pub(crate) mod sender;
pub(crate) mod settled;
pub(crate) mod shared;
#[cfg(feature = "spool")]
mod spool;
pub(crate) mod topic_registry;
pub(crate) mod transaction_offsets;
#[cfg_attr(not(feature = "transactions"), path = "no_transaction_state.rs")]
pub(crate) mod transaction_state;
pub(crate) mod wire;
