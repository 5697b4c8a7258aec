//! What is measured. Each case changes one thing from `base`.

use std::ops::RangeInclusive;
use std::time::Duration;

use workload::{Codec, Job, Style};

use crate::client::Client::{self, Batchling, Floor, FranzGo, Java, Kcat, Librdkafka, Partitionline, Rskafka};

pub const BASE: &str = "base";
/// The case whose size of value is drawn for each run of the benchmark.
pub const DRAWN: &str = "value-drawn";
pub const DRAWN_BYTES: RangeInclusive<usize> = 600..=900 << 10;
/// batchling's defaults, which the peers are given too.
pub const LINGER_MS: u64 = 5;
pub const MEMORY_BYTES: usize = 32 << 20;

#[derive(Clone)]
pub struct Case {
    pub name: &'static str,
    pub about: &'static str,
    pub interface: Interface,
    pub broker: Broker,
    pub topics: usize,
    pub clients: &'static [Client],
    /// A round's figures are the medians of this many runs.
    pub runs_in_a_round: usize,
    /// A full run leaves it out.
    pub is_on_request: bool,
    /// Its broker, topics and files are filled in for each run.
    pub job: Job,
}

/// How batchling is run.
#[derive(Clone, Copy, PartialEq)]
pub enum Interface {
    Library,
    /// `batchling perf`.
    Perf,
    /// `batchling produce`.
    File,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Broker {
    Discarding,
    Kafka,
    KafkaOverTls,
    /// With the time there and back.
    KafkaFarAway(Duration),
}

const PRODUCERS: &[Client] = &[Batchling, FranzGo, Partitionline, Rskafka, Librdkafka, Java];
const AND_FLOOR: &[Client] = &[Batchling, Floor, FranzGo, Partitionline, Rskafka, Librdkafka, Java];
const IDEMPOTENT_AND_FLOOR: &[Client] = &[Batchling, Floor, FranzGo, Partitionline, Librdkafka, Java];
const WHOLE_CLIENTS: &[Client] = &[Batchling, FranzGo, Librdkafka, Java];

const HEADERS: [(&str, &str); 3] = [
    ("content-type", "application/json"),
    ("traceparent", "00-5c1f0e9b7a3d48e2b6a09d4c81f37e55-9e2b64d07c1a83f5-01"),
    ("source", "gateway-12"),
];

/// Those that need no Kafka come first, so that it does not idle beside them.
pub fn all(drawn_bytes: usize) -> Vec<Case> {
    use {Broker::*, Interface::*};
    let size = |bytes| move |job: &mut Job| job.value_bytes = bytes;
    let style = |style| move |job: &mut Job| job.style = style;
    let codec = |codec| move |job: &mut Job| job.codec = codec;
    let repeated = |job: &mut Job| (job.values, job.keys) = (1, 1024);
    let headers = HEADERS.map(|(name, value)| (name.into(), value.into()));
    vec![
        case(BASE, "100 B values, 10,000 keys, 6 partitions, one thread", |_| ()),
        // These three are set against `base`, so they run right after it.
        case("partitions-10000", "10,000 partitions, 100,000 keys", |job| {
            (job.partitions, job.keys) = (10_000, 100_000)
        })
        .by(&[Batchling, Floor, FranzGo]),
        case("partitions-1000", "1,000 partitions", |job| job.partitions = 1000),
        case("threads-8", "8 sending threads", |job| job.threads = 8),
        case("repeated", "one repeated value, 1,024 keys", repeated),
        case("value-600", "600 B values", size(600)),
        case("value-1333", "1,333 B values", size(1333)),
        case("value-5003", "5,003 B values", size(5003)),
        case("value-70999", "70,999 B values", size(70_999)),
        case("value-900k", "900 KiB values", size(900 << 10)),
        case(DRAWN, "values of a size drawn at random", size(drawn_bytes)),
        case("gzip", "gzip", codec(Codec::Gzip)),
        case("snappy", "snappy", codec(Codec::Snappy)),
        case("lz4", "lz4", codec(Codec::Lz4)),
        case("zstd", "zstd", codec(Codec::Zstd)),
        case("value-10", "10 B values", size(10)),
        case("value-1k", "1 KiB values", size(1 << 10)).on_request(),
        case("value-100k", "100 KiB values", size(100 << 10)).on_request(),
        case("partitions-1", "1 partition", |job| job.partitions = 1).on_request(),
        Case { topics: 100, ..case("topics-100", "100 topics, in turn", |_| ()) },
        case("keyless", "no keys", |job| job.keys = 0),
        case("headers", "3 headers", |job| job.headers = headers.into()),
        case("threads-2", "2 sending threads", |job| job.threads = 2).on_request(),
        case("async", "sent from an async task", style(Style::Async)).on_request(),
        case("typed", "a struct, made into JSON", style(Style::Typed)),
        case("callbacks", "a callback for each record", style(Style::Callbacks)).on_request(),
        case("awaiting", "a future for each record, 65,536 at once", style(Style::Awaiting)),
        case("full-pool", "a 1 GiB pool, filled before any leaves", full_pool).by(&[Batchling]),
        case("file", "the command, on 1 GiB of lines", |job| job.records = 11_400_000)
            .through(File)
            .by(&[Batchling, Kcat]),
        case("kafka", "`base` to Kafka", |_| ()).on(Kafka).by(IDEMPOTENT_AND_FLOOR),
        case("kafka-repeated", "`repeated` to Kafka", repeated).on(Kafka).by(IDEMPOTENT_AND_FLOOR),
        case("defaults", "each peer's own settings", |job| job.defaults = true).on(Kafka),
        case("batch-16k", "16 KiB batches", perf(16 << 10)).through(Perf).on(Kafka).on_request(),
        case("batch-256k", "256 KiB batches", perf(256 << 10)).through(Perf).on(Kafka).on_request(),
        case("encrypted", "TLS", |_| ()).on(KafkaOverTls),
        far_away("delay", "50 ms there and back", 50),
        far_away("delay-200", "200 ms there and back", 200),
        case("latency", "one record at a time, linger 0", one_at_a_time).on(Kafka),
        case("trickle", "one record a second, linger 0", trickle).on(Kafka).on_request(),
        Case { topics: 2, ..case("request-reply", "one request at a time, and its reply", request_reply) }
            .on(Kafka)
            .by(&[Batchling, Librdkafka]),
        Case { runs_in_a_round: 5, ..case("start-up", "a new client's first record", start_up) }.on(Kafka),
        transactions("transactions-10", "transactions of 10 records", 10),
        transactions("transactions-10k", "transactions of 10,000 records", 10_000),
        consuming("consuming", "reading the records", Codec::None),
        consuming("consuming-gzip", "reading them in gzip", Codec::Gzip),
        consuming("consuming-snappy", "reading them in snappy", Codec::Snappy),
        consuming("consuming-lz4", "reading them in lz4", Codec::Lz4),
        consuming("consuming-zstd", "reading them in zstd", Codec::Zstd),
    ]
}

/// Each doubling of the size is as likely as any other.
pub fn draw_bytes() -> usize {
    let (least, most) = (*DRAWN_BYTES.start() as f64, *DRAWN_BYTES.end() as f64);
    (least * (most / least).powf(fastrand::f64())) as usize
}

fn case(name: &'static str, about: &'static str, change: impl FnOnce(&mut Job)) -> Case {
    let mut job = Job {
        partitions: 6,
        value_bytes: 100,
        values: 1 << 16,
        keys: 10_000,
        threads: 1,
        window: 1 << 16,
        memory_bytes: MEMORY_BYTES,
        linger_ms: LINGER_MS,
        records: i32::MAX as u64,
        seconds: 0.5,
        warm_up_seconds: 0.2,
        stride: 1024,
        ..Job::default()
    };
    change(&mut job);
    job.stride = job.stride.min((128 << 10) / job.value_bytes as u64).max(1);
    Case {
        name,
        about,
        interface: Interface::Library,
        broker: Broker::Discarding,
        topics: 1,
        clients: AND_FLOOR,
        runs_in_a_round: 1,
        is_on_request: false,
        job,
    }
}

impl Case {
    fn through(self, interface: Interface) -> Self {
        Self { interface, ..self }
    }

    /// A run on Kafka lasts a second or more, so that it spans several of the broker's pauses.
    fn on(self, broker: Broker) -> Self {
        let job = Job { seconds: self.job.seconds.max(1.0), ..self.job };
        Self { broker, clients: PRODUCERS, job, ..self }
    }

    fn by(self, clients: &'static [Client]) -> Self {
        Self { clients, ..self }
    }

    fn on_request(self) -> Self {
        Self { is_on_request: true, ..self }
    }
}

/// What `batchling perf` does: it sends one value, and counts the whole process.
fn perf(batch_bytes: usize) -> impl FnOnce(&mut Job) {
    move |job| {
        (job.batch_bytes, job.values) = (Some(batch_bytes), 1);
        (job.records, job.seconds, job.warm_up_seconds) = (3_000_000, 4.0, 0.0);
    }
}

/// The warm-up is a whole pass too, so that the pool's pages are resident.
fn full_pool(job: &mut Job) {
    (job.style, job.memory_bytes) = (Style::Backlog, 1 << 30);
    (job.records, job.seconds, job.warm_up_seconds) = (12_000_000, 20.0, 20.0);
}

fn far_away(name: &'static str, about: &'static str, round_trip_ms: u64) -> Case {
    case(name, about, |job| job.seconds = 1.5).on(Broker::KafkaFarAway(Duration::from_millis(round_trip_ms)))
}

fn one_at_a_time(job: &mut Job) {
    (job.style, job.linger_ms, job.stride) = (Style::OneAtATime, 0, 1);
}

fn trickle(job: &mut Job) {
    one_at_a_time(job);
    (job.pause_ms, job.seconds) = (1000, 2.9);
}

fn start_up(job: &mut Job) {
    (job.defaults, job.records, job.warm_up_seconds) = (true, 1, 0.0);
}

fn consuming(name: &'static str, about: &'static str, codec: Codec) -> Case {
    let case = case(name, about, |job| (job.style, job.codec, job.records) = (Style::Consume, codec, 2_000_000));
    case.on(Broker::Kafka).by(WHOLE_CLIENTS)
}

fn transactions(name: &'static str, about: &'static str, records: u64) -> Case {
    // A client's first transaction takes its id, which the warm-up keeps off the clock.
    let mut case =
        case(name, about, |job| (job.style, job.seconds, job.warm_up_seconds) = (Style::Transactions, 1.5, 0.5));
    case.job.stride = records;
    case.on(Broker::Kafka).by(WHOLE_CLIENTS)
}

fn request_reply(job: &mut Job) {
    one_at_a_time(job);
    (job.style, job.partitions) = (Style::RequestReply, 1);
}
