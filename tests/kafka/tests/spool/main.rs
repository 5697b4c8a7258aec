//! A producer with a spool is killed again and again under load, while replies are lost and the broker restarts.

mod mortal;
mod traffic;

use std::collections::HashMap;
use std::path::Path;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use batchling_kafka::{Cluster, Listener, PATIENCE, Proxy, short_or_full};
use batchling_std::{Config, Producer};

use crate::mortal::{Mortal, Report};
use crate::traffic::Traffic;

const CLIENT: &str = "CLIENT";
const PARTITIONS: u32 = 6;
/// How many starts end while the broker is away, at each of its restarts.
const OFFLINE_STARTS: usize = 2;

/// When a producer is killed.
#[derive(Clone, Copy)]
enum Moment {
    /// The broker has appended batches whose replies are lost.
    RepliesLost,
    /// Requests and replies are on their way over a slow link, and go on after the kill.
    InTransit,
    /// The batches that the last start left in doubt are getting their answers.
    Resending,
    /// It is opening the spool, or connecting.
    Starting,
    /// It has stored records, whether or not there is a broker.
    Stored,
}

const MOMENTS: [Moment; 8] = {
    use Moment::*;
    [RepliesLost, InTransit, RepliesLost, Resending, InTransit, RepliesLost, Starting, InTransit]
};

struct Killer<'a> {
    brokers: String,
    topic: &'a str,
    spool: &'a Path,
    proxy: &'a Proxy,
    traffic: Traffic,
    /// What each start has reported.
    reports: Vec<Report>,
    kills_in_flight: usize,
}

impl Killer<'_> {
    fn start_and_kill(&mut self, moment: Moment) {
        let (proxy, pause) = (self.proxy, |millis| sleep(Duration::from_millis(fastrand::u64(millis))));
        proxy.heal();
        let earlier_connections = proxy.connections();
        proxy.capture();
        let mut mortal = Mortal::start(&self.brokers, self.topic, self.spool, self.reports.len());
        match moment {
            Moment::RepliesLost => {
                mortal.wait_until(|report| report.has_caught_up);
                pause(0..30);
                proxy.lose_replies();
                pause(20..60);
            }
            Moment::InTransit => {
                mortal.wait_until(|report| report.has_caught_up);
                proxy.delay(Duration::from_millis(20));
                pause(20..100);
            }
            Moment::Resending => mortal.wait_until(|report| report.delivered > 0),
            Moment::Starting => pause(0..60),
            Moment::Stored => mortal.wait_until(|report| report.synced >= 200),
        }
        let report = mortal.kill();
        let records_sent = self.traffic.add_start(proxy.captured().iter().skip(earlier_connections));
        self.kills_in_flight += usize::from(records_sent > report.delivered);
        self.reports.push(report);
    }

    fn drain(&self) {
        self.proxy.heal();
        let producer = Producer::builder(Config::new(self.brokers.clone())).spool(self.spool).connect().unwrap();
        producer.flush(PATIENCE).unwrap();
        producer.close(PATIENCE).unwrap();
        let status = producer.spool_status().unwrap();
        assert_eq!((status.records, status.damage), (0, 0));
    }
}

/// Checks what Java's consumer reads against the `reports`. Gives how many records that is.
fn audit(cluster: &Cluster, topic: &str, reports: &[Report]) -> usize {
    let (mut newest, mut partitions) = (HashMap::new(), HashMap::new());
    let mut numbers = vec![Vec::new(); reports.len()];
    for stored in cluster.read_back(topic) {
        let value = String::from_utf8(stored.content.value.unwrap()).unwrap();
        let [start, number, padding] = Vec::from_iter(value.split(' ')).try_into().unwrap();
        let record: (usize, usize) = (start.parse().unwrap(), number.parse().unwrap());
        assert_eq!(padding, ".".repeat(80));
        let before = newest.insert(stored.partition, record);
        assert!(before < Some(record), "{record:?} follows {before:?} in partition {}", stored.partition);
        assert_eq!(*partitions.entry(stored.content.key).or_insert(stored.partition), stored.partition);
        numbers[record.0].push(record.1);
    }
    assert_eq!(newest.len(), PARTITIONS as usize);
    for (start, (numbers, report)) in numbers.iter_mut().zip(reports).enumerate() {
        numbers.sort_unstable();
        assert!(numbers.iter().copied().eq(0..numbers.len()), "start {start} has a gap or a repeat");
        assert!(numbers.len() >= report.synced, "start {start} has {} of {} records", numbers.len(), report.synced);
    }
    numbers.iter().map(Vec::len).sum()
}

#[test]
fn kills_lose_repeat_and_reorder_nothing() {
    let (kills, restarts) = short_or_full((32, 1), (1000, 10));
    let cluster = Cluster::with_brokers(1).listener(Listener::new(CLIENT, "PLAINTEXT").proxied()).start();
    let (broker, topic, folder) = (cluster.broker(1), cluster.new_topic(PARTITIONS, &[]), tempfile::tempdir().unwrap());
    let mut killer = Killer {
        brokers: cluster.address(CLIENT),
        topic: &topic,
        spool: &folder.path().join("spool"),
        proxy: broker.proxy(CLIENT),
        traffic: Traffic::default(),
        reports: Vec::new(),
        kills_in_flight: 0,
    };
    let started = Instant::now();
    for stage in 1..=restarts + 1 {
        while killer.reports.len() < kills * stage / (restarts + 1) {
            killer.start_and_kill(MOMENTS[killer.reports.len() % MOMENTS.len()]);
        }
        if stage > restarts {
            break;
        }
        // A broker that has restarted recognises fewer of the batches that are in doubt.
        killer.start_and_kill(Moment::RepliesLost);
        if stage % 2 == 0 {
            broker.shut_down()
        } else {
            broker.kill()
        }
        thread::scope(|scope| {
            scope.spawn(|| broker.restart());
            (0..OFFLINE_STARTS).for_each(|_| killer.start_and_kill(Moment::Stored));
        });
        cluster.end_offsets(&topic);
        println!(
            "{:>4} s: {} kills, and restart {stage} of the broker",
            started.elapsed().as_secs(),
            killer.reports.len()
        );
    }
    killer.drain();

    let Killer { reports, traffic, kills_in_flight, .. } = killer;
    let records = audit(&cluster, &topic, &reports);
    let sum = |count: fn(&Report) -> usize| reports.iter().map(count).sum::<usize>();
    let (synced, flagged) = (sum(|report| report.synced), sum(|report| report.flagged));
    println!("{} kills, {kills_in_flight} with batches in flight, and {restarts} broker restarts", reports.len());
    println!("{} batches, {} of them sent again by a later start", traffic.batches(), traffic.resent());
    println!("{records} records, {synced} reported as synced, {flagged} flagged: none lost, repeated or reordered");
    assert!(kills_in_flight > kills / 2 && traffic.resent() > kills, "the kills were too gentle to show anything");
}
