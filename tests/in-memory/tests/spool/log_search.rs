//! After a start, a gateway looks in the log for the batches in doubt that the broker has forgotten.

use batchling::Outcome;
use batchling_testkit::{ApiKey, Fault, Foreign};

use crate::rig::*;

/// Delivers the first `acknowledged` records. The next three get no reply, and the power is then off for a weekend.
fn after_weekend(acknowledged: usize, is_written: bool) -> Rig {
    let rig = Rig::disk(cluster(1, 1), 2048 * KIB);
    let producer = rig.boot();
    rig.send(&producer, 0..acknowledged);
    rig.drain(&producer);
    rig.cluster.inject(if is_written { Fault::hang().after_append() } else { Fault::hang() });
    rig.store(&producer, acknowledged..acknowledged + 3);
    rig.simulation.advance(secs(1));
    rig.simulation.cut_power();
    rig.simulation.advance(60 * HOUR);
    assert_eq!(rig.cluster.records(TOPIC).len(), acknowledged + 3 * usize::from(is_written));
    rig
}

fn flagged(rig: &Rig) -> Vec<usize> {
    rig.numbers_with(|outcome| matches!(outcome, Outcome::Delivered(it) if it.may_repeat))
}

#[test]
fn a_batch_that_is_found_after_a_start_is_not_sent_again() {
    for acknowledged in [0, 5] {
        let rig = after_weekend(acknowledged, true);
        let producer = rig.boot();
        rig.send(&producer, acknowledged + 3..10);
        rig.drain(&producer);
        rig.assert_delivered_once(0..10);
        for (number, outcome) in rig.outcomes() {
            let delivery = outcome.into_result().unwrap();
            assert_eq!((delivery.offset, delivery.may_repeat), (Some(number as u64), false));
        }
    }
}

/// A spool does not know when the last boot ended, so a request of that boot may still be on its way.
#[test]
fn a_batch_that_is_absent_after_a_start_is_sent_once_and_flagged() {
    let rig = after_weekend(5, false);
    rig.drain(&rig.boot());
    rig.assert_delivered_once(0..8);
    assert_eq!(flagged(&rig), [5, 6, 7]);
}

#[test]
fn a_search_that_cannot_find_the_batch_leaves_a_flagged_repeat() {
    let obstacles: [fn(Rig) -> Rig; 3] = [
        |rig| rig.with(|config| config.log_search_bytes(0)),
        |rig| {
            rig.cluster.deny_reads(TOPIC);
            rig
        },
        |rig| {
            rig.cluster.delete_records_before(TOPIC, 0, 8);
            rig
        },
    ];
    for obstacle in obstacles {
        let rig = obstacle(after_weekend(5, true));
        rig.drain(&rig.boot());
        assert_eq!(rig.assert_repeats_are_flagged(0..8), 3);
    }
}

#[test]
fn a_copy_that_an_earlier_boot_has_repeated_is_flagged() {
    let rig = after_weekend(5, true);
    rig.cluster.deny_reads(TOPIC);
    rig.cluster.inject(Fault::hang().after_append());
    let _producer = rig.boot();
    while rig.cluster.records(TOPIC).len() == 8 {
        assert!(rig.simulation.elapsed() < 61 * HOUR);
        rig.simulation.advance(secs(1) / 1000);
    }
    rig.simulation.cut_power();
    rig.cluster.allow(TOPIC);
    rig.drain(&rig.boot());
    assert_eq!(rig.assert_repeats_are_flagged(0..8), 3);
}

#[test]
fn several_batches_of_several_partitions_are_found_through_a_lost_link() {
    let rig = Rig::disk(cluster(2, 3), 2048 * KIB).with(|config| config.batch_size(200));
    let producer = rig.boot();
    rig.send(&producer, 0..20);
    rig.drain(&producer);
    rig.simulation.set_latency(secs(1));
    rig.store(&producer, 20..100);
    rig.simulation.advance(secs(3) / 2);
    rig.simulation.cut_power();
    assert!(rig.cluster.records(TOPIC).len() > 30 && rig.outcomes().len() == 20);
    rig.cluster.append(TOPIC, 0, Foreign::of([value(100)]));
    rig.simulation.advance(60 * HOUR);
    rig.cluster.inject(Fault::disconnect().on(ApiKey::Fetch).times(2));
    rig.drain(&rig.boot());
    rig.assert_delivered_once(0..101);
}
