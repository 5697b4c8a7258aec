//! No repeats and no reordering, whatever is retried.

use crate::rig::*;
use batchling::{Cause, Config, ErrorCode, Outcome};
use batchling_testkit::{ApiKey, Fault, ResponseError, UnknownProducer};
use std::time::Duration;

/// The epoch and sequence of each batch that a partition has been sent.
fn numbering(rig: &Rig, partition: i32) -> Vec<(i16, i32)> {
    let batches = rig.cluster.batches().into_iter().filter(|batch| batch.partition == partition);
    batches.map(|batch| (batch.epoch, batch.sequence)).collect()
}

#[test]
fn a_lost_reply_makes_no_repeat_and_the_offset_is_still_right() {
    for fault in [Fault::disconnect(), Fault::hang(), Fault::error(ResponseError::RequestTimedOut)] {
        let rig = Rig::new(cluster(1, 1), defaults());
        rig.deliver("a");
        rig.cluster.inject(fault.after_append());
        rig.deliver("b");
        assert_eq!((rig.values(), numbering(&rig, 0)), (vec!["a".into(), "b".into()], vec![(0, 0), (0, 1), (0, 1)]));
        assert_eq!((rig.delivery("b").offset, rig.delivery("b").may_repeat), (Some(1), false));
    }
}

#[test]
fn a_leader_change_with_five_batches_in_flight_keeps_their_order() {
    let (rig, values) = (Rig::new(cluster(2, 1), defaults().batch_size(0)), numbered(20, 2));
    rig.deliver(&values[0]);
    rig.send_all(&values[1..]);
    rig.pass(ms(1));
    rig.simulation.cut_connections();
    rig.cluster.set_leader(TOPIC, 0, 2);
    assert_eq!(rig.values().len(), 6);
    rig.flush().unwrap();
    assert_eq!(rig.values(), values);
}

#[test]
fn one_batch_is_in_flight_until_the_first_success() {
    let rig = Rig::new(cluster(1, 1), defaults().batch_size(0));
    rig.cluster.inject(Fault::error(ResponseError::NotLeaderOrFollower));
    ["a", "b", "c"].into_iter().for_each(|value| rig.send(value));
    rig.flush().unwrap();
    assert_eq!(numbering(&rig, 0), [(0, 0), (0, 0), (0, 1), (0, 2)]);
    assert_eq!(rig.values(), ["a", "b", "c"]);
}

#[test]
fn a_bump_on_one_partition_leaves_the_retry_of_another_as_it_was() {
    let rig = Rig::new(cluster(2, 2), defaults());
    rig.cluster.inject(Fault::hang().after_append().broker(2));
    rig.cluster.inject(Fault::error(ResponseError::OutOfOrderSequenceNumber).partition(0));
    rig.send_to(0, "bumped");
    rig.send_to(1, "retried");
    rig.flush().unwrap();
    assert_eq!((numbering(&rig, 0), numbering(&rig, 1)), (vec![(0, 0), (1, 0)], vec![(0, 0), (0, 0)]));
    assert_eq!(rig.values(), ["bumped", "retried"]);
}

#[test]
fn records_behind_one_that_expired_in_flight_are_written_once_and_in_order() {
    for (fault, expected) in
        [(Fault::hang(), vec!["1", "3", "4"]), (Fault::hang().after_append(), vec!["1", "2", "3", "4"])]
    {
        let rig = Rig::new(cluster(1, 1), defaults().expiry(secs(10)).batch_size(0));
        rig.deliver("1");
        rig.cluster.inject(fault);
        rig.send("2");
        rig.pass(secs(5));
        rig.send("3");
        rig.send("4");
        assert!(rig.flush().is_err());
        assert_eq!(rig.outcome("2"), Outcome::Unknown(Cause::Expired));
        assert_eq!(rig.values(), expected);
    }
}

/// Sends 10,000 numbered records through errors and disconnects, and gives what was sent and what is in the log.
fn through_faults(config: Config) -> (Vec<String>, Vec<String>) {
    let (rig, values) = (Rig::new(cluster(2, 1), config.batch_size(500)), numbered(10_000, 5));
    let faults = [
        Fault::error(ResponseError::NotEnoughReplicas),
        Fault::disconnect().after_append(),
        Fault::error(ResponseError::NotLeaderOrFollower).times(2),
        Fault::error(ResponseError::RequestTimedOut).after_append(),
        Fault::disconnect(),
    ];
    for (some, fault) in values.chunks(200).zip(faults.iter().cycle()) {
        rig.send_all(some);
        rig.pass(ms(2));
        rig.cluster.inject(fault.clone());
        rig.flush().unwrap();
    }
    (values, rig.values())
}

#[test]
fn retries_keep_strict_order() {
    let (sent, stored) = through_faults(defaults());
    assert!(stored == sent);
}

#[test]
fn without_idempotence_retries_repeat_but_never_overtake() {
    let (sent, mut stored) = through_faults(defaults().idempotence(false));
    assert!(stored.len() > sent.len());
    let mut seen = std::collections::BTreeSet::new();
    stored.retain(|value| seen.insert(value.clone()));
    assert!(stored == sent);
}

#[test]
fn without_idempotence_a_repeat_is_declared() {
    let rig = Rig::new(cluster(1, 1), defaults().idempotence(false));
    rig.cluster.inject(Fault::disconnect().after_append());
    rig.deliver("twice");
    rig.deliver("once");
    assert_eq!(rig.values(), ["twice", "twice", "once"]);
    assert!(rig.delivery("twice").may_repeat && !rig.delivery("once").may_repeat);
}

#[test]
fn an_epoch_that_would_overflow_gives_way_to_a_new_producer_id() {
    let rig = Rig::new(cluster(1, 1), defaults());
    rig.cluster.set_first_epoch(32_766);
    for value in ["a", "b", "c"] {
        rig.cluster.inject(Fault::error(ResponseError::OutOfOrderSequenceNumber));
        rig.deliver(value);
    }
    let written = rig.cluster.batches().into_iter().filter(|batch| batch.appended);
    let written: Vec<_> = written.map(|batch| (batch.producer_id as u8, batch.epoch, batch.sequence)).collect();
    assert_eq!(written, [(1, 32_767, 0), (2, 32_766, 0), (2, 32_767, 0)]);
    assert_eq!(rig.values(), ["a", "b", "c"]);
}

#[test]
fn a_broker_that_has_forgotten_the_producer_gets_one_copy_whatever_it_answers() {
    for answer in [UnknownProducer::Accept, UnknownProducer::OutOfOrder, UnknownProducer::UnknownId] {
        let rig = Rig::new(cluster(1, 1), defaults().batch_size(0));
        rig.cluster.set_unknown_producer(answer);
        rig.deliver("a");
        rig.pass(72 * HOUR);
        rig.cluster.forget_producers();
        rig.send("b");
        rig.deliver("c");
        assert_eq!(rig.values(), ["a", "b", "c"], "{answer:?}");
        assert_eq!(rig.requests(ApiKey::InitProducerId), 1);
    }
}

/// Has a forgetful broker answer "first" with `error`, and take "second". It then forgets again, `later`.
fn overtaken(error: ResponseError, later: Duration) -> (Vec<String>, Outcome) {
    let rig = Rig::new(cluster(1, 1), defaults().batch_size(0).retry_backoff(later, later).log_search_bytes(0));
    rig.deliver("known");
    rig.cluster.forget_producers();
    rig.cluster.inject(Fault::error(error));
    ["first", "second"].into_iter().for_each(|value| rig.send(value));
    rig.pass(ms(50));
    rig.cluster.forget_producers();
    rig.pass(later);
    (rig.values(), rig.outcome("first"))
}

#[test]
fn a_batch_that_was_overtaken_at_a_forgetful_broker_is_not_written_out_of_order() {
    let (log, cause) = (vec!["known".into(), "second".into()], Cause::Broker(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
    assert_eq!(overtaken(ResponseError::NotEnoughReplicas, secs(1)), (log.clone(), Outcome::NotWritten(cause)));
    assert_eq!(overtaken(ResponseError::RequestTimedOut, secs(2 * 86_400)), (log, Outcome::Unknown(cause)));
}

#[test]
fn a_duplicate_sequence_counts_as_delivered_without_an_offset() {
    let rig = Rig::new(cluster(1, 1), defaults());
    rig.cluster.inject(Fault::error(ResponseError::DuplicateSequenceNumber).after_append());
    rig.deliver("a");
    rig.deliver("b");
    assert_eq!((rig.delivery("a").offset, rig.delivery("b").offset), (None, Some(1)));
}

#[test]
fn a_fenced_producer_takes_a_new_id_and_goes_on() {
    let rig = Rig::new(cluster(1, 1), defaults());
    rig.cluster.inject(Fault::error(ResponseError::InvalidProducerEpoch));
    rig.send("fenced");
    assert_eq!(rig.flush(), Ok(()));
    rig.deliver("next");
    assert_eq!((rig.values(), rig.requests(ApiKey::InitProducerId)), (vec!["fenced".into(), "next".into()], 2));
}

#[test]
fn a_broker_that_is_still_starting_is_asked_again_for_an_id() {
    let rig = Rig::new(cluster(1, 1), defaults());
    rig.cluster.inject(Fault::error(ResponseError::CoordinatorLoadInProgress).on(ApiKey::InitProducerId).times(3));
    rig.deliver("a");
    assert_eq!(rig.requests(ApiKey::InitProducerId), 4);
}
