use std::time::Duration;

use batchling::Timestamp;
use batchling_kafka::shared;
use batchling_std::consumer::{Position, Subscription, topics_matching};
use batchling_std::{Config, Error};

use crate::*;

fn next(consumer: &mut Consumer) -> String {
    text(consumer.next_within(PATIENCE).unwrap().unwrap())
}

#[test]
fn times_watermarks_and_chosen_commits_agree_with_librdkafka() {
    let kafka = shared();
    let (topic, values) = (kafka.new_topic(1, &[("retention.ms", "-1")]), numbered("value", 10));
    let time = |index: u64| Timestamp::from_unix_secs(1_700_000_000 + index);
    let producer = Producer::connect(kafka.bootstrap()).unwrap();
    for (index, value) in (0..).zip(&values) {
        producer.topic(&topic).unwrap().send(Record::new(value).timestamp(time(index))).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    let subscription = Subscription::new(&topic).commit_as(&topic).commit_interval(Duration::MAX);
    let mut consumer = Consumer::new(&producer, subscription.start_at(Position::Time(time(6)))).unwrap();
    assert_eq!(next(&mut consumer), values[6]);
    assert_eq!((consumer.position(&topic, 0), consumer.lag(&topic, 0, PATIENCE)), (Ok(Some(7)), Ok(3)));
    assert_eq!(consumer.watermarks(&topic, 0, PATIENCE), Ok(0..10));
    assert_eq!(consumer.watermarks(&topic, 1, PATIENCE), Err(Error::NoSuchPartition { partition: 1, count: 1 }));
    assert_eq!([3, 10].map(|index| consumer.offset_at(&topic, 0, time(index), PATIENCE)), [Ok(Some(3)), Ok(None)]);
    let query = format!("{topic}:0:{}", time(3).as_unix_millis());
    assert!(Program::start(kafka.kcat().args(["-Q", "-t", &query])).finish().concat().ends_with("offset 3"));

    consumer.pause(&topic, 0).unwrap();
    assert!(matches!(consumer.next_within(Duration::from_millis(300)), Err(Error::TimedOut(_))));
    consumer.resume(&topic, 0).unwrap();
    assert_eq!(next(&mut consumer), values[7]);
    consumer.seek(&topic, 0, Position::Time(time(99))).unwrap();
    assert_eq!(consumer.lag(&topic, 0, PATIENCE), Ok(0));

    assert_eq!(consumer.committed(&topic, 0, PATIENCE), Ok(None));
    consumer.commit_offsets(&[(&topic, 0, 8)], PATIENCE).unwrap();
    assert_eq!(consumer.committed(&topic, 0, PATIENCE), Ok(Some(8)));
    consumer.close(PATIENCE).unwrap();
    let group = format!("group.id={topic}");
    let rest =
        Program::start(kafka.kcat().args(["-C", "-e", "-q", "-t", &topic, "-o", "stored", "-X", &group])).finish();
    assert_eq!(rest, values[8..]);
}

#[test]
fn a_member_with_a_pattern_reads_a_topic_that_appears_later() {
    let kafka = shared();
    let first = kafka.new_topic(1, &[]);
    write_to(&kafka, &first, 0, "first");
    let config = Config::new(kafka.bootstrap()).metadata_max_age(Duration::from_secs(1));
    let subscription = topics_matching(&format!("{first}(-later)?")).unwrap().group(&first);
    let mut consumer = Consumer::new(&Producer::builder(config).connect().unwrap(), subscription).unwrap();
    assert_eq!(next(&mut consumer), "first");
    consumer.commit(PATIENCE).unwrap();
    for topic in [format!("{first}-other"), format!("{first}-later")] {
        kafka.create_topic(&topic, 1, &[]);
        write_to(&kafka, &topic, 0, &topic);
    }
    assert_eq!(next(&mut consumer), format!("{first}-later"));
    assert_eq!(consumer.assignment().len(), 2);
    consumer.close(PATIENCE).unwrap();
}
