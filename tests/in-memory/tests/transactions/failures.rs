//! What aborts a transaction, and what does not.

use batchling::{Cause, Error, ErrorCode, Record, TransactionFailure, WhenFull};
use batchling_testkit::{ApiKey, Cluster, Fault, ResponseError};

use crate::rig::*;

#[test]
fn a_sequence_error_on_the_second_batch_fails_the_commit_and_the_next_transaction_works() {
    for rig in rigs() {
        let transaction = rig.begin(&["first"]);
        rig.flush();
        rig.cluster.inject(Fault::error(ResponseError::OutOfOrderSequenceNumber));
        rig.send(0, "second");
        assert_eq!(rig.commit(transaction), aborted_by(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
        rig.simulation.cut_connections();
        rig.transact(&["next"]);
        rig.transact(&["last"]);
        assert_eq!(rig.committed(), ["next", "last"]);
        rig.simulation.block_on(rig.producer.close(HOUR)).unwrap();
    }
}

#[test]
fn a_record_that_the_broker_refuses_fails_later_sends_and_the_commit() {
    for rig in rigs() {
        rig.cluster.set_compacted(TOPIC, true);
        let transaction = rig.begin(&[]);
        transaction.try_send(&rig.topic, Record::new("good").key("k").partition(0)).unwrap();
        rig.send(0, "no key");
        assert!(matches!(rig.simulation.block_on(rig.producer.flush(HOUR)), Err(Error::Undelivered(_))));
        assert_eq!(transaction.try_send(&rig.topic, Record::new("late")), aborted_by(ErrorCode::INVALID_RECORD));
        assert_eq!(rig.commit(transaction), aborted_by(ErrorCode::INVALID_RECORD));
        rig.cluster.set_compacted(TOPIC, false);
        rig.transact(&["next"]);
        assert_eq!(rig.committed(), ["next"]);
    }
}

#[test]
fn a_record_that_expires_or_is_dropped_forbids_the_commit() {
    for kafka in Kafka::ALL {
        for (config, cause) in
            [(config().expiry(secs(2)), Cause::Expired), (config().when_full(WhenFull::DropOldest), Cause::Dropped)]
        {
            let rig = Rig::with(kafka, kafka.cluster(), config, GATEWAY);
            let transaction = rig.begin(&["sent"]);
            rig.flush();
            rig.simulation.go_offline();
            rig.pass(ms(10));
            while transaction.try_send(&rig.topic, Record::new(&[0; 1000]).partition(0)).is_ok() {
                rig.pass(ms(100));
            }
            rig.simulation.go_online();
            assert_eq!(rig.commit(transaction), Err(Error::Aborted(cause)));
            rig.transact(&["next"]);
            assert_eq!(rig.committed(), ["next"]);
        }
    }
}

#[test]
fn a_batch_that_is_too_large_for_the_topic_is_split_under_the_same_epoch() {
    for rig in rigs() {
        rig.cluster.set_max_message_bytes(500);
        let values = Vec::from_iter((0..40).map(|number| format!("{number:0100}")));
        rig.transact(&Vec::from_iter(values.iter().map(String::as_str)));
        assert!(rig.cluster.batches().iter().all(|batch| batch.epoch == 0));
        assert_eq!(rig.committed(), values);
    }
}

#[test]
fn a_topic_that_is_denied_or_missing_aborts_with_its_cause() {
    for rig in rigs() {
        rig.cluster.deny_writes(TOPIC);
        assert_eq!(rig.commit(rig.begin(&["denied"])), aborted_by(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
        rig.cluster.allow(TOPIC);
        let transaction = rig.begin(&["beside a missing topic"]);
        transaction.try_send(&rig.producer.topic("missing").unwrap(), Record::new("a")).unwrap();
        assert_eq!(rig.commit(transaction), aborted_by(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
        rig.transact(&["next"]);
        assert_eq!(rig.committed(), ["next"]);
    }
}

#[test]
fn every_retriable_code_on_every_request_is_survived() {
    let retriable = (1..200).filter_map(ResponseError::try_from_code).filter(ResponseError::is_retriable);
    for error in retriable {
        for kafka in [Kafka::Level2, Kafka::Level1] {
            let rig = Rig::new(kafka);
            for api in [ApiKey::FindCoordinator, ApiKey::InitProducerId, ApiKey::AddPartitionsToTxn, ApiKey::EndTxn] {
                rig.cluster.inject(Fault::error(error).on(api).times(3));
            }
            rig.transact(&["a"]);
            let transaction = rig.begin(&["aborted"]);
            rig.flush();
            rig.cluster.inject(Fault::error(error).on(ApiKey::EndTxn).times(3));
            transaction.abort();

            // Kafka also calls codes retriable that no leader gives. Those abort the transaction, and it can be repeated.
            rig.cluster.inject(Fault::error(error));
            if let Err(failure) = rig.commit(rig.begin(&["b"])) {
                assert_eq!(Err(failure), aborted_by(ErrorCode(error.code())));
                assert!(![3, 5, 6, 7, 13, 14, 15, 16, 19, 20, 51, 56].contains(&error.code()), "{error:?}");
                rig.transact(&["b"]);
            }
            assert_eq!(rig.committed(), ["a", "b"], "{error:?}");
        }
    }
}

#[test]
fn a_transaction_outlives_moves_of_its_coordinator_and_its_leader() {
    for rig in rigs() {
        let transaction = rig.begin(&["a"]);
        rig.flush();
        rig.cluster.stop_broker(1);
        rig.send(0, "b");
        rig.send(1, "c");
        rig.pass(secs(3));
        rig.cluster.set_transaction_coordinator(3);
        rig.cluster.set_leader(TOPIC, 0, 2);
        rig.commit(transaction).unwrap();
        assert_eq!(rig.committed(), ["a", "b", "c"]);
    }
}

#[test]
fn an_id_that_has_expired_costs_one_abort() {
    for rig in rigs() {
        rig.transact(&["a"]);
        rig.pass(8 * 24 * HOUR);
        assert_eq!(rig.commit(rig.begin(&["b"])), aborted_by(ErrorCode::INVALID_PRODUCER_ID_MAPPING));
        rig.transact(&["b"]);
        assert_eq!(rig.committed(), ["a", "b"]);
    }
}

#[test]
fn a_refusal_of_the_id_ends_begin_at_once_and_the_next_call_tries_again() {
    for api in [ApiKey::FindCoordinator, ApiKey::InitProducerId, ApiKey::EndTxn] {
        for rig in rigs() {
            rig.cluster.inject(Fault::error(ResponseError::TransactionalIdAuthorizationFailed).on(api).always());
            let code = ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
            if api == ApiKey::EndTxn {
                assert_eq!(rig.commit(rig.begin(&["refused"])), aborted_by(code));
            }
            assert_eq!(rig.try_begin().err(), Some(Error::Unavailable(Cause::Broker(code))));
            assert!(rig.simulation.elapsed() < secs(2));
            rig.cluster.clear_faults();
            rig.transact(&["a"]);
            assert_eq!(rig.committed(), ["a"]);
        }
    }
}

#[test]
fn a_cluster_that_cannot_run_transactions_is_named() {
    let rig = Rig::new(Kafka::Unverified);
    rig.cluster.cap_version(ApiKey::InitProducerId, 2);
    assert_eq!(rig.try_begin().err(), Some(unavailable(TransactionFailure::BrokerTooOld)));
    assert_eq!(rig.requests(ApiKey::InitProducerId), 0);

    let rig = Rig::new(Kafka::Level2);
    rig.cluster.inject(Fault::error(ResponseError::CoordinatorNotAvailable).on(ApiKey::FindCoordinator).always());
    let error = rig.simulation.block_on(rig.producer.begin(secs(3))).unwrap_err();
    assert!(error.to_string().contains("transaction.state.log.replication.factor"), "{error}");
    let lookups = rig.requests(ApiKey::FindCoordinator);
    rig.pass(HOUR);
    assert!(rig.requests(ApiKey::FindCoordinator) <= lookups + 1, "nobody waits, and the lookups go on");

    let rig = Rig::with(Kafka::Level2, Kafka::Level2.cluster(), config().transaction_timeout(HOUR), GATEWAY);
    assert_eq!(rig.try_begin().err(), Some(Error::Unavailable(Cause::Broker(ErrorCode::INVALID_TRANSACTION_TIMEOUT))));
}

#[test]
fn a_link_to_the_coordinators_former_address_is_replaced() {
    let cluster = Cluster::new(2).with_topic(TOPIC, 1);
    cluster.set_leader(TOPIC, 0, 2);
    let address = cluster.address(1);
    cluster.advertise(1, &cluster.address(2));
    let rig = Rig::with(Kafka::Level2, cluster, config().metadata_max_age(24 * HOUR), GATEWAY);
    assert!(matches!(rig.simulation.block_on(rig.producer.begin(secs(5))), Err(Error::TimedOut(_))));
    rig.cluster.advertise(1, &address);
    let transaction = rig.simulation.block_on(rig.producer.begin(secs(30))).unwrap();
    rig.send(0, "paid");
    assert_eq!(rig.commit(transaction), Ok(()));
}
