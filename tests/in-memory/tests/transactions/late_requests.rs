//! A request that takes effect after its connection has ended, in the middle of the next transaction.

use batchling::{Cause, Error, TransactionFailure};
use batchling_testkit::{ApiKey, Fault};

use crate::rig::*;

/// Begins a transaction, lets the withheld request take effect between its two records, and gives it.
fn meet_late_request(rig: &Rig) -> batchling::Transaction {
    let transaction = rig.begin(&["first half"]);
    rig.flush();
    assert_eq!(rig.cluster.release_withheld(), 1);
    rig.send(0, "second half");
    rig.flush();
    transaction
}

#[test]
fn a_late_commit_does_not_commit_the_next_transaction() {
    for rig in rigs() {
        rig.cluster.inject(Fault::withhold().on(ApiKey::EndTxn));
        rig.transact(&["a"]);
        meet_late_request(&rig).abort();
        rig.transact(&["b"]);
        assert_eq!(rig.committed(), ["a", "b"]);
    }
}

#[test]
fn a_late_abort_does_not_tear_the_next_transaction() {
    for rig in rigs() {
        rig.cluster.inject(Fault::withhold().on(ApiKey::EndTxn));
        let transaction = rig.begin(&["aborted"]);
        rig.flush();
        transaction.abort();
        rig.commit(meet_late_request(&rig)).unwrap();
        assert_eq!(rig.committed(), ["first half", "second half"]);
    }
}

#[test]
fn a_late_batch_of_an_aborted_transaction_is_never_committed_and_stalls_no_reader() {
    // It lands after the abort, after the next transaction has added its partition, or between that one's batches.
    for moment in 0..3 {
        for rig in rigs() {
            rig.transact(&["a"]);
            rig.cluster.inject(Fault::withhold());
            let transaction = rig.begin(&["late"]);
            rig.pass(ms(20));
            transaction.abort();
            let release_at = |now| assert!(moment != now || rig.cluster.release_withheld() == 1);
            let transaction = rig.begin(&[]);
            release_at(0);
            rig.cluster.inject(Fault::delay(ms(50)));
            rig.send(0, "b");
            rig.pass(ms(30));
            release_at(1);
            rig.flush();
            release_at(2);
            rig.send(0, "c");
            rig.commit(transaction).unwrap();
            assert_eq!(rig.committed(), ["a", "b", "c"]);
        }
    }
}

#[test]
fn a_late_add_does_not_open_a_transaction_that_nobody_began() {
    for commits in [false, true] {
        for rig in Kafka::FIRST_DIALECT.map(Rig::new) {
            rig.cluster.inject(Fault::withhold().on(ApiKey::AddPartitionsToTxn));
            let transaction = rig.begin(&["a"]);
            rig.pass(ms(20));
            if commits {
                rig.commit(transaction).unwrap()
            } else {
                transaction.abort()
            }
            rig.pass(secs(1));
            assert_eq!(rig.cluster.release_withheld(), 1);
            assert!(!rig.cluster.has_open_transaction(ID));
            rig.transact(&["b"]);
            assert_eq!(rig.committed(), if commits { &["a", "b"][..] } else { &["b"] });
        }
    }
}

#[test]
fn a_producer_that_its_own_late_start_has_fenced_does_not_claim_to_have_a_successor() {
    for rig in rigs() {
        rig.cluster.inject(Fault::withhold().on(ApiKey::InitProducerId));
        rig.transact(&["a"]);
        rig.pass(secs(1));
        assert_eq!(rig.cluster.release_withheld(), 1);
        rig.pass(HOUR);
        assert!(matches!(rig.commit(rig.begin(&["fenced"])), Err(Error::Aborted(_))));
        assert_eq!(rig.try_begin().err(), Some(unavailable(TransactionFailure::FencedAfterLostRequest)));
        rig.producer.reclaim_transactional_id();
        rig.transact(&["b"]);
        assert_eq!(rig.committed(), ["a", "b"]);

        // No lost request can arrive any more, so only a successor can fence the producer now.
        rig.simulation.block_on(rig.simulation.producer(config()).begin(HOUR)).unwrap().abort();
        assert!(matches!(rig.commit(rig.begin(&["fenced"])), Err(Error::Aborted(_))));
        assert_eq!(rig.try_begin().err(), Some(unavailable(TransactionFailure::Fenced)));
    }
}

#[test]
fn a_late_request_for_a_new_epoch_aborts_the_next_transaction_and_is_named_as_the_cause() {
    for rig in Kafka::FIRST_DIALECT.map(Rig::new) {
        let transaction = rig.begin(&["aborted"]);
        rig.flush();
        rig.cluster.inject(Fault::withhold().on(ApiKey::InitProducerId));
        transaction.abort();
        let transaction = rig.begin(&["torn"]);
        rig.flush();
        assert_eq!(rig.cluster.release_withheld(), 1);
        let cause = Cause::Transaction(TransactionFailure::FencedAfterLostRequest);
        assert_eq!(rig.commit(transaction), Err(Error::Aborted(cause)));
        rig.producer.reclaim_transactional_id();
        rig.transact(&["next"]);
        assert_eq!(rig.committed(), ["next"]);
    }
}

#[test]
fn a_batch_that_stays_in_doubt_on_an_old_broker_is_fenced_by_the_next_start() {
    for kafka in Kafka::ALL {
        let rig = Rig::with(kafka, kafka.cluster(), config().retries(0), GATEWAY);
        rig.cluster.inject(Fault::withhold());
        assert_eq!(rig.commit(rig.begin(&["late"])), Err(Error::Aborted(Cause::Disconnected)));
        if kafka == Kafka::Unverified {
            assert_eq!(rig.try_begin().err(), Some(unavailable(TransactionFailure::BatchInDoubt)));
            assert_eq!(rig.requests(ApiKey::EndTxn), 0);
            rig.producer.reclaim_transactional_id();
        }
        let transaction = rig.begin(&[]);
        assert_eq!(rig.cluster.release_withheld(), 1);
        rig.send(0, "next");
        rig.commit(transaction).unwrap();
        assert_eq!(rig.committed(), ["next"]);
    }
}
