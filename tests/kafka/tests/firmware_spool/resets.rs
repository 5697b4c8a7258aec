//! Two loggers store a backlog offline and then deliver it to real Kafka, while they are reset again and again.

use std::sync::Once;
use std::thread::{self, sleep};
use std::time::Duration;

use batchling_kafka::qemu::{FlashChip, Image};
use batchling_kafka::{Cluster, Listener, Node, Proxy};

use crate::logger::Logger;

/// Each logger has a listener of its own, and a topic that is named for its type of timestamp.
const LOGGERS: [(&str, &str); 2] = [("FIRST", "LogAppendTime"), ("SECOND", "CreateTime")];

/// How a boot ends.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Reset {
    /// QEMU is killed, whatever the firmware is doing.
    Anywhere,
    /// The power goes in a write, and leaves a torn word.
    InWrite,
    /// The power goes in an erase, and leaves torn words all over the segment.
    InErase,
    /// Kafka has written a batch, and its reply was lost.
    Unheard,
    /// As `Unheard`, and the broker restarts before the next boot.
    UnheardBeforeRestart,
    /// As `Anywhere`, soon after the logger has got over a lost reply and a cut connection.
    AfterLostReply,
    /// As `Anywhere`, in a boot during which the broker is killed and started again.
    AfterRestart,
}

use Reset::*;

struct Plan {
    /// How many readings are stored before the link first comes up. They are a minute apart, from a week ago.
    backlog: u32,
    flash_bytes: usize,
    offline: Vec<Reset>,
    online: Vec<Reset>,
}

/// A logger's way to the broker, for one boot.
struct Link<'a> {
    proxy: &'a Proxy,
    broker: &'a Node,
    /// The loggers share the broker, so only the first that asks restarts it.
    restart: &'a Once,
}

impl Reset {
    /// Runs one boot, in which about `readings` are synced or, if there is a `link`, delivered.
    fn strike(self, logger: &mut Logger, link: Option<Link<'_>>, readings: u32) {
        let progress = |logger: &Logger| if link.is_some() { logger.delivered } else { logger.synced() };
        let mut machine = logger.next_boot();
        if link.is_none() {
            machine = machine.offline();
        }
        if let InWrite | InErase = self {
            // A reading takes about one write when it is stored, and fewer when it is delivered.
            let (torn, writes) = (logger.torn, fastrand::u32(..readings));
            let cut = if self == InWrite { "write" } else { "erase" };
            let mut device = machine.storing("cut", cut).storing("writes", writes.to_string()).start();
            logger.follow(&mut device, |_| false);
            logger.reset(device);
            return assert_eq!(logger.torn, torn + 1);
        }
        let mut device = machine.start();
        let goal = progress(logger) + fastrand::u32(1..readings);
        logger.follow(&mut device, |logger| progress(logger) >= goal);
        if let Some(Link { proxy, broker, restart }) = &link {
            if let Unheard | UnheardBeforeRestart | AfterLostReply = self {
                proxy.lose_replies();
                device.wait_until_silent();
            }
            if self == AfterRestart {
                restart.call_once(|| broker.restart());
            }
            if let AfterLostReply | AfterRestart = self {
                logger.catch_up(&mut device);
                proxy.heal();
                proxy.cut();
                let goal = progress(logger) + readings / 2;
                logger.follow(&mut device, |logger| progress(logger) >= goal);
            }
        }
        sleep(Duration::from_micros(fastrand::u64(..10_000)));
        logger.reset(device);
        link.inspect(|link| link.proxy.heal());
    }
}

fn survive(plan: &Plan) {
    let image = Image::build("spool-checks", "logger");
    // The broker soon forgets a producer whose last batch has a timestamp that is over a day old.
    let settings = Cluster::with_brokers(1).property("producer.id.expiration.check.interval.ms", "100");
    let listeners = LOGGERS.map(|(name, _)| Listener::new(name, "PLAINTEXT").proxied());
    let cluster = listeners.into_iter().fold(settings, |settings, listener| settings.listener(listener)).start();
    let broker = cluster.broker(1);
    let mut loggers = LOGGERS.map(|(listener, topic)| {
        cluster.create_topic(topic, 8, &[("message.timestamp.type", topic), ("retention.ms", "-1")]);
        let flash = FlashChip::blank(plan.flash_bytes);
        (Logger::new(&image, flash, cluster.address(listener), topic, plan.backlog), broker.proxy(listener))
    });

    side_by_side(&mut loggers, |logger, _| {
        for reset in &plan.offline {
            reset.strike(logger, None, plan.backlog / plan.offline.len() as u32);
        }
        let mut device = logger.next_boot().offline().start();
        logger.follow(&mut device, |logger| logger.synced() >= plan.backlog);
        logger.reset(device);
        assert!(logger.synced() >= plan.backlog);
    });
    for &reset in &plan.online {
        let progress = loggers.each_ref().map(|(logger, _)| (logger.delivered, logger.synced()));
        println!("delivered and synced: {progress:?}; next reset: {reset:?}");
        let readings = plan.backlog / plan.online.len() as u32;
        let restart = &Once::new();
        side_by_side(&mut loggers, |logger, proxy| {
            reset.strike(logger, Some(Link { proxy, broker, restart }), readings)
        });
        if reset == UnheardBeforeRestart {
            broker.restart();
        }
    }
    side_by_side(&mut loggers, |logger, _| logger.drain());

    let [(log_append_time, _), (create_time, _)] = &loggers;
    println!("{} resets of each logger", plan.offline.len() + 1 + plan.online.len());
    assert_eq!(log_append_time.audit(cluster.read_back(log_append_time.topic), false), 0, "readings were repeated");
    let repeats = create_time.audit(cluster.read_back(create_time.topic), true);
    assert!(repeats > 0, "the broker never forgot the producer, so the flags were not put to the test");
}

fn side_by_side(loggers: &mut [(Logger, &Proxy)], work: impl Fn(&mut Logger, &Proxy) + Sync) {
    thread::scope(|scope| {
        for (logger, proxy) in loggers {
            scope.spawn(|| work(logger, proxy));
        }
    });
}

#[test]
fn short() {
    let online = vec![Unheard, InWrite, UnheardBeforeRestart, AfterLostReply, Anywhere, InErase];
    survive(&Plan { backlog: 1500, flash_bytes: 128 << 10, offline: vec![InWrite, InErase, Anywhere], online });
}

#[test]
fn full() {
    let round = [Unheard, InWrite, Anywhere, UnheardBeforeRestart, InWrite, AfterLostReply, Unheard, AfterRestart];
    let online = [&round.repeat(4)[..], &[InErase; 2]].concat();
    let offline = [InWrite, Anywhere, InErase].repeat(5);
    assert_eq!(offline.len() + 1 + online.len(), 50);
    survive(&Plan { backlog: 7 * 24 * 60, flash_bytes: 512 << 10, offline, online });
}
