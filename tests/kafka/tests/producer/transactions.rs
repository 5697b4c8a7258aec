//! Transactions, as Java's `read_committed` consumer sees them.

use std::thread;
use std::time::Duration;

use batchling_kafka::{Cluster, Kafka, Listener, shared};
use batchling_std::consumer::{Consumer, Subscription};
use batchling_std::{Cause, Compression, Config, Error, Producer, Record, Topic, TransactionFailure};

use crate::{config, connect};

const PATIENCE: Duration = Duration::from_secs(120);

/// A topic's name serves as the transactional id, because no other test has it.
fn transactional(kafka: &Kafka, topic: &str) -> Config {
    config(kafka).transactional_id(topic)
}

fn commit(topic: &Topic, values: &[&str]) {
    let transaction = topic.producer().begin(PATIENCE).unwrap();
    values.iter().for_each(|value| transaction.send(topic, Record::new(value)).unwrap());
    transaction.commit(PATIENCE).unwrap();
}

/// Opens a transaction whose one record is in the log.
fn hold(topic: &Topic, value: &str) -> batchling_std::Transaction {
    let transaction = topic.producer().begin(PATIENCE).unwrap();
    topic.send_tracked(Record::new(value)).unwrap().wait().unwrap();
    transaction
}

/// Gives the sorted values, once the last transaction's markers are written. A new start waits for those.
fn committed(kafka: &Kafka, id: &str, topic: &str) -> Vec<String> {
    connect(transactional(kafka, id), topic).producer().begin(PATIENCE).unwrap().abort();
    let mut values = kafka.committed_values(topic);
    values.sort();
    values
}

#[test]
fn java_reads_every_record_of_each_commit_and_none_of_an_abort() {
    let kafka = shared();
    // The second topic takes only small batches, which are split under the transaction's epoch.
    let names = [kafka.new_topic(6, &[]), kafka.new_topic(1, &[("max.message.bytes", "2000")])];
    let producer = Producer::builder(transactional(&kafka, &names[0])).compression(Compression::Lz4).connect().unwrap();
    let topics = names.each_ref().map(|name| producer.topic(name).unwrap());
    let mut expected = [Vec::new(), Vec::new()];
    for number in 0..60 {
        let (transaction, commits) = (producer.begin(PATIENCE).unwrap(), number % 4 != 3);
        for index in 0..[2000, 10, 1, 10, 0][number % 5] {
            let (value, topic) = (format!("{number:03} {index:04}"), usize::from(index % 3 == 2));
            transaction.send(&topics[topic], Record::new(&value)).unwrap();
            expected[topic].extend(commits.then_some(value));
        }
        if commits {
            transaction.commit(PATIENCE).unwrap();
        } else if number % 8 == 3 {
            producer.flush(PATIENCE).unwrap();
        }
    }
    producer.close(PATIENCE).unwrap();
    assert_eq!(names.each_ref().map(|name| committed(&kafka, &names[0], name)), expected);
}

#[test]
fn a_successor_aborts_the_open_transaction_and_fences_the_producer() {
    let kafka = shared();
    let name = kafka.new_topic(1, &[]);
    let [old, new] = [(); 2].map(|()| connect(transactional(&kafka, &name), &name));
    let stale = hold(&old, "old");
    let current = hold(&new, "new");
    stale.send(&old, Record::new("older")).unwrap();
    assert!(matches!(stale.commit(PATIENCE), Err(Error::Aborted(_))));
    let fenced = Error::Unavailable(Cause::Transaction(TransactionFailure::Fenced));
    assert_eq!(old.producer().begin(PATIENCE).err(), Some(fenced));
    current.commit(PATIENCE).unwrap();
    assert_eq!(committed(&kafka, &name, &name), ["new"]);
}

#[test]
fn a_cluster_too_old_for_safe_transactions_is_named() {
    let kafka = shared();
    let topic = connect(transactional(&kafka, "any"), "any");
    let too_old = Error::Unavailable(Cause::Transaction(TransactionFailure::BrokerTooOld));
    let is_old = std::env::var("BATCHLING_KAFKA_VERSION").is_ok_and(|version| version == "2.1");
    assert_eq!(topic.producer().begin(PATIENCE).err(), is_old.then_some(too_old));
}

#[test]
fn own_cluster_recovers_from_a_lost_reply_and_a_timeout_at_each_level() {
    for level in [2, 1] {
        let cluster = Cluster::with_brokers(1)
            .listener(Listener::new("CLIENT", "PLAINTEXT").proxied())
            .property("transaction.abort.timed.out.transaction.cleanup.interval.ms", "200")
            .format_arguments(&["--feature", &format!("transaction.version={level}")])
            .start();
        let (name, proxy) = (cluster.new_topic(1, &[]), cluster.broker(1).proxy("CLIENT"));
        let through_proxy =
            |timeout| Config::new(cluster.address("CLIENT")).transactional_id(&*name).transaction_timeout(timeout);

        let topic = connect(through_proxy(PATIENCE), &name);
        let transaction = hold(&topic, "a");
        proxy.lose_replies();
        assert!(matches!(transaction.commit(Duration::from_secs(1)), Err(Error::CommitUnknown(_))));
        proxy.cut();
        proxy.heal();
        topic.producer().transaction_outcome(PATIENCE).unwrap();
        commit(&topic, &["b"]);

        let topic = connect(through_proxy(Duration::from_secs(3)), &name);
        let transaction = hold(&topic, "timed out");
        proxy.take_down();
        // The marker of the coordinator's abort is the sixth entry of the log.
        while cluster.end_offsets(&name) < vec![6] {
            thread::sleep(Duration::from_millis(100));
        }
        proxy.heal();
        assert_eq!(transaction.commit(PATIENCE), Err(Error::Aborted(Cause::Transaction(TransactionFailure::TimedOut))));
        if level == 1 {
            let fenced = Error::Unavailable(Cause::Transaction(TransactionFailure::FencedAfterTimeout));
            assert_eq!(topic.producer().begin(PATIENCE).err(), Some(fenced));
            topic.producer().reclaim_transactional_id();
        }
        commit(&topic, &["c"]);
        assert_eq!(committed(&cluster, &name, &name), ["a", "b", "c"]);
    }
}

#[test]
fn own_cluster_that_cannot_create_its_transaction_log_is_named() {
    let cluster = Cluster::with_brokers(1).property("transaction.state.log.replication.factor", "3").start();
    let error = connect(transactional(&cluster, "any"), "any").producer().begin(Duration::from_secs(10)).unwrap_err();
    assert!(error.to_string().contains("transaction.state.log.replication.factor"), "{error}");
}

#[test]
fn java_reads_each_input_once_from_a_copier_that_aborts_and_is_started_again() {
    let kafka = shared();
    let [input, output] = [(); 2].map(|()| kafka.new_topic(3, &[]));
    let (source, values) =
        (connect(config(&kafka), &input), Vec::from_iter((0..300).map(|number| format!("{number:03}"))));
    values.iter().for_each(|value| source.send(Record::new(value).key(value)).unwrap());
    source.producer().flush(PATIENCE).unwrap();
    let mut copied = 0;
    for goal in [100, values.len()] {
        let topic = connect(transactional(&kafka, &output), &output);
        let mut consumer =
            Consumer::new(topic.producer(), Subscription::new(&*input).group(&*output).transactional()).unwrap();
        let mut round = 0;
        while copied < goal {
            round += 1;
            let batch = consumer.next_batch(10, Duration::ZERO).unwrap().unwrap();
            let (transaction, count) = (topic.producer().begin(PATIENCE).unwrap(), batch.len());
            batch.iter().for_each(|record| transaction.send(&topic, Record::new(record.value().unwrap())).unwrap());
            transaction.add_offsets(&mut consumer).unwrap();
            if round % 7 == 1 {
                topic.producer().flush(PATIENCE).unwrap();
            } else {
                transaction.commit(PATIENCE).unwrap();
                copied += count;
            }
        }
        consumer.close(PATIENCE).unwrap();
    }
    assert_eq!(committed(&kafka, &output, &output), values);
}
