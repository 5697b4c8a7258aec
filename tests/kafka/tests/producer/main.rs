//! The producer against Apache Kafka, read back by clients that others wrote.

mod audit;
mod chaos;
mod clock;
mod compression;
mod device;
mod peers;
mod records;
mod topics;
mod transactions;
mod typed;

use std::time::UNIX_EPOCH;

use batchling_kafka::{Content, Kafka};
use batchling_std::{Config, Header, Producer, Record, Timestamp, Topic};
use fastrand::Rng;

fn config(kafka: &Kafka) -> Config {
    Config::new(kafka.bootstrap().to_owned())
}

fn connect(config: Config, topic: &str) -> Topic {
    Producer::builder(config).connect().unwrap().topic(topic).unwrap()
}

fn unix_millis() -> i64 {
    UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

fn random_bytes(random: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    random.fill(&mut bytes);
    bytes
}

/// Null, empty, or up to `max_len` random bytes.
fn random_field(random: &mut Rng, max_len: usize) -> Option<Vec<u8>> {
    let len = match random.u8(..16) {
        0 => return None,
        1 => 0,
        _ => random.usize(1..=max_len),
    };
    Some(random_bytes(random, len))
}

/// A record whose every part may be null or empty. One in a thousand spans pages.
fn random_content(random: &mut Rng, timestamp: i64) -> Content {
    let max_len = if random.u16(..1000) == 0 { 40_000 } else { 150 };
    let (key, value) = (random_field(random, 20), random_field(random, max_len));
    let headers =
        (0..random.u8(..3)).map(|_| (["", "unit", "größe"][random.usize(..3)].into(), random_field(random, 8)));
    Content { timestamp, key, value, headers: headers.collect() }
}

fn with_record<T>(content: &Content, send: impl FnOnce(Record<'_>) -> T) -> T {
    let headers = Vec::from_iter(content.headers.iter().map(|(name, value)| Header { name, value: value.as_deref() }));
    let record = content.value.as_ref().map_or(Record::null(), Record::new).headers(&headers);
    let record = content.key.as_ref().map_or(record, |key| record.key(key));
    send(record.timestamp(Timestamp::from_unix_millis(content.timestamp as u64)))
}

/// A topic's values as text, in order within each partition.
fn values(kafka: &Kafka, topic: &str) -> Vec<String> {
    kafka.read_back(topic).map(|stored| String::from_utf8(stored.content.value.unwrap()).unwrap()).collect()
}
