//! A wait that times out says why, and keeps its records.

use std::net::TcpListener;
use std::time::Duration;

use batchling_std::{Cause, Error, ErrorCode, Record, Topic, Trouble};

use crate::support::{ClosedPort, PATIENCE, wait_until};
use crate::{BRIEF, Broker, builder, numbers, topic};

/// Fills the pool, and checks that each kind of wait then times out with this cause.
#[track_caller]
fn assert_every_wait_names(topic: &Topic, cause: Cause) -> Trouble {
    let mut receipt = topic.send_tracked(Record::new("")).unwrap();
    wait_until("the cause is known", || topic.producer().trouble().is_some_and(|trouble| trouble.cause() == cause));
    while topic.try_send(Record::new("")).is_ok() {}
    let errors = [
        topic.within(BRIEF).send(Record::new(&[0; 1000])).unwrap_err(),
        topic.producer().flush(BRIEF).unwrap_err(),
        receipt.wait_within(BRIEF).unwrap_err(),
    ];
    for error in errors {
        assert!(matches!(error, Error::TimedOut(Some(trouble)) if trouble.cause() == cause), "{error}");
        assert!(error.to_string().ends_with(&cause.to_string()), "{error}");
    }
    let trouble = topic.producer().close(BRIEF).unwrap_err().trouble().unwrap();
    assert_eq!(trouble.cause(), cause);
    trouble
}

#[test]
fn a_refused_connection() {
    let port = ClosedPort::new();
    let topic = topic(builder(port.address()));
    let trouble = assert_every_wait_names(&topic, Cause::Refused);
    assert!(trouble.to_string().starts_with(&port.address()), "{trouble}");
}

#[test]
fn a_name_that_is_not_resolved() {
    // DNS has no empty labels, so the resolver refuses this without asking any server.
    let topic = topic(builder("kafka..invalid:9092".into()));
    let trouble = assert_every_wait_names(&topic, Cause::NameNotResolved);
    assert_eq!(trouble.address(), Some(("kafka..invalid", 9092)));
}

#[test]
fn an_unknown_topic() {
    let broker = Broker::start();
    let producer = broker.builder().configure(|config| config.unknown_topic_timeout(Duration::MAX)).connect().unwrap();
    let unknown = Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_every_wait_names(&producer.topic("raedings").unwrap(), unknown);
}

#[test]
fn a_peer_that_never_answers() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let builder = builder(silent.local_addr().unwrap().to_string());
    let topic = topic(builder.configure(|config| config.connect_timeout(10 * BRIEF)));
    assert_every_wait_names(&topic, Cause::NoGreeting);
}

#[test]
fn an_advertised_address_that_is_refused() {
    let (broker, port) = (Broker::start(), ClosedPort::new());
    broker.cluster.advertise(1, &port.address());
    let trouble = assert_every_wait_names(&topic(broker.builder()), Cause::Refused);
    assert!(trouble.to_string().starts_with(&format!("{} (the address that the broker advertises)", port.address())));
}

#[test]
fn a_dead_address_in_the_list_does_not_hide_a_live_one() {
    let (broker, port) = (Broker::start(), ClosedPort::new());
    let live = broker.listener.bootstrap().replace("127.0.0.1", "localhost");
    let topic = topic(builder(format!("{}, kafka..invalid, {live}", port.address())));
    topic.send_tracked(Record::new("0")).unwrap().wait_within(PATIENCE).unwrap();
    wait_until("the trouble is over", || topic.producer().trouble().is_none());
}

#[test]
fn records_outlive_the_waits_for_them() {
    let broker = Broker::stopped();
    let topic = topic(broker.builder());
    let mut receipt = topic.send_tracked(Record::new("0")).unwrap();
    for limit in [Duration::ZERO, BRIEF] {
        assert!(matches!(topic.partitions(limit), Err(Error::TimedOut(_))));
        assert!(matches!(topic.producer().flush(limit), Err(Error::TimedOut(_))));
        assert!(matches!(receipt.wait_within(limit), Err(Error::TimedOut(_))));
    }
    broker.cluster.start_broker(1);
    assert_eq!(receipt.wait_within(Duration::MAX).unwrap().offset, Some(0));
    topic.producer().close(Duration::MAX).unwrap();
    assert_eq!(broker.values(), numbers(1));
}
