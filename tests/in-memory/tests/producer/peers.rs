//! Peers that are not quite, or not at all, Kafka 4.

use crate::rig::*;
use batchling::{Cause, Error, Record};
use batchling_testkit::{ApiKey, Next, Refusal, Server, Session, Simulation};
use std::time::SystemTime;

/// Answers whatever it hears with the same bytes.
#[derive(Clone, Copy)]
pub struct Parrot(&'static [u8], Next);

pub const HTTP: Parrot = Parrot(b"HTTP/1.1 400 Bad Request\r\n\r\n", Next::Close);
pub const TLS: Parrot = Parrot(&[0x15, 3, 3, 0, 2, 2, 0x50], Next::Close);

impl Server for Parrot {
    fn accept(&self, _: &str) -> Result<Box<dyn Session>, Refusal> {
        Ok(Box::new(*self))
    }
}

impl Session for Parrot {
    fn serve(&mut self, _: SystemTime, input: &mut Vec<u8>, output: &mut Vec<u8>) -> Next {
        if std::mem::take(input).is_empty() {
            return Next::Input;
        }
        output.extend(self.0);
        self.1
    }
}

#[test]
fn a_peer_that_is_not_plaintext_kafka_is_called_what_it_is() {
    for (peer, cause) in [
        (HTTP, Cause::NotKafka),
        (TLS, Cause::ExpectsTls),
        (Parrot(b"SSH-2.0-OpenSSH_9.2\r\n", Next::Input), Cause::NotKafka),
        (Parrot(b"AMQP\0\0\x09\x01", Next::Close), Cause::NotKafka),
        (Parrot(&[0; 64], Next::Input), Cause::NotKafka),
        (Parrot(b"", Next::Close), Cause::NoGreeting),
        (Parrot(b"", Next::Input), Cause::NoGreeting),
    ] {
        let simulation = Simulation::new(&peer);
        let producer = simulation.producer(defaults());
        producer.topic(TOPIC).unwrap().try_send(Record::new("kept")).unwrap();
        let error = simulation.block_on(producer.flush(secs(30))).unwrap_err();
        assert!(matches!(error, Error::TimedOut(Some(trouble)) if trouble.cause() == cause), "{cause:?}: {error}");
        assert!(simulation.stats().connects < 50);
    }
}

#[test]
fn a_service_that_offers_only_old_versions_works_with_the_defaults() {
    for produce in [3, 4, 5, 7] {
        let rig = Rig::new(cluster(1, 2), defaults());
        rig.cluster.cap_version(ApiKey::ApiVersions, 2);
        rig.cluster.cap_version(ApiKey::Metadata, 5);
        rig.cluster.cap_version(ApiKey::Produce, produce);
        rig.send("a");
        rig.deliver("b");
        assert_eq!(rig.cluster.requests().last().unwrap().version, produce);
    }
}

#[test]
fn a_broker_that_is_too_old_is_called_so() {
    let rig = Rig::new(cluster(1, 1), defaults());
    rig.cluster.cap_version(ApiKey::Metadata, 4);
    rig.send("kept");
    assert_eq!(rig.obstacle(secs(10)), Cause::Unsupported);
}

#[test]
fn a_broker_without_producer_ids_is_used_only_with_idempotence_off() {
    let cluster = cluster(1, 1);
    cluster.cap_version(ApiKey::InitProducerId, -1);
    let rig = Rig::new(cluster.clone(), defaults());
    rig.send("kept");
    assert_eq!(rig.obstacle(secs(10)), Cause::NoIdempotence);
    Rig::new(cluster, defaults().idempotence(false)).deliver("sent");
}
