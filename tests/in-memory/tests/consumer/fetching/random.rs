//! One reader whose log is cut and made again under it, with random faults, pauses, seeks and restarts.

use std::collections::{BTreeMap, BTreeSet};

use batchling::consumer::Position;
use batchling_testkit::{Fault, ResponseError};
use fastrand::Rng;

use super::*;

const BROKERS: i32 = 3;

struct World {
    simulation: Simulation,
    cluster: Cluster,
    random: Rng,
    subscription: Subscription,
    consumer: Consumer,
    /// The topic may be made again. Otherwise the reader restarts, since a commit cannot tell the two topics apart.
    is_remade: bool,
    /// The offset that each partition must give next. Only a report may change it to anything but the one after.
    next: Vec<u64>,
    /// Where each partition was before a seek, until its next record. A report of a cut may have been waiting.
    sought_from: BTreeMap<u32, u64>,
    paused: BTreeSet<u32>,
    read: BTreeSet<String>,
    written: usize,
}

fn start_reader(simulation: &Simulation, random: &mut Rng, subscription: &Subscription) -> Consumer {
    match random.bool() {
        true => on_device(simulation, subscription.clone()),
        false => simulation.consumer(&simulation.producer(config()), subscription.clone()),
    }
}

impl World {
    fn any_partition(&mut self) -> u32 {
        self.random.u32(..self.next.len() as u32)
    }

    fn log_end(&self, partition: i32) -> u64 {
        self.cluster.records("t").iter().filter(|record| record.partition == partition).count() as u64
    }

    fn write(&mut self) {
        let (partition, count) = (self.any_partition(), self.random.usize(1..12));
        let values = (self.written..self.written + count).map(|number| format!("{number} {}", "x".repeat(number % 90)));
        self.cluster.append("t", partition as i32, Foreign::of(values));
        self.written += count;
    }

    /// Takes one record or report. Gives `false` if none comes within `limit`.
    fn read(&mut self, limit: Duration) -> bool {
        match self.simulation.block_on(self.consumer.next_within(limit)) {
            Ok(record) => {
                let record = record.unwrap().detach();
                let (record, partition) = (record.as_received(), record.as_received().partition());
                assert_eq!(record.offset(), self.next[partition as usize], "{record:?} came out of turn");
                assert!(!self.paused.contains(&partition), "{record:?} came during a pause");
                assert_eq!(
                    self.consumer.position("t", partition).unwrap().unwrap_or(record.offset() + 1),
                    record.offset() + 1
                );
                self.next[partition as usize] += 1;
                self.sought_from.remove(&partition);
                self.read.insert(text(record));
            }
            Err(Error::Truncated { partition, offset, resumes_at, .. }) => {
                assert!(resumes_at < offset);
                if self.sought_from.remove(&partition) != Some(offset) {
                    assert_eq!(std::mem::replace(&mut self.next[partition as usize], resumes_at), offset);
                }
            }
            Err(Error::TopicRecreated(_)) => {
                assert!(self.is_remade);
                self.next.fill(0);
            }
            Err(Error::TimedOut(_)) => return false,
            Err(error) => panic!("{error}"),
        }
        true
    }

    fn strike(&mut self) {
        use ApiKey::*;
        let (broker, partition) = (self.random.i32(1..=BROKERS), self.any_partition() as i32);
        let api = self.random.choice([Fetch, Fetch, ListOffsets, OffsetForLeaderEpoch]).unwrap();
        match self.random.u8(..14) {
            0 => self.simulation.cut_connections(),
            1 => self.simulation.cut_after_receiving(self.random.usize(1..2000)),
            2 => self.simulation.go_offline(),
            3 | 4 => self.heal(),
            5 => self.cluster.stop_broker(broker),
            6 => self.cluster.set_leader("t", partition, broker),
            7 => self.cluster.inject(Fault::delay(ms(self.random.u64(..8000))).on(api)),
            8 => self.cluster.inject(Fault::error(ResponseError::NotLeaderOrFollower).on(api).times(2)),
            9 => self.cluster.evict_fetch_sessions(),
            10 if self.is_remade => self.cluster.recreate_topic("t", self.next.len() as i32),
            _ => {
                let end = self.log_end(partition);
                self.cluster.truncate("t", partition, broker, self.random.i64(0..=end as i64));
            }
        }
    }

    fn call(&mut self) {
        let partition = self.any_partition();
        match self.random.u8(..6) {
            0 | 1 => {
                self.consumer.pause("t", partition).unwrap();
                self.paused.insert(partition);
            }
            2 => {
                self.consumer.seek("t", partition, Position::Earliest).unwrap();
                self.sought_from.entry(partition).or_insert(self.next[partition as usize]);
                self.next[partition as usize] = 0;
            }
            3 if !self.is_remade => self.restart(),
            _ => self.resume(),
        }
    }

    fn restart(&mut self) {
        self.heal();
        // A seek is committed only once its offset is known.
        self.simulation.advance(MINUTE);
        self.simulation.block_on(self.consumer.close(10 * MINUTE)).unwrap();
        let committed = |partition| self.cluster.committed("g", "t", partition).unwrap_or(0) as u64;
        self.next = Vec::from_iter((0..self.next.len() as i32).map(committed));
        self.consumer = start_reader(&self.simulation, &mut self.random, &self.subscription);
        self.paused.clear();
        self.sought_from.clear();
    }

    fn resume(&mut self) {
        std::mem::take(&mut self.paused).into_iter().for_each(|index| self.consumer.resume("t", index).unwrap());
    }

    fn heal(&self) {
        self.simulation.go_online();
        (1..=BROKERS).for_each(|broker| self.cluster.start_broker(broker));
    }
}

/// Gives how many records there were.
fn run(seed: u64) -> usize {
    let mut random = Rng::with_seed(seed);
    let (partitions, is_old) = (random.usize(1..=3), random.u8(..4) == 0);
    let cluster = Cluster::new(BROKERS).with_topic("t", partitions as i32);
    if is_old {
        act_as_kafka_2_1(&cluster);
    }
    (1..=BROKERS).for_each(|broker| cluster.set_rack(broker, &format!("rack {broker}")));
    let simulation = Simulation::with_seed(&cluster, seed);
    simulation.set_latency(ms(random.u64(1..30)));
    let subscription = Subscription::new("t").commit_as("g").commit_interval(ms(random.u64(1..3000)));
    let subscription = if random.bool() { subscription.rack("rack 2") } else { subscription };
    let mut world = World {
        consumer: start_reader(&simulation, &mut random, &subscription),
        is_remade: !is_old && random.bool(),
        next: vec![0; partitions],
        sought_from: BTreeMap::new(),
        paused: BTreeSet::new(),
        read: BTreeSet::new(),
        written: 0,
        simulation,
        cluster,
        random,
        subscription,
    };
    for _ in 0..25 {
        world.write();
        match world.random.u8(..4) {
            0 | 1 => world.strike(),
            2 => world.call(),
            _ => world.simulation.advance(ms(world.random.u64(..1000))),
        }
        let (count, limit) = (world.random.usize(..20), ms(world.random.u64(..1000)));
        _ = (0..count).all(|_| world.read(limit));
    }
    world.heal();
    world.cluster.clear_faults();
    world.resume();
    let missed = |world: &World| world.cluster.values("t").into_iter().find(|value| !world.read.contains(value));
    for round in 0..60 {
        // An old broker's log that is cut, and grows back to just the position, shows that only with its next batch.
        let ends_at_position = |&index: &i32| world.log_end(index) == world.next[index as usize];
        for index in (0..partitions as i32).filter(|_| is_old && round > 0).filter(ends_at_position) {
            world.cluster.append("t", index, Foreign::of([format!("later {round} {index}")]));
        }
        while world.read(ms(2000)) {}
        if missed(&world).is_none() {
            break;
        }
    }
    assert_eq!(missed(&world), None, "a record that has survived was not read");
    assert_eq!(world.cluster.violations(), [""; 0]);
    world.written
}

#[test]
fn every_surviving_record_is_read_and_every_move_is_reported() {
    for_each_seed(run);
}

#[test]
fn a_second_cut_on_an_old_broker_and_a_topic_that_is_made_again_during_a_pause_are_reported_in_order() {
    [49, 134, 947, 1260, 11798].into_iter().for_each(|seed| _ = run(seed));
}
