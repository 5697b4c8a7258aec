//! A connected producer allocates nothing, on any thread, to send and to be acknowledged.

use std::hint::black_box;
use std::pin::pin;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use batchling_std::{Acks, Builder, Config, Error, Header, Outcome, Producer, Record, Topic};

use crate::support::PATIENCE;
use crate::{PARTITIONS, TOPIC, alone, alone_with_brokers, process};

static DELIVERED: AtomicUsize = AtomicUsize::new(0);
static BYTES: [u8; 900 << 10] = [7; 900 << 10];

fn builder(address: &str) -> Builder {
    Producer::builder(Config::new(address.to_owned()).on_outcome(|settled| {
        let delivered = settled.records().filter(|record| matches!(record.outcome(), Outcome::Delivered(_)));
        DELIVERED.fetch_add(delivered.count(), Ordering::Relaxed);
    }))
}

/// Connects to every leader, and warms up nothing else: one tiny record goes to each partition.
fn connect(builder: Builder) -> Topic {
    let topic = builder.connect().unwrap().topic(TOPIC).unwrap();
    (0..PARTITIONS).for_each(|partition| topic.send(Record::new("").partition(partition)).unwrap());
    topic.producer().flush(PATIENCE).unwrap();
    topic
}

/// Checks that `send` and a flush deliver this many records without an allocation.
#[track_caller]
fn assert_no_allocation(topic: &Topic, records: usize, send: impl FnOnce()) {
    let (allocations, delivered) = (process::allocations(), DELIVERED.load(Ordering::Relaxed));
    send();
    topic.producer().flush(PATIENCE).unwrap();
    assert_eq!(process::allocations() - allocations, 0, "allocations");
    assert_eq!(DELIVERED.load(Ordering::Relaxed) - delivered, records, "records delivered");
}

fn reading(number: usize) -> Record<'static> {
    static HEADERS: [Header<'static>; 2] = [Header { name: "unit", value: Some(b"celsius") }, Header::null("late")];
    match number % 3 {
        0 => Record::new(&BYTES[..100]).key(&BYTES[..number % 40]),
        1 => Record::new(&BYTES[..number % 200]).headers(&HEADERS),
        _ => Record::null().key("gone"),
    }
}

fn send_readings(topic: &Topic, count: usize) {
    (0..count).for_each(|number| topic.send(reading(number)).unwrap());
}

#[test]
fn the_count_sees_other_threads() {
    alone(|| {
        let turns = Barrier::new(2);
        thread::scope(|scope| {
            scope.spawn(|| (turns.wait(), turns.wait(), black_box(Box::new(1)), turns.wait()));
            turns.wait();
            let before = process::allocations();
            turns.wait();
            turns.wait();
            assert_eq!(process::allocations() - before, 1);
        });
    });
}

#[test]
fn blocking_sends() {
    alone_with_brokers(|address| {
        for acks in [Acks::All, Acks::Leader, Acks::None] {
            let topic = connect(builder(address).configure(|config| config.acks(acks)));
            assert_no_allocation(&topic, 10_000, || send_readings(&topic, 10_000));
        }
    });
}

#[test]
fn tracked_sends() {
    alone_with_brokers(|address| {
        let topic = connect(builder(address));
        let mut receipts = Vec::with_capacity(5000);
        assert_no_allocation(&topic, 5002, || {
            topic.send_tracked(reading(0)).unwrap().wait_within(PATIENCE).unwrap();
            drop(topic.try_send_tracked(reading(0)).unwrap());
            receipts.extend((0..5000).map(|number| topic.send_tracked(reading(number)).unwrap()));
            receipts.drain(..).for_each(|receipt| assert!(receipt.wait().unwrap().offset.is_some()));
        });
    });
}

#[test]
fn awaited_sends() {
    alone_with_brokers(|address| {
        let topic = connect(builder(address).buffer_memory(64 << 10));
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        assert_no_allocation(&topic, 10_001, || {
            // Tokio would box a large future that it is given by value.
            runtime.block_on(pin!(async {
                for number in 0..10_000 {
                    topic.send_async(reading(number)).await.unwrap();
                }
                topic.send_tracked_async(reading(0)).await.unwrap().await.unwrap();
                topic.producer().flush_async(PATIENCE).await.unwrap();
            }));
        });
    });
}

#[test]
fn records_larger_than_a_page_and_than_a_batch() {
    alone_with_brokers(|address| {
        let topic = connect(builder(address).buffer_memory(1 << 20));
        assert_no_allocation(&topic, 8, || {
            for len in [5000, 20_000, 300_000, BYTES.len()] {
                topic.send(Record::new(&BYTES[..len])).unwrap();
                topic.send(reading(0)).unwrap();
            }
        });
    });
}

#[test]
fn halving_the_pages_of_the_default_pool() {
    alone_with_brokers(|address| {
        let topic = connect(builder(address).configure(|config| config.batch_size(0)));
        futures_lite::future::block_on(topic.producer().core().suspend(PATIENCE));
        let allocations = process::allocations();
        topic.send(reading(0)).unwrap();
        assert_eq!(topic.producer().pool_usage().used, 32 << 10);
        // Each record is a batch, so these fit only once the pages have been halved.
        topic.send(Record::new(&BYTES[..70_000])).unwrap();
        send_readings(&topic, 4000);
        assert_eq!(process::allocations() - allocations, 0, "allocations");
        assert_eq!(topic.producer().close(Duration::ZERO).unwrap_err().failures().not_written, 4002);
    });
}

#[test]
fn many_threads_at_a_full_pool() {
    alone_with_brokers(|address| {
        let topic = connect(builder(address).buffer_memory(16 << 10));
        let (turns, refused) = (Barrier::new(5), AtomicUsize::new(0));
        let send = || {
            turns.wait();
            turns.wait();
            for number in 0..3000 {
                if let Err(error) = topic.try_send(reading(number)) {
                    assert_eq!(error, Error::Full);
                    refused.fetch_add(1, Ordering::Relaxed);
                    topic.within(PATIENCE).send(reading(number)).unwrap();
                }
            }
            turns.wait();
        };
        thread::scope(|scope| {
            for _ in 0..4 {
                // A thread's first blocking call makes what it sleeps on.
                scope.spawn(|| (topic.producer().flush(PATIENCE), send()));
            }
            turns.wait();
            assert_no_allocation(&topic, 12_000, || _ = (turns.wait(), turns.wait()));
        });
        assert!(refused.into_inner() > 0, "the pool was never full");
    });
}

#[test]
fn refreshing_metadata() {
    alone_with_brokers(|address| {
        let brief = Duration::from_millis(1);
        let topic =
            connect(builder(address).configure(|config| config.metadata_max_age(brief).retry_backoff(brief, brief)));
        assert_no_allocation(&topic, 20, || {
            (0..20).for_each(|number| _ = topic.send_tracked(reading(number)).unwrap().wait().unwrap());
        });
    });
}

#[cfg(feature = "spool")]
#[test]
fn a_spool_that_fills_and_wraps() {
    alone_with_brokers(|address| {
        let folder = tempfile::tempdir().unwrap();
        let topic = connect(builder(address).spool(folder.path().join("spool")).spool_size(512 << 10));
        let producer = topic.producer();
        assert_no_allocation(&topic, 7002, || {
            send_readings(&topic, 7000);
            topic.send(Record::new(&BYTES[..10_000])).unwrap();
            producer.sync(PATIENCE).unwrap();
            topic.send_tracked(reading(0)).unwrap().wait_within(PATIENCE).unwrap();
            black_box(producer.spool_status());
        });
    });
}

#[cfg(feature = "lz4")]
#[test]
fn lz4() {
    alone_with_brokers(|address| {
        let topic = connect(builder(address).buffer_memory(1 << 20).compression(batchling_std::Compression::Lz4));
        let noise = Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(100_000));
        assert_no_allocation(&topic, 10_002, || {
            send_readings(&topic, 10_000);
            topic.send(Record::new(&BYTES)).unwrap();
            topic.send(Record::new(&noise)).unwrap();
        });
    });
}

#[cfg(feature = "gzip")]
#[test]
fn gzip_on_several_threads() {
    alone_with_brokers(|address| {
        let topic = connect(builder(address).compression(batchling_std::Compression::Gzip));
        assert_no_allocation(&topic, 1, || topic.send(Record::new(&BYTES[..300_000])).unwrap());
    });
}

#[cfg(feature = "json")]
#[test]
fn typed_records() {
    alone_with_brokers(|address| {
        let topic = connect(builder(address));
        assert_no_allocation(&topic, 1001, || {
            for number in 0..1000 {
                topic.send(Record::typed(&batchling_std::Json(("kitchen", number))).typed_key(&number)).unwrap();
            }
            topic.send(Record::typed(&batchling_std::Json(&BYTES[..50_000]))).unwrap();
        });
    });
}
