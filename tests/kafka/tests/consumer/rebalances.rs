//! Batching workers of several clients in one group, under each protocol.
//!
//! A worker is a program with the arguments `NAME STORE BROKERS TOPIC [PROPERTY=VALUE]..`. Each line of its standard
//! input has it join the group that is named as the topic, or leave that and print `left`. It takes 200 ms over each
//! batch, and then appends it to the file `STORE` in one write: a line `NAME PARTITION OFFSET` for each record.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fs};

use batchling_kafka::{shared, short_or_full, wait_for};
use batchling_std::Error;
use batchling_std::consumer::{Assignor, Event, GroupProtocol, Subscription};
use tempfile::NamedTempFile;

use crate::*;

const PARTITIONS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Client {
    Batchling,
    Java,
    Librdkafka,
    FranzGo,
}

use Client::*;

/// A worker's client, and its properties.
type Member<'a> = (Client, &'a str);

/// A worker's index, a partition and an offset.
type Row = [usize; 3];

fn librdkafka(script: &str) -> Command {
    let mut python = Command::new("python3");
    python.arg(format!("{}/../clients/librdkafka/{script}", env!("CARGO_MANIFEST_DIR")));
    python.env("PYTHONPATH", env::var("BATCHLING_LIBRDKAFKA").expect("run this through `tests/run`"));
    python
}

struct Group<'a> {
    kafka: Kafka,
    topic: String,
    store: NamedTempFile,
    members: &'a [Member<'a>],
    programs: Vec<Program>,
    /// The indexes of the workers that are in the group, oldest first. The oldest leads a classic group.
    joined: Vec<usize>,
}

impl Group<'_> {
    fn start_program(&self, index: usize) -> Program {
        let (client, properties) = self.members[index];
        let mut command = match client {
            Batchling => Command::new(env!("CARGO_BIN_EXE_batching-worker")),
            Java => Program::java_command("Worker"),
            Librdkafka => librdkafka("worker.py"),
            FranzGo => Command::new(env::var("BATCHLING_FRANZ_GO").expect("run this through `tests/run`")),
        };
        command.arg(index.to_string()).arg(self.store.path()).args([self.kafka.bootstrap(), &self.topic]);
        // Shorter timers only make the test quicker. Under the consumer protocol, the broker has them.
        if !properties.contains("group.protocol=consumer") {
            command.args(["heartbeat.interval.ms=500", "session.timeout.ms=15000"]);
        }
        Program::start(command.args(properties.split_whitespace()))
    }

    fn rows(&self) -> Vec<Row> {
        let text = fs::read_to_string(self.store.path()).unwrap();
        let row = |line: &str| Vec::from_iter(line.split(' ').map(|it| it.parse().unwrap())).try_into().unwrap();
        text[..text.rfind('\n').unwrap_or(0)].lines().map(row).collect()
    }

    /// Waits until every partition is being stored, and each worker in the group has its share of them.
    fn settle(&self) {
        let before = self.rows().len();
        wait_for("the partitions to be shared out", || {
            let owners =
                BTreeMap::from_iter(self.rows()[before..].iter().map(|&[worker, partition, _]| (partition, worker)));
            let shares =
                Vec::from_iter(self.joined.iter().map(|worker| owners.values().filter(|&it| it == worker).count()));
            let is_even = shares.iter().max()? - shares.iter().min()? <= 1;
            (is_even && shares.iter().sum::<usize>() == PARTITIONS).then_some(())
        });
    }

    fn join(&mut self, index: usize) {
        self.programs[index].press_enter();
        self.joined.push(index);
        self.settle();
    }

    fn leave_oldest(&mut self) -> usize {
        let index = self.joined.remove(0);
        self.programs[index].press_enter();
        assert_eq!(self.programs[index].lines.recv_timeout(PATIENCE).unwrap(), "left");
        self.settle();
        index
    }

    fn kill_oldest(&mut self) -> usize {
        let index = self.joined.remove(0);
        let successor = self.start_program(index);
        std::mem::replace(&mut self.programs[index], successor).kill();
        self.settle();
        index
    }
}

/// Has the members join one by one. Then the oldest leaves and rejoins, again and again: first cleanly, then by a kill.
fn rebalance(name: &str, members: &[Member<'_>]) {
    let kafka = shared();
    let topic = kafka.new_topic(PARTITIONS as u32, &[]);
    let (producer, is_writing) = (Producer::connect(kafka.bootstrap()).unwrap(), Arc::new(AtomicBool::new(true)));
    let (output, goes_on) = (producer.topic(&topic).unwrap(), is_writing.clone());
    let writer = thread::spawn(move || {
        while goes_on.load(Relaxed) {
            (0..5 * PARTITIONS)
                .for_each(|it| output.send(Record::new("row").partition((it % PARTITIONS) as u32)).unwrap());
            thread::sleep(Duration::from_millis(100));
        }
    });
    let store = NamedTempFile::new().unwrap();
    let mut group = Group { kafka, topic, store, members, programs: Vec::new(), joined: Vec::new() };
    group.programs = (0..members.len()).map(|index| group.start_program(index)).collect();

    let (returns, kills) = short_or_full((1, 0), (10, members.len()));
    (0..members.len()).for_each(|index| group.join(index));
    for _ in 0..returns {
        let index = group.leave_oldest();
        group.join(index);
    }
    let (clean_rows, mut next_offsets) = (group.rows(), [0; PARTITIONS]);
    for &[worker, partition, offset] in &clean_rows {
        let client = members[worker].0;
        assert_eq!(
            offset, next_offsets[partition],
            "worker {worker}, on {client:?}, is out of turn in partition {partition}"
        );
        next_offsets[partition] += 1;
    }

    for _ in 0..kills {
        let index = group.kill_oldest();
        group.join(index);
    }
    is_writing.store(false, Relaxed);
    writer.join().unwrap();
    producer.close(PATIENCE).unwrap();
    let ends = group.kafka.end_offsets(&group.topic).into_iter().enumerate();
    let written =
        BTreeSet::from_iter(ends.flat_map(|(partition, end)| (0..end as usize).map(move |it| (partition, it))));
    wait_for("every record", || {
        (BTreeSet::from_iter(group.rows().iter().map(|row| (row[1], row[2]))) == written).then_some(())
    });
    let repeats = group.rows().len() - written.len();
    assert!(kills > 0 || repeats == 0);
    println!(
        "{name}: {} clean rebalances, {} records, none repeated or out of order; then {kills} kills, {} records, none missed, {repeats} repeated",
        members.len() - 1 + 2 * returns,
        clean_rows.len(),
        written.len() - clean_rows.len(),
    );
}

#[test]
fn workers_on_their_default_assignors_repeat_nothing() {
    rebalance("range", &[(Batchling, ""), (Java, ""), (Librdkafka, ""), (Batchling, "")]);
}

#[test]
#[ignore = "the group kafka-rebalances-full runs it"]
fn workers_repeat_nothing_under_round_robin() {
    let by_name = "partition.assignment.strategy=roundrobin";
    let by_class = "partition.assignment.strategy=org.apache.kafka.clients.consumer.RoundRobinAssignor";
    rebalance("roundrobin", &[(Batchling, by_name), (Java, by_class), (Librdkafka, by_name), (Batchling, by_class)]);
}

#[test]
fn workers_repeat_nothing_under_cooperative_sticky() {
    let by_name = "partition.assignment.strategy=cooperative-sticky";
    let by_class = "partition.assignment.strategy=org.apache.kafka.clients.consumer.CooperativeStickyAssignor";
    rebalance(
        "cooperative-sticky",
        &[(Batchling, by_name), (Java, by_class), (Librdkafka, by_name), (Batchling, by_class)],
    );
}

#[test]
fn workers_repeat_nothing_under_the_consumer_protocol() {
    rebalance("consumer", &[Batchling, Java, Librdkafka, Batchling].map(|client| (client, "group.protocol=consumer")));
}

#[test]
#[ignore = "the group kafka-rebalances-full runs it"]
fn workers_repeat_nothing_while_a_group_moves_to_the_consumer_protocol() {
    let (new, cooperative) = ("group.protocol=consumer", "partition.assignment.strategy=cooperative-sticky");
    rebalance("both protocols", &[(Batchling, ""), (Batchling, cooperative), (Batchling, new)]);
}

#[test]
#[ignore = "the group kafka-rebalances-full runs it"]
fn workers_repeat_nothing_beside_franz_go_on_its_default_assignor() {
    let cooperative = "partition.assignment.strategy=cooperative-sticky";
    rebalance("franz-go", &[(FranzGo, ""), (Batchling, ""), (Batchling, cooperative), (FranzGo, "")]);
}

/// The next record's value or the next change, unless none comes within `limit`.
fn next_event(consumer: &mut Consumer, limit: Duration) -> Option<String> {
    match consumer.next_event_within(limit) {
        Ok(Some(Event::Record(record))) => Some(text(record)),
        Ok(Some(Event::Assigned(partitions))) => Some(format!("assigned {}", partitions.len())),
        Ok(Some(Event::Revoked(partitions))) => Some(format!("revoked {}", partitions.len())),
        Ok(Some(Event::Lost(partitions))) => Some(format!("lost {}", partitions.len())),
        Err(Error::TimedOut(_)) => None,
        other => panic!("{other:?}"),
    }
}

fn restart_static_member(configure: fn(Subscription) -> Subscription) {
    let kafka = shared();
    let topic = kafka.new_topic(2, &[]);
    let member = configure(Subscription::new(&topic).group(&topic).heartbeat_interval(Duration::from_millis(200)));
    let start = |id| Consumer::connect(kafka.bootstrap(), member.clone().instance_id(id)).unwrap();
    let mut steady = start("steady");
    assert_eq!(next_event(&mut steady, PATIENCE).unwrap(), "assigned 2");
    let mut restarting = start("restarting");
    assert_eq!(next_event(&mut steady, PATIENCE).unwrap(), "revoked 1");
    assert_eq!(next_event(&mut steady, Duration::ZERO), None);
    assert_eq!(next_event(&mut restarting, PATIENCE).unwrap(), "assigned 1");

    restarting.close(PATIENCE).unwrap();
    // A rebalance would give the other member the partition within this time.
    assert_eq!(next_event(&mut steady, Duration::from_secs(3)), None);
    let mut restarted = start("restarting");
    assert_eq!(next_event(&mut restarted, PATIENCE).unwrap(), "assigned 1");
    (0..2).for_each(|partition| write_to(&kafka, &topic, partition, "value"));
    assert_eq!([steady, restarted].map(|mut it| next_event(&mut it, PATIENCE).unwrap()), ["value"; 2]);
}

#[test]
fn a_static_member_restarts_without_a_rebalance() {
    restart_static_member(|member| member.assignors(&[Assignor::CooperativeSticky]));
}

#[test]
fn a_static_member_restarts_without_a_rebalance_under_the_consumer_protocol() {
    restart_static_member(|member| member.group_protocol(GroupProtocol::Consumer));
}

/// A broker that lacks the consumer protocol has the second run fall back to the classic one.
#[test]
fn a_hung_member_loses_its_partition_to_another_and_rejoins_when_it_polls() {
    for protocol in [GroupProtocol::Classic, GroupProtocol::Consumer] {
        let kafka = shared();
        let topic = kafka.new_topic(1, &[]);
        write_to(&kafka, &topic, 0, "poison");
        let member = Subscription::new(&topic).group(&topic).group_protocol(protocol);
        let mut hung =
            Consumer::connect(kafka.bootstrap(), member.clone().max_poll_interval(Duration::from_secs(3))).unwrap();
        assert_eq!([(); 2].map(|()| next_event(&mut hung, PATIENCE).unwrap()), ["assigned 1", "poison"]);
        let mut other = Consumer::connect(kafka.bootstrap(), member).unwrap();
        assert_eq!(other.next_within(PATIENCE).unwrap().map(text).unwrap(), "poison");
        other.close(PATIENCE).unwrap();
        write_to(&kafka, &topic, 0, "next");
        assert_eq!([(); 3].map(|()| next_event(&mut hung, PATIENCE).unwrap()), ["lost 1", "assigned 1", "next"]);
        hung.commit(PATIENCE).unwrap();
    }
}

#[test]
fn a_member_waits_for_the_offset_that_a_transaction_has_pending() {
    let kafka = shared();
    let topic = kafka.new_topic(1, &[]);
    write(&kafka, &topic, &numbered("value", 2));
    let mut transaction = Program::start(librdkafka("pending_offset.py").args([kafka.bootstrap(), &topic, "1"]));
    assert_eq!(transaction.lines.recv_timeout(PATIENCE).unwrap(), "pending");
    let mut consumer = Consumer::connect(kafka.bootstrap(), Subscription::new(&topic).group(&topic)).unwrap();
    assert_eq!(next_event(&mut consumer, PATIENCE).unwrap(), "assigned 1");
    assert_eq!(next_event(&mut consumer, Duration::from_secs(2)), None);
    transaction.press_enter();
    transaction.finish();
    assert_eq!(next_event(&mut consumer, PATIENCE).unwrap(), "value 1");
}
