//! Groups, listeners and requests under random traffic, faults and crashes. `BATCHLING_SEEDS=FIRST..END` picks the runs.

mod member;
mod setup;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use batchling::Record;
use batchling::consumer::{Replies, Responder};
use batchling_testkit::{Fault, Foreign, ResponseError};
use fastrand::Rng;
use member::{Fate, Member, Store};
use setup::{Setup, Sharing};

use crate::*;

const MAX_DELAY_MS: u64 = 8000;

struct World {
    simulation: Simulation,
    cluster: Cluster,
    random: Rng,
    brokers: i32,
    partitions: i32,
    setup: Setup,
    members: Vec<Member>,
    store: Rc<RefCell<Store>>,
    written: usize,
    /// A commit may reach the coordinator after a later one.
    has_delayed_commit: bool,
}

impl World {
    fn start_member(&mut self) {
        self.members.retain(|member| member.fate.get() != Fate::Dead);
        let seat = (0..).find(|&seat| self.members.iter().all(|member| member.seat != seat)).unwrap();
        self.members.push(Member::start(&self.simulation, &mut self.random, self.setup, seat, &self.store));
    }

    fn with_fate(&self, fate: Fate) -> Vec<Member> {
        self.members.iter().filter(|member| member.fate.get() == fate).cloned().collect()
    }

    /// Gives a member that is running another `fate`. If it `is_replaced` or was the last, a new one starts.
    fn befall(&mut self, fate: Fate, is_replaced: bool) {
        let running = self.with_fate(Fate::Running);
        self.random.choice(&running).unwrap().fate.set(fate);
        if is_replaced || running.len() == 1 {
            self.simulation.advance(ms(200));
            self.start_member();
        }
    }

    fn rebalance_cleanly(&mut self) {
        if self.with_fate(Fate::Running).len() < 3 && self.random.u8(..3) > 0 {
            self.start_member();
        } else {
            let is_replaced = self.random.bool();
            self.befall(Fate::Closing, is_replaced);
        }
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
        let of_member = match self.setup.sharing {
            Sharing::ConsumerProtocol if !self.setup.is_old => [ConsumerGroupHeartbeat; 4],
            _ => [JoinGroup, SyncGroup, Heartbeat, LeaveGroup],
        };
        let of_group =
            self.random.choice([&of_member[..], &[FindCoordinator, OffsetCommit, OffsetFetch]].concat()).unwrap();
        let of_log = self.random.choice([Fetch, ListOffsets, Produce]).unwrap();
        let api = if self.random.bool() { of_group } else { of_log };
        match self.random.u8(..18) {
            0 => self.simulation.cut_connections(),
            1 => self.simulation.cut_after_receiving(self.random.usize(1..2000)),
            2 => self.simulation.go_offline(),
            3 | 4 => self.heal(),
            5 => self.cluster.stop_broker(broker),
            6 => self.cluster.set_leader("t", self.random.i32(0..self.partitions), broker),
            7 => self.cluster.set_coordinator(broker),
            8 => self.cluster.inject(Fault::disconnect().on(api).after_append()),
            9 => {
                // On a shared link, a commit may wait behind a Produce request.
                self.has_delayed_commit |= matches!(api, OffsetCommit | Produce);
                self.cluster.inject(Fault::delay(ms(self.random.u64(..MAX_DELAY_MS))).on(api));
            }
            10 => self.cluster.inject(Fault::error(ResponseError::CoordinatorNotAvailable).on(of_group).times(2)),
            11 => self.cluster.inject(Fault::error(ResponseError::NotLeaderOrFollower).on(of_log).times(2)),
            12 => self.with_fate(Fate::Hung).iter().for_each(|member| member.fate.set(Fate::Running)),
            13 if self.setup.is_group() => self.befall(Fate::Hung, false),
            14..=16 if self.setup.is_group() => self.rebalance_cleanly(),
            _ => self.befall(Fate::Dead, true),
        }
    }

    fn heal(&mut self) {
        self.simulation.go_online();
        (1..=self.brokers).for_each(|broker| self.cluster.start_broker(broker));
    }

    /// Checks that nothing is committed before it is dealt with. Gives whether all is committed.
    fn audit(&self) -> bool {
        let (store, letters) = (self.store.borrow(), BTreeSet::from_iter(self.cluster.values("t-dlt")));
        let mut is_all = true;
        let committed =
            Vec::from_iter((0..self.partitions).map(|partition| self.cluster.committed("g", "t", partition)));
        for record in self.cluster.records("t") {
            let is_committed = committed[record.partition as usize].is_some_and(|next| next > record.offset);
            let value = String::from_utf8(record.value.unwrap()).unwrap();
            let is_done = || value.starts_with("aborted") || letters.contains(&value) || store.values.contains(&value);
            assert!(!is_committed || is_done(), "{value} was committed, but not dealt with");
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
    let (brokers, partitions, setup) = (random.i32(1..=3), random.i32(1..=4), Setup::draw(&mut random));
    let cluster = Cluster::new(brokers).with_topic("t", partitions).with_topic("t-dlt", random.i32(1..=4));
    let cluster = cluster.with_topic("asks", 2).with_topic("replies", 1);
    setup.apply(&cluster);
    let simulation = Simulation::with_seed(&cluster, seed);
    simulation.set_latency(ms(random.u64(1..30)));
    if random.u8(..4) == 0 {
        simulation.set_max_transfer(random.usize(8..200));
    }
    let (members, store) = Default::default();
    let mut world = World {
        simulation,
        cluster,
        random,
        brokers,
        partitions,
        setup,
        members,
        store,
        written: 0,
        has_delayed_commit: false,
    };
    world.start_member();
    let streak = world.start_requests();
    for _ in 0..25 {
        world.write();
        if world.random.bool() {
            if setup.is_clean { world.rebalance_cleanly() } else { world.strike() }
        }
        world.simulation.advance(ms(world.random.u64(..2500)));
        world.audit();
    }
    world.heal();
    world.cluster.clear_faults();
    if world.has_delayed_commit {
        // A commit that is overtaken puts the offset back, even if its sender has died. The next commit mends that.
        world.simulation.advance(ms(MAX_DELAY_MS));
        (0..partitions)
            .for_each(|partition| world.cluster.append("t", partition, Foreign::of([format!("last {partition}")])));
    }
    streak.set(0);
    let recovered = (0..120).any(|_| {
        world.simulation.advance(ms(5000));
        world.audit() && streak.get() >= 2
    });
    assert!(recovered, "no recovery with {setup:?}; {} requests in a row were answered", streak.get());
    assert_eq!(world.cluster.violations(), [""; 0]);
    world.written
}

#[test]
fn nothing_is_missed_under_random_faults_and_crashes() {
    for_each_seed(run);
}
