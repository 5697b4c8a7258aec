//! No thread allocates while a connected publisher publishes. It has no test harness, whose threads would be counted.

use std::alloc::System;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use batchling_kafka::PATIENCE;
use batchling_rabbitmq::RabbitMq;
use batchling_std::amqp::{Builder, Declaration, Header, Message, Outcome, Publisher, Settled};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;
static CONFIRMED: AtomicU32 = AtomicU32::new(0);
static LARGE: [u8; 300_000] = [7; _];

fn main() {
    let node = RabbitMq::start("");
    let count =
        |it: &Settled<'_>| _ = CONFIRMED.fetch_add(matches!(it.outcome(), Outcome::Confirmed { .. }).into(), Relaxed);
    let builder = Builder::from_url(node.url()).unwrap().buffer_memory(1 << 20);
    let publisher = builder.configure(|config| config.on_outcome(count)).connect().unwrap();
    publisher.declare(Declaration::queue("q")).unwrap();
    // The first use makes the blocking wait's parker, and the runtime's lists.
    publish_every_way(&publisher, 2000);

    let (region, before) = (Region::new(ALLOCATOR), CONFIRMED.load(Relaxed));
    publish_every_way(&publisher, 20_000);
    let change = region.change();
    assert_eq!((change.allocations, change.reallocations), (0, 0));
    assert_eq!(CONFIRMED.load(Relaxed) - before, 20_003);
    println!(
        "no allocation in 20,000 confirmed messages, a large, a typed, a tracked and a returned one, and a transaction"
    );
}

fn publish_every_way(publisher: &Publisher, count: i32) {
    for number in 0..count {
        let headers = [Header::new("number", number)];
        publisher.publish("", "q", Message::new(&[1; 100]).headers(&headers).expiration(PATIENCE)).unwrap();
    }
    publisher.publish("", "q", Message::new(&LARGE)).unwrap();
    publisher.publish("", "q", Message::typed(&count)).unwrap();
    publisher.publish_tracked("", "q", Message::new("x")).unwrap().wait().unwrap();
    publisher.publish("", "unbound", Message::new("x")).unwrap();
    let transaction = publisher.begin().unwrap();
    transaction.publish("", "q", Message::new("x")).unwrap();
    transaction.commit().unwrap();
    publisher.flush(PATIENCE).unwrap_err();
}
