//! Producers and test clusters take only what they use, and give it all back.

use std::time::Duration;

use batchling_std::{Config, Producer, Record};
use batchling_testkit::{Cluster, Simulation};

use crate::support::{ClosedPort, PATIENCE, run_alone, wait_until};
use crate::{TOPIC, alone, alone_with_brokers, argument, process};

const MIB: usize = 1 << 20;

/// Runs a few rounds, so that whatever a process sets up once is there (such as the socket pair of Tokio's `signal`
/// feature), and then so many `rounds` that must leave nothing.
#[track_caller]
fn assert_nothing_is_left(rounds: usize, round: impl Fn(usize)) {
    let threads = process::threads().len();
    // The kernel lists a thread for a moment after it has been joined.
    let threads_end = || wait_until("the threads have ended", || process::threads().len() == threads);
    // A thread allocates once, when it first blocks on a channel. Starting a producer does so only now and then.
    let (_sender, receiver) = std::sync::mpsc::channel::<()>();
    receiver.recv_timeout(Duration::from_millis(50)).unwrap_err();
    (0..4).for_each(&round);
    threads_end();
    let (descriptors, heap) = (process::descriptors(), process::heap_bytes());
    (0..rounds).for_each(&round);
    threads_end();
    assert_eq!(process::descriptors(), descriptors, "descriptors");
    assert_eq!(process::heap_bytes(), heap, "bytes on the heap");
}

#[test]
fn a_thousand_producers_leave_nothing() {
    alone_with_brokers(|address| {
        // A name, so that the resolver's threads are part of it.
        let address = address.replace("127.0.0.1", "localhost");
        let closed = ClosedPort::new();
        assert_nothing_is_left(1000, |round| {
            let is_reachable = round % 4 != 3;
            let config = Config::new(if is_reachable { address.clone() } else { closed.address() });
            // A default pool takes a debug build milliseconds to cut into pages.
            let pool = if round % 101 == 0 { 32 * MIB } else { 8192 };
            let producer = Producer::builder(config).buffer_memory(pool).flush_on_drop(PATIENCE).connect().unwrap();
            let send = || producer.topic(TOPIC).unwrap().send_tracked(Record::new("21.5")).unwrap();
            match round % 4 {
                0 => drop(send()),
                1 => {
                    let receipt = send();
                    producer.close(PATIENCE).unwrap();
                    drop(producer);
                    receipt.wait().unwrap();
                }
                2 => {}
                _ => {
                    drop(send());
                    producer.close(Duration::ZERO).unwrap_err();
                }
            }
        });
    });
}

#[cfg(feature = "spool")]
#[test]
fn producers_with_a_spool_leave_nothing() {
    alone_with_brokers(|address| {
        let (folder, closed) = (tempfile::tempdir().unwrap(), ClosedPort::new());
        let (spool, text) = (folder.path().join("spool"), folder.path().join("text"));
        std::fs::write(&text, "not a spool").unwrap();
        assert_nothing_is_left(24, |round| {
            let config = Config::new(if round % 4 == 0 { address.to_owned() } else { closed.address() });
            let builder = Producer::builder(config).buffer_memory(64 << 10).flush_on_drop(Duration::ZERO);
            let connect = |path| builder.spool(path).spool_size(256 << 10).connect();
            if round % 4 == 3 {
                return assert!(connect(&text).is_err());
            }
            let producer = connect(&spool).unwrap();
            producer.topic(TOPIC).unwrap().send(Record::new("21.5")).unwrap();
            match round % 4 {
                0 => producer.flush(PATIENCE).unwrap(),
                1 => producer.close(Duration::ZERO).unwrap(),
                _ => {}
            }
            drop(producer);
            assert!(!batchling_std::spool::is_in_use(&spool).unwrap(), "the lock has outlasted its producer");
        });
    });
}

#[test]
fn a_thousand_test_clusters_leave_nothing() {
    alone(|| {
        assert_nothing_is_left(1000, |round| {
            let cluster = Cluster::new(1).with_topic(TOPIC, 1);
            if round % 2 == 0 {
                let listener = cluster.listen().unwrap();
                let producer = Producer::builder(Config::new(listener.bootstrap())).buffer_memory(8192);
                producer
                    .flush_on_drop(PATIENCE)
                    .connect()
                    .unwrap()
                    .topic(TOPIC)
                    .unwrap()
                    .send(Record::new("a"))
                    .unwrap();
            } else {
                // This producer is still running when its simulation is dropped.
                let simulation = Simulation::new(&cluster);
                let producer = simulation.producer(Config::new(Cluster::BOOTSTRAP));
                producer.topic(TOPIC).unwrap().try_send(Record::new("a")).unwrap();
                simulation.block_on(producer.flush(PATIENCE)).unwrap();
            }
            assert_eq!(cluster.values(TOPIC), ["a"]);
        });
    });
}

#[test]
fn the_pool_is_resident_only_as_far_as_it_is_used() {
    alone_with_brokers(|address| {
        // An allocator may treat a later pool otherwise than the first, once it has seen one freed.
        for (pool, round) in [32 * MIB, 32 * MIB, 16 * MIB, 16 * MIB, 16 * MIB].into_iter().zip(1..) {
            let before = process::resident_bytes();
            let producer = Producer::builder(Config::new(address.to_owned())).buffer_memory(pool).connect().unwrap();
            let topic = producer.topic(TOPIC).unwrap();
            for _ in 0..10 {
                (0..10).for_each(|_| topic.send(Record::new(&[7; 10_000])).unwrap());
                producer.flush(PATIENCE).unwrap();
            }
            let grown = process::resident_bytes().saturating_sub(before);
            println!("producer {round}, with {} MiB: {} KiB more are resident", pool / MIB, grown / 1024);
            assert!(producer.pool_usage().peak < MIB / 4);
            assert!(grown < 5 * MIB);
        }
    });
}

#[test]
fn memory_does_not_grow_with_the_topic_names_that_were_used() {
    const ROUNDS: usize = 12;
    const NAMES: usize = 50;
    let name = |round, number| format!("{round}-{number:-<200}");
    let Some(address) = argument() else {
        let cluster = Cluster::new(1);
        cluster.discard_history();
        (0..ROUNDS).for_each(|round| (0..NAMES).for_each(|number| cluster.create_topic(&name(round, number), 2)));
        let listener = cluster.listen().unwrap();
        return drop(run_alone(&listener.bootstrap()));
    };
    let producer = Producer::builder(Config::new(address)).buffer_memory(MIB).connect().unwrap();
    let heap_after = Vec::from_iter((0..ROUNDS).map(|round| {
        // Holding a round's handles together makes every round need the same room.
        let topics = Vec::from_iter((0..NAMES).map(|number| producer.topic(&name(round, number)).unwrap()));
        topics.iter().for_each(|topic| topic.send(Record::new("21.5")).unwrap());
        producer.flush(PATIENCE).unwrap();
        drop(topics);
        process::heap_bytes()
    }));
    // The last ten rounds use 100 kB of names alone. The slack lets a round start before the runner has forgotten the last.
    assert!(heap_after[ROUNDS - 1] < heap_after[1] + 50_000, "{heap_after:?}");
}
