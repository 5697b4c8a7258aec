//! A producer on the heap forgets a topic that has no handle and no record.

use batchling::{Capacity, Cause, Config, Error, ErrorCode, Record, Size, Topic};
use batchling_testkit::{Cluster, Fault, Simulation};

use crate::rig::*;

const FORBIDDEN: Cause = Cause::Broker(ErrorCode::TOPIC_AUTHORIZATION_FAILED);

/// The topics `a` and `b`, and a producer with room for one of them. The rig's own topic has the other place.
fn rig(config: Config) -> Rig {
    let cluster = cluster(2, 1).with_topic("a", 2).with_topic("b", 2);
    Rig::sized(cluster, config, Capacity { topics: 2, ..GATEWAY })
}

/// Lets the runner run first, since it may be the runner that forgets a topic.
fn open(rig: &Rig, name: &str) -> Result<Topic, Error> {
    rig.pass(ms(1));
    rig.producer.topic(name)
}

/// Sends through a handle that is dropped at once.
#[track_caller]
fn send(rig: &Rig, topic: &str, value: &str) {
    open(rig, topic).unwrap().try_send(Record::new(value).partition(0)).unwrap();
}

#[track_caller]
fn assert_no_room_for(rig: &Rig, name: &str) {
    assert_eq!(open(rig, name).unwrap_err(), Error::TooSmall { size: Size::Topics, needed: 3 });
}

#[test]
fn more_names_than_the_limit_are_opened_one_after_another() {
    let rig = Rig::new(cluster(1, 1), defaults());
    for number in 0..GATEWAY.topics + 1000 {
        rig.producer.topic(&number.to_string()).unwrap();
        if number % 100 == 0 {
            rig.pass(ms(1));
        }
    }
    rig.deliver("after");
}

#[test]
fn each_record_reaches_its_own_topic_while_names_share_one_place() {
    let (rig, names) = (rig(defaults()), numbered(30, 2));
    for (name, partitions) in names.iter().zip([5, 1, 3].into_iter().cycle()) {
        rig.cluster.create_topic(name, partitions);
        let topic = open(&rig, name).unwrap();
        (0..partitions).for_each(|_| topic.try_send(Record::new(name)).unwrap());
        rig.flush().unwrap();
    }
    for name in &names {
        let partitions = rig.cluster.partitions(name).unwrap();
        assert_eq!(rig.cluster.values(name), vec![name.clone(); partitions as usize]);
        assert!(rig.cluster.records(name).iter().map(|record| record.partition).eq(0..partitions));
    }
}

/// Each batch has one record, so a partition that restarts at sequence 0 under its old epoch sees a duplicate.
#[test]
fn a_forgotten_topic_that_is_used_again_keeps_its_order_and_loses_nothing() {
    // The second run passes the last epoch, 32,767.
    for first_epoch in [0, i16::MAX - 3] {
        let (rig, values) = (rig(defaults()), numbered(8, 1));
        rig.cluster.set_first_epoch(first_epoch);
        for value in &values {
            for topic in ["a", "b"] {
                send(&rig, topic, value);
                rig.send(value);
                rig.flush().unwrap();
            }
        }
        assert_eq!([rig.cluster.values("a"), rig.cluster.values("b")], [&values[..]; 2]);
        assert_eq!(rig.values().len(), 2 * values.len());
        assert!(rig.cluster.batches().iter().all(|batch| batch.appended));
    }
}

#[test]
fn a_topic_is_kept_while_any_handle_is_left() {
    let rig = rig(defaults());
    let copies: [&dyn Fn(&Topic) -> Topic; 3] =
        [&Topic::clone, &|topic| topic.within(secs(1)), &|topic| topic.producer().topic("a").unwrap()];
    for copy in copies {
        let kept = copy(&open(&rig, "a").unwrap());
        rig.pass(HOUR);
        assert_no_room_for(&rig, "b");
        kept.try_send(Record::new("kept")).unwrap();
        rig.flush().unwrap();
        drop(kept);
        open(&rig, "b").unwrap();
    }
    assert_eq!(rig.cluster.values("a"), ["kept"; 3]);
}

#[test]
fn a_receipt_keeps_its_outcome_after_its_topic_is_forgotten() {
    let rig = rig(defaults());
    let receipt = open(&rig, "a").unwrap().try_send_tracked(Record::new("tracked").partition(1)).unwrap();
    rig.flush().unwrap();
    send(&rig, "b", "other");
    assert_eq!(rig.simulation.block_on(receipt).unwrap().partition, 1);
}

#[test]
fn a_topic_is_kept_while_a_record_waits_or_is_in_doubt() {
    let rig = rig(defaults());
    rig.simulation.go_offline();
    send(&rig, "a", "once");
    rig.pass(secs(60));
    assert_no_room_for(&rig, "b");

    rig.cluster.inject(Fault::hang().after_append());
    rig.simulation.go_online();
    rig.pass_until(|| !rig.cluster.values("a").is_empty());
    assert_no_room_for(&rig, "b");
    rig.flush().unwrap();
    open(&rig, "b").unwrap();
    assert_eq!(rig.cluster.values("a"), ["once"]);
}

#[test]
fn a_failure_names_its_topic_after_that_is_forgotten() {
    let rig = rig(defaults().discard_refused(true));
    rig.cluster.deny_describes("a");
    send(&rig, "a", "refused");
    rig.pass(secs(1));
    // The refusal of `a` must not pass to the topic that takes its place.
    send(&rig, "b", "allowed");
    let Err(Error::Undelivered(failures)) = rig.flush() else { panic!("the failure was not reported") };
    assert_eq!((failures.topic(), failures.not_written, failures.cause), (Some("a"), 1, FORBIDDEN));
    assert_eq!(rig.cluster.values("b"), ["allowed"]);
}

#[test]
fn a_refusal_and_a_close_name_the_topic_that_took_a_forgotten_place() {
    let rig = rig(defaults());
    send(&rig, "a", "delivered");
    rig.flush().unwrap();
    rig.cluster.deny_writes("b");
    send(&rig, "b", "refused");
    let Err(Error::Kept(trouble)) = rig.flush() else { panic!("the refusal was not reported") };
    assert_eq!((trouble.topic(), trouble.cause()), (Some("b"), FORBIDDEN));

    let undelivered = rig.simulation.block_on(rig.producer.close(secs(1))).unwrap_err();
    rig.pass(secs(1));
    assert_eq!(undelivered.failures().topic(), Some("b"));
    assert_eq!(Vec::from_iter(undelivered.batches().map(|batch| (batch.topic(), batch.count()))), [("b", 1)]);
}

#[test]
fn records_that_a_close_hands_back_keep_their_topic() {
    let rig = rig(defaults());
    rig.simulation.go_offline();
    send(&rig, "a", "left");
    // The close goes on without its future, and leaves its report for the next call.
    assert!(rig.simulation.run_for(ms(1), rig.producer.close(secs(1))).is_none());
    rig.pass(secs(5));
    assert_eq!(open(&rig, "b").unwrap_err(), Error::Closed);
    let undelivered = rig.simulation.block_on(rig.producer.close(secs(1))).unwrap_err();
    assert_eq!(Vec::from_iter(undelivered.batches().map(|batch| batch.topic())), ["a"]);
}

#[test]
fn the_outcome_callback_names_each_topic() {
    let (sender, named) = std::sync::mpsc::channel();
    let cluster = Cluster::new(1).with_topic("a", 1).with_topic("b", 1);
    let simulation = Simulation::new(&cluster);
    let config = defaults().on_outcome(move |settled| sender.send(settled.topic().to_owned()).unwrap());
    let producer = simulation.producer_with(config, Capacity { topics: 2, ..GATEWAY });
    let _takes_the_other_place = producer.topic("idle").unwrap();
    for name in ["a", "b", "a"] {
        producer.topic(name).unwrap().try_send(Record::null()).unwrap();
        simulation.advance(secs(1));
    }
    assert_eq!(Vec::from_iter(named.try_iter()), ["a", "b", "a"]);
}
