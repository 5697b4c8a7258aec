//! `Producer::health`: a frozen broker fails it within its limit, and a missing topic or a slow link does not.

use std::time::Duration;

use batchling::{Capacity, Cause, Config, Error, Memory, Producer, Record, Sasl, SaslFailure};
use batchling_testkit::{Cluster, Outage, Simulation};

const LIMIT: Duration = Duration::from_secs(3);
const SECOND: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(600);
const HOST: Capacity = Capacity::host(4 << 20);

struct Rig {
    cluster: Cluster,
    sim: Simulation,
    producer: Producer,
}

impl Rig {
    /// Each broker leads one partition of the topic `t`.
    fn new(brokers: i32, capacity: Capacity) -> Self {
        let cluster = Cluster::new(brokers).with_topic("t", brokers);
        let sim = Simulation::new(&cluster);
        let producer = sim.producer_with(Config::new(Cluster::BOOTSTRAP), capacity);
        Self { cluster, sim, producer }
    }

    fn send(&self, count: usize, len: usize) {
        let (topic, partitions) = (self.producer.topic("t").unwrap(), self.cluster.partitions("t").unwrap() as u32);
        for partition in (0..partitions).cycle().take(count) {
            topic.try_send(Record::new(&vec![0; len]).partition(partition)).unwrap();
        }
    }

    fn deliver(&self, count: usize, len: usize) {
        self.send(count, len);
        self.sim.block_on(self.producer.flush(PATIENCE)).unwrap();
    }

    fn health(&self) -> Result<(), Error> {
        let started = self.sim.elapsed();
        let health = self.sim.block_on(self.producer.health(LIMIT));
        assert!(self.sim.elapsed() - started <= LIMIT);
        health
    }

    /// The address that a failed check names, and the cause.
    #[track_caller]
    fn blamed(&self) -> (String, Cause) {
        let health = self.health();
        let Err(Error::TimedOut(Some(trouble))) = health else { panic!("{health:?} at {:?}", self.sim.elapsed()) };
        let (host, port) = trouble.address().unwrap();
        (format!("{host}:{port}"), trouble.cause())
    }
}

#[test]
fn a_producer_that_has_sent_nothing_connects_once_for_all_its_checks() {
    let rig = Rig::new(3, HOST);
    for _ in 0..20 {
        assert_eq!(rig.health(), Ok(()));
        rig.sim.advance(10 * SECOND);
    }
    assert_eq!(rig.sim.stats().connects, 1);
    rig.sim.set_outage_everywhere(Outage::BlackHole);
    assert_eq!(rig.blamed(), (Cluster::BOOTSTRAP.into(), Cause::NoReply));
}

#[test]
fn one_frozen_broker_of_three_is_named_until_it_thaws() {
    for records in [0, 3, 3000] {
        let rig = Rig::new(3, HOST);
        rig.deliver(3000, 1000);
        let frozen = rig.cluster.address(2);
        rig.sim.set_outage(&frozen, Outage::BlackHole);
        rig.send(records, 1000);
        // With large requests in flight, the first check may take the silence for their time on the way.
        _ = (records > 3).then(|| rig.health());
        assert_eq!(rig.blamed(), (frozen.clone(), Cause::NoReply));
        // The link times out on the way, and so do the attempts to replace it.
        (0..40).for_each(|_| assert_eq!(rig.blamed().0, frozen));
        rig.sim.go_online();
        rig.sim.advance(10 * SECOND);
        assert_eq!(rig.health(), Ok(()));
        rig.deliver(3, 10);
    }
}

#[test]
fn a_broker_that_has_left_the_cluster_or_moved_is_not_waited_for() {
    let rig = Rig::new(3, HOST);
    rig.deliver(3, 10);
    rig.sim.set_outage(&rig.cluster.address(2), Outage::BlackHole);
    (0..15).for_each(|_| _ = rig.blamed());
    rig.cluster.move_broker(2, "elsewhere:9092");
    assert_eq!(rig.health(), Ok(()));
    rig.sim.set_outage("elsewhere:9092", Outage::BlackHole);
    assert_eq!(rig.blamed().0, "elsewhere:9092");
    rig.cluster.unlist_broker(2);
    assert_eq!(rig.health(), Ok(()));
}

#[test]
fn a_missing_or_forbidden_topic_neither_spoils_a_check_nor_hides_a_frozen_broker() {
    let rig = Rig::new(1, HOST);
    rig.cluster.deny_writes("t");
    rig.send(1, 10);
    rig.producer.topic("missing").unwrap().try_send(Record::new("1")).unwrap();
    for _ in 0..30 {
        rig.sim.advance(SECOND);
        assert_eq!(rig.health(), Ok(()));
    }
    assert!(rig.producer.trouble().unwrap().topic().is_some());
    rig.sim.set_outage_everywhere(Outage::BlackHole);
    assert_eq!(rig.blamed().1, Cause::NoReply);
}

#[test]
fn a_slow_link_passes_every_check_while_its_backlog_drains() {
    let one_socket = Capacity { sockets: 1, ..HOST };
    for (capacity, speed, count, len) in
        [(HOST, 2000, 200, 1000), (HOST, 500, 50, 1000), (HOST, 20_000, 2, 900_000), (one_socket, 8000, 500, 1000)]
    {
        let rig = Rig::new(1, capacity);
        rig.sim.set_latency(Duration::from_millis(150));
        rig.sim.set_uplink(speed);
        rig.send(count, len);
        let mut checks = 0;
        while rig.producer.metrics().pending() > 0 {
            assert_eq!(rig.health(), Ok(()), "{speed} B/s at {:?}", rig.sim.elapsed());
            rig.sim.advance(SECOND);
            checks += 1;
        }
        assert!(checks > 15, "{checks}");
        assert_eq!(rig.cluster.records("t").len(), count);
    }
}

#[test]
fn a_throttled_producer_is_healthy() {
    let rig = Rig::new(1, HOST);
    rig.cluster.set_throttle(20 * SECOND);
    rig.deliver(1, 10);
    (0..20).for_each(|_| assert_eq!(rig.health(), Ok(())));
}

#[test]
fn a_connection_that_a_nat_has_forgotten_is_not_a_dead_broker() {
    for records in [0, 1] {
        let rig = Rig::new(1, HOST);
        rig.deliver(records, 10);
        assert_eq!(rig.health(), Ok(()));
        rig.sim.half_open_connections();
        (0..30).for_each(|_| assert_eq!(rig.health(), Ok(())));
    }
}

#[test]
fn a_devices_one_socket_serves_the_check() {
    let rig = Rig::new(3, Memory::<16, 8>::CAPACITY);
    rig.deliver(3, 10);
    assert_eq!(rig.health(), Ok(()));
    rig.sim.set_outage_everywhere(Outage::BlackHole);
    assert_eq!(rig.blamed().1, Cause::NoReply);
}

#[test]
fn a_check_gives_the_cause_that_keeps_the_producer_out() {
    let rig = Rig::new(1, HOST);
    rig.sim.set_outage_everywhere(Outage::Refused);
    assert_eq!(rig.blamed(), (Cluster::BOOTSTRAP.into(), Cause::Refused));
    rig.sim.go_online();

    rig.cluster.require_sasl(&["PLAIN"]);
    let stranger = rig.sim.producer(Config::new(Cluster::BOOTSTRAP).sasl(Sasl::plain("nobody", "wrong")));
    let refusal = Error::Unavailable(Cause::Sasl(SaslFailure::WrongCredentials));
    assert_eq!(rig.sim.block_on(stranger.health(LIMIT)), Err(refusal));

    rig.sim.block_on(rig.producer.suspend(SECOND));
    assert_eq!(rig.health(), Err(Error::Unavailable(Cause::Suspended)));
    rig.sim.block_on(rig.producer.close(SECOND)).unwrap();
    assert_eq!(rig.health(), Err(Error::Closed));
}
