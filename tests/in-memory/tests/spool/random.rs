//! Random lives of a device: its memory, medium, settings, records, faults and power cuts all follow from a seed.
//!
//! `cargo test` takes a few seeds. `tests/run simulation-spool FIRST..END` takes those.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use batchling::{Capacity, Cause, Error, ErrorCode, Memory, Producer, Receipt, Record, WhenFull};
use batchling_testkit::{ApiKey, Cluster, Fault, ResponseError};
use fastrand::Rng;

use crate::life::{Life, Shape};
use crate::rig::*;

const TOPICS: [&str; 2] = [TOPIC, "alarms"];
const BROKERS: i32 = 3;
/// With a limit on the size of batches, the broker refuses a record of this width.
const TOO_WIDE: usize = 600;
/// Seeds that reach rare cases, and are always run.
const RARE_SEEDS: [u64; 6] = [
    3381,  // a receipt in a batch that is built again
    5523,  // a probe that is refused for its size
    8876,  // a torn write of several words
    17070, // a series of cuts while the first headers are written
    17199, // a late record behind a clock, in a disk's last commit
    20877, // a loss of power just after a probe
];

struct World {
    rig: Rig,
    life: Life,
    topics: &'static [&'static str],
    limits_size: bool,
    sets_clock: bool,
    random: RefCell<Rng>,
    too_wide: RefCell<BTreeSet<usize>>,
}

impl World {
    fn below(&self, end: usize) -> usize {
        self.random.borrow_mut().usize(..end)
    }

    fn one_in(&self, count: usize) -> bool {
        self.below(count) == 0
    }

    fn topic(&self) -> &'static str {
        self.topics[self.below(self.topics.len())]
    }

    async fn live(&self, producer: &Producer) {
        let (Self { rig, life, .. }, mut receipts) = (self, Vec::new());
        for _ in 0..self.below(60) {
            match self.below(20) {
                0..6 => {
                    let (topic, keys) = (self.topic(), self.below(12));
                    for _ in 0..1 << self.below(6) {
                        let (key, width) = ((keys > 0).then(|| self.below(keys)), 6 + self.below(1 << self.below(9)));
                        if !life.send(producer, Shape { topic, key, width }).await {
                            break;
                        }
                    }
                }
                6 | 7 if receipts.len() < 2 => receipts.extend(self.send_tracked(producer)),
                6..10 => life.note_sync(producer.sync(secs(3)).await),
                10 => {
                    let flushed = producer.flush(secs(self.below(20) as u64)).await;
                    if flushed.is_ok() {
                        self.check_receipts(std::mem::take(&mut receipts)).await;
                    }
                    life.note_sync(flushed);
                }
                11..15 => {
                    rig.simulation.clock().sleep(Duration::from_millis(self.below(1 << self.below(13)) as u64)).await
                }
                15 if self.sets_clock => producer.set_wall_clock(rig.simulation.timestamp()).unwrap(),
                15 if self.one_in(4) => {
                    producer.suspend(secs(self.below(2) as u64)).await;
                    rig.simulation.clock().sleep(secs(2)).await;
                    producer.resume();
                }
                _ => self.disturb(),
            }
        }
        if self.one_in(3) {
            life.note_sync(producer.close(secs(self.below(3) as u64)).await);
        }
    }

    fn send_tracked(&self, producer: &Producer) -> Option<(&'static str, usize, Receipt)> {
        let (topic, number) = (self.topic(), self.life.next_number());
        let width = if self.limits_size && self.one_in(3) { TOO_WIDE } else { 10 };
        if width == TOO_WIDE {
            self.too_wide.borrow_mut().insert(number);
        }
        let receipt =
            producer.topic(topic).unwrap().try_send_tracked(Record::new(&format!("{number:0width$}"))).ok()?;
        self.life.note_accepted(number);
        Some((topic, number, receipt))
    }

    /// After a flush, each receipt must have its outcome, and its offset must be its record's.
    async fn check_receipts(&self, receipts: Vec<(&str, usize, Receipt)>) {
        for (topic, number, mut receipt) in receipts {
            match receipt.within(secs(0)).await {
                Ok(delivery) => {
                    let mut records = self.rig.cluster.records(topic).into_iter();
                    let is_there = records.any(|record| {
                        number_in(&record.value.unwrap()) == number
                            && record.partition == delivery.partition as i32
                            && delivery.offset.is_none_or(|offset| offset == record.offset as u64)
                    });
                    assert!(is_there, "{number} is not at {delivery:?}");
                }
                Err(error) => assert!(matches!(error, Error::NotWritten(_) | Error::Unknown(_)), "{number}: {error}"),
            }
        }
    }

    fn disturb(&self) {
        let Rig { cluster, simulation, .. } = &self.rig;
        let (topic, broker) = (self.topic(), 1 + self.below(BROKERS as usize) as i32);
        let partitions = cluster.partitions(topic).unwrap();
        let partition = self.below(partitions as usize) as i32;
        match self.below(16) {
            0 | 1 => simulation.go_offline(),
            2..5 => simulation.go_online(),
            5 | 6 => cluster.inject(Fault::disconnect().after_append().on(ApiKey::Produce).times(1 + self.below(2))),
            7 => cluster.inject(Fault::disconnect().on(ApiKey::Produce)),
            8 => cluster
                .inject(Fault::error(ResponseError::NotEnoughReplicasAfterAppend).after_append().on(ApiKey::Produce)),
            9 => cluster.restart_broker(broker),
            10 => cluster.stop_broker(broker),
            11 => cluster.set_leader(topic, partition, (!self.one_in(2)).then_some(broker)),
            12 if partitions < 40 => cluster.add_partitions(topic, 1 + self.below(3) as i32),
            13 if self.one_in(2) => cluster.deny_writes(topic),
            13 => cluster.deny_describes(topic),
            _ => self.mend(),
        }
    }

    fn mend(&self) {
        let cluster = &self.rig.cluster;
        (1..=BROKERS).for_each(|broker| cluster.start_broker(broker));
        for topic in self.topics {
            cluster.allow(topic);
            for partition in 0..cluster.partitions(topic).unwrap() {
                if cluster.leader(topic, partition).is_none() {
                    cluster.set_leader(topic, partition, 1 + partition % BROKERS);
                }
            }
        }
    }
}

fn run(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let topics = &TOPICS[..random.usize(1..=2)];
    let cluster =
        topics.iter().fold(Cluster::new(BROKERS), |it, topic| it.with_topic(topic, [1, 2, 6, 20][random.usize(..4)]));
    let capacities =
        [DEVICE, Memory::<16, 2, 2>::CAPACITY, Memory::<48, 8, 2, 3, 4, 3>::CAPACITY, GATEWAY, Capacity::host(1 << 20)];
    let (capacity, word) = (random.choice(capacities).unwrap(), random.choice([1, 4, 8, 32, DISK, DISK]).unwrap());
    let len = (if word == DISK { 128 } else { 16 } * KIB) << random.usize(..4);
    let (has_ecc, only_late, drops) = (random.bool(), random.u8(..3) == 0, random.u8(..6) == 0);
    let (expires, limits_size, knows_time) = (random.u8(..10) == 0, random.u8(..8) == 0, random.u8(..5) > 0);
    let mut rig = Rig::new(cluster, capacity, seed, |simulation| medium(simulation, word, has_ecc, len))
        .with(|config| config.store_only_late(only_late).max_in_flight(random.choice([1, 5, 5]).unwrap()))
        .with(|config| config.when_full(if drops { WhenFull::DropOldest } else { WhenFull::Wait }));
    if expires {
        rig = rig.with(|config| config.expiry(secs(20)));
    }
    if limits_size {
        rig.cluster.set_max_message_bytes(TOO_WIDE - 100);
    }
    rig.simulation.set_latency(Duration::from_millis(random.choice([0, 3, 80]).unwrap()));
    rig.simulation.set_wall_clock_known(knows_time);
    let (life, too_wide, random) = (Life::default(), RefCell::default(), random.into());
    let world = World { rig, life, topics, limits_size, sets_clock: !knows_time, random, too_wide };

    let World { rig, life, .. } = &world;
    for _ in 0..1 + world.below(8) {
        rig.simulation.cut_power_after(world.below(1 << world.below(12)) as u64);
        if let Some(producer) = life.boot(rig) {
            rig.wait(rig.simulation.while_powered(world.live(&producer)));
            assert_eq!(status(&producer).damage, 0, "a loss of power was taken for damage");
        }
    }
    world.mend();
    let repeats = life.audit(rig, topics, |number, cause| match cause {
        Cause::Dropped => drops,
        Cause::Expired => expires,
        Cause::Broker(ErrorCode::MESSAGE_TOO_LARGE) => world.too_wide.borrow().contains(&number),
        // Without timestamps, a restarted broker cannot confirm an older batch in doubt. Its records must be in the log.
        Cause::Broker(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER) => {
            !knows_time && topics.iter().any(|topic| rig.delivered_to(topic).contains(&number))
        }
        _ => false,
    });
    // A batch in doubt loses its numbering only if it has no time, is refused for its size, or follows one that is given up.
    assert!(repeats == 0 || !knows_time || limits_size || drops || expires, "{repeats} records were repeated");
}

#[test]
fn no_life_loses_repeats_or_reorders_a_synced_record() {
    let seeds = seeds(0..40).chain(RARE_SEEDS);
    let failed = Vec::from_iter(seeds.filter(|&seed| std::panic::catch_unwind(|| run(seed)).is_err()).take(20));
    assert_eq!(failed, [0; 0], "these seeds fail");
}
