//! The scenario for the replies in a transaction.

use std::time::Duration;

use batchling::consumer::{Consumer, Subscription};
use batchling::{Capacity, Config, Error, Memory, Record, Topic};
use batchling_testkit::{Cluster, Foreign};

use crate::{Case, MAX_FORGERIES};

/// Enough for every forged reply to throttle for as long as is believed, and then to time out.
const PATIENCE: Duration = Duration::from_secs(3 * 3600);
const COMMITS: usize = 3;
/// A forged reply can spoil the transaction that gets it, and the next.
const ATTEMPTS: usize = 2 * MAX_FORGERIES + COMMITS + 1;

/// Commits a few transactions. Whatever is answered, each commit has one of its three outcomes, the producer recovers,
/// and every page comes back.
pub fn scenario(case: &Case) {
    let cluster = Cluster::new(2).with_topic("out", 2).with_topic("in", 1);
    cluster.append("in", 0, Foreign::of(["record"; ATTEMPTS]));
    match (case.flag(0), case.flag(1)) {
        (false, _) => {}
        (true, false) => cluster.set_transaction_version(1),
        (true, true) => cluster.act_as_kafka_2_8(),
    }
    let simulation = case.simulate(&cluster);
    let capacity = if case.flag(2) { Capacity::host(4096) } else { Memory::<16, 16, 4, 3, 4, 1, 320>::CAPACITY };
    let producer = simulation.producer_with(Config::new(Cluster::BOOTSTRAP).transactional_id("fuzz"), capacity);
    let subscription = Subscription::new("in").commit_as("group").transactional();
    let mut consumer = case.flag(3).then(|| simulation.consumer(&producer, subscription));
    let topic = producer.topic("out").expect("room for a topic");

    let mut attempt = |number| simulation.block_on(transact(&topic, consumer.as_mut(), number != 1 || case.flag(4)));
    let commits = (0..ATTEMPTS).filter(|&number| attempt(number)).take(COMMITS).count();
    // A leader of Kafka 2.8 takes a batch under a forged epoch, and then refuses every true one that is lower.
    assert!(commits == COMMITS || case.flag(0) && case.flag(1), "no recovery");
    assert_eq!(producer.pool_usage().used, 0);
}

/// Gives whether the transaction is committed.
async fn transact(topic: &Topic, mut consumer: Option<&mut Consumer>, commits: bool) -> bool {
    let producer = topic.producer();
    if let Some(consumer) = &mut consumer {
        // A consumer that cannot read leaves the transaction without offsets.
        consumer.next_within(Duration::from_secs(5)).await.ok();
    }
    let Ok(transaction) = producer.begin(PATIENCE).await else {
        producer.reclaim_transactional_id();
        return false;
    };
    let is_sent =
        (0..2).all(|partition| transaction.try_send(topic, Record::new("value").partition(partition)).is_ok());
    if let Some(consumer) = consumer {
        transaction.add_offsets(consumer).ok();
    }
    if !is_sent || !commits {
        producer.flush(PATIENCE).await.ok();
        return false;
    }
    match transaction.commit(PATIENCE).await {
        Ok(()) => true,
        Err(Error::Aborted(_) | Error::CommitUnknown(_)) => false,
        Err(error) => panic!("a fourth outcome: {error:?}"),
    }
}
