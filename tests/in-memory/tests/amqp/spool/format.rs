//! What is stored must stay readable.

use std::time::Duration;

use batchling::amqp::{Declaration, Header, Message, Outcome, Value};
use batchling::spool::Failure;
use batchling::{Error, Record, Timestamp};
use batchling_testkit::Cluster;

use super::device::*;
use crate::{MINUTE, QUEUE, SECOND};

/// 16 KiB of flash with 8-byte words, as [`fill`] left it.
/// It must never be made anew: a new format gets an image of its own.
const VERSION_1: &[u8] = include_bytes!("version-1.bin");

/// Leaves a lane for a refused exchange, a message behind it that is settled, and a backlog of every kind of entry.
fn fill(device: &Device) {
    let publisher = device.boot();
    device.publish_to(&publisher, "late", 0..1);
    device.store(&publisher, 1..2);
    device.simulation.advance(5 * SECOND);
    device.simulation.go_offline();
    let arguments = [Header::new("x-queue-type", "quorum")];
    for declaration in [
        Declaration::exchange("sensors", "topic"),
        Declaration::queue("all").arguments(&arguments),
        Declaration::binding("all", "sensors", "floor.3"),
    ] {
        assert!(device.wait(publisher.within(SECOND).declare(declaration)).is_err());
    }
    let time = Timestamp::from_unix_secs(1_800_000_000);
    let values = [
        Value::Text("text"),
        Value::Texts(&["a", "b"]),
        Value::Bytes(&[1, 2]),
        Value::Int(-3),
        Value::Long(4),
        Value::Double(0.5),
        Value::Bool(true),
        Value::Timestamp(time),
    ];
    let headers = Vec::from_iter(
        ["a", "b", "c", "d", "e", "f", "g", "h"].into_iter().zip(values).map(|it| Header::new(it.0, it.1)),
    );
    let full = Message::new("2").headers(&headers).priority(5).expiration(MINUTE).timestamp(time);
    let full = full.correlation_id("c").reply_to("r").message_id("m").kind("k").user_id("guest").app_id("a");
    for message in
        [full.tag(0x0102_0304_0506_0708), Message::new(b"3").content_type("").mandatory(false).persistent(false).tag(3)]
    {
        device.wait(publisher.publish("sensors", "floor.3", message)).unwrap();
    }
    device.wait(publisher.close(Duration::ZERO)).unwrap();
}

#[test]
fn an_image_of_the_first_format_drains_as_a_new_one_does() {
    let [old, new] = [(); 2].map(|()| Device::flash(16 * KIB));
    fill(&new);
    old.chip().set_image(VERSION_1);
    for device in [&old, &new] {
        device.broker.bind(QUEUE, "late", QUEUE);
        let publisher = device.boot();
        assert_eq!(status(&publisher).records, 6);
        device.drain(&publisher);
        assert_eq!(status(&publisher).damage, 0);
    }
    old.assert_queued([0]);
    let outcomes = Vec::from_iter(old.reports().into_iter().map(|report| (report.number, report.outcome)));
    let expected = [(0, true), (0x0102_0304_0506_0708, false), (3, false)];
    assert_eq!(outcomes, expected.map(|(tag, may_repeat)| (tag, Outcome::Confirmed { may_repeat })));
    assert_eq!(old.numbers_in("all"), [2, 3]);
    assert_eq!(old.broker.messages("all"), new.broker.messages("all"));
}

#[test]
fn each_protocol_refuses_the_spool_of_the_other_and_leaves_it_alone() {
    let [kafka, amqp] = [(); 2].map(|()| Device::flash(64 * KIB).offline());
    let boot_producer = |device: &Device| {
        device.simulation.boot(batchling::Config::new(Cluster::BOOTSTRAP), SMALL, device.chip().storage())
    };
    let producer = boot_producer(&kafka).unwrap();
    producer.topic("readings").unwrap().try_send(Record::new("7")).unwrap();
    kafka.wait(producer.sync(MINUTE)).unwrap();
    amqp.store(&amqp.boot(), 0..1);

    let images = || [&kafka, &amqp].map(|device| device.chip().image());
    let before = images();
    assert_eq!(kafka.try_boot().unwrap_err(), Error::Spool(Failure::OtherProtocol));
    assert_eq!(boot_producer(&amqp).unwrap_err(), Error::Spool(Failure::OtherProtocol));
    assert!(images() == before);
}
