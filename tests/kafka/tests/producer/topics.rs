//! Topics that are missing, grow, go and come back.

use std::time::Duration;

use batchling_kafka::{Kafka, PATIENCE, java, shared, wait_for};
use batchling_std::{Cause, Delivery, Error, ErrorCode, Record, Topic};

use crate::{config, connect, values};

const UNKNOWN: Cause = Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);

fn deliver(topic: &Topic, record: Record<'_>) -> Result<Delivery, Error> {
    topic.send_tracked(record)?.wait_within(PATIENCE)
}

fn is_kept_for_an_unknown_topic(error: Error) -> bool {
    matches!(error, Error::Kept(trouble) if trouble.cause() == UNKNOWN)
}

/// A producer that does not have topics made for it.
fn connect_to_existing(kafka: &Kafka, topic: &str) -> Topic {
    connect(config(kafka).auto_create_topics(false).unknown_topic_timeout(Duration::from_secs(2)), topic)
}

#[test]
fn a_cluster_that_makes_topics_on_first_use_does_so() {
    let kafka = shared();
    let name = kafka.new_topic(1, &[]) + "-new";
    assert_eq!(deliver(&connect(config(&kafka), &name), Record::new("first")).unwrap().offset, Some(0));
}

#[test]
fn a_mistyped_topic_holds_up_its_records_and_no_others() {
    let kafka = shared();
    let name = kafka.new_topic(1, &[]);
    let healthy = connect_to_existing(&kafka, &name);
    let mistyped = healthy.producer().topic(&format!("{name}-typo")).unwrap();
    let mut doomed = mistyped.send_tracked(Record::new("lost")).unwrap();
    deliver(&healthy, Record::new("during")).unwrap();
    assert!(doomed.wait_within(PATIENCE).is_err_and(is_kept_for_an_unknown_topic));
    assert_eq!(mistyped.partitions(PATIENCE), Err(Error::Unavailable(UNKNOWN)));
    deliver(&healthy, Record::new("after")).unwrap();
    assert_eq!(healthy.producer().close(Duration::ZERO).unwrap_err().failures().not_written, 1);
    assert_eq!(values(&kafka, &name), ["during", "after"]);
}

#[test]
fn added_partitions_are_found_when_metadata_ages_or_a_record_names_one() {
    let kafka = shared();
    let name = kafka.new_topic(2, &[]);
    let ageing = connect(config(&kafka).metadata_max_age(Duration::from_millis(200)), &name);
    let naming = connect(config(&kafka), &name);
    deliver(&ageing, Record::null()).unwrap();
    deliver(&naming, Record::null()).unwrap();
    kafka.grow_topic(&name, 5);

    assert_eq!(naming.send(Record::null().partition(4)), Err(Error::NoSuchPartition { partition: 4, count: 2 }));
    assert_eq!(wait_for("the partition", || deliver(&naming, Record::null().partition(4)).ok()).partition, 4);
    wait_for("round-robin to reach it", || (deliver(&ageing, Record::null()).unwrap().partition == 4).then_some(()));
    let keys = Vec::from_iter((0..30).map(|key| vec![key]));
    let landed = keys.iter().map(|key| deliver(&ageing, Record::null().key(key)).unwrap().partition);
    assert_eq!(Vec::from_iter(landed), java::partitions(&keys, 5));
}

#[test]
fn a_deleted_topic_keeps_its_records_until_it_is_made_again() {
    let kafka = shared();
    let name = kafka.new_topic(1, &[]);
    let topic = connect_to_existing(&kafka, &name);
    let healthy = topic.producer().topic(&kafka.new_topic(1, &[])).unwrap();
    deliver(&topic, Record::new("old")).unwrap();
    kafka.delete_topic(&name);
    // A leader can take a record for a moment after its metadata has dropped the topic.
    let mut kept = wait_for("a refusal", || {
        let mut receipt = topic.send_tracked(Record::new("kept")).unwrap();
        let error = receipt.wait_within(PATIENCE).err()?;
        assert!(is_kept_for_an_unknown_topic(error), "{error}");
        Some(receipt)
    });
    deliver(&healthy, Record::null()).unwrap();

    kafka.create_topic(&name, 1, &[]);
    assert_eq!(wait_for("the record to arrive", || kept.wait_within(PATIENCE).ok()).offset, Some(0));
    deliver(&topic, Record::new("new")).unwrap();
    assert_eq!(values(&kafka, &name), ["kept", "new"]);
}

#[test]
fn a_topic_that_is_made_again_with_fewer_partitions_takes_every_record() {
    let kafka = shared();
    let name = kafka.new_topic(6, &[]);
    let topic = connect(config(&kafka), &name);
    let send = |value: &str| Vec::from_iter((0..60).map(|_| topic.send_tracked(Record::new(value)).unwrap()));
    send("old");
    topic.producer().flush(PATIENCE).unwrap();
    kafka.delete_topic(&name);
    kafka.create_topic(&name, 2, &[]);

    // These are routed before the producer can know, so some are for partitions that are gone.
    let outcomes = Vec::from_iter(send("unawares").iter_mut().map(|receipt| receipt.wait_within(PATIENCE)));
    assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
    send("later").iter_mut().for_each(|receipt| assert!(receipt.wait_within(PATIENCE).unwrap().partition < 2));
    let stored = values(&kafka, &name);
    let count = |value: &str| stored.iter().filter(|stored| *stored == value).count();
    assert_eq!([count("old"), count("unawares"), count("later")], [0, 60, 60]);
}
