//! The producer against Apache Kafka as a gateway meets it: slow links, lost replies, refusals and a full pool.
//!
//! The tests mostly wait, so they run side by side on one broker, each with a topic and a proxy of its own.

mod bad_records;
mod log_search;
mod refusals;
mod restarts;
mod room;
mod slow_links;

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use batchling_kafka::{Cluster, Kafka, Listener, Proxy, short_or_full, wait_for};
use batchling_std::{Builder, Config, Error, Producer, Record, Topic};

const PROXIED: [&str; 8] = ["A", "B", "C", "D", "E", "F", "G", "H"];
const SCRAM: &str = "SCRAM";

static KAFKA: LazyLock<Cluster> = LazyLock::new(|| {
    let module = "org.apache.kafka.common.security.scram.ScramLoginModule required;";
    let settings = Cluster::with_brokers(1)
        .property("num.network.threads", "1")
        .property("auto.create.topics.enable", "false")
        .property("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .property("allow.everyone.if.no.acl.found", "true")
        .listener(Listener::new(SCRAM, "SASL_PLAINTEXT"))
        .property("listener.name.scram.sasl.enabled.mechanisms", "SCRAM-SHA-256")
        .property("listener.name.scram.scram-sha-256.sasl.jaas.config", module);
    PROXIED.iter().fold(settings, |all, name| all.listener(Listener::new(name, "PLAINTEXT").proxied())).start()
});

/// A proxy to the broker that no other test uses.
fn new_proxy() -> &'static Proxy {
    static TAKEN: AtomicUsize = AtomicUsize::new(0);
    KAFKA.broker(1).proxy(PROXIED[TAKEN.fetch_add(1, Ordering::Relaxed)])
}

fn direct() -> Config {
    Config::new(KAFKA.bootstrap().to_owned())
}

fn through(proxy: &Proxy) -> Config {
    Config::new(proxy.address().to_string())
}

fn builder(config: Config) -> Builder {
    Producer::builder(config).flush_on_drop(Duration::ZERO)
}

fn open(builder: Builder, topic: &str) -> Topic {
    builder.connect().unwrap().topic(topic).unwrap()
}

/// The limit of a wait that must succeed.
fn patience() -> Duration {
    Duration::from_secs(short_or_full(100, 400))
}

/// A value of `len` bytes that starts with its number.
fn value(number: usize, len: usize) -> String {
    format!("{number:08}") + &"x".repeat(len - 8)
}

fn send_numbered(topic: &Topic, numbers: impl IntoIterator<Item = usize>, len: usize) {
    let topic = topic.within(patience());
    for number in numbers {
        topic.send(Record::new(&value(number, len)).key(&number.to_string())).unwrap();
    }
}

/// Flushes until the refusal that has been lifted no longer holds any record.
fn flush_after_refusal(producer: &Producer) {
    let flushed = wait_for("the refusal to pass", || Some(producer.flush(patience())).filter(|it| !is_kept(it)));
    assert_eq!(flushed, Ok(()));
}

fn is_kept(result: &Result<(), Error>) -> bool {
    matches!(result, Err(Error::Kept(_)))
}

/// Checks that the topic holds exactly these numbers, once each, and in order within each partition.
#[track_caller]
fn assert_stored(kafka: &Kafka, topic: &str, numbers: impl IntoIterator<Item = usize>) {
    let mut partitions = BTreeMap::<u32, Vec<usize>>::new();
    for stored in kafka.read_back(topic) {
        let number = str::from_utf8(&stored.content.value.unwrap()[..8]).unwrap().parse().unwrap();
        partitions.entry(stored.partition).or_default().push(number);
    }
    let (mut stored, expected) = (Vec::from_iter(partitions.values().flatten().copied()), Vec::from_iter(numbers));
    stored.sort_unstable();
    assert!(stored == expected, "the {} stored records are not the {} expected", stored.len(), expected.len());
    assert!(partitions.values().all(|numbers| numbers.is_sorted()), "a partition is out of order");
}
