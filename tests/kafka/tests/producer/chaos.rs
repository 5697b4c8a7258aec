//! Steady load on three brokers while leaders are killed and frozen, and connections are cut.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use batchling_kafka::{Cluster, Listener, wait_for};
use batchling_std::Config;

use crate::audit::Audit;

const CLIENT: &str = "CLIENT";
const PARTITIONS: u32 = 6;
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug)]
enum Fault {
    /// SIGKILL, and a restart once others lead.
    Kill,
    /// Requests go on being written while their replies vanish, and then the connections close.
    LoseReplies,
    /// SIGSTOP until others lead. It wakes with requests in its sockets, believing that it still leads.
    Freeze,
    /// Every connection to every broker closes, several times.
    Cut,
    /// The connections go silent both ways for good, so only a timeout tells.
    HalfOpen,
    /// Batches are written but not acknowledged, and then SIGKILL: the next leader must recognise the repeats.
    KillUnheard,
}

const FAULTS: [Fault; 6] =
    [Fault::Kill, Fault::LoseReplies, Fault::Freeze, Fault::Cut, Fault::HalfOpen, Fault::KillUnheard];

impl Fault {
    /// Strikes the partition's leader, and returns once the cluster is whole again.
    fn strike(self, cluster: &Cluster, topic: &str, partition: u32) {
        let leader = cluster.broker(cluster.leader(topic, partition));
        let proxy = leader.proxy(CLIENT);
        let lose_leadership =
            || wait_for("a new leader", || (cluster.leader(topic, partition) != leader.id()).then_some(()));
        let lose_replies = || {
            proxy.lose_replies();
            sleep(Duration::from_secs(1));
        };
        match self {
            Self::Kill | Self::KillUnheard => {
                if let Self::KillUnheard = self {
                    lose_replies();
                }
                leader.kill();
                proxy.heal();
                proxy.cut();
                lose_leadership();
                leader.restart();
            }
            Self::LoseReplies => {
                lose_replies();
                proxy.heal();
                proxy.cut();
            }
            Self::Freeze => {
                leader.freeze();
                lose_leadership();
                leader.thaw();
            }
            Self::Cut => (0..5).for_each(|_| {
                cluster.brokers().iter().for_each(|broker| broker.proxy(CLIENT).cut());
                sleep(Duration::from_millis(300));
            }),
            Self::HalfOpen => {
                proxy.black_hole();
                proxy.heal();
            }
        }
        cluster.wait_in_sync(topic);
    }
}

/// Sends until there have been both this many faults and this many records.
fn survive(faults: usize, records: usize, per_tick: usize, configure: fn(Config) -> Config) {
    let cluster = Cluster::with_brokers(3)
        .listener(Listener::new(CLIENT, "PLAINTEXT").proxied())
        // Hands partitions back to restarted brokers, which keeps leaders spread and moves them under load.
        .property("leader.imbalance.check.interval.seconds", "5")
        .start();
    let topic = cluster.new_topic(PARTITIONS, &[]);
    let audit = Audit::new(configure(Config::new(cluster.address(CLIENT))), &topic);
    let (started, mut sent) = (Instant::now(), 0);
    thread::scope(|scope| {
        let chaos = scope.spawn(|| {
            cluster.wait_for_records(&topic, 1);
            for (round, fault) in (0..faults as u32).zip(FAULTS.iter().cycle()) {
                audit.flush();
                println!("{:>4} s: {fault:?}", started.elapsed().as_secs());
                fault.strike(&cluster, &topic, (round + round / PARTITIONS) % PARTITIONS);
            }
            audit.flush();
        });
        while !chaos.is_finished() || sent < records {
            audit.send(sent..sent + per_tick);
            sent += per_tick;
            sleep(TICK);
        }
    });
    audit.flush();
    let seconds = started.elapsed().as_secs();
    assert_eq!(audit.check(&cluster, sent), []);
    assert_eq!(audit.offsets(), sent);
    println!("{sent} records through {faults} faults in {seconds} s: none lost, repeated or reordered");
}

#[test]
fn short() {
    survive(FAULTS.len(), 100_000, 50, |config| config.request_timeout(Duration::from_secs(5)));
}

#[test]
fn full() {
    survive(4 * FAULTS.len(), 5_000_000, 200, |defaults| defaults);
}
