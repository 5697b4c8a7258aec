//! The calls that a Kafka producer and a RabbitMQ publisher both have.

use std::time::Duration;

use batchling_std::amqp::Publisher;
use batchling_std::{LinkState, PoolUsage, Producer, Trouble};

/// The client that a command sends with.
///
/// Its calls drop their errors, because the outcome callback has already counted each failure in the tally.
#[derive(Clone, Copy)]
pub enum Client<'a> {
    Kafka(&'a Producer),
    RabbitMq(&'a Publisher),
}

impl Client<'_> {
    /// Sends the records that linger, and waits up to `limit` for their outcomes.
    pub fn flush(self, limit: Duration) {
        _ = match self {
            Self::Kafka(producer) => producer.flush(limit),
            Self::RabbitMq(publisher) => publisher.flush(limit),
        };
    }

    /// Closes at once, which fails the records that still wait. Gives what kept them waiting.
    pub fn close(self) -> Option<String> {
        let trouble = match self {
            Self::Kafka(producer) => producer.close(Duration::ZERO).err()?.trouble(),
            Self::RabbitMq(publisher) => publisher.close(Duration::ZERO).err()?.trouble(),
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
