//! The random sizes and settings of one run.

use crate::{
    dice::Dice,
    link::{FRAMING, Link},
    memory,
    message::Gatekeeper,
};
use batchling::{Acks, Capacity, Config, Record, Sasl, WhenFull, partitioner, partitioner::Route};
use batchling_testkit::{ApiKey, Cluster, Simulation, UnknownProducer};
use std::time::Duration;

pub const TOPICS: [&str; 3] = ["t0", "t1", "t2"];
pub const MAX_PARTITIONS: i32 = 8;

/// Tasks that may use the producer at once, beside the run's own calls and an interrupt.
pub const MAX_TASKS: usize = 4;

/// How the producer learns the wall time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WallClock {
    Known,
    /// The platform's clock may be set during the run.
    PlatformLater,
    /// The application may set it during the run.
    ApplicationLater,
}

#[derive(Debug)]
pub struct Setup {
    /// Like the defaults, the settings give the producer no reason to fail a record.
    pub lossless: bool,
    /// Records may be bad, topics may be deleted, and brokers may refuse or forget the producer.
    pub harsh: bool,
    /// The memory has a host's limits, and so few topics that other names push out those that are idle.
    pub forgets: bool,
    /// One record in this many has a timestamp far ahead, and one has no key for a first topic that is compacted.
    pub bad_one_in: Option<usize>,
    /// The pool and the records are large enough to fill requests of a megabyte.
    pub bulk: bool,
    /// The memory is a host's, with a page for each of many requests, and nothing limits how many are in flight.
    pub wide: bool,
    pub link: Link,
    pub latency: Duration,
    pub produce_version: i16,
    pub is_kafka_2_3: bool,
    /// The partitions of a topic that the brokers create on first use, if they do.
    pub auto_create: Option<i32>,
    pub logs_in: bool,
    pub discards: bool,
    pub brokers: i32,
    pub topics: usize,
    pub capacity: Capacity,
    pub takes_turns: bool,
    pub fixed_sockets: bool,
    pub wall_clock: WallClock,
    /// The broker's limit on a batch.
    pub max_message_bytes: usize,
    pub max_value: usize,
    /// The limit on searching a log, unless it is the memory's default.
    #[cfg_attr(not(feature = "alloc"), expect(dead_code, reason = "a search needs a heap"))]
    pub log_search_bytes: Option<usize>,
    pub battery: bool,
    pub lz4: bool,
    pub intercepted: bool,
    pub acks: Acks,
    pub idempotent: bool,
    /// Without one, a host has more requests in flight on a far link.
    pub max_in_flight: Option<u8>,
    pub retries: Option<u32>,
    pub expiry: Option<Duration>,
    pub when_full: WhenFull,
    /// Without one, a host's batches grow on a far link.
    pub batch_size: Option<usize>,
    pub max_request_size: Option<usize>,
    pub linger: Duration,
    pub timeout: Option<Duration>,
    pub max_age: Option<Duration>,
    pub partitioner: fn(&Record<'_>) -> Route,
}

impl Setup {
    pub fn random(dice: &mut Dice) -> Self {
        let lossless = dice.one_in(2);
        let sometimes = |dice: &mut Dice| !lossless && dice.one_in(4);
        let acks = if sometimes(dice) { dice.pick(&[Acks::None, Acks::Leader]) } else { Acks::All };
        let (harsh, bulk, topics) = (!dice.one_in(3), dice.one_in(1000), 1 + dice.below(TOPICS.len()));
        let forgets = dice.one_in(6) && memory::FORGETS_TOPICS;
        let wide = !bulk && dice.aside().one_in(10) && cfg!(feature = "alloc");
        let capacity = Capacity {
            pages: if bulk { 600 } else { dice.scaled(if wide { 60 } else { 3 }, 80) },
            profile: 0,
            page_size: if bulk { 4096 } else { dice.pick(&[64, 64, 100, 256, 256, 1024]) },
            partitions: if dice.one_in(3) { dice.scaled(1, 8) } else { TOPICS.len() * MAX_PARTITIONS as usize },
            topics: if forgets { topics + 1 } else { dice.pick(&[topics, TOPICS.len()]) },
            brokers: dice.pick(&[1, 2, 3, 8]),
            waits: if forgets { Capacity::host(0).waits } else { dice.scaled(MAX_TASKS + 2, 64) },
            sockets: dice.pick(&[1, 1, 2, 3, 8]),
            // A small buffer holds the framing of too few batches to fill a request.
            buffer: if bulk { 2048 } else { dice.scaled(128, 2048) },
            name: 32,
        };
        // The runner halves pages as large as these, often while they fill the pool.
        let halves = !bulk && !wide && dice.aside().below(8) == 3 && cfg!(feature = "alloc");
        let capacity = match (wide, halves) {
            (true, _) => Capacity { page_size: 1024, ..capacity },
            (_, true) => Capacity { pages: 3 + capacity.pages / 6, page_size: 16_384, ..capacity },
            _ => capacity,
        };
        let capacity = memory::capacity_like(capacity, dice);
        // The longest typed values are serialized twice.
        let max_value = if bulk {
            100_000
        } else if dice.one_in(30) || halves && dice.one_in(2) {
            30_000
        } else {
            dice.pick(&[8, 40, 40, 200, 1500])
        };
        let least_limit = if harsh { 100 } else { max_value + 200 };
        let produce_version = dice.pick(&[3, 5, 7, 7, 8, 9, 9]);
        let partitioners: [fn(&Record<'_>) -> Route; 3] =
            [partitioner::murmur2, partitioner::sticky, partitioner::crc32];
        Self {
            lossless,
            harsh,
            forgets,
            bad_one_in: (harsh && dice.one_in(3)).then(|| dice.pick(&[3, 20, 100])),
            bulk,
            wide,
            link: Link::random(max_value, dice),
            latency: dice.millis(1, 40),
            produce_version,
            is_kafka_2_3: produce_version == 7 && dice.one_in(2),
            auto_create: dice.one_in(6).then(|| 1 + dice.below(4) as i32),
            logs_in: dice.one_in(4),
            discards: sometimes(dice),
            brokers: 1 + dice.below(5) as i32,
            topics,
            capacity,
            takes_turns: dice.one_in(4),
            fixed_sockets: dice.one_in(2),
            wall_clock: match dice.below(6) {
                0 => WallClock::PlatformLater,
                1 => WallClock::ApplicationLater,
                _ => WallClock::Known,
            },
            max_message_bytes: if !bulk && dice.one_in(4) { least_limit + dice.scaled(0, 2000) } else { 1 << 20 },
            max_value,
            log_search_bytes: dice.aside().pick(&[None, None, Some(300), Some(1 << 20)]),
            battery: dice.one_in(8),
            lz4: dice.one_in(4),
            intercepted: dice.one_in(4),
            acks,
            idempotent: acks == Acks::All && !sometimes(dice),
            max_in_flight: dice
                .pick(&[Some(1), Some(2), Some(5), None])
                .filter(|&limit| !wide && (limit < 5 || dice.aside().one_in(3))),
            retries: sometimes(dice).then(|| dice.scaled(0, 5) as u32),
            expiry: sometimes(dice).then(|| dice.millis(20, 60_000)),
            when_full: if sometimes(dice) { WhenFull::DropOldest } else { WhenFull::Wait },
            batch_size: (!bulk && !dice.one_in(6)).then(|| dice.scaled(0, 16_384) + dice.pick(&[0, 200])),
            max_request_size: (!bulk && dice.one_in(4)).then(|| dice.scaled(128, 4096)),
            linger: dice.millis(0, 2000),
            timeout: dice.one_in(2).then(|| dice.millis(500, 5000)),
            max_age: dice.one_in(4).then(|| dice.millis(0, 10_000)),
            partitioner: dice.pick(&partitioners),
        }
    }

    pub fn cluster(&self, dice: &mut Dice) -> Cluster {
        let cluster = Cluster::new(self.brokers);
        cluster.set_max_message_bytes(self.max_message_bytes);
        cluster.set_first_epoch(dice.pick(&[0, 0, i16::MAX - 1, i16::MAX]));
        cluster.cap_version(ApiKey::Produce, self.produce_version);
        let answers = [UnknownProducer::Accept, UnknownProducer::OutOfOrder, UnknownProducer::UnknownId];
        cluster.set_unknown_producer(if dice.one_in(2) { answers[0] } else { dice.pick(&answers) });
        if self.is_kafka_2_3 {
            cluster.act_as_kafka_2_3();
        }
        if let Some(partitions) = self.auto_create {
            cluster.auto_create_topics(partitions);
        }
        if self.logs_in {
            cluster.require_sasl(&["PLAIN"]);
            cluster.set_password("user", "password");
        }
        if dice.one_in(4) {
            // A stream that takes turns does not notice an idle close, and a few seconds' rest is taken to be safe.
            cluster.set_idle_limit(dice.millis(if self.takes_turns { 5500 } else { 500 }, 30_000));
        }
        cluster
    }

    pub fn network(&self, cluster: &Cluster, dice: &mut Dice) -> Simulation {
        let simulation = Simulation::with_seed(cluster, dice.0.u64(..));
        simulation.set_wall_clock_known(self.wall_clock == WallClock::Known);
        simulation.set_latency(self.latency);
        self.link.apply(cluster, &simulation);
        if !self.bulk && dice.one_in(3) {
            simulation.set_max_transfer(dice.pick(&[1, 7, 30, 100, 100, 500]));
        }
        if !self.bulk && dice.one_in(4) {
            simulation.set_send_buffer(dice.scaled(64, 2000));
        }
        // The producer keeps ages in 32 bits of milliseconds, so some runs start just before those wrap.
        let before_wrap = Duration::from_millis(1 << 32) - dice.millis(0, 60_000);
        simulation.advance(if dice.one_in(4) { before_wrap } else { dice.millis(0, 600_000) });
        simulation
    }

    pub fn config(&self, dice: &mut Dice) -> Config {
        let bootstrap = dice.pick(&["kafka.test:9092", "kafka-1.test,kafka.test", "gone.test,kafka.test"]);
        let mut config = if self.battery { Config::battery(bootstrap) } else { Config::new(bootstrap) }
            .acks(self.acks)
            .idempotence(self.idempotent)
            .retries(self.retries.unwrap_or(u32::MAX))
            .expiry(self.expiry.unwrap_or(Duration::MAX))
            .when_full(self.when_full)
            .discard_refused(self.discards)
            .auto_create_topics(!dice.one_in(4))
            .linger(self.linger)
            .partitioner(self.partitioner);
        if let Some(requests) = self.max_in_flight {
            config = config.max_in_flight(requests);
        }
        if let Some(bytes) = self.batch_size {
            config = config.batch_size(bytes);
        }
        if let Some(timeout) = self.timeout {
            config = config.connect_timeout(timeout).request_timeout(timeout).unknown_topic_timeout(timeout);
        }
        if let Some(bytes) = self.max_request_size {
            config = config.max_request_size(bytes);
        }
        if self.logs_in {
            config = config.sasl(Sasl::plain("user", "password"));
        }
        if self.intercepted {
            config = config.interceptor_static(&Gatekeeper);
        }
        if let Some(age) = self.max_age {
            config = config.metadata_max_age(age).max_idle(age);
        }
        config
    }

    /// Whether the settings have a healthy cluster deliver every record that it is willing to take.
    pub fn persists(&self) -> bool {
        self.retries.is_none() && self.expiry.is_none() && self.when_full == WhenFull::Wait && !self.discards
    }

    /// The longest value that the link is sure to carry.
    pub fn largest_value(&self) -> usize {
        self.link.request_limit.map_or(usize::MAX, |limit| limit - FRAMING)
    }
}
