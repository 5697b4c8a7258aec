//! A consumer's offsets in a transaction.

use batchling::consumer::{Consumer, ConsumerMemory, Position, Subscription};
use batchling::{Cause, Config, Error, Memory, Record, Transaction, TransactionFailure};
use batchling_testkit::{ApiKey, Cluster, Fault, Foreign, ResponseError};

use crate::rig::*;

const INPUT: &str = "orders";
const GROUP: &str = "tellers";

fn cluster(kafka: Kafka, count: usize) -> Cluster {
    let cluster = kafka.cluster().with_topic(INPUT, 1);
    (0..count).for_each(|number| cluster.append(INPUT, 0, Foreign::of([number.to_string()])));
    cluster
}

fn member() -> Subscription {
    Subscription::new(INPUT).group(GROUP).transactional()
}

/// For each kind of cluster, a rig with `count` records to read, and a consumer of them.
fn readers(count: usize, subscription: Subscription) -> impl Iterator<Item = (Rig, Consumer)> {
    Kafka::ALL.into_iter().map(move |kafka| {
        let rig = Rig::with(kafka, cluster(kafka, count), config(), GATEWAY);
        let consumer = rig.simulation.consumer(&rig.producer, subscription.clone());
        (rig, consumer)
    })
}

#[track_caller]
fn next(rig: &Rig, consumer: &mut Consumer) -> String {
    let record = rig.simulation.block_on(consumer.next_within(secs(600))).unwrap().unwrap();
    String::from_utf8_lossy(record.value().unwrap()).into_owned()
}

/// Copies the next record in a transaction, which is left open.
#[track_caller]
fn copy(rig: &Rig, consumer: &mut Consumer) -> Transaction {
    let value = next(rig, consumer);
    let transaction = rig.begin(&[&value]);
    transaction.add_offsets(consumer).unwrap();
    transaction
}

fn offset(rig: &Rig) -> Option<i64> {
    rig.cluster.committed(GROUP, INPUT, 0)
}

#[test]
fn a_thousand_transactions_with_offsets_commit_back_to_back() {
    for (rig, mut consumer) in readers(1000, member()) {
        rig.cluster.set_marker_delay(ms(3));
        (0..1000).for_each(|_| rig.commit(copy(&rig, &mut consumer)).unwrap());
        rig.pass(secs(1));
        assert_eq!(rig.committed(), Vec::from_iter((0..1000).map(|number| number.to_string())));
        assert_eq!((offset(&rig), rig.requests(ApiKey::OffsetCommit)), (Some(1000), 0));
        assert_eq!(rig.requests(ApiKey::AddOffsetsToTxn) == 0, rig.kafka == Kafka::Level2);
    }
}

#[test]
fn an_abort_moves_the_consumer_back_to_the_offset_of_its_group() {
    for subscription in [member(), Subscription::new(INPUT).commit_as(GROUP).transactional()] {
        for (rig, mut consumer) in readers(3, subscription) {
            for _ in 0..3 {
                copy(&rig, &mut consumer).abort();
                rig.commit(copy(&rig, &mut consumer)).unwrap();
            }
            rig.simulation.block_on(consumer.close(HOUR)).unwrap();
            assert_eq!(rig.committed(), ["0", "1", "2"]);
            assert_eq!((offset(&rig), rig.requests(ApiKey::OffsetCommit)), (Some(3), 0));
        }
    }
}

#[test]
fn an_abort_before_the_first_commit_skips_nothing_under_latest() {
    for (rig, mut consumer) in readers(2, member().start_at(Position::Latest)) {
        assert!(rig.simulation.block_on(consumer.next_within(secs(20))).is_err());
        rig.cluster.append(INPUT, 0, Foreign::of(["new"]));
        copy(&rig, &mut consumer).abort();
        assert_eq!(next(&rig, &mut consumer), "new");
    }
}

#[test]
fn a_batch_is_read_again_after_an_abort() {
    for (rig, mut consumer) in readers(6, member()) {
        for commits in [false, true, false, true] {
            let batch = rig.simulation.block_on(consumer.next_batch(3, secs(5))).unwrap().unwrap();
            let transaction = rig.begin(&[]);
            batch
                .iter()
                .for_each(|record| rig.topic.try_send(Record::new(record.value().unwrap()).partition(0)).unwrap());
            transaction.add_offsets(&mut consumer).unwrap();
            if commits {
                rig.commit(transaction).unwrap();
            }
        }
        assert_eq!(rig.committed(), ["0", "1", "2", "3", "4", "5"]);
        assert_eq!(offset(&rig), Some(6));
    }
}

#[test]
fn a_loop_that_ignores_an_unknown_outcome_copies_each_record_once() {
    for has_arrived in [false, true] {
        for (rig, mut consumer) in readers(2, member()) {
            let fault = Fault::disconnect().on(ApiKey::EndTxn).always();
            rig.cluster.inject(if has_arrived { fault.after_append() } else { fault });
            assert!(matches!(rig.commit_within(copy(&rig, &mut consumer), secs(5)), Err(Error::CommitUnknown(_))));
            rig.cluster.clear_faults();
            rig.commit(copy(&rig, &mut consumer)).unwrap();
            assert_eq!(rig.committed(), ["0", "1"]);
        }
    }
}

#[test]
fn passing_trouble_with_the_offsets_is_retried() {
    use ResponseError::*;
    for api in [ApiKey::AddOffsetsToTxn, ApiKey::TxnOffsetCommit] {
        let codes = [CoordinatorLoadInProgress, NotCoordinator, CoordinatorNotAvailable, ConcurrentTransactions];
        for fault in
            codes.map(Fault::error).into_iter().chain([Fault::disconnect(), Fault::disconnect().after_append()])
        {
            for (rig, mut consumer) in readers(2, member()) {
                rig.cluster.inject(fault.clone().on(api));
                (0..2).for_each(|_| rig.commit(copy(&rig, &mut consumer)).unwrap());
                assert_eq!((rig.committed().len(), offset(&rig)), (2, Some(2)), "{api:?} {fault:?}");
            }
        }
    }
}

#[test]
fn offsets_that_the_group_refuses_abort_the_transaction() {
    for (rig, mut consumer) in readers(1, member()) {
        rig.cluster.inject(Fault::error(ResponseError::IllegalGeneration).on(ApiKey::TxnOffsetCommit));
        assert!(matches!(rig.commit(copy(&rig, &mut consumer)), Err(Error::Aborted(Cause::Broker(_)))));
        rig.commit(copy(&rig, &mut consumer)).unwrap();
        assert_eq!(rig.committed(), ["0"]);
    }
}

#[test]
fn a_member_that_has_been_replaced_cannot_commit() {
    for adds_first in [false, true] {
        for (rig, mut stale) in readers(1, member().max_poll_interval(secs(10))) {
            let value = next(&rig, &mut stale);
            let transaction = rig.begin(&[&value]);
            if adds_first {
                transaction.add_offsets(&mut stale).unwrap();
            }
            let other = rig.simulation.producer(Config::new(Cluster::BOOTSTRAP).transactional_id("teller-2"));
            assert_eq!(next(&rig, &mut rig.simulation.consumer(&other, member())), "0");
            if !adds_first {
                let moved = Error::Aborted(Cause::Transaction(TransactionFailure::ConsumerMoved));
                assert_eq!(transaction.add_offsets(&mut stale), Err(moved));
            }
            assert!(matches!(rig.commit(transaction), Err(Error::Aborted(_))));
            assert_eq!((rig.committed().len(), offset(&rig)), (0, None));
        }
    }
}

#[test]
fn a_successor_reads_nothing_until_it_has_fenced_its_predecessor() {
    for (rig, mut old) in readers(1, Subscription::new(INPUT).commit_as(GROUP).transactional()) {
        let stale = copy(&rig, &mut old);
        rig.flush();
        let successor = rig.simulation.producer(config());
        let mut new = rig.simulation.consumer(&successor, Subscription::new(INPUT).commit_as(GROUP).transactional());
        assert_eq!(next(&rig, &mut new), "0");
        assert!(matches!(rig.commit(stale), Err(Error::Aborted(_))));
        assert_eq!(rig.try_begin().err(), Some(unavailable(TransactionFailure::Fenced)));
        assert_eq!(offset(&rig), None);
    }
}

#[test]
fn a_device_commits_offsets_from_static_memory_over_one_socket() {
    for kafka in Kafka::ALL {
        let rig = Rig::with(kafka, cluster(kafka, 3), config(), Memory::<16, 16, 4, 3, 4, 1, 320>::CAPACITY);
        let memory = Box::leak(Box::new(ConsumerMemory::<512, 8, 2>::new()));
        let mut consumer =
            Consumer::new(&rig.producer, Subscription::new(INPUT).commit_as(GROUP).transactional(), memory).unwrap();
        copy(&rig, &mut consumer).abort();
        (0..3).for_each(|_| rig.commit(copy(&rig, &mut consumer)).unwrap());
        assert_eq!((rig.committed().len(), offset(&rig), rig.simulation.stats().peak_sockets), (3, Some(3), 1));
    }
}

#[test]
fn only_a_transactional_consumer_of_the_same_producer_has_offsets_to_add_and_it_commits_no_other_way() {
    let (rig, mut consumer) = readers(1, member()).next().unwrap();
    assert!(matches!(consumer.commit_in_background(), Err(Error::Config(_))));
    assert!(matches!(rig.simulation.block_on(consumer.commit(HOUR)), Err(Error::Config(_))));
    let other = rig.simulation.producer(Config::new(Cluster::BOOTSTRAP).transactional_id("teller-2"));
    let transaction = rig.begin(&[]);
    for (producer, subscription) in [(&rig.producer, Subscription::new(INPUT).group("plain")), (&other, member())] {
        assert!(matches!(
            transaction.add_offsets(&mut rig.simulation.consumer(producer, subscription)),
            Err(Error::Config(_))
        ));
    }
}
