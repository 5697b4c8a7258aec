use std::time::Duration;

use batchling::consumer::{ConsumerMemory, Position, Subscription};
use batchling_kafka::shared;
use batchling_std::{Cause, Config, Error, ErrorCode};

use crate::*;

const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];

fn to_end(kafka: &Kafka, subscription: Subscription) -> Vec<String> {
    read_to_end(Consumer::connect(kafka.bootstrap(), subscription.stop_at_end()).unwrap())
}

#[test]
fn javas_committed_transactions_are_read_in_every_codec_and_its_aborted_ones_are_not() {
    let kafka = shared();
    let topic = kafka.new_topic(1, &[]);
    Program::java("Write", &kafka, &[&topic, "6000"]).finish();
    // A commit is acknowledged before its marker is written.
    kafka.wait_for_records(&topic, 60_010);
    assert_eq!(to_end(&kafka, Subscription::new(&topic)), CODECS.map(|codec| numbered(codec, 6000)).concat());
    assert_eq!(to_end(&kafka, Subscription::new(&topic).read_committed(false)).len(), 60_000);

    // Each batch is some 50 times this buffer.
    let (producer, memory) = (Producer::connect(kafka.bootstrap()).unwrap(), ConsumerMemory::<2048>::new());
    let mut small =
        batchling::consumer::Consumer::new(producer.core(), Subscription::new(&topic), Box::leak(memory.into()))
            .unwrap();
    for expected in numbered("none", 6000) {
        assert_eq!(futures_lite::future::block_on(small.next_within(PATIENCE)).unwrap().map(text), Some(expected));
    }
    let compressed = futures_lite::future::block_on(small.next_within(PATIENCE)).map(drop);
    assert!(matches!(compressed, Err(Error::Unreadable(it)) if it.offsets().end > 18_003), "{compressed:?}");
}

#[test]
fn librdkafkas_batches_are_read_in_every_codec() {
    let kafka = shared();
    let topic = kafka.new_topic(1, &[]);
    for codec in CODECS {
        let mut kcat = Program::start(kafka.kcat().args(["-P", "-t", &topic, "-z", codec]));
        kcat.child.stdin.take().unwrap().write_all(numbered(codec, 2000).join("\n").as_bytes()).unwrap();
        kcat.finish();
    }
    assert_eq!(to_end(&kafka, Subscription::new(&topic)), CODECS.map(|codec| numbered(codec, 2000)).concat());
}

#[test]
fn a_zstd_topic_is_read_from_any_offset_and_one_past_its_end_is_reported() {
    let kafka = shared();
    let (topic, values) = (kafka.new_topic(1, &[("compression.type", "zstd")]), numbered("value", 100));
    write(&kafka, &topic, &values);
    assert_eq!(to_end(&kafka, Subscription::new(&topic).start_at(Position::Offset(97))), values[97..]);
    assert_eq!(to_end(&kafka, Subscription::new(&topic).start_at(Position::Latest)), [""; 0]);
    let beyond = Subscription::new(&topic).start_at(Position::Offset(101)).stop_at_end();
    let mut consumer = Consumer::connect(kafka.bootstrap(), beyond).unwrap();
    assert_eq!(consumer.next_within(PATIENCE).err(), Some(Error::OutOfRange { partition: 0, offset: 101 }));
    assert_eq!(read_to_end(consumer), [""; 0]);
}

#[test]
fn a_mistyped_topic_is_an_error_and_is_not_created() {
    let kafka = shared();
    let known = kafka.new_topic(1, &[]);
    let (mistyped, written) = (format!("{known}-mistyped"), format!("{known}-written"));
    let config = Config::new(kafka.bootstrap().to_owned()).unknown_topic_timeout(Duration::from_secs(3));
    let producer = Producer::builder(config).connect().unwrap();
    let mut consumer = Consumer::new(&producer, Subscription::new(&mistyped).stop_at_end()).unwrap();
    let unknown = Error::Unavailable(Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    assert_eq!(consumer.next_within(PATIENCE).err(), Some(unknown));
    write_to(&kafka, &written, 0, "this broker creates topics");
    let listed = Program::start(kafka.kcat().args(["-L", "-m", "120"])).finish().concat();
    assert!(listed.contains(&known) && !listed.contains(&mistyped));
}
