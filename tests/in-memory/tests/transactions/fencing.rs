//! Successors, and transactions that outlast their timeout.

use batchling::{Cause, Error, Record, TransactionFailure};
use batchling_testkit::ApiKey;

use crate::rig::*;

#[test]
fn a_successor_fences_the_producer_for_good_and_is_not_disturbed_by_it() {
    for sends_more in [false, true] {
        for rig in rigs() {
            let old = rig.begin(&["old"]);
            rig.flush();
            let successor = rig.simulation.producer(config());
            let new = rig.simulation.block_on(successor.begin(HOUR)).unwrap();
            new.try_send(&successor.topic(TOPIC).unwrap(), Record::new("new").partition(0)).unwrap();
            rig.simulation.block_on(successor.flush(HOUR)).unwrap();
            let starts = rig.requests(ApiKey::InitProducerId);

            if sends_more {
                rig.send(0, "older");
            }
            assert!(matches!(rig.commit(old), Err(Error::Aborted(_))));
            for _ in 0..2 {
                assert_eq!(rig.try_begin().err(), Some(unavailable(TransactionFailure::Fenced)));
            }
            assert_eq!(rig.requests(ApiKey::InitProducerId), starts);
            rig.commit(new).unwrap();
            assert_eq!(rig.committed(), ["new"]);
        }
    }
}

#[test]
fn a_transaction_that_is_held_too_long_aborts_before_the_coordinator_fences_the_producer() {
    for rig in rigs() {
        let transaction = rig.begin(&["slow"]);
        rig.pass(secs(56));
        assert!(rig.cluster.has_open_transaction(ID));
        rig.pass(secs(1));
        assert!(!rig.cluster.has_open_transaction(ID));
        rig.pass(secs(60));
        assert_eq!(rig.commit(transaction), Err(Error::Aborted(Cause::Transaction(TransactionFailure::TimedOut))));
        rig.transact(&["next"]);
        assert_eq!(rig.committed(), ["next"]);
    }
}

#[test]
fn after_an_outage_longer_than_the_timeout_the_producer_carries_on() {
    for rig in rigs() {
        let transaction = rig.begin(&["lost"]);
        rig.flush();
        rig.simulation.go_offline();
        rig.send(0, "unsent");
        rig.pass(secs(300));
        transaction.abort();
        rig.simulation.go_online();
        // Below level 2 the coordinator does not tell a timeout from a successor, so only the application can decide.
        if rig.kafka != Kafka::Level2 {
            assert_eq!(rig.try_begin().err(), Some(unavailable(TransactionFailure::FencedAfterTimeout)));
            rig.producer.reclaim_transactional_id();
        }
        rig.transact(&["next"]);
        assert_eq!(rig.committed(), ["next"]);
    }
}

#[test]
fn an_abort_that_meets_the_markers_of_the_last_commit_is_not_taken_for_fencing() {
    let rig = Rig::new(Kafka::Level2);
    rig.simulation.set_latency(ms(50));
    rig.cluster.set_marker_delay(secs(2));
    rig.transact(&["a"]);
    let transaction = rig.begin(&["aborted"]);
    rig.pass(ms(200));
    transaction.abort();
    rig.transact(&["b"]);
    rig.pass(secs(3));
    assert_eq!(rig.committed(), ["a", "b"]);
}
