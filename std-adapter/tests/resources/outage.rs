//! With the brokers down and a sender pushing, memory stays within the pool plus a constant, and the CPU rests.

use std::thread;
use std::time::{Duration, Instant};

use batchling_std::{Config, Error, Producer, Record, Topic};
use batchling_testkit::Cluster;

use crate::process::{self, Thread};
use crate::support::{ClosedPort, PATIENCE, wait_until};
use crate::{TOPIC, alone};

const POOL: usize = 32 << 20;
const PAGE: usize = 32 << 10;
/// The pages' and batches' bookkeeping, a thread and the sockets' buffers, with huge pages rounding some of them up.
const CONSTANT: usize = 6 << 20;
const WINDOW: Duration = Duration::from_secs(1);
const VALUE: [u8; 4000] = [7; 4000];

fn fill(topic: &Topic) {
    wait_until("the runner has met the outage", || {
        while topic.try_send(Record::new(&VALUE)).is_ok() {}
        topic.producer().trouble().is_some()
    });
    let usage = topic.producer().pool_usage();
    // One topic leaves an eighth of the pool to the others.
    let share = usage.capacity / 8 * 7;
    assert!((share - 4 * VALUE.len()..share + PAGE).contains(&usage.used), "{usage:?}");
}

/// Keeps pushing for a while, and checks what that costs a thread. A pause that starts at 50 ms and doubles allows
/// each of three brokers a few attempts in a second, and each attempt takes a few wake-ups.
#[track_caller]
fn assert_rests(what: &str, threads: &[Thread], mut push: impl FnMut()) {
    let measure = || threads.iter().map(|thread| (thread.cpu_time(), thread.wake_ups()));
    let (before, started) = (Vec::from_iter(measure()), Instant::now());
    while started.elapsed() < WINDOW {
        push();
    }
    let seconds = started.elapsed().as_secs_f64();
    for (before, after) in before.into_iter().zip(measure()) {
        let (cpu, wake_ups) = (after.0 - before.0, after.1 - before.1);
        println!("{what}: {cpu:?} of CPU and {wake_ups} wake-ups in {seconds:.1} s");
        assert!(cpu.as_secs_f64() < seconds / 10.0 && (wake_ups as f64) < seconds * 200.0);
    }
}

fn assert_bounded(topic: &Topic, resident_before: usize) {
    fill(topic);
    let heap = process::heap_bytes();
    assert_rests("a send that waits", &[Thread::runner(), Thread::current()], || {
        assert!(matches!(topic.within(WINDOW).send(Record::new(&VALUE)), Err(Error::TimedOut(Some(_)))));
    });
    assert_rests("sends that are refused", &[Thread::runner()], || {
        assert_eq!(topic.try_send(Record::new(&VALUE)), Err(Error::Full));
        assert_eq!(topic.try_send(Record::new(&[7; 100_000])), Err(Error::Full));
        thread::sleep(Duration::from_micros(200));
    });
    let grown = process::resident_bytes() - resident_before;
    println!("{} KiB are resident beyond the pool", grown.saturating_sub(POOL) / 1024);
    assert!(grown < POOL + CONSTANT);
    // A socket's buffers are made when it is first needed.
    assert!(process::heap_bytes() < heap + (1 << 20));
    topic.producer().close(Duration::ZERO).unwrap_err();
}

#[test]
fn brokers_that_were_never_reached() {
    alone(|| {
        let (port, resident) = (ClosedPort::new(), process::resident_bytes());
        assert_bounded(&Producer::connect(port.address()).unwrap().topic(TOPIC).unwrap(), resident);
    });
}

#[test]
fn brokers_that_go_down() {
    alone(|| {
        let cluster = Cluster::new(3).with_topic(TOPIC, 6);
        let (listener, resident) = (cluster.listen().unwrap(), process::resident_bytes());
        let topic = Producer::connect(listener.bootstrap()).unwrap().topic(TOPIC).unwrap();
        (0..6).for_each(|_| topic.send(Record::new("21.5")).unwrap());
        topic.producer().flush(PATIENCE).unwrap();
        (1..=3).for_each(|broker| cluster.stop_broker(broker));
        assert_bounded(&topic, resident);
    });
}

#[test]
fn an_idle_producer_sleeps() {
    alone(|| {
        let listener = Cluster::new(3).with_topic(TOPIC, 6).listen().unwrap();
        let producer = Producer::builder(Config::new(listener.bootstrap())).connect().unwrap();
        producer.topic(TOPIC).unwrap().send_tracked(Record::new("21.5")).unwrap().wait().unwrap();
        let runner = Thread::runner();
        wait_until("the runner sleeps through a second", || {
            let before = runner.cpu_time();
            thread::sleep(WINDOW);
            runner.cpu_time() == before
        });
    });
}
