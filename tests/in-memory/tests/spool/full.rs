//! A spool that has no room.

use batchling::spool::Failure;
use batchling::{Cause, Error, Outcome, Producer, Record, WhenFull};
use batchling_testkit::Disk;

use crate::rig::*;

fn small() -> [Rig; 2] {
    [Rig::flash(cluster(2, 2), 32 * KIB), Rig::disk(cluster(2, 2), 128 * KIB)].map(Rig::offline)
}

/// Stores records from `first` on until the spool is full, and gives the number after the last that is stored.
fn fill(rig: &Rig, producer: &Producer, first: usize) -> usize {
    let mut end = first;
    loop {
        rig.send(producer, end..end + 5);
        match rig.wait(producer.sync(secs(5))) {
            Ok(()) => end += 5,
            Err(Error::TimedOut(Some(trouble))) if trouble.cause() == Cause::Spool(Failure::Full) => return end,
            Err(error) => panic!("{error}"),
        }
    }
}

#[test]
fn senders_wait_until_it_has_drained_and_all_its_room_comes_back() {
    for rig in small() {
        let (producer, mut next) = (rig.boot(), 0);
        let mut counts = Vec::new();
        for _ in 0..4 {
            rig.simulation.go_offline();
            let end = fill(&rig, &producer, next);
            counts.push(end - next);
            let topic = producer.topic(TOPIC).unwrap().within(secs(5));
            next = (end + 5..).find(|&number| rig.wait(topic.send(Record::new(&value(number)))).is_err()).unwrap();
            rig.drain(&producer);
        }
        rig.assert_delivered_once(0..next);
        assert!(counts.iter().all(|&count| count * 4 >= counts[0] * 3), "{counts:?}");
    }
}

#[test]
fn it_drains_while_one_partition_holds_its_oldest_record() {
    for rig in small() {
        fill(&rig, &rig.boot(), 0);
        let end = status(&rig.boot()).records as usize;
        rig.cluster.set_leader(TOPIC, 0, None);
        rig.simulation.go_online();
        // Each start writes states, and nothing can be erased but the two spare segments.
        for _ in 0..100 {
            rig.boot();
            rig.simulation.advance(secs(1) / 20);
        }
        let producer = rig.boot();
        rig.simulation.advance(secs(60));
        let delivered = rig.cluster.records(TOPIC).len();
        let held = status(&producer).records as usize;
        rig.cluster.set_leader(TOPIC, 0, 1);
        rig.drain(&producer);
        rig.assert_delivered_once(0..end);
        assert!(rig.cluster.records(TOPIC).iter().filter(|record| record.partition == 1).count() == delivered);
        assert_eq!(delivered + held, end);
    }
}

#[test]
fn it_drains_through_a_thousand_starts() {
    let rig = Rig::flash(cluster(1, 1), 32 * KIB).offline();
    fill(&rig, &rig.boot(), 0);
    let end = status(&rig.boot()).records as usize;
    rig.simulation.go_online();
    for start in 0..1000 {
        rig.simulation.cut_power_after(1 + start % 6 + 6 * u64::from(start % 25 == 0));
        rig.boot();
        rig.simulation.advance(secs(1));
    }
    rig.simulation.cut_power_after(u64::MAX);
    assert!(rig.cluster.records(TOPIC).len() > end / 4);
    rig.drain(&rig.boot());
    rig.assert_delivered_once(0..end);
}

#[test]
fn the_oldest_records_are_dropped_and_reported_if_that_is_asked_for() {
    for rig in small() {
        let rig = rig.with(|config| config.when_full(WhenFull::DropOldest));
        let producer = rig.boot();
        (0..30).for_each(|round| rig.store(&producer, 100 * round..100 * (round + 1)));
        let dropped = rig.numbers_with(|outcome| outcome == Outcome::NotWritten(Cause::Dropped));
        assert!(dropped.len() > 1000 && dropped.len() < 2900, "{}", dropped.len());
        assert_eq!(dropped, Vec::from_iter(0..dropped.len()));
        assert!(
            matches!(rig.wait(producer.close(secs(0))), Err(left) if left.failures().not_written == dropped.len() as u64)
        );
        rig.drain(&rig.boot());
        rig.assert_delivered_once(dropped.len()..3000);
    }
}

#[test]
fn a_spool_that_fills_while_it_drains_goes_on_draining() {
    for seed in 0..12 {
        let capacity = batchling::Capacity::host(1 << 20);
        let rig = Rig::new(cluster(1, 1), capacity, seed, |simulation| medium(simulation, DISK, false, 128 * KIB));
        rig.simulation.set_latency(secs(seed % 4) / 1000);
        let producer = rig.boot();
        let topic = producer.topic(TOPIC).unwrap();
        for number in 0..200 {
            topic.try_send(Record::new(&format!("{:01$}", number, 900 + 20 * seed as usize))).unwrap();
            rig.simulation.advance(secs(seed / 4) / 4000);
        }
        rig.drain(&producer);
        rig.assert_delivered_once(0..200);
    }
}

#[test]
fn the_least_pool_and_the_largest_record_are_those_of_the_manual() {
    let mut rig = Rig::flash(cluster(1, 2), 64 * KIB);
    let producer = rig.boot();
    let topic = producer.topic(TOPIC).unwrap();
    assert!(matches!(topic.try_send(Record::new(&format!("{:0760}", 0))), Err(Error::TooLarge { .. })));
    topic.try_send(Record::new(&format!("{:0730}", 0))).unwrap();
    rig.drain(&producer);
    rig.capacity = batchling::Memory::<9, 8>::CAPACITY;
    assert_eq!(rig.try_boot().err(), Some(Error::Spool(Failure::PoolTooSmall)));
    rig.capacity = batchling::Memory::<10, 8>::CAPACITY;
    let producer = rig.boot();
    rig.send(&producer, 1..200);
    rig.drain(&producer);
    rig.assert_delivered_once(0..200);
}

#[test]
fn a_pool_that_is_too_small_is_named_and_loses_nothing() {
    let (mut rig, _) = Rig::on(cluster(1, 1), GATEWAY, |simulation| Disk::new(simulation, 2048 * KIB));
    rig.simulation.go_offline();
    rig.store(&rig.boot(), 0..200);
    rig.simulation.go_online();
    rig.capacity = batchling::Memory::<6, 8>::CAPACITY;
    assert_eq!(rig.try_boot().err(), Some(Error::Spool(Failure::PoolTooSmall)));
    rig.capacity = DEVICE;
    let flushed = rig.wait(rig.boot().flush(secs(60)));
    assert!(matches!(flushed, Err(Error::TimedOut(Some(it))) if it.cause() == Cause::Spool(Failure::PoolTooSmall)));
    rig.capacity = GATEWAY;
    rig.drain(&rig.boot());
    rig.assert_delivered_once(0..200);
}
