//! Brokers that restart, and then recognise only a producer's newest batch.

use crate::rig::*;
use batchling::{Config, Outcome};
use batchling_testkit::{Cluster, Fault, ResponseError};

/// As [`in_doubt_with`], for a producer that cannot look in the log, as a device cannot.
fn in_doubt(cluster: Cluster, written: usize) -> (Rig, Vec<String>) {
    in_doubt_with(defaults().log_search_bytes(0), cluster, written)
}

/// Puts five batches in flight, of which the first `written` are appended. No reply arrives.
fn in_doubt_with(config: Config, cluster: Cluster, written: usize) -> (Rig, Vec<String>) {
    let (rig, values) = (Rig::new(cluster, config.linger(ms(0))), numbered(6, 4));
    rig.deliver(&values[0]);
    rig.simulation.set_latency(ms(100));
    for value in &values[1..] {
        rig.send(value);
        rig.pass(ms(5));
    }
    rig.pass_until(|| rig.values().len() == 1 + written);
    rig.simulation.half_open_connections();
    rig.simulation.cut_connections();
    (rig, values)
}

#[track_caller]
fn assert_one_copy_each(rig: &Rig, values: &[String]) {
    rig.flush().unwrap();
    rig.deliver("later");
    assert_eq!(rig.values(), [values, &["later".into()]].concat());
    for (offset, value) in (0..).zip(values) {
        let delivery = rig.delivery(value);
        assert!(delivery.offset.is_none_or(|told| told == offset) && !delivery.may_repeat, "{value}: {delivery:?}");
    }
}

#[test]
fn batches_whose_replies_were_lost_are_written_once_across_a_restart() {
    for written in 1..=5 {
        let (rig, values) = in_doubt(cluster(1, 1), written);
        rig.cluster.restart_broker(1);
        assert_one_copy_each(&rig, &values);
    }
}

#[test]
fn a_search_of_the_log_gives_the_offsets_that_a_restarted_broker_does_not() {
    for written in 1..=5 {
        let (rig, values) = in_doubt_with(defaults(), cluster(1, 1), written);
        rig.cluster.restart_broker(1);
        assert_one_copy_each(&rig, &values);
        assert!(values.iter().all(|value| rig.delivery(value).offset.is_some()));
    }
}

#[test]
fn batches_in_doubt_are_written_once_when_a_restarted_broker_takes_over() {
    let (rig, values) = in_doubt(cluster(2, 1), 4);
    rig.cluster.stop_broker(1);
    rig.cluster.set_leader(TOPIC, 0, 2);
    rig.cluster.restart_broker(2);
    assert_one_copy_each(&rig, &values);
}

#[test]
fn further_faults_while_batches_in_doubt_are_tried_make_no_repeat() {
    let errors = [ResponseError::NotLeaderOrFollower, ResponseError::NotEnoughReplicas].map(Fault::error);
    for fault in errors.into_iter().chain([Fault::disconnect(), Fault::disconnect().after_append()]) {
        for tried in 1..=3 {
            let (rig, values) = in_doubt(cluster(1, 1), 4);
            rig.cluster.restart_broker(1);
            let before = rig.cluster.batches().len();
            rig.pass_until(|| rig.cluster.batches().len() >= before + tried);
            rig.cluster.inject(fault.clone());
            assert_one_copy_each(&rig, &values);
        }
    }
}

#[test]
fn a_refusal_while_batches_are_in_doubt_makes_no_repeat() {
    let (rig, values) = in_doubt(cluster(1, 1), 3);
    rig.cluster.restart_broker(1);
    rig.cluster.deny_writes(TOPIC);
    rig.pass(secs(15));
    rig.cluster.allow(TOPIC);
    rig.pass(secs(15));
    assert_one_copy_each(&rig, &values);
}

#[test]
fn a_close_calls_a_written_batch_unknown_although_a_restarted_broker_refuses_it() {
    let (rig, values) = in_doubt(cluster(1, 1), 5);
    rig.cluster.restart_broker(1);
    rig.pass_until(|| rig.cluster.batches().iter().any(|batch| batch.error.is_some()));
    rig.pass(ms(101));
    rig.simulation.block_on(rig.producer.close(ms(0))).unwrap_err();
    for value in &values {
        assert!(!matches!(rig.outcome(value), Outcome::NotWritten(_)), "{value}");
    }
}
