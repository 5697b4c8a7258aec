//! What is measured. Each case changes one thing from `base`.

use workload::{Codec, Job, Style};

use crate::client::Client::{self, Batchling, Floor, FranzGo, Java, Kcat, Librdkafka, Partitionline, Rskafka};

#[derive(Clone)]
pub struct Case {
    pub name: &'static str,
    pub about: &'static str,
    pub kind: Kind,
    pub broker: Broker,
    pub topics: usize,
    pub clients: &'static [Client],
    /// Its broker, topics and files are filled in for each run.
    pub job: Job,
}

/// What a case is judged by, and how batchling is run for it.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It has a target of its own.
    Headline,
    /// As a headline, through `batchling perf`.
    Perf,
    /// One of "every other producing case".
    Variation,
    /// As a variation, through `batchling produce`.
    File,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Broker {
    Discarding,
    Kafka,
    KafkaOverTls,
    KafkaFarAway,
}

const PRODUCERS: &[Client] = &[Batchling, FranzGo, Librdkafka, Java, Rskafka, Partitionline];
const AND_FLOOR: &[Client] = &[Batchling, FranzGo, Librdkafka, Java, Rskafka, Partitionline, Floor];

const HEADERS: [(&str, &str); 3] = [
    ("content-type", "application/json"),
    ("traceparent", "00-5c1f0e9b7a3d48e2b6a09d4c81f37e55-9e2b64d07c1a83f5-01"),
    ("source", "gateway-12"),
];

/// Those that need no Kafka come first, so that it does not idle beside them.
pub fn all() -> Vec<Case> {
    use {Broker::*, Kind::*};
    let size = |bytes| move |job: &mut Job| job.value_bytes = bytes;
    let style = |style| move |job: &mut Job| job.style = style;
    let codec = |codec| move |job: &mut Job| job.codec = codec;
    let headers = HEADERS.map(|(name, value)| (name.into(), value.into()));
    vec![
        case("base", "100 B values, 10,000 keys, 6 partitions, one thread", |_| ()).of(Headline),
        case("value-10", "10 B values", size(10)),
        case("value-1k", "1 KiB values", size(1 << 10)),
        case("value-100k", "100 KiB values", size(100 << 10)),
        case("value-900k", "900 KiB values", size(900 << 10)),
        case("partitions-1", "1 partition", |job| job.partitions = 1),
        case("partitions-1000", "1,000 partitions", |job| job.partitions = 1000),
        Case { topics: 100, ..case("topics-100", "100 topics, in turn", |_| ()) },
        case("keyless", "no keys", |job| job.keys = 0),
        case("headers", "3 headers", |job| job.headers = headers.into()),
        case("gzip", "gzip", codec(Codec::Gzip)),
        case("snappy", "snappy", codec(Codec::Snappy)),
        case("lz4", "lz4", codec(Codec::Lz4)),
        case("zstd", "zstd", codec(Codec::Zstd)),
        case("threads-2", "2 sending threads", |job| job.threads = 2),
        case("threads-8", "8 sending threads", |job| job.threads = 8),
        case("async", "sent from an async task", style(Style::Async)),
        case("typed", "a struct, made into JSON", style(Style::Typed)),
        case("callbacks", "a callback for each record", style(Style::Callbacks)),
        case("awaiting", "a future for each record, 65,536 at once", style(Style::Awaiting)),
        case("full-pool", "a 1 GiB pool, filled before any leaves", full_pool).of(Headline).by(&[Batchling]),
        case("file", "the command, on 1 GiB of lines", |job| job.records = 11_400_000).of(File).by(&[Batchling, Kcat]),
        case("defaults", "each client's own settings", |job| job.defaults = true).of(Headline).on(Kafka).by(PRODUCERS),
        case("batch-16k", "16 KiB batches", perf(16 << 10)).of(Perf).on(Kafka),
        case("batch-256k", "256 KiB batches", perf(256 << 10)).of(Perf).on(Kafka),
        case("encrypted", "TLS", |_| ()).on(KafkaOverTls),
        case("delay", "50 ms there and back", |_| ()).on(KafkaFarAway),
        case("delay-1m", "50 ms, and 1 MB batches", |job| job.batch_bytes = Some(1_000_000)).on(KafkaFarAway),
        case("latency", "one record at a time, linger 0", one_at_a_time).of(Headline).on(Kafka).by(PRODUCERS),
        case("trickle", "one record a second, linger 0", trickle).on(Kafka).by(PRODUCERS),
        case("start-up", "a new client's first record", start_up).on(Kafka).by(PRODUCERS),
        transactions("transactions-10", "transactions of 10 records", 10),
        transactions("transactions-10k", "transactions of 10,000 records", 10_000),
        consuming("consuming", "reading the records", Codec::None),
        consuming("consuming-gzip", "reading them in gzip", Codec::Gzip),
        consuming("consuming-snappy", "reading them in snappy", Codec::Snappy),
        consuming("consuming-lz4", "reading them in lz4", Codec::Lz4),
        consuming("consuming-zstd", "reading them in zstd", Codec::Zstd),
        Case { topics: 2, ..case("request-reply", "one request at a time, and its reply", request_reply) }
            .of(Headline)
            .on(Kafka)
            .by(&[Batchling, Librdkafka]),
    ]
}

fn case(name: &'static str, about: &'static str, change: impl FnOnce(&mut Job)) -> Case {
    let mut job = Job {
        partitions: 6,
        value_bytes: 100,
        values: 1 << 16,
        keys: 10_000,
        threads: 1,
        window: 1 << 16,
        memory_bytes: 32 << 20,
        linger_ms: 5,
        records: i32::MAX as u64,
        seconds: 1.0,
        warm_up_seconds: 0.2,
        stride: 1024,
        ..Job::default()
    };
    change(&mut job);
    job.stride = job.stride.min((128 << 10) / job.value_bytes as u64).max(1);
    Case { name, about, kind: Kind::Variation, broker: Broker::Discarding, topics: 1, clients: AND_FLOOR, job }
}

impl Case {
    fn of(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    fn on(self, broker: Broker) -> Self {
        Self { broker, ..self }
    }

    fn by(self, clients: &'static [Client]) -> Self {
        Self { clients, ..self }
    }

    pub fn is_variation(&self) -> bool {
        matches!(self.kind, Kind::Variation | Kind::File)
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
    case.of(Kind::Headline).on(Broker::Kafka).by(&[Batchling, FranzGo, Librdkafka, Java])
}

fn transactions(name: &'static str, about: &'static str, records: u64) -> Case {
    // A client's first transaction takes its id, which the warm-up keeps off the clock.
    let mut case =
        case(name, about, |job| (job.style, job.seconds, job.warm_up_seconds) = (Style::Transactions, 3.0, 1.0));
    case.job.stride = records;
    case.of(Kind::Headline).on(Broker::Kafka).by(&[Batchling, FranzGo, Librdkafka, Java])
}

fn request_reply(job: &mut Job) {
    one_at_a_time(job);
    (job.style, job.partitions) = (Style::RequestReply, 1);
}
