//! Using a closed producer's static memory again.

use std::pin::pin;
use std::time::Duration;

use batchling::consumer::{Consumer, ConsumerMemory, Position, Replies, Requester, RequesterMemory, Subscription};
use batchling::{Error, Producer, Profile, Record, Runner, Topic, Undelivered};
use batchling_testkit::{Fault, Flash};
use embassy_futures::join::{join, join3};
use embassy_futures::poll_once;
use embassy_futures::select::{Either, select};

use crate::rig::*;

struct Device {
    rig: Rig,
    producer: Producer,
    topic: Topic,
    runner: Runner,
}

impl Device {
    fn new() -> Self {
        let rig = Rig::new(3, 3);
        let (memory, platform) = (leak(DeviceMemory::new()), leak(rig.simulation.platform()));
        let (producer, runner) = batchling::new(rig.config(OLD), memory, platform).unwrap();
        Self { topic: producer.topic(TOPIC).unwrap(), rig, producer, runner }
    }

    /// Runs the runner until `work` is done.
    fn run<T>(&mut self, work: impl Future<Output = T>) -> T {
        let simulation = &self.rig.simulation;
        match simulation.block_on(select(work, self.runner.run(simulation.transport()))) {
            Either::First(output) => output,
            Either::Second(()) => panic!("the runner has ended"),
        }
    }

    fn close(&mut self, limit: Duration) -> Result<(), Undelivered> {
        let simulation = &self.rig.simulation;
        simulation.block_on(join(self.runner.run(simulation.transport()), self.producer.close(limit))).1
    }
}

/// Sends until the pool is full, and gives how many records that took.
fn fill(topic: &Topic) -> usize {
    (0..).take_while(|_| topic.try_send(Record::new(&[b'x'; 100])) != Err(Error::Full)).count()
}

#[test]
fn each_life_has_the_whole_pool_whatever_the_last_one_left() {
    let mut device = Device::new();
    let (producer, topic) = (device.producer.clone(), device.topic.clone());
    let room = fill(&topic);
    for life in 0..5 {
        device.rig.old.inject(Fault::hang().always());
        let failures = device.close(secs(5)).unwrap_err().failures();
        assert_eq!(failures.not_written + failures.unknown, room as u64);
        assert_eq!(topic.try_send(Record::new("late")), Err(Error::Closed));
        device.rig.old.clear_faults();

        device.runner.reopen().unwrap();
        assert_eq!((producer.pool_usage().used, producer.trouble()), (0, None));
        topic.try_send(Record::new(&life.to_string())).unwrap();
        device.run(producer.flush(HOUR)).unwrap();
        device.close(HOUR).unwrap();
        device.runner.reopen().unwrap();
        assert_eq!(fill(&producer.topic(TOPIC).unwrap()), room);
    }
    assert_eq!(sorted(device.rig.old.values(TOPIC)), ["0", "1", "2", "3", "4"]);
}

#[test]
fn it_is_refused_while_anyone_may_want_what_the_close_left() {
    let mut device = Device::new();
    let is_refused = |runner: &mut Runner| matches!(runner.reopen(), Err(Error::Config(_)));
    assert!(is_refused(&mut device.runner));
    device.rig.simulation.go_offline();
    device.topic.try_send(Record::new("left")).unwrap();

    let (simulation, producer) = (&device.rig.simulation, &device.producer);
    let (mut first, mut second) = (pin!(producer.close(secs(1))), pin!(producer.close(secs(1))));
    assert!(poll_once(&mut first).is_pending() && poll_once(&mut second).is_pending());
    simulation.block_on(device.runner.run(simulation.transport()));
    assert!(is_refused(&mut device.runner));
    let left = simulation.block_on(first).unwrap_err();
    assert!(is_refused(&mut device.runner));
    assert_eq!(left.batches().map(|batch| batch.topic().to_owned()).collect::<Vec<_>>(), [TOPIC]);
    drop(left);
    device.runner.reopen().unwrap();
    simulation.block_on(second).unwrap();
}

#[test]
fn a_closed_producer_can_open_on_another_cluster() {
    let mut device = Device::new();
    device.topic.try_send(Record::new("0")).unwrap();
    device.close(HOUR).unwrap();
    device.producer.provision(Profile::new(NEW)).unwrap();
    device.runner.reopen().unwrap();
    device.topic.try_send(Record::new("1")).unwrap();
    device.close(HOUR).unwrap();
    assert_eq!([device.rig.old.values(TOPIC), device.rig.new.values(TOPIC)], [["0"], ["1"]]);
}

#[test]
fn a_consumer_and_a_requester_work_again() {
    let mut device = Device::new();
    device.rig.old.create_topic("replies", 1);
    let (producer, topic) = (device.producer.clone(), device.topic.clone());
    let subscription = Subscription::new(TOPIC).partition(0).start_at(Position::Earliest);
    let mut consumer = Consumer::new(&producer, subscription, leak(ConsumerMemory::<512>::new())).unwrap();
    let requester = Requester::new(&topic, Replies::on("replies"), leak(<RequesterMemory>::new())).unwrap();
    for value in ["0", "1"] {
        let pending = device.run(requester.send(Record::new(value).partition(0), None)).unwrap();
        assert_eq!(device.run(consumer.next()).unwrap().unwrap().value(), Some(value.as_bytes()));
        device.close(HOUR).unwrap();
        let simulation = &device.rig.simulation;
        assert_eq!(simulation.block_on(pending).err(), Some(Error::Closed));
        assert_eq!(simulation.block_on(requester.request(Record::new("late"), None)).err(), Some(Error::Closed));
        assert_eq!(simulation.block_on(consumer.next()).err(), Some(Error::Closed));
        device.runner.reopen().unwrap();
    }
}

/// Each life stores records, and is closed at a random moment of delivering those of all lives so far.
fn reopen_a_spool_at_random(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let rig = Rig::with_seed(random.i32(1..12), 1, seed);
    let (simulation, flash) = (&rig.simulation, Flash::<8>::new(&rig.simulation, 64 * 1024));
    let (memory, platform) = (leak(DeviceMemory::new()), leak(simulation.platform()));
    let (producer, mut runner) = batchling::new(rig.config(OLD), memory, platform).unwrap();
    let mut spool = simulation.block_on(runner.spool(flash.storage())).unwrap();
    let (topic, capacity) = (producer.topic(TOPIC).unwrap(), producer.pool_usage().capacity);
    simulation.set_latency(Duration::from_millis(20));
    for life in 0..6 {
        match random.u8(..3) {
            0 => simulation.go_offline(),
            1 => rig.old.inject(Fault::hang().after_append()),
            _ => {}
        }
        let application = async {
            for value in numbered(life * 100..(life + 1) * 100) {
                topic.send(Record::new(&value).key(&value)).await.unwrap();
            }
            producer.close(Duration::from_millis(random.u64(..600))).await.unwrap();
        };
        simulation.block_on(join3(runner.run(simulation.transport()), spool.run(), application));
        simulation.go_online();
        assert!(matches!(runner.reopen(), Err(Error::Config(_))));
        spool = simulation.block_on(runner.reopen_with_spool(flash.storage())).unwrap();
        let usage = producer.pool_usage();
        assert_eq!((usage.used, usage.capacity), (0, capacity), "seed {seed}");
    }
    let application = async {
        producer.flush(HOUR).await.unwrap();
        assert_eq!(sorted(rig.old.values(TOPIC)), numbered(0..600), "seed {seed}");
        producer.close(HOUR).await.unwrap();
    };
    simulation.block_on(join3(runner.run(simulation.transport()), spool.run(), application));
    assert_eq!((producer.metrics().accepted, producer.metrics().delivered.records), (600, 600), "seed {seed}");
}

#[test]
fn a_spool_that_is_opened_again_delivers_each_record_once() {
    (0..seeds(10)).for_each(reopen_a_spool_at_random);
}

#[test]
fn a_spool_that_fails_to_open_leaves_the_producer_closed() {
    let mut device = Device::new();
    device.close(HOUR).unwrap();
    let simulation = &device.rig.simulation;
    let (foreign, blank) = (Flash::<8>::new(simulation, 64 * 1024), Flash::<8>::new(simulation, 64 * 1024));
    foreign.set_image(&[0x5a; 64 * 1024]);
    let refused = simulation.block_on(device.runner.reopen_with_spool(foreign.storage()));
    assert!(matches!(refused, Err(Error::Spool(_))));
    assert_eq!(device.topic.try_send(Record::new("late")), Err(Error::Closed));

    let spool = simulation.block_on(device.runner.reopen_with_spool(blank.storage())).unwrap();
    let count = fill(&device.topic);
    let (running, closing) = (device.runner.run(simulation.transport()), device.producer.close(HOUR));
    simulation.block_on(join3(running, spool.run(), closing)).2.unwrap();
    assert_eq!(device.rig.old.records(TOPIC).len(), count);
}
