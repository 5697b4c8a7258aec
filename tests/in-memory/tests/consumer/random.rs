//! Listeners and requests under random traffic, faults and crashes. `BATCHLING_SEEDS=FIRST..END` picks the runs.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use batchling::Record;
use batchling::consumer::{HandlerError, Listener, ListenerMemory, Replies, Responder, Retries};
use batchling_testkit::{Fault, Foreign, ResponseError};
use embassy_futures::select::select;
use fastrand::Rng;

use crate::*;

const ATTEMPTS: u32 = 3;

struct World {
    simulation: Simulation,
    cluster: Cluster,
    random: Rng,
    brokers: i32,
    partitions: i32,
    is_group: bool,
    /// Ending one of these kills its listener.
    lives: Vec<Rc<Cell<bool>>>,
    handled: Rc<RefCell<BTreeSet<String>>>,
    written: usize,
}

impl World {
    fn start_listener(&mut self) {
        let is_device = self.random.bool();
        let sockets = self.random.usize(1..=4);
        let capacity = if is_device {
            Capacity { sockets, ..DEVICE }
        } else {
            Capacity { buffer: 1024, ..Capacity::host(1 << 14) }
        };
        let (producer, mut runner) = self.simulation.producer_and_runner(config().request_timeout(ms(5000)), capacity);
        let subscription =
            Subscription::new("t").commit_interval(ms(self.random.u64(1..3000))).session_timeout(ms(6000));
        let subscription = if self.is_group { subscription.group("g") } else { subscription.commit_as("g") };
        let retries = Retries::new().attempts(ATTEMPTS);
        let mut listener = match is_device {
            true => Listener::new(&producer, subscription, retries, leak(ListenerMemory::<400, 4>::new())).unwrap(),
            false => self.simulation.listener(&producer, subscription, retries),
        };
        let (alive, handled, clock) = (Rc::new(Cell::new(true)), self.handled.clone(), self.simulation.clock());
        let (duplex, turn_taking) = (self.simulation.transport(), self.simulation.turn_taking_transport());
        let (takes_turns, pace, is_alone) = (self.random.u8(..4) == 0, self.random.u64(..40), !self.is_group);
        self.lives.push(alive.clone());
        self.simulation.spawn(async move {
            let mut attempts = BTreeMap::<String, u32>::new();
            let mut handler = async |record: Received<'_>| {
                let value = text(record);
                assert!(!value.starts_with("aborted"), "{value} was handed over");
                clock.sleep(ms(pace)).await;
                let count = attempts.entry(value.clone()).and_modify(|count| *count += 1).or_insert(1);
                let is_bad = value.starts_with("bad");
                // Only a rebalance or a crash may bring a record back.
                assert!(!is_alone || *count <= if is_bad { ATTEMPTS } else { 1 }, "{value} came {count} times");
                if is_bad {
                    return Err(HandlerError::retry("it is bad"));
                }
                handled.borrow_mut().insert(value);
                Ok(())
            };
            let listening = async {
                while let Err(error) = listener.run(&mut handler).await {
                    assert!(matches!(error, Error::DeadLetter { .. }), "{error}");
                }
            };
            let running = async {
                if takes_turns {
                    runner.run_with(|| turn_taking.clone()).await
                } else {
                    runner.run_with(|| duplex.clone()).await
                }
            };
            let death = async {
                while alive.get() {
                    clock.sleep(ms(197)).await;
                }
            };
            select(select(running, listening), death).await;
        });
    }

    fn write(&mut self) {
        let (partition, producer) = (self.random.i32(0..self.partitions), self.written as i64);
        let (kind, count) = (self.random.u8(..6), self.random.usize(1..12));
        let values = Vec::from_iter((self.written..self.written + count).map(|number| {
            let name = if kind == 0 {
                "aborted"
            } else if self.random.u8(..15) == 0 {
                "bad"
            } else {
                "good"
            };
            format!("{name} {number} {}", "x".repeat(self.random.usize(..100)))
        }));
        self.written += count;
        let (batch, append) = (Foreign::of(values), |batch| self.cluster.append("t", partition, batch));
        match kind {
            0 | 1 => append(batch.in_transaction(producer)),
            2 => append(batch.spanning(15)),
            _ => append(batch),
        }
        if kind < 2 {
            append(if kind == 0 { Foreign::abort(producer) } else { Foreign::commit(producer) });
        }
    }

    fn strike(&mut self) {
        use ApiKey::*;
        let broker = self.random.i32(1..=self.brokers);
        let of_group =
            self.random.choice([FindCoordinator, JoinGroup, SyncGroup, Heartbeat, OffsetCommit, OffsetFetch]).unwrap();
        let of_log = self.random.choice([Fetch, ListOffsets, Produce]).unwrap();
        let api = if self.random.bool() { of_group } else { of_log };
        match self.random.u8(..14) {
            0 => self.simulation.cut_connections(),
            1 => self.simulation.cut_after_receiving(self.random.usize(1..2000)),
            2 => self.simulation.go_offline(),
            3 | 4 => self.heal(),
            5 => self.cluster.stop_broker(broker),
            6 => self.cluster.set_leader("t", self.random.i32(0..self.partitions), broker),
            7 => self.cluster.set_coordinator(broker),
            8 => self.cluster.inject(Fault::disconnect().on(api).after_append()),
            9 => self.cluster.inject(Fault::delay(ms(self.random.u64(..8000))).on(api)),
            10 => self.cluster.inject(Fault::error(ResponseError::CoordinatorNotAvailable).on(of_group).times(2)),
            11 => self.cluster.inject(Fault::error(ResponseError::NotLeaderOrFollower).on(of_log).times(2)),
            12 if self.is_group && self.lives.len() < 3 => self.start_listener(),
            _ => {
                self.lives.swap_remove(self.random.usize(..self.lives.len())).set(false);
                self.simulation.advance(ms(200));
                self.start_listener();
            }
        }
    }

    fn heal(&mut self) {
        self.simulation.go_online();
        (1..=self.brokers).for_each(|broker| self.cluster.start_broker(broker));
    }

    /// Checks that nothing is committed before it is dealt with. Gives whether all is committed.
    fn audit(&self) -> bool {
        let (handled, letters) = (self.handled.borrow(), BTreeSet::from_iter(self.cluster.values("t-dlt")));
        let mut is_all = true;
        for (record, value) in self.cluster.records("t").iter().zip(self.cluster.values("t")) {
            let is_committed =
                self.cluster.committed("g", "t", record.partition).is_some_and(|next| next > record.offset);
            let is_done = value.starts_with("aborted")
                || if value.starts_with("bad") { &letters } else { &*handled }.contains(&value);
            assert!(is_done || !is_committed, "{value} was committed, but not dealt with");
            is_all &= is_committed;
        }
        assert!(letters.iter().all(|value| value.starts_with("bad")));
        is_all
    }

    /// Starts a client that asks a service again and again. Gives how many of its requests in a row were answered.
    fn start_requests(&self) -> Rc<Cell<usize>> {
        let (service, client) = (self.simulation.producer(config()), self.simulation.producer(config()));
        let mut requests = self.simulation.consumer(&service, Subscription::new("asks"));
        self.simulation.spawn(async move {
            while let Some(request) = requests.next().await.unwrap() {
                Responder::new(&service).reply(request, Record::new(&text(request))).await.unwrap();
            }
        });
        let requester = self.simulation.requester(&client.topic("asks").unwrap(), Replies::on("replies"));
        let (streak, clock) = (Rc::new(Cell::new(0)), self.simulation.clock());
        let answered = streak.clone();
        self.simulation.spawn(async move {
            for value in (0..).map(|number| format!("{number}")) {
                let began = clock.elapsed();
                let reply = requester.request(Record::new(&value), None).await.map(|reply| text(reply.record()));
                assert!(reply == Ok(value) || matches!(reply, Err(Error::TimedOut(_))), "{reply:?}");
                answered.set(if reply.is_ok() { answered.get() + 1 } else { 0 });
                assert!(clock.elapsed() - began <= ms(5000));
                clock.sleep(ms(1500)).await;
            }
        });
        streak
    }
}

/// Gives how many records there were.
fn run(seed: u64) -> usize {
    let mut random = Rng::with_seed(seed);
    let (brokers, partitions, is_group) = (random.i32(1..=3), random.i32(1..=4), random.u8(..3) > 0);
    let cluster = Cluster::new(brokers).with_topic("t", partitions).with_topic("t-dlt", random.i32(1..=4));
    let cluster = cluster.with_topic("asks", 2).with_topic("replies", 1);
    let simulation = Simulation::with_seed(&cluster, seed);
    simulation.set_latency(ms(random.u64(1..30)));
    if random.u8(..4) == 0 {
        simulation.set_max_transfer(random.usize(8..200));
    }
    let (lives, handled) = Default::default();
    let mut world = World { simulation, cluster, random, brokers, partitions, is_group, lives, handled, written: 0 };
    world.start_listener();
    let streak = world.start_requests();
    for _ in 0..25 {
        world.write();
        if world.random.bool() {
            world.strike();
        }
        world.simulation.advance(ms(world.random.u64(..2500)));
        world.audit();
    }
    world.heal();
    world.cluster.clear_faults();
    streak.set(0);
    let recovered = (0..120).any(|_| {
        world.simulation.advance(ms(5000));
        world.audit() && streak.get() >= 2
    });
    assert!(recovered, "no recovery; {} requests in a row were answered", streak.get());
    assert_eq!(world.cluster.violations(), [""; 0]);
    world.written
}

#[test]
fn nothing_is_missed_under_random_faults_and_crashes() {
    let seeds = std::env::var("BATCHLING_SEEDS").unwrap_or("0..4".into());
    let (first, end) = seeds.split_once("..").expect("FIRST..END");
    let (mut records, mut failed) = (0, Vec::new());
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        match std::panic::catch_unwind(|| run(seed)) {
            Ok(written) => records += written,
            Err(_) => failed.push(seed),
        }
    }
    assert_eq!(failed, [0; 0], "these seeds failed");
    println!("seeds {seeds}: {records} records, none missed");
}
