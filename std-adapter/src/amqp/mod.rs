//! A RabbitMQ publisher (AMQP 0-9-1), with a pool and a thread of its own.
//!
//! ```
//! use batchling_std::amqp::{Declaration, Message, Publisher};
//! use std::time::Duration;
//!
//! # let broker = batchling_testkit::amqp::Broker::new().listen()?;
//! # let url = format!("amqp://{}", broker.bootstrap());
//! let publisher = Publisher::connect(url)?;
//! publisher.declare(Declaration::queue("readings"))?;
//!
//! // Waits for room in the pool, but not for the broker.
//! publisher.publish("", "readings", Message::new("21.5"))?;
//!
//! // Waits for this message's confirm.
//! publisher.publish_tracked("", "readings", Message::new("21.6"))?.wait()?;
//!
//! // Both or neither.
//! let transaction = publisher.begin()?;
//! transaction.publish("", "readings", Message::new("21.7"))?;
//! transaction.publish("", "readings", Message::new("21.8"))?;
//! transaction.commit()?;
//!
//! // Fails unless every message was confirmed.
//! publisher.close(Duration::from_secs(30))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Messages are persistent, mandatory and confirmed. Delivery is *at least once*: after a lost connection, unconfirmed
//! messages go again. Each call that blocks has a twin that ends in `_async`.

mod builder;
mod publisher;
mod receipt;
mod transaction;
mod url;

pub use batchling::amqp::{Body, Config, Declaration, Header, Message, Outcome, Reason, Settled, Undelivered, Value};
pub use builder::Builder;
pub use publisher::Publisher;
pub use receipt::Receipt;
pub use transaction::Transaction;
