//! The calls that a Kafka producer and a RabbitMQ publisher both have.

use std::time::Duration;

use batchling_std::amqp::Publisher;
use batchling_std::spool::Status;
use batchling_std::{Error, LinkState, PoolUsage, Producer, Trouble};

/// The client that a command sends with.
///
/// Its calls drop their errors, because the outcome callback has already counted each failure in the tally.
#[derive(Clone, Copy)]
pub enum Client<'a> {
    Kafka(&'a Producer),
    RabbitMq(&'a Publisher),
}

impl Client<'_> {
    /// Sends the records that linger, and waits up to `limit` for their outcomes. Gives whether all have one.
    pub fn flush(self, limit: Duration) -> bool {
        let flushed = match self {
            Self::Kafka(producer) => producer.flush(limit),
            Self::RabbitMq(publisher) => publisher.flush(limit),
        };
        matches!(flushed, Ok(()) | Err(Error::Undelivered(_)))
    }

    /// Waits up to `limit` for the records to be durable in the spool. Gives whether they are.
    pub fn sync(self, limit: Duration) -> bool {
        let synced = match self {
            Self::Kafka(producer) => producer.sync(limit),
            Self::RabbitMq(publisher) => publisher.sync(limit),
        };
        synced.is_ok()
    }

    pub fn spool_status(self) -> Option<Status> {
        match self {
            Self::Kafka(producer) => producer.spool_status(),
            Self::RabbitMq(publisher) => publisher.spool_status(),
        }
    }

    /// Closes within `limit`, which fails the records that still wait and are not stored. Gives what kept them waiting.
    pub fn close(self, limit: Duration) -> Option<String> {
        let trouble = match self {
            Self::Kafka(producer) => producer.close(limit).err()?.trouble(),
            Self::RabbitMq(publisher) => publisher.close(limit).err()?.trouble(),
        };
        trouble.map(|trouble| trouble.to_string())
    }

    /// What keeps records from being delivered.
    pub fn trouble(self) -> Option<Trouble> {
        match self {
            Self::Kafka(producer) => producer.trouble(),
            Self::RabbitMq(publisher) => publisher.trouble(),
        }
    }

    pub fn is_connected(self) -> bool {
        let state = match self {
            Self::Kafka(producer) => producer.link_state(),
            Self::RabbitMq(publisher) => publisher.link_state(),
        };
        state == LinkState::Connected
    }

    pub fn pool_usage(self) -> PoolUsage {
        match self {
            Self::Kafka(producer) => producer.pool_usage(),
            Self::RabbitMq(publisher) => publisher.pool_usage(),
        }
    }
}
