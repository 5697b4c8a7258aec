//! Transactions on a healthy cluster, and what each costs.

use batchling::{Acks, Cause, Config, Error, Record, TransactionFailure};
use batchling_testkit::{ApiKey, Cluster, Flash, Simulation};

use crate::rig::*;

#[test]
fn a_commit_shows_the_records_of_every_topic_and_an_abort_shows_none() {
    for rig in rigs() {
        rig.cluster.create_topic("audit", 1);
        let audit = rig.producer.topic("audit").unwrap();
        for (name, commits) in [("first", true), ("second", false), ("third", true)] {
            let transaction = rig.begin(&[name]);
            rig.send(2, name);
            transaction.try_send(&audit, Record::new(name)).unwrap();
            rig.flush();
            assert!(!rig.committed().iter().any(|value| value == name));
            if commits { rig.commit(transaction).unwrap() } else { transaction.abort() }
        }
        assert_eq!(rig.committed(), ["first", "third", "first", "third"]);
        assert_eq!(rig.cluster.committed_values("audit"), ["first", "third"]);
        assert_eq!(rig.cluster.values("audit"), ["first", "second", "third"]);
    }
}

#[test]
fn the_feature_level_chooses_the_dialect_and_the_offered_versions_do_not() {
    for (kafka, produce, end_txn, adds) in [(Kafka::Level2, 12, 5, 0), (Kafka::Level1, 8, 1, 1)] {
        let rig = Rig::new(kafka);
        rig.transact(&["a"]);
        assert_eq!(rig.versions(ApiKey::Produce), [produce]);
        assert_eq!(rig.versions(ApiKey::EndTxn), [end_txn]);
        assert_eq!(rig.requests(ApiKey::AddPartitionsToTxn), adds);
    }
}

#[test]
fn a_change_of_level_is_followed_between_transactions_under_a_new_epoch() {
    let rig = Rig::new(Kafka::Level1);
    for (level, value) in [(1, "a"), (2, "b"), (1, "c")] {
        rig.cluster.set_transaction_version(level);
        rig.pass(secs(400));
        rig.transact(&[]);
        rig.transact(&[value]);
    }
    assert_eq!(rig.versions(ApiKey::Produce), [8, 12, 8]);
    assert_eq!(
        Vec::from_iter(rig.cluster.batches().iter().map(|it| (it.epoch, it.sequence))),
        [(0, 0), (1, 0), (3, 0)]
    );
    assert_eq!(rig.committed(), ["a", "b", "c"]);
}

#[test]
fn a_transaction_takes_only_the_round_trips_that_its_dialect_needs() {
    for (kafka, round_trips) in [(Kafka::Level2, 2), (Kafka::Level1, 3)] {
        let rig = Rig::with(kafka, kafka.cluster(), config().linger(secs(5)), GATEWAY);
        rig.simulation.set_latency(ms(50));
        let transact = || {
            let transaction = rig.begin(&[]);
            (0..10).for_each(|number| rig.send(number % 3, "a"));
            rig.commit(transaction).unwrap();
        };
        transact();
        let start = rig.simulation.elapsed();
        transact();
        assert_eq!(rig.simulation.elapsed() - start, round_trips * ms(100));
    }
}

#[test]
fn a_thousand_transactions_in_a_row_wait_only_for_their_markers() {
    for rig in rigs() {
        rig.cluster.set_marker_delay(ms(5));
        (0..1000).for_each(|number| rig.transact(&[&number.to_string()]));
        assert!(rig.simulation.elapsed() < 1000 * ms(12), "{:?}", rig.simulation.elapsed());
        assert!(rig.cluster.batches().iter().all(|batch| batch.error.is_none()));
        rig.pass(ms(10));
        assert_eq!(rig.committed(), Vec::from_iter((0..1000).map(|number| number.to_string())));
        assert_eq!(rig.producer.trouble(), None);
    }
}

#[test]
fn an_empty_transaction_ends_without_a_request_whatever_came_before() {
    for rig in rigs() {
        let end_nothing = || {
            drop(rig.begin(&[]));
            let before = rig.requests(ApiKey::EndTxn);
            rig.transact(&[]);
            rig.begin(&[]).abort();
            rig.transact(&[]);
            assert_eq!(rig.requests(ApiKey::EndTxn), before);
        };
        end_nothing();
        rig.transact(&["committed"]);
        end_nothing();
        let transaction = rig.begin(&["aborted"]);
        rig.flush();
        transaction.abort();
        end_nothing();
        rig.transact(&["last"]);
        assert_eq!(rig.committed(), ["committed", "last"]);
    }
}

#[test]
fn a_transaction_may_be_larger_than_the_pool() {
    for rig in rigs() {
        let (transaction, value) = (rig.begin(&[]), [7; 1000]);
        rig.simulation.block_on(async {
            for _ in 0..300 {
                transaction.send(&rig.topic, Record::new(&value)).await.unwrap();
            }
        });
        rig.commit(transaction).unwrap();
        assert_eq!(rig.cluster.committed_records(TOPIC).len(), 300);
    }
}

#[test]
fn the_last_epoch_is_followed_by_a_new_producer_id() {
    for rig in rigs() {
        rig.cluster.set_first_epoch(i16::MAX - 2);
        for value in ["a", "b", "c", "d"] {
            let transaction = rig.begin(&["aborted"]);
            rig.flush();
            transaction.abort();
            rig.transact(&[value]);
        }
        let batches = rig.cluster.batches();
        assert_ne!(batches[0].producer_id, batches[7].producer_id);
        assert_eq!(rig.committed(), ["a", "b", "c", "d"]);
    }
}

#[test]
fn a_record_needs_an_open_transaction_of_its_own_producer() {
    let rig = Rig::new(Kafka::Level2);
    assert_eq!(rig.topic.try_send(Record::new("before")), Err(Error::NoTransaction));
    assert_eq!(rig.outcome(), Err(Error::NoTransaction));
    let (transaction, plain) = (rig.begin(&[]), rig.simulation.producer(Config::new(Cluster::BOOTSTRAP)));
    let foreign = transaction.try_send(&plain.topic(TOPIC).unwrap(), Record::new("foreign"));
    assert!(matches!(foreign, Err(Error::Config(_))));
    rig.commit(transaction).unwrap();
    assert_eq!(rig.topic.try_send(Record::new("after")), Err(Error::NoTransaction));
    assert!(matches!(rig.simulation.block_on(plain.begin(HOUR)), Err(Error::Config(_))));
    assert_eq!(rig.cluster.values(TOPIC), [""; 0]);
}

#[test]
fn a_second_transaction_waits_for_the_first() {
    let rig = Rig::new(Kafka::Level2);
    let first = rig.begin(&["a"]);
    assert_eq!(rig.simulation.block_on(rig.producer.begin(secs(1))).err(), Some(Error::TimedOut(None)));
    let (second, committed) =
        rig.simulation.block_on(embassy_futures::join::join(rig.producer.begin(HOUR), first.commit(HOUR)));
    committed.unwrap();
    rig.commit(second.unwrap()).unwrap();
}

#[test]
fn a_close_aborts_at_the_coordinator_and_reports_only_a_transaction_that_is_still_held() {
    for kafka in Kafka::ALL {
        for is_held in [false, true] {
            let rig = Rig::new(kafka);
            let transaction = rig.begin(&["sent"]);
            rig.flush();
            rig.send(0, "waiting");
            let transaction = is_held.then_some(transaction);
            let closed = rig.simulation.block_on(rig.producer.close(secs(5)));
            assert_eq!(closed.err().map(|left| left.failures().not_written), is_held.then_some(1));
            assert!(!rig.cluster.has_open_transaction(ID));
            let abandoned = Cause::Transaction(TransactionFailure::Abandoned);
            let outcome = transaction.map_or_else(|| rig.outcome(), |transaction| rig.commit(transaction));
            assert_eq!(outcome, Err(Error::Aborted(if is_held { Cause::Closed } else { abandoned })));
            assert_eq!(rig.committed(), [""; 0]);
        }
    }
}

#[test]
fn an_idle_producer_sends_nothing_and_sets_no_timer() {
    for rig in rigs() {
        rig.pass(secs(1));
        assert_eq!(rig.simulation.stats().connects, 0);
        rig.transact(&["a"]);
        rig.pass(secs(1));
        let before = rig.cluster.requests().len();
        assert_eq!(rig.simulation.stats().pending_timers, 0);
        rig.pass(HOUR);
        assert_eq!(rig.cluster.requests().len(), before);
    }
}

#[test]
fn a_spool_and_weaker_delivery_are_refused_with_the_reason() {
    let simulation = Simulation::new(&Cluster::new(1));
    let flash = Flash::<8>::new(&simulation, 64 * 1024);
    let error = simulation.boot(config(), GATEWAY, flash.storage()).unwrap_err();
    assert!(error.to_string().contains("a restart aborts a transaction"), "{error}");
    assert_eq!(simulation.storage_operations(), 0);
    for (config, problem) in [
        (config().acks(Acks::Leader), "transactions need idempotence"),
        (config().idempotence(false), "transactions need idempotence"),
        (config().transactional_id(""), "transactional.id must be"),
        (config().transaction_timeout(ms(0)), "transaction.timeout.ms must be"),
        (config().max_request_size(1 << 28), "max.request.size must be"),
    ] {
        let error = batchling_std::Producer::builder(config).connect().unwrap_err();
        assert!(error.to_string().contains(problem), "{error}");
    }
}
