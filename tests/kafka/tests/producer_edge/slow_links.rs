//! A link that is slower than the input carries records, and little else.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use batchling_std::Outcome;

use super::*;

/// The short forms multiply speeds by this, and divide times.
fn speed_up() -> u32 {
    short_or_full(5, 1)
}

fn slow_link(bytes_per_second: u32) -> (&'static Proxy, Config) {
    let proxy = new_proxy();
    proxy.limit_uplink(bytes_per_second * speed_up());
    proxy.capture();
    (proxy, short_or_full(through(proxy).request_timeout(Duration::from_secs(30) / speed_up()), through(proxy)))
}

#[track_caller]
fn assert_little_is_wasted(proxy: &Proxy, delivered_bytes: usize) {
    let carried: usize = proxy.captured().iter().map(Vec::len).sum();
    let connections = proxy.connections();
    let report = format!("{delivered_bytes} of {carried} bytes were delivered values, over {connections} connections");
    assert!(delivered_bytes * 100 >= carried * 85, "{report}");
}

#[track_caller]
fn assert_a_backlog_arrives(bytes_per_second: u32, partitions: u32, count: usize, len: usize) {
    let ((proxy, config), name) = (slow_link(bytes_per_second), KAFKA.new_topic(partitions, &[]));
    let topic = open(builder(config).buffer_memory(2 << 20), &name);
    send_numbered(&topic, 0..count, len);
    assert_eq!(topic.producer().flush(patience()), Ok(()));
    assert_little_is_wasted(proxy, count * len);
    assert_stored(&KAFKA, &name, 0..count);
}

#[test]
fn a_full_pool_for_six_partitions_crosses_20_kb_a_second() {
    assert_a_backlog_arrives(20_000, 6, 2500, 1000);
}

#[test]
fn a_backlog_for_one_partition_crosses_8_kb_a_second() {
    assert_a_backlog_arrives(8_000, 1, 1000, 1000);
}

#[test]
fn records_of_900_kb_cross_20_kb_a_second() {
    assert_a_backlog_arrives(20_000, 6, 3, 900_000);
}

#[test]
fn with_expiry_and_twice_the_input_that_fits_the_link_carries_records_that_arrive() {
    const LEN: usize = 1000;
    let ((proxy, config), name) = (slow_link(20_000), KAFKA.new_topic(6, &[]));
    let delivered = Arc::new(AtomicUsize::new(0));
    let counter = delivered.clone();
    let config = config.expiry(Duration::from_secs(10) / speed_up()).on_outcome(move |settled| {
        if let Outcome::Delivered(_) = settled.outcome() {
            counter.fetch_add(settled.count(), Ordering::Relaxed);
        }
    });
    let (topic, count, started) = (open(builder(config), &name), 4800, Instant::now());
    for number in 0..count {
        thread::sleep((Duration::from_millis(25) * number as u32 / speed_up()).saturating_sub(started.elapsed()));
        send_numbered(&topic, [number], LEN);
    }
    assert!(matches!(topic.producer().flush(patience()), Err(Error::Undelivered(_))));
    let delivered = delivered.load(Ordering::Relaxed);
    assert_little_is_wasted(proxy, delivered * LEN);
    assert!(delivered >= count / 3, "{delivered} of {count} records arrived, and the link has room for half");
}

#[test]
fn a_quota_is_named_and_loses_nothing() {
    let name = KAFKA.new_topic(1, &[]);
    KAFKA.set_produce_quota("limited", 20_000);
    let (topic, mut count) = (open(builder(direct().client_id("limited")), &name), 0);
    while !topic.producer().trouble().is_some_and(|trouble| trouble.to_string().contains("throttling")) {
        assert!(count < 1000, "throttling was never named");
        send_numbered(&topic, count..count + 10, 1000);
        count += 10;
        thread::sleep(Duration::from_millis(100));
    }
    assert_eq!(topic.producer().flush(patience()), Ok(()));
    assert_stored(&KAFKA, &name, 0..count);
}
