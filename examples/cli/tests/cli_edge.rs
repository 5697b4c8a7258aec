//! `produce` against Apache Kafka, through the faults that a gateway meets.
#![cfg(unix)]

#[expect(dead_code, reason = "the tests on the test kit use the rest")]
#[path = "cli/harness.rs"]
mod harness;

use std::ops::Range;
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::Duration;

use batchling_kafka::{Cluster, Listener, short_or_full, wait_for};
use harness::{Call, batchling};
use nix::sys::signal::Signal;

static KAFKA: LazyLock<Cluster> = LazyLock::new(|| {
    let proxied = |name| Listener::new(name, "PLAINTEXT").proxied();
    let settings = Cluster::with_brokers(1).property("auto.create.topics.enable", "false");
    settings.listener(proxied("SLOW")).listener(proxied("FAR")).start()
});

fn produce(listener: &str, topic: &str, flags: &str) -> Call {
    batchling(&format!("produce -b {} -t {topic} {flags}", KAFKA.address(listener)))
}

fn keyed_lines(numbers: Range<u32>) -> String {
    numbers.map(|number| format!("{number}:{number:0100}\n")).collect()
}

fn stored(topic: &str) -> u64 {
    KAFKA.end_offsets(topic).iter().sum()
}

#[test]
fn a_line_without_a_key_for_a_compacted_topic_is_named_and_the_rest_are_sent() {
    let topic = KAFKA.new_topic(3, &[("cleanup.policy", "compact")]);
    let mut running = produce("PLAINTEXT", &topic, "-K: -Z").input(keyed_lines(0..10_000)).start();
    KAFKA.wait_for_records(&topic, 10_000);
    running.write(keyed_lines(10_000..12_344) + ":keyless\n" + &keyed_lines(12_345..20_000));
    running.finish().exits(1).saying("line 12345: ").saying("19999 records delivered, 1 undelivered");
    assert_eq!(stored(&topic), 19_999);
}

#[test]
fn it_carries_on_when_the_topic_is_made_again_with_fewer_partitions() {
    let topic = KAFKA.new_topic(6, &[]);
    let mut running = produce("PLAINTEXT", &topic, "-K:").input(keyed_lines(0..100)).start();
    KAFKA.wait_for_records(&topic, 100);
    KAFKA.delete_topic(&topic);
    KAFKA.create_topic(&topic, 2, &[]);
    for start in (100..1100).step_by(100) {
        running.write(keyed_lines(start..start + 100));
        sleep(Duration::from_millis(100));
    }
    running.finish().succeeds();
    assert_eq!(stored(&topic), 1000);
}

#[test]
fn a_quota_is_named_and_outlasted() {
    let topic = KAFKA.new_topic(1, &[]);
    KAFKA.set_produce_quota("limited", 20_000);
    let mut running = produce("PLAINTEXT", &topic, "-X client.id=limited").start();
    let count = short_or_full(4000, 20_000);
    for start in (0..count).step_by(100) {
        running.write(keyed_lines(start..start + 100));
        sleep(Duration::from_millis(50));
    }
    running.finish().succeeds().saying("throttling");
    assert_eq!(stored(&topic), u64::from(count));
}

#[test]
fn it_carries_on_after_being_stopped_for_longer_than_its_timeout() {
    let (topic, proxy) = (KAFKA.new_topic(1, &[]), KAFKA.broker(1).proxy("FAR"));
    let (flags, pause) = short_or_full(("--timeout 10", 12), ("", 35));
    // The delay makes sure that the records still wait when the command is stopped.
    proxy.delay(Duration::from_secs(1));
    let running = produce("FAR", &topic, flags).input(keyed_lines(0..100)).start();
    wait_for("a connection", || (proxy.connections() > 0).then_some(()));
    sleep(Duration::from_millis(500));
    running.signal(Signal::SIGSTOP);
    proxy.heal();
    sleep(Duration::from_secs(pause));
    running.signal(Signal::SIGCONT);
    running.finish().succeeds();
    assert_eq!(stored(&topic), 100);
}

#[test]
fn a_record_may_take_longer_than_the_timeout_to_cross_a_slow_link() {
    let topic = KAFKA.new_topic(1, &[]);
    let (flags, bytes_per_second) = short_or_full(("--timeout 10", 60_000), ("", 20_000));
    KAFKA.broker(1).proxy("SLOW").limit_uplink(bytes_per_second);
    produce("SLOW", &topic, flags).input("x".repeat(900_000)).run().succeeds();
    assert_eq!(stored(&topic), 1);
}
