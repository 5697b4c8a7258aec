//! A topic, a partition or a broker that fails holds up no other, and loses nothing.

use batchling::{Cause, Error, ErrorCode, Memory, Outcome, Record, partitioner};
use batchling_testkit::{ApiKey, Fault, Outage, ResponseError};

use crate::rig::*;

const OTHER: &str = "alarms";

fn two_topics() -> [Rig; 2] {
    Rig::both(|| cluster(2, 6).with_topic(OTHER, 2)).map(Rig::offline)
}

#[test]
fn a_refused_topic_keeps_its_records_and_lets_the_other_pass() {
    let refusals: [fn(&Rig); 3] = [
        |rig| rig.cluster.deny_writes(TOPIC),
        |rig| rig.cluster.deny_describes(TOPIC),
        |rig| rig.cluster.delete_topic(TOPIC),
    ];
    for refuse in refusals {
        for rig in two_topics() {
            let producer = rig.boot();
            for round in 0..3 {
                rig.send(&producer, 200 * round..200 * (round + 1));
                rig.send_to(&producer, OTHER, 1000 + 20 * round..1000 + 20 * (round + 1));
            }
            let mut receipt = rig.wait(producer.topic(TOPIC).unwrap().send_tracked(Record::new(&value(600)))).unwrap();
            refuse(&rig);
            rig.simulation.go_online();
            let flushed = rig.wait(producer.flush(HOUR));
            assert!(matches!(flushed, Err(Error::Kept(refusal)) if refusal.topic() == Some(TOPIC)), "{flushed:?}");
            assert!(matches!(rig.wait(receipt.within(HOUR)), Err(Error::Kept(_))));
            assert_eq!(rig.delivered_to(OTHER), Vec::from_iter(1000..1060));
            rig.wait(producer.close(secs(0))).unwrap();

            rig.cluster.allow(TOPIC);
            if rig.cluster.partitions(TOPIC).is_none() {
                rig.cluster.create_topic(TOPIC, 6);
            }
            rig.drain(&rig.boot());
            rig.assert_delivered_once(0..601);
            assert_eq!(rig.delivered_to(OTHER), Vec::from_iter(1000..1060));
        }
    }
}

#[test]
fn a_broker_that_is_down_holds_up_only_its_partitions() {
    for rig in Rig::both(|| cluster(2, 7)).map(Rig::offline) {
        rig.store(&rig.boot(), 0..2000);
        rig.cluster.stop_broker(2);
        rig.simulation.go_online();
        let producer = rig.boot();
        rig.simulation.advance(secs(300));
        let early = rig.cluster.records(TOPIC).len();
        rig.cluster.start_broker(2);
        rig.drain(&producer);
        rig.assert_delivered_once(0..2000);
        let records = rig.cluster.records(TOPIC);
        let of_others = records.iter().filter(|record| rig.cluster.leader(TOPIC, record.partition) != Some(2)).count();
        assert!(of_others < 2000 && early == of_others, "{early} of {of_others}");
    }
}

#[test]
fn a_refusal_of_the_whole_cluster_never_discards_stored_records() {
    for rig in two_topics() {
        let rig = rig.with(|config| config.discard_refused(true));
        rig.store(&rig.boot(), 0..500);
        rig.cluster.inject(Fault::error(ResponseError::ClusterAuthorizationFailed).on(ApiKey::InitProducerId).always());
        rig.simulation.go_online();
        assert!(matches!(rig.wait(rig.boot().flush(HOUR)), Err(Error::Kept(_))));
        rig.cluster.clear_faults();
        rig.drain(&rig.boot());
        rig.assert_delivered_once(0..500);
    }
}

#[test]
fn a_refused_topic_is_discarded_if_that_is_asked_for() {
    for rig in two_topics() {
        let rig = rig.with(|config| config.discard_refused(true));
        rig.store(&rig.boot(), 0..300);
        rig.cluster.deny_describes(TOPIC);
        rig.simulation.go_online();
        let producer = rig.boot();
        assert!(matches!(rig.wait(producer.flush(HOUR)), Err(Error::Undelivered(it)) if it.not_written == 300));
        assert_eq!(status(&producer).records, 0);
    }
}

#[test]
fn a_record_that_the_broker_will_not_take_fails_alone() {
    for rig in two_topics() {
        rig.cluster.set_compacted(TOPIC, true);
        let producer = rig.boot();
        let topic = producer.topic(TOPIC).unwrap();
        rig.send(&producer, 0..50);
        rig.wait(topic.send(Record::new(&value(1000)))).unwrap();
        rig.wait(topic.send(Record::new(&value(1001)).partition(9))).unwrap();
        rig.store(&producer, 50..100);
        rig.simulation.go_online();
        assert!(matches!(rig.wait(rig.boot().flush(HOUR)), Err(Error::Undelivered(it)) if it.not_written == 2));
        rig.assert_delivered_once(0..100);
        let failed_with = |code| rig.numbers_with(|outcome| outcome == Outcome::NotWritten(Cause::Broker(code)));
        assert_eq!(failed_with(ErrorCode::INVALID_RECORD), [1000]);
        assert_eq!(failed_with(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION), [1001]);
    }
}

/// Each key of the rig must be on the partition that a producer without a spool gives it.
#[track_caller]
fn assert_routed_by_key(rig: &Rig, numbers: std::ops::Range<usize>) {
    let partitions = rig.cluster.partitions(TOPIC).unwrap() as u32;
    for record in
        rig.cluster.records(TOPIC).iter().filter(|it| numbers.contains(&number_in(it.value.as_ref().unwrap())))
    {
        let route = partitioner::murmur2(&Record::new("").key(&record.key.as_ref().unwrap()[..]));
        assert!(
            matches!(route, partitioner::Route::Hash(hash) if hash % partitions == record.partition as u32),
            "{partitions} {record:?} {:?}",
            rig.capacity.pages
        );
    }
}

#[test]
fn a_device_drains_to_far_more_partitions_than_it_has_slots() {
    let mut rig = Rig::flash(cluster(3, 1000), 256 * KIB).offline();
    rig.capacity = Memory::<16, 2>::CAPACITY;
    rig.store(&rig.boot(), 0..30);
    rig.drain(&rig.boot());
    rig.assert_delivered_once(0..30);
    assert_routed_by_key(&rig, 0..30);
}

#[test]
fn stored_records_follow_a_topic_that_grows_or_is_made_anew() {
    for partitions in [9, 2] {
        for rig in Rig::both(|| cluster(1, 4)) {
            let producer = rig.boot();
            rig.send(&producer, 0..20);
            rig.drain(&producer);
            rig.simulation.set_outage_everywhere(Outage::Refused);
            rig.simulation.cut_connections();
            rig.store(&producer, 20..1500);
            rig.cluster.recreate_topic(TOPIC, partitions);
            // Records that have been routed before a topic grows keep their partitions, as they do without a spool.
            rig.drain(&if partitions > 4 { rig.boot() } else { producer });
            let repeats = rig.assert_repeats_are_flagged(20..1500);
            assert!(repeats == 0 || partitions < 4);
            assert_routed_by_key(&rig, 1000..1500);
        }
    }
}

#[test]
fn keyless_records_go_round_the_partitions_that_have_a_leader() {
    let rig = Rig::disk(cluster(1, 4), 2048 * KIB);
    rig.cluster.set_leader(TOPIC, 2, None);
    let producer = rig.boot();
    let topic = producer.topic(TOPIC).unwrap();
    rig.wait(topic.partitions(HOUR)).unwrap();
    (0..30).for_each(|number| topic.try_send(Record::new(&value(number))).unwrap());
    rig.drain(&producer);
    let on = |partition| rig.cluster.records(TOPIC).iter().filter(|record| record.partition == partition).count();
    assert_eq!([0, 1, 2, 3].map(on), [10, 10, 0, 10]);
}

#[test]
fn batches_in_doubt_at_a_broker_that_is_down_make_room_and_are_not_repeated() {
    let rig = Rig::flash(cluster(2, 2), 256 * KIB);
    let producer = rig.boot();
    rig.send(&producer, 0..20);
    rig.drain(&producer);
    rig.cluster.inject(Fault::hang().after_append().on(ApiKey::Produce).broker(1).always());
    rig.store(&producer, 20..500);
    rig.simulation.advance(secs(2));
    rig.cluster.stop_broker(1);
    rig.cluster.clear_faults();
    rig.simulation.advance(secs(120));
    let of_second =
        || rig.cluster.records(TOPIC).iter().filter(|it| rig.cluster.leader(TOPIC, it.partition) == Some(2)).count();
    let early = of_second();
    rig.cluster.start_broker(1);
    rig.drain(&producer);
    rig.assert_delivered_once(0..500);
    assert_eq!(early, of_second());
}

#[test]
fn the_metrics_date_and_name_a_missing_topics_records_across_a_start() {
    for rig in Rig::both(|| cluster(1, 1)) {
        let producer = rig.boot();
        rig.send_to(&producer, OTHER, 0..5);
        rig.simulation.advance(secs(100));
        assert!((99_000..=101_000).contains(&producer.metrics().oldest_age_millis), "{:?}", producer.metrics());
        rig.wait(producer.close(secs(0))).unwrap();

        rig.simulation.advance(secs(100));
        let producer = rig.boot();
        rig.send(&producer, 5..10);
        rig.simulation.advance(secs(100));
        assert!((298_000..=302_000).contains(&producer.metrics().oldest_age_millis), "{:?}", producer.metrics());
        let refused = producer.topic_metrics().filter(|topic| topic.refusal.is_some());
        assert_eq!(Vec::from_iter(refused.map(|topic| topic.name().to_owned())), [OTHER]);

        rig.cluster.create_topic(OTHER, 1);
        rig.simulation.advance(secs(100));
        assert_eq!((rig.delivered_to(OTHER).len(), producer.metrics().oldest_age_millis), (5, 0));
    }
}
