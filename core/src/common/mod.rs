//! What the Kafka producer and the RabbitMQ publisher share. Nothing here uses either of them.

pub(crate) mod admission;
pub(crate) mod backoff;
pub(crate) mod bootstrap;
pub(crate) mod capacity;
pub(crate) mod codec;
mod crc32c;
#[cfg(feature = "defmt")]
mod defmt_format;
pub(crate) mod enqueue;
pub(crate) mod errors;
pub(crate) mod gated;
pub(crate) mod heap;
pub(crate) mod ledger;
pub(crate) mod lifecycle;
pub(crate) mod link;
pub(crate) mod linked;
pub(crate) mod logging;
pub(crate) mod outage_log;
pub(crate) mod peer;
pub(crate) mod platform;
pub(crate) mod pool;
pub(crate) mod reconnect;
pub(crate) mod socket_memory;
pub(crate) mod spool;
pub mod stacks;
pub(crate) mod storage;
pub(crate) mod time;
#[cfg(all(feature = "tls", heap))]
pub(crate) mod tls;
pub(crate) mod troubles;
pub(crate) mod tuning;
pub(crate) mod typed;
pub(crate) mod unwind;
pub(crate) mod wake;
