//! Storing, draining and closing.

use batchling::{Cause, Error, Limit, Outcome, Record, spool::Failure};

use crate::rig::*;

#[test]
fn records_are_delivered_once_while_the_link_is_up() {
    for rig in Rig::both(|| cluster(3, 6)) {
        let producer = rig.boot();
        rig.send(&producer, 0..300);
        rig.drain(&producer);
        rig.assert_delivered_once(0..300);
        assert_eq!(rig.numbers_with(|_| true), Vec::from_iter(0..300));
        assert_eq!(producer.pool_usage().used, 0);
    }
}

#[test]
fn a_backlog_far_larger_than_the_pool_outlives_the_power() {
    for rig in Rig::both(|| cluster(3, 6)).map(Rig::offline) {
        rig.store(&rig.boot(), 0..1000);
        rig.store(&rig.boot(), 1000..2000);
        let producer = rig.boot();
        assert_eq!(status(&producer).records, 2000);
        rig.drain(&producer);
        rig.drain(&rig.boot());
        rig.assert_delivered_once(0..2000);
        assert_eq!(rig.numbers_with(|outcome| matches!(outcome, Outcome::Delivered(it) if it.may_repeat)), [0; 0]);
    }
}

#[test]
fn a_record_is_durable_within_the_interval_without_a_sync() {
    for rig in Rig::both(|| cluster(1, 1)).map(Rig::offline) {
        let rig = rig.with(|config| config.sync_interval(secs(5)));
        rig.send(&rig.boot(), 0..1);
        rig.simulation.advance(secs(4));
        assert_eq!(status(&rig.boot()).records, 0);
        rig.send(&rig.boot(), 1..2);
        rig.simulation.advance(secs(5) + secs(1) / 10);
        rig.drain(&rig.boot());
        rig.assert_delivered_once(1..2);
    }
}

#[test]
fn a_close_stores_what_is_left_and_counts_it() {
    for rig in Rig::both(|| cluster(1, 1)).map(Rig::offline) {
        let producer = rig.boot();
        rig.send(&producer, 0..50);
        let receipt = rig.wait(producer.topic(TOPIC).unwrap().send_tracked(Record::new(&value(50)))).unwrap();
        rig.wait(producer.close(secs(0))).unwrap();
        assert_eq!(status(&producer).records, 51);
        assert_eq!(rig.wait(receipt), Err(Error::Unknown(Cause::Spool(Failure::LeftStored))));
        assert_eq!(rig.wait(producer.flush(secs(1))), Err(Error::Closed));
        assert_eq!(rig.numbers_with(|_| true), [0; 0]);
        rig.drain(&rig.boot());
        rig.assert_delivered_once(0..51);
    }
}

#[test]
fn a_flush_still_waits_for_the_broker() {
    for rig in Rig::both(|| cluster(1, 1)).map(Rig::offline) {
        rig.store(&rig.boot(), 0..3);
        assert!(matches!(rig.wait(rig.boot().flush(secs(60))), Err(Error::TimedOut(Some(_)))));
    }
}

#[test]
fn receipts_follow_their_records_through_the_spool() {
    let rig = Rig::disk(cluster(3, 3), 2048 * KIB).offline();
    let producer = rig.boot();
    let topic = producer.topic(TOPIC).unwrap();
    let receipts = Vec::from_iter((0..2000).map(|n| rig.wait(topic.send_tracked(Record::new(&value(n)))).unwrap()));
    rig.drain(&producer);
    let records = rig.cluster.records(TOPIC);
    for (number, receipt) in receipts.into_iter().enumerate() {
        let delivery = rig.wait(receipt).unwrap();
        let place = (delivery.partition as i32, delivery.offset.unwrap() as i64);
        let record = records.iter().find(|record| (record.partition, record.offset) == place).unwrap();
        assert_eq!(record.value.as_deref(), Some(value(number).as_bytes()));
    }
}

#[test]
fn the_largest_record_that_is_accepted_is_delivered() {
    for rig in Rig::both(|| cluster(1, 1)).map(Rig::offline) {
        let topic = rig.boot().topic(TOPIC).unwrap();
        let Err(Error::TooLarge { size, limit, of: Limit::Spool }) = topic.try_send(Record::new(&[0; 60_000])) else {
            panic!("the record was not refused")
        };
        let largest = format!("{:01$}", 7, limit - (size - 60_000));
        for _ in 0..3 {
            rig.wait(topic.send(Record::new(&largest))).unwrap();
        }
        rig.wait(topic.producer().sync(secs(5))).unwrap();
        rig.drain(&rig.boot());
        assert_eq!(rig.cluster.values(TOPIC), [&*largest; 3]);
    }
}
