//! The publisher against real RabbitMQ. Tests that break nothing share one node, and use queues of their own.

mod cli;
mod delivery;
mod errors;
mod firmware;
mod outages;
mod spool;

use std::sync::LazyLock;

use batchling_kafka::PATIENCE;
use batchling_rabbitmq::RabbitMq;
use batchling_security::Authority;
use batchling_std::amqp::{Declaration, Message, Publisher, Reason};
use batchling_std::{Cause, Error};

static CA: LazyLock<Authority> = LazyLock::new(|| Authority::new("root"));

static NODE: LazyLock<RabbitMq> = LazyLock::new(|| {
    let identity = CA.issue();
    RabbitMq::start_with_tls(&CA.pem, &identity.chain, &identity.key)
});

/// A publisher on the shared node, which has declared this queue.
fn publisher_with(queue: &str) -> Publisher {
    let publisher = Publisher::connect(NODE.url()).unwrap().within(PATIENCE);
    publisher.declare(Declaration::queue(queue)).unwrap();
    publisher
}

fn outcome_of(publisher: &Publisher, exchange: &str, key: &str, message: Message<'_>) -> Result<(), Error> {
    publisher.publish_tracked(exchange, key, message)?.wait_within(PATIENCE)
}

/// The cause and the topic of a wait that a refusal has ended.
#[track_caller]
fn kept(result: Result<(), Error>) -> (Cause, Option<String>) {
    match result {
        Err(Error::Kept(trouble)) => (trouble.cause(), trouble.topic().map(String::from)),
        other => panic!("{other:?}"),
    }
}

fn not_written(reason: Reason) -> Result<(), Error> {
    Err(Error::NotWritten(Cause::Amqp(reason)))
}
