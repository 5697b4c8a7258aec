//! A RabbitMQ publisher (AMQP 0-9-1) on the producer's pool, outcomes and link loop. It never allocates while it
//! publishes. On a host, use it through `batchling_std::amqp`.
//!
//! [`new`] splits one static [`Memory`](struct@Memory) into a [`Publisher`], which any task or interrupt may share, and
//! a [`Runner`], which one task drives over a [`Transport`](crate::Transport):
//!
//! ```no_run
//! use batchling::amqp::{self, Config, Declaration, Memory, Message};
//! use batchling::{Error, Platform, Transport};
//! use core::time::Duration;
//! use embassy_futures::join::join;
//! use static_cell::ConstStaticCell;
//!
//! // A pool of 16 pages (4 KiB).
//! static MEMORY: ConstStaticCell<Memory!(pages: 16)> = ConstStaticCell::new(Memory::new());
//!
//! async fn report(platform: &'static impl Platform, socket: impl Transport) -> Result<(), Error> {
//!     let config = Config::new("rabbit.example:5672").credentials("sensor-7", "secret");
//!     let (publisher, mut runner) = amqp::new(config, MEMORY.take(), platform)?;
//!     let application = async {
//!         publisher.declare(Declaration::queue("readings")).await?;
//!         publisher.publish("", "readings", Message::new("21.5")).await?;
//!         Ok(publisher.close(Duration::from_secs(30)).await?)
//!     };
//!     join(runner.run(socket), application).await.1
//! }
//! ```
//!
//! Messages are persistent, mandatory and confirmed. Each that is accepted gets exactly one [`Outcome`]: learn it from
//! [`Config::on_outcome_static`], from a [`Receipt`], or in sum from [`Publisher::flush`]. Delivery is *at least once*:
//! after a lost connection, unconfirmed messages go again. A refused login, exchange or queue keeps its messages, and
//! ends the waits for them with [`Error::Kept`](crate::Error::Kept).

mod config;
mod declaration;
mod destination;
mod entry;
mod handle;
mod header;
#[cfg(heap)]
mod heap;
mod last_reply;
mod memory;
mod message;
mod outcome;
mod protocol;
mod runner;
mod shared;
#[cfg(feature = "spool")]
mod spool;
mod wire;

pub use crate::common::errors::Reason;
pub use config::Config;
pub use declaration::Declaration;
pub use handle::{Publisher, Receipt, Transaction, Undelivered};
pub use header::{Header, Value};
#[cfg(heap)]
pub use heap::with_heap;
pub use memory::{Memory, new};
pub use message::{Body, Message};
pub use outcome::{Outcome, Settled};
pub use runner::Runner;

impl From<Reason> for crate::Cause {
    fn from(reason: Reason) -> Self {
        Self::Amqp(reason)
    }
}
