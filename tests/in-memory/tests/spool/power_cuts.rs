//! One script, run again and again with the power cut at each of its writes and erases in turn.
//!
//! `cargo test` takes a sample of the cuts. `tests/run simulation-spool-full` takes them all.

use batchling::Producer;
use batchling_testkit::{ApiKey, Fault};

use crate::life::{Life, Shape};
use crate::rig::*;

/// The second cut comes within this many operations of the next start, which covers its first commits.
const RECOVERY_OPERATIONS: u64 = 24;

#[derive(Clone, Copy, Debug)]
struct Setup {
    word: usize,
    only_late: bool,
}

/// Stores offline until the spool has wrapped, drains through lost replies, sends online, and closes.
async fn script(rig: &Rig, life: &Life, producer: &Producer, rounds: usize) {
    let shape = |number: usize| Shape {
        topic: TOPIC,
        key: (!number.is_multiple_of(4)).then_some(number % 5),
        width: 20 + number % 7 * 50,
    };
    for round in 0..rounds {
        rig.simulation.go_offline();
        for number in 0..16 {
            life.send(producer, shape(number)).await;
            if number % 6 == round {
                life.note_sync(producer.sync(secs(5)).await);
            }
        }
        life.note_sync(producer.sync(secs(5)).await);
        rig.cluster.inject(Fault::disconnect().after_append().on(ApiKey::Produce));
        rig.simulation.go_online();
        for number in 0..6 {
            life.send(producer, shape(number)).await;
            life.note_sync(producer.sync(secs(5)).await);
        }
        life.note_sync(producer.flush(secs(60)).await);
        life.send(producer, shape(0)).await;
        life.note_sync(producer.flush(secs(60)).await);
    }
    life.send(producer, shape(1)).await;
    life.note_sync(producer.close(secs(0)).await);
}

/// Runs the script with these cuts, one for each boot. Gives the operations of the first boot.
fn run(Setup { word, only_late }: Setup, cuts: &[u64]) -> u64 {
    let (seed, len) = (
        cuts.iter().fold(0, |seed: u64, cut| seed.wrapping_mul(31).wrapping_add(*cut)),
        if word == DISK { 256 } else { 20 },
    );
    let rig = Rig::new(cluster(2, 3), DEVICE, seed, |simulation| medium(simulation, word, seed % 2 == 0, len * KIB));
    let (rig, life) = (rig.with(|config| config.store_only_late(only_late)), Life::default());
    rig.simulation.set_latency(secs(1) / 100);
    let (start, mut operations) = (rig.simulation.storage_operations(), None);
    for (boot, &cut) in cuts.iter().enumerate() {
        rig.simulation.cut_power_after(cut);
        if let Some(producer) = life.boot(&rig) {
            rig.wait(rig.simulation.while_powered(script(&rig, &life, &producer, if boot == 0 { 4 } else { 1 })));
        }
        operations.get_or_insert(rig.simulation.storage_operations() - start);
        // A broker that has restarted recognises only a producer's newest batch.
        if seed % 3 == 0 {
            (1..=2).for_each(|broker| rig.cluster.restart_broker(broker));
        }
    }
    assert_eq!(life.audit(&rig, &[TOPIC], |_, _| false), 0, "records were repeated");
    operations.unwrap()
}

#[track_caller]
fn check(setup: Setup, cuts: &[u64]) {
    let outcome = std::panic::catch_unwind(|| run(setup, cuts));
    assert!(outcome.is_ok(), "{setup:?} fails with cuts after {cuts:?} operations");
}

#[test]
fn a_weak_last_word_costs_no_record_of_its_commit() {
    check(Setup { word: 32, only_late: true }, &[310, 22]);
}

#[test]
fn no_cut_loses_repeats_or_reorders_a_synced_record() {
    let stride = std::env::var("BATCHLING_CUT_STRIDE").map_or(499, |stride| stride.parse().unwrap());
    let mut runs = 0;
    for (index, word) in WRITE_SIZES.into_iter().enumerate() {
        for only_late in [false, true] {
            let setup = Setup { word, only_late };
            let operations = run(setup, &[u64::MAX]);
            assert!(operations > 300, "{setup:?} has only {operations} operations");
            for first in (index as u64 * 41 % stride..operations).step_by(stride as usize) {
                // A run that is exhaustive tries every second cut after each eighth first cut, and one after the others.
                let is_exhaustive = stride == 1 && first % 8 == index as u64;
                let seconds = if is_exhaustive {
                    0..RECOVERY_OPERATIONS
                } else {
                    first % RECOVERY_OPERATIONS..first % RECOVERY_OPERATIONS + 1
                };
                check(setup, &[first]);
                seconds.clone().for_each(|second| check(setup, &[first, second]));
                runs += 1 + seconds.count();
            }
        }
    }
    println!("{runs} runs");
}
