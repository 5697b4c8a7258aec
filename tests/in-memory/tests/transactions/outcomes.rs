//! The three outcomes of a commit.

use batchling::{Cause, Error, TransactionFailure};
use batchling_testkit::{ApiKey, Fault, ResponseError};

use crate::rig::*;

#[test]
fn a_commit_whose_reply_is_lost_is_committed() {
    for rig in rigs() {
        rig.cluster.inject(Fault::disconnect().on(ApiKey::EndTxn).after_append());
        rig.transact(&["a"]);
        rig.transact(&["b"]);
        assert_eq!(rig.committed(), ["a", "b"]);
    }
}

#[test]
fn no_transaction_begins_until_an_unanswered_commit_is_settled() {
    for has_arrived in [false, true] {
        for rig in rigs() {
            let fault = Fault::disconnect().on(ApiKey::EndTxn).always();
            rig.cluster.inject(if has_arrived { fault.after_append() } else { fault });
            assert!(matches!(rig.commit_within(rig.begin(&["a"]), secs(5)), Err(Error::CommitUnknown(_))));
            let sent = rig.cluster.requests().len();
            assert!(matches!(rig.simulation.block_on(rig.producer.begin(secs(20))), Err(Error::TimedOut(Some(_)))));
            let outcome = rig.simulation.block_on(rig.producer.transaction_outcome(secs(1)));
            assert!(matches!(outcome, Err(Error::CommitUnknown(_))));
            let allowed = [ApiKey::ApiVersions, ApiKey::FindCoordinator, ApiKey::EndTxn];
            assert!(rig.cluster.requests()[sent..].iter().all(|request| allowed.contains(&request.api)));

            rig.cluster.clear_faults();
            rig.outcome().unwrap();
            rig.transact(&["b"]);
            assert_eq!(rig.committed(), ["a", "b"]);
        }
    }
}

#[test]
fn a_commit_that_is_dropped_aborts_until_it_has_left_and_goes_on_after() {
    for kafka in Kafka::ALL {
        let mut seen = [0, 0];
        for millis in 0..20 {
            let rig = Rig::new(kafka);
            if rig.simulation.run_for(ms(millis), rig.begin(&["a"]).commit(HOUR)).is_some() {
                break;
            }
            let outcome = rig.outcome();
            assert!(matches!(outcome, Ok(()) | Err(Error::Aborted(Cause::Transaction(TransactionFailure::Abandoned)))));
            rig.transact(&["b"]);
            assert_eq!(rig.committed(), if outcome.is_ok() { &["a", "b"][..] } else { &["b"] });
            seen[usize::from(outcome.is_ok())] += 1;
        }
        assert!(seen[0] > 0 && seen[1] > 0, "{seen:?}");
    }
}

#[test]
fn a_commit_that_times_out_before_it_has_left_is_aborted_and_names_the_cause() {
    for rig in rigs() {
        let transaction = rig.begin(&["a"]);
        rig.flush();
        rig.simulation.go_offline();
        assert_eq!(rig.commit_within(transaction, secs(5)), Err(Error::Aborted(Cause::Unreachable)));
        rig.simulation.go_online();
        rig.transact(&["b"]);
        assert_eq!(rig.committed(), ["b"]);
    }
}

#[test]
fn a_commit_in_doubt_is_unknown_after_a_final_error_and_a_new_start_settles_it() {
    for doubt in [Fault::disconnect(), Fault::error(ResponseError::CoordinatorNotAvailable)] {
        for rig in rigs() {
            rig.cluster.inject(doubt.clone().on(ApiKey::EndTxn).after_append());
            let mut commit = Box::pin(rig.begin(&["a"]).commit(HOUR));
            assert_eq!(rig.simulation.run_for(ms(30), &mut commit), None);
            let successor = rig.simulation.producer(config());
            drop(rig.simulation.block_on(successor.begin(HOUR)).unwrap());
            let fenced = Cause::Transaction(TransactionFailure::Fenced);
            assert_eq!(rig.simulation.block_on(commit), Err(Error::CommitUnknown(fenced)));
            assert_eq!(rig.committed(), ["a"]);
        }
    }
}

#[test]
fn a_commit_in_doubt_is_unknown_once_the_id_has_expired_and_the_producer_carries_on() {
    for rig in rigs() {
        rig.cluster.inject(Fault::disconnect().on(ApiKey::EndTxn).after_append());
        let mut commit = Box::pin(rig.begin(&["a"]).commit(HOUR));
        assert_eq!(rig.simulation.run_for(ms(30), &mut commit), None);
        rig.cluster.expire_transactional_ids();
        assert!(matches!(rig.simulation.block_on(commit), Err(Error::CommitUnknown(_))));
        rig.transact(&["b"]);
        assert_eq!(rig.committed(), ["a", "b"]);
    }
}

#[test]
fn at_level_2_a_commit_that_never_arrived_is_found_aborted_after_the_timeout() {
    let rig = Rig::new(Kafka::Level2);
    rig.cluster.inject(Fault::disconnect().on(ApiKey::EndTxn).always());
    assert!(matches!(rig.commit_within(rig.begin(&["a"]), secs(90)), Err(Error::CommitUnknown(_))));
    rig.cluster.clear_faults();
    assert!(matches!(rig.outcome(), Err(Error::Aborted(_))));
    rig.transact(&["b"]);
    assert_eq!(rig.committed(), ["b"]);
}

#[test]
fn a_close_leaves_an_unanswered_commit_unknown() {
    for rig in rigs() {
        rig.cluster.inject(Fault::hang().on(ApiKey::EndTxn).after_append());
        let mut commit = Box::pin(rig.begin(&["a"]).commit(HOUR));
        assert_eq!(rig.simulation.run_for(secs(1), &mut commit), None);
        rig.simulation.block_on(rig.producer.close(secs(1))).unwrap();
        assert_eq!(rig.simulation.block_on(commit), Err(Error::CommitUnknown(Cause::Closed)));
    }
}
