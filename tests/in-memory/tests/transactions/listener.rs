//! A listener that runs its handler inside transactions.

use std::cell::RefCell;

use batchling::consumer::{HandlerError, Listener, ListenerMemory, Received, Retries, Subscription};
use batchling::{Error, Memory, Record, TransactionFailure};
use batchling_testkit::{ApiKey, Cluster, Fault, Foreign, ResponseError};
use embassy_sync::blocking_mutex::raw::NoopRawMutex;
use futures_lite::future::{or, pending};

use crate::rig::*;

const INPUT: &str = "orders";
const LETTERS: &str = "orders-dlt";
const GROUP: &str = "tellers";

/// The input has the numbers below `count`, dealt out to two partitions.
fn cluster(kafka: Kafka, count: u32) -> Cluster {
    let cluster = kafka.cluster().with_topic(INPUT, 2).with_topic(LETTERS, 1);
    for partition in 0..2 {
        cluster.append(INPUT, partition as i32, Foreign::of((partition..count).step_by(2).map(|it| it.to_string())));
    }
    cluster
}

fn member() -> Subscription {
    Subscription::new(INPUT).group(GROUP).transactional().stop_at_end()
}

fn listeners(count: u32, retries: Retries) -> impl Iterator<Item = (Rig, Listener)> {
    Kafka::ALL.into_iter().map(move |kafka| {
        let rig = Rig::with(kafka, cluster(kafka, count), config(), GATEWAY);
        let listener = rig.simulation.listener(&rig.producer, member(), retries.clone());
        (rig, listener)
    })
}

fn number(record: Received<'_>) -> u32 {
    str::from_utf8(record.value().unwrap()).unwrap().parse().unwrap()
}

async fn copy(rig: &Rig, record: Received<'_>) -> Result<(), HandlerError> {
    Ok(rig.topic.send(Record::new(record.value().unwrap()).partition(number(record) % 3)).await?)
}

fn committed(cluster: &Cluster, topic: &str) -> Vec<u32> {
    let mut numbers = Vec::from_iter(cluster.committed_values(topic).iter().map(|it| it.parse().unwrap()));
    numbers.sort_unstable();
    numbers
}

/// Each number below `count` is committed once: those of `dead` as dead letters, and the others as copies.
#[track_caller]
fn assert_once(rig: &Rig, count: u32, dead: &[u32]) {
    rig.pass(secs(1));
    assert_eq!(committed(&rig.cluster, TOPIC), Vec::from_iter((0..count).filter(|it| !dead.contains(it))));
    assert_eq!(committed(&rig.cluster, LETTERS), dead);
    let offsets = [0, 1].map(|partition| rig.cluster.committed(GROUP, INPUT, partition));
    assert_eq!((offsets, rig.requests(ApiKey::OffsetCommit)), ([Some(i64::from(count / 2)); 2], 0));
}

#[test]
fn many_records_share_a_transaction() {
    for (rig, mut listener) in listeners(1000, Retries::new()) {
        rig.simulation.block_on(listener.run(async |record| copy(&rig, record).await)).unwrap();
        assert_once(&rig, 1000, &[]);
        assert!(rig.requests(ApiKey::TxnOffsetCommit) <= 10);
    }
}

#[test]
fn a_slow_handler_commits_long_before_the_timeout() {
    for (rig, mut listener) in listeners(100, Retries::new()) {
        let handler = async |record: Received<'_>| {
            copy(&rig, record).await?;
            rig.simulation.clock().sleep(secs(2)).await;
            Ok(())
        };
        rig.simulation.block_on(listener.run(handler)).unwrap();
        assert_once(&rig, 100, &[]);
        assert_eq!(rig.cluster.records(TOPIC).len(), 100);
    }
}

#[test]
fn what_a_failed_attempt_has_sent_is_not_committed_and_its_count_outlasts_the_abort() {
    for (rig, mut listener) in listeners(40, Retries::new().attempts(3)) {
        let (attempts, monitor) = (RefCell::new(Vec::new()), listener.consumer().monitor());
        let handler = async |record: Received<'_>| {
            copy(&rig, record).await?;
            rig.producer.flush(HOUR).await?;
            attempts.borrow_mut().extend((number(record) == 21).then_some(record.attempt()));
            match (number(record), record.attempt()) {
                (21, _) | (8 | 30, 1..3) => Err(HandlerError::retry("busy")),
                (14, _) => Err(HandlerError::give_up("bad")),
                _ => Ok(()),
            }
        };
        rig.simulation.block_on(listener.run(handler)).unwrap();
        assert_once(&rig, 40, &[14, 21]);
        assert_eq!(attempts.into_inner(), [1, 2, 3]);
        assert_eq!((monitor.metrics().failed_attempts, monitor.metrics().dead_letters), (8, 2));
    }
}

#[test]
fn a_failure_that_has_sent_nothing_repeats_no_other_record_and_holds_up_only_its_partition() {
    for (rig, mut listener) in listeners(40, Retries::new().attempts(2).backoff(secs(60), secs(60))) {
        let handled = RefCell::new(Vec::new());
        let handler = async |record: Received<'_>| {
            handled.borrow_mut().push(number(record));
            if number(record) == 10 { Err(HandlerError::retry("busy")) } else { copy(&rig, record).await }
        };
        rig.simulation.block_on(listener.run(handler)).unwrap();
        assert_once(&rig, 40, &[10]);
        let handled = handled.into_inner();
        assert_eq!((handled.len(), &handled[26..]), (41, &Vec::from_iter((10..40).step_by(2))[..]));
    }
}

#[test]
fn a_skipped_record_leaves_nothing() {
    for (rig, mut listener) in listeners(6, Retries::new().then_skip()) {
        let handler = async |record: Received<'_>| {
            copy(&rig, record).await?;
            if number(record) == 3 { Err(HandlerError::give_up("bad")) } else { Ok(()) }
        };
        rig.simulation.block_on(listener.run(handler)).unwrap();
        rig.pass(secs(1));
        assert_eq!((committed(&rig.cluster, TOPIC), committed(&rig.cluster, LETTERS)), (vec![0, 1, 2, 4, 5], vec![]));
    }
}

#[test]
fn an_abort_by_the_broker_uses_up_no_attempt() {
    for (rig, mut listener) in listeners(40, Retries::new().attempts(1)) {
        rig.cluster.inject(Fault::error(ResponseError::InvalidRecord).on(ApiKey::Produce).times(3));
        let handler = async |record: Received<'_>| {
            copy(&rig, record).await?;
            Ok(rig.producer.flush(HOUR).await?)
        };
        let mut run = || rig.simulation.block_on(listener.run(&handler));
        (0..3).for_each(|_| assert_eq!(run(), aborted_by(batchling::ErrorCode::INVALID_RECORD)));
        run().unwrap();
        assert_once(&rig, 40, &[]);
    }
}

#[test]
fn a_dropped_run_aborts_and_the_next_goes_back() {
    for (rig, mut listener) in listeners(20, Retries::new()) {
        let hanging = listener.run(async |record| {
            copy(&rig, record).await?;
            if number(record) == 6 { pending().await } else { Ok(()) }
        });
        let cancel = async {
            rig.simulation.clock().sleep(secs(30)).await;
            Ok(())
        };
        rig.simulation.block_on(or(hanging, cancel)).unwrap();
        assert!(rig.cluster.records(TOPIC).len() > rig.committed().len());
        rig.simulation.block_on(listener.run(async |record| copy(&rig, record).await)).unwrap();
        assert_once(&rig, 20, &[]);
    }
}

#[test]
fn nothing_passes_a_dead_letter_whose_topic_is_missing() {
    for (rig, mut listener) in listeners(10, Retries::new().dead_letter_topic("later")) {
        let handler = async |record: Received<'_>| {
            if number(record) == 4 { Err(HandlerError::give_up("bad")) } else { copy(&rig, record).await }
        };
        for _ in 0..3 {
            let result = rig.simulation.block_on(listener.run(&handler));
            assert!(matches!(result, Err(Error::DeadLetter { partition: 0, offset: 2, .. })), "{result:?}");
        }
        assert_eq!(committed(&rig.cluster, TOPIC), [0, 1, 2, 3, 5, 7, 9]);
        rig.cluster.create_topic("later", 1);
        while rig.simulation.block_on(listener.run(&handler)).is_err() {}
        rig.pass(secs(1));
        assert_eq!((committed(&rig.cluster, TOPIC).len(), committed(&rig.cluster, "later")), (9, vec![4]));
    }
}

#[test]
fn a_device_with_fewer_slots_than_partitions_shrinks_its_transactions() {
    for kafka in Kafka::ALL {
        let rig = Rig::with(kafka, cluster(kafka, 30), config(), Memory::<32, 2, 4, 3, 4, 1, 320>::CAPACITY);
        let memory = Box::leak(Box::new(ListenerMemory::<512, 2>::new()));
        let subscription = Subscription::new(INPUT).commit_as(GROUP).transactional().stop_at_end();
        let mut listener = Listener::new(&rig.producer, subscription, Retries::new().attempts(2), memory).unwrap();
        let handler = async |record: Received<'_>| {
            copy(&rig, record).await?;
            if number(record) == 7 { Err(HandlerError::retry("busy")) } else { Ok(()) }
        };
        rig.simulation.block_on(listener.run(handler)).unwrap();
        assert_once(&rig, 30, &[7]);
        assert_eq!(rig.simulation.stats().peak_sockets, 1);
    }
}

#[test]
fn a_fenced_listener_says_so_until_it_reclaims_its_id() {
    for (rig, mut listener) in listeners(20, Retries::new()) {
        let mut successor = Some(rig.simulation.producer(config()));
        let mut handler = async |record: Received<'_>| {
            if let Some(successor) = successor.take_if(|_| number(record) == 6) {
                successor.begin(HOUR).await.unwrap().abort();
            }
            copy(&rig, record).await
        };
        let fenced = Err(unavailable(TransactionFailure::Fenced));
        let mut run = || rig.simulation.block_on(listener.run(&mut handler));
        assert!((0..3).any(|_| run() == fenced));
        assert_eq!(run(), fenced);
        rig.producer.reclaim_transactional_id();
        run().unwrap();
        assert_once(&rig, 20, &[]);
    }
}

#[test]
fn workers_are_refused() {
    let (_rig, mut listener) = listeners(2, Retries::new()).next().unwrap();
    assert!(matches!(listener.workers::<NoopRawMutex>(), Err(Error::Config(_))));
}

#[test]
fn a_host_runs_blocking_and_async_handlers() {
    for blocks in [true, false] {
        let cluster = cluster(Kafka::Level2, 200);
        let server = cluster.listen().unwrap();
        let config = batchling::Config::new(server.bootstrap().to_owned()).transactional_id(ID);
        let producer = batchling_std::Producer::builder(config).connect().unwrap();
        let topic = producer.topic(TOPIC).unwrap();
        let mut listener = batchling_std::consumer::Listener::new(&producer, member(), Retries::new()).unwrap();
        let check = |number| if number == 50 { Err(HandlerError::give_up("bad")) } else { Ok(()) };
        let result = if blocks {
            listener.run(|record| {
                topic.send(Record::new(record.value().unwrap()))?;
                check(number(record))
            })
        } else {
            futures_lite::future::block_on(listener.run_async(async |record| {
                topic.send_async(Record::new(record.value().unwrap())).await?;
                check(number(record))
            }))
        };
        result.unwrap();
        assert_eq!((committed(&cluster, TOPIC).len(), committed(&cluster, LETTERS)), (199, vec![50]));
    }
}
