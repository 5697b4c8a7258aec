//! Batches that were in flight at a crash.

use batchling::{Acks, Outcome, Record};
use batchling_testkit::{ApiKey, Cluster, Fault};

use crate::rig::*;

/// Cuts the power with batches of records 10 to 60 in the log of the broker, and their replies on the way.
fn crash_in_flight(rig: &Rig) {
    let producer = rig.boot();
    rig.send(&producer, 0..10);
    rig.drain(&producer);
    rig.cluster.inject(Fault::hang().after_append().on(ApiKey::Produce).always());
    rig.store(&producer, 10..60);
    rig.simulation.advance(secs(2));
    assert!(rig.cluster.records(TOPIC).len() > 10);
    rig.simulation.cut_power();
    rig.cluster.clear_faults();
}

fn flagged(rig: &Rig) -> Vec<usize> {
    rig.numbers_with(|outcome| matches!(outcome, Outcome::Delivered(delivery) if delivery.may_repeat))
}

#[test]
fn they_go_again_under_their_old_numbers_and_all_else_under_a_new_id() {
    for restarts_broker in [false, true] {
        for rig in Rig::both(|| cluster(1, 2)) {
            crash_in_flight(&rig);
            if restarts_broker {
                rig.cluster.restart_broker(1);
            }
            let producer = rig.boot();
            rig.send(&producer, 60..70);
            rig.drain(&producer);
            rig.assert_delivered_once(0..70);
            assert_eq!(flagged(&rig), [0; 0]);
            let batches = rig.cluster.batches();
            assert!(batches.iter().any(|batch| !batch.appended));
            assert_ne!(batches[0].producer_id, batches.last().unwrap().producer_id);
        }
    }
}

#[test]
fn a_record_that_went_alone_as_a_probe_is_not_repeated() {
    for rig in Rig::both(|| cluster(1, 1)) {
        let producer = rig.boot();
        rig.send(&producer, 0..1);
        rig.drain(&producer);
        rig.cluster.inject(Fault::disconnect().on(ApiKey::Produce).times(4));
        rig.cluster.inject(Fault::hang().after_append().on(ApiKey::Produce));
        rig.store(&producer, 1..8);
        rig.simulation.advance(secs(20));
        assert_eq!(rig.delivered_to(TOPIC), [0, 1]);
        rig.drain(&rig.boot());
        rig.assert_delivered_once(0..8);
        assert_eq!(flagged(&rig), [0; 0]);
    }
}

#[test]
fn a_restored_backup_loses_no_new_record() {
    for rig in Rig::both(|| cluster(1, 2)) {
        crash_in_flight(&rig);
        let backup = rig.image();
        for round in 0..3 {
            rig.set_image(&backup);
            let producer = rig.boot();
            for number in 60 + 10 * round..70 + 10 * round {
                rig.send(&producer, number..number + 1);
                rig.drain(&producer);
            }
        }
        let mut delivered = rig.delivered_to(TOPIC);
        assert!(delivered.ends_with(&Vec::from_iter(60..90)));
        delivered.dedup();
        assert_eq!(delivered, Vec::from_iter(0..90));
    }
}

#[test]
fn another_cluster_gets_them_flagged_and_never_under_the_old_id() {
    for (old, new) in Rig::both(|| cluster(1, 1)).into_iter().zip(Rig::both(|| cluster(1, 1))) {
        crash_in_flight(&old);
        new.cluster.set_cluster_id("another");
        // The new cluster has given the same id to a stranger, whose batches have the same numbers.
        let stranger = new.simulation.producer(defaults());
        for batch in old.cluster.batches() {
            (0..batch.records).for_each(|_| stranger.topic(TOPIC).unwrap().try_send(Record::new(&value(0))).unwrap());
            new.wait(stranger.flush(HOUR)).unwrap();
        }
        assert_eq!(new.cluster.batches()[0].producer_id, old.cluster.batches()[0].producer_id);
        new.set_image(&old.image());
        new.drain(&new.boot());
        let delivered = Vec::from_iter(new.delivered_to(TOPIC).into_iter().filter(|&number| number > 0));
        assert_eq!(delivered, Vec::from_iter(10..60));
        assert!(flagged(&new).starts_with(&Vec::from_iter(10..old.cluster.records(TOPIC).len())));
    }
}

#[test]
fn after_a_weekend_only_they_can_repeat_and_they_are_flagged() {
    let rig = Rig::flash(cluster(1, 2), 256 * KIB);
    crash_in_flight(&rig);
    let in_flight = rig.cluster.records(TOPIC).len() - 10;
    rig.simulation.advance(60 * HOUR);
    rig.drain(&rig.boot());
    assert_eq!(rig.assert_repeats_are_flagged(0..60), in_flight);
    assert!(flagged(&rig).len() < 30);
}

#[test]
fn an_outage_of_any_length_flags_nothing_that_was_never_sent() {
    for rig in Rig::both(|| cluster(1, 2)) {
        let producer = rig.boot();
        rig.send(&producer, 0..10);
        rig.drain(&producer);
        rig.simulation.go_offline();
        rig.simulation.advance(secs(1));
        rig.store(&producer, 10..200);
        rig.simulation.cut_power();
        rig.simulation.advance(30 * 24 * HOUR);
        rig.drain(&rig.boot());
        rig.assert_delivered_once(0..200);
        assert_eq!(flagged(&rig), [0; 0]);
    }
}

#[test]
fn without_idempotence_they_are_repeated_and_flagged() {
    for rig in Rig::both(|| cluster(1, 2)) {
        let rig = rig.with(|config| config.acks(Acks::Leader));
        crash_in_flight(&rig);
        rig.drain(&rig.boot());
        assert!(rig.assert_repeats_are_flagged(0..60) > 0);
    }
}

#[test]
fn a_firmware_with_less_memory_flags_what_it_cannot_rebuild() {
    let mut rig = Rig::flash(Cluster::new(1).with_topic(TOPIC, 6), 256 * KIB);
    rig.capacity = batchling::Memory::<32, 8>::CAPACITY;
    rig.config = defaults().batch_size(400);
    crash_in_flight(&rig);
    rig.capacity = batchling::Memory::<14, 1>::CAPACITY;
    rig.drain(&rig.boot());
    rig.assert_repeats_are_flagged(0..60);
}

#[test]
fn a_damaged_state_flags_what_may_have_been_sent() {
    let rig = Rig::flash(cluster(1, 1), 256 * KIB);
    crash_in_flight(&rig);
    let mut image = rig.image();
    // Only a state has the producer id.
    let id = rig.cluster.batches()[0].producer_id.to_le_bytes();
    let at = image.windows(8).rposition(|bytes| bytes == id).unwrap();
    image[at] ^= 1;
    rig.set_image(&image);
    let producer = rig.boot();
    rig.drain(&producer);
    rig.assert_repeats_are_flagged(0..60);
}
