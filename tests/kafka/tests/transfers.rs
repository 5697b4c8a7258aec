//! Exactly-once from topic to topic, on three brokers and through faults.
//!
//! Three `transfer-worker` processes share a topic of transfers. Each transfer becomes a debit and a credit in two other
//! topics, and both name the call of the handler that wrote them. Some transfers fail once between the two, and some
//! fail for good. Workers, connections and coordinators are struck at the same time, each by a thread of its own.

use std::collections::BTreeMap;
use std::process::{Child, Command, Stdio};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use batchling_kafka::{Cluster, Listener, PATIENCE, short_or_full, wait_for};
use batchling_std::{Config, Producer, Record};
use rustix::process::{Pid, Signal, kill_process};

const CLIENT: &str = "CLIENT";
const GROUP: &str = "tellers";
const INPUT: &str = "transfers";
const OUTPUTS: [&str; 3] = ["debits", "credits", "transfers-dlt"];
const PARTITIONS: u32 = 3;
/// So many transfers wait. That keeps the workers busy, and leaves little to finish on a slow machine.
const BACKLOG: u64 = 600;
/// The logs of the two coordinators. Each has one partition, whose leader is the coordinator.
const COORDINATOR_LOGS: [&str; 2] = ["__transaction_state", "__consumer_offsets"];
/// It is longer than a worker's timeouts for a request, for its session and for a transaction.
const OUTAGE: Duration = Duration::from_secs(5);

struct Faults {
    kills: usize,
    freezes: usize,
    late_requests: usize,
    coordinator_kills: usize,
}

struct Transfer {
    from: u32,
    to: u32,
    cents: u32,
    kind: &'static str,
}

impl Transfer {
    fn numbered(number: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(number);
        let kind = ["bad", "flaky"].get(number as usize % 97).unwrap_or(&"good");
        Self { from: random.u32(..100), to: random.u32(..100), cents: random.u32(1..10_000), kind }
    }

    fn text(&self, number: u64) -> String {
        format!("{number} {} {} {} {}", self.from, self.to, self.cents, self.kind)
    }
}

struct Worker(Child);

impl Worker {
    fn start(cluster: &Cluster, index: usize) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_transfer-worker"));
        Self(command.args([format!("teller-{index}"), cluster.address(CLIENT)]).stdin(Stdio::piped()).spawn().unwrap())
    }

    fn signal(&mut self, signal: Signal) {
        assert_eq!(self.0.try_wait().unwrap(), None, "a worker has ended by itself");
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// How many transfers are committed, unless the group's coordinator cannot say.
fn applied(cluster: &Cluster) -> Option<u64> {
    (0..PARTITIONS).map(|partition| cluster.committed(GROUP, INPUT, partition)).sum()
}

/// Each fault follows a commit, so that it meets workers at work.
fn await_progress(cluster: &Cluster) {
    let before = wait_for("the group's offsets", || applied(cluster));
    wait_for("a commit", || applied(cluster).filter(|&now| now > before));
}

fn strike_workers(cluster: &Cluster, workers: &mut [Worker; 3], faults: &Faults) {
    let mut freezes = Vec::from_iter((0..faults.kills + faults.freezes).map(|index| index < faults.freezes));
    fastrand::Rng::with_seed(1).shuffle(&mut freezes);
    for (index, is_freeze) in (0..3).cycle().zip(freezes) {
        await_progress(cluster);
        if is_freeze {
            workers[index].signal(Signal::STOP);
            sleep(OUTAGE);
            workers[index].signal(Signal::CONT);
        } else {
            workers[index].signal(Signal::KILL);
            workers[index] = Worker::start(cluster, index);
        }
    }
}

/// Has requests arrive after their senders have given up on them, connected again and gone on.
fn delay_requests(cluster: &Cluster, faults: &Faults) {
    // Every second one is the transaction coordinator's, and the others are those of any leader.
    let mut targets = (1..=3).cycle().flat_map(|id| [cluster.leader(COORDINATOR_LOGS[0], 0), id]);
    let mut count = 0;
    while count < faults.late_requests {
        await_progress(cluster);
        let proxy = cluster.broker(targets.next().unwrap()).proxy(CLIENT);
        let connections = proxy.connections();
        proxy.delay(OUTAGE);
        sleep(Duration::from_millis(300));
        proxy.heal();
        sleep(OUTAGE);
        count += usize::from(proxy.connections() > connections);
    }
}

fn kill_coordinators(cluster: &Cluster, faults: &Faults) {
    for log in COORDINATOR_LOGS.iter().cycle().take(faults.coordinator_kills) {
        COORDINATOR_LOGS.iter().chain(&OUTPUTS).chain([&INPUT]).for_each(|topic| cluster.wait_in_sync(topic));
        await_progress(cluster);
        let coordinator = cluster.broker(cluster.leader(log, 0));
        coordinator.kill();
        wait_for("a new coordinator", || (cluster.leader(log, 0) != coordinator.id()).then_some(()));
        coordinator.restart();
    }
}

/// The committed entries of a topic by their transfer's number, as Java reads them. No number may come twice.
fn entries(cluster: &Cluster, topic: &str) -> BTreeMap<u64, String> {
    let mut entries = BTreeMap::new();
    for value in cluster.committed_values(topic) {
        let number = value.split(' ').next().unwrap().parse().unwrap();
        assert_eq!(entries.insert(number, value.clone()), None, "{topic} has a transfer twice: {value}");
    }
    entries
}

fn check(cluster: &Cluster, count: u64) {
    let [mut debits, mut credits, mut letters] = OUTPUTS.map(|topic| entries(cluster, topic));
    for number in 0..count {
        let transfer = Transfer::numbered(number);
        let found = [&mut debits, &mut credits, &mut letters].map(|entries| entries.remove(&number));
        let call = found[0].as_ref().and_then(|debit| debit.split(' ').next_back()).unwrap_or_default();
        let entry = |account| Some(format!("{number} {account} {} {call}", transfer.cents));
        let expected = match transfer.kind {
            "bad" => [None, None, Some(transfer.text(number))],
            _ => [entry(transfer.from), entry(transfer.to), None],
        };
        assert_eq!(found, expected);
    }
    assert_eq!([debits, credits, letters].map(|strays| strays.len()), [0; 3]);
}

fn transfer_through_faults(level: u32) {
    let faults = short_or_full(
        Faults { kills: 1, freezes: 1, late_requests: 1, coordinator_kills: 1 },
        Faults { kills: 18, freezes: 11, late_requests: 17, coordinator_kills: 4 },
    );
    let cluster = &Cluster::with_brokers(3)
        .listener(Listener::new(CLIENT, "PLAINTEXT").proxied())
        .property("group.min.session.timeout.ms", "1000")
        .property("transaction.abort.timed.out.transaction.cleanup.interval.ms", "200")
        .format_arguments(&["--feature", &format!("transaction.version={level}")])
        .start();
    OUTPUTS.iter().chain([&INPUT]).for_each(|topic| cluster.create_topic(topic, PARTITIONS, &[]));
    let source = Producer::connect(cluster.bootstrap()).unwrap().topic(INPUT).unwrap();
    let mut workers = [0, 1, 2].map(|index| Worker::start(cluster, index));

    let (started, mut count) = (Instant::now(), 0);
    thread::scope(|scope| {
        let strikers = [
            scope.spawn(|| strike_workers(cluster, &mut workers, &faults)),
            scope.spawn(|| delay_requests(cluster, &faults)),
            scope.spawn(|| kill_coordinators(cluster, &faults)),
        ];
        while !strikers.iter().all(|striker| striker.is_finished()) {
            let goal = applied(cluster).unwrap_or(0) + BACKLOG;
            while count < goal {
                let text = Transfer::numbered(count).text(count);
                source.send(Record::new(&text).partition(count as u32 % PARTITIONS)).unwrap();
                count += 1;
            }
            sleep(Duration::from_millis(500));
        }
    });
    println!("level {level}: the faults are over after {} s", started.elapsed().as_secs());
    source.producer().flush(PATIENCE).unwrap();
    wait_for("every transfer to be committed", || applied(cluster).filter(|&applied| applied == count));
    drop(workers);
    // An open transaction would hide later records from the check. A new start ends it, and waits for its markers.
    for index in 0..3 {
        let config = Config::new(cluster.bootstrap().to_owned()).transactional_id(format!("teller-{index}"));
        Producer::builder(config).connect().unwrap().begin(PATIENCE).unwrap().abort();
    }
    check(cluster, count);

    let Faults { kills, freezes, late_requests, coordinator_kills } = faults;
    let (seconds, written) = (started.elapsed().as_secs(), cluster.read_back(OUTPUTS[0]).count());
    println!(
        "level {level}: {count} transfers applied once in {seconds} s, out of {written} debits written, through {kills} \
         kills, {freezes} freezes, {late_requests} delays past a reconnect and {coordinator_kills} killed coordinators"
    );
}

#[test]
fn level_1() {
    transfer_through_faults(1);
}

#[test]
fn level_2() {
    transfer_through_faults(2);
}
