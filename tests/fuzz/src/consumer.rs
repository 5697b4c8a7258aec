//! The scenario for a consumer's replies.

use std::time::Duration;

use batchling::consumer::{Assignor, Consumer, GroupProtocol, Subscription};
use batchling::{Capacity, Config, Error, Memory, Producer};
use batchling_testkit::{Cluster, Foreign, Simulation};

use crate::{Case, MAX_FORGERIES};

/// Longer than a forged reply can throttle for, and then time out.
pub(crate) const ROUND: Duration = Duration::from_secs(400);

/// Longer than a forged reply can put off the next heartbeat.
const VISIT: Duration = Duration::from_secs(70);

/// Reads a topic that holds every kind of batch. Whatever is answered, each record can be walked, no request is
/// malformed, and once the broker is honest again new records arrive.
pub fn scenario(case: &Case, in_group: bool) {
    let cluster = Cluster::new(1).with_topic("t", 2);
    for partition in 0..2 {
        for batch in [
            Foreign::of(["plain", "records"]).key("key").header("name", "value").spanning(4),
            Foreign::of(["aborted"]).in_transaction(7),
            Foreign::abort(7),
            Foreign::of([[b'x'; 40]; 8]),
        ] {
            cluster.append("t", partition, batch);
        }
    }
    let simulation = case.simulate(&cluster);
    let producer = start(&simulation, case.flag(1));
    let subscription = Subscription::new("t").read_committed(case.flag(2)).fetch_wait(ROUND / 8);
    let subscription = match (in_group, case.flag(3)) {
        (false, _) => subscription,
        (true, false) => as_member(case, subscription),
        (true, true) => subscription.commit_as("g"),
    };
    // The smaller buffer has the last batch read a few records at a time.
    let buffer = if case.flag(4) { 1 << 16 } else { 256 };
    let mut consumer =
        simulation.consumer(&producer, with_instance_id(case, subscription.clone()).max_batch_size(buffer));

    let recovered = (0..2 * MAX_FORGERIES).any(|round| {
        let fresh = format!("round {round}");
        (0..2).for_each(|partition| cluster.append("t", partition, Foreign::of([&fresh])));
        if round % 4 == 3 && in_group && !case.flag(3) {
            // A forged assignment stands until the next rebalance.
            let visitor = simulation.consumer(&producer, subscription.clone());
            simulation.advance(VISIT);
            drop(visitor);
        }
        simulation.run_for(ROUND, read_until(&mut consumer, fresh.as_bytes())).is_some()
    });
    assert!(recovered, "no recovery");
    _ = simulation.block_on(consumer.close(ROUND));
    assert_eq!(cluster.violations(), [""; 0]);
}

fn as_member(case: &Case, subscription: Subscription) -> Subscription {
    let member = subscription.group("g").session_timeout(ROUND);
    match (case.flag(5), case.flag(6)) {
        (false, false) => member,
        (false, true) => member.assignors(&[Assignor::RoundRobin]),
        (true, false) => member.assignors(&[Assignor::CooperativeSticky]),
        (true, true) => member.group_protocol(GroupProtocol::Consumer),
    }
}

/// It has no effect on a consumer that joins no group.
fn with_instance_id(case: &Case, subscription: Subscription) -> Subscription {
    if case.flag(7) { subscription.instance_id("i") } else { subscription }
}

pub(crate) async fn read_until(consumer: &mut Consumer, value: &[u8]) {
    loop {
        match consumer.next().await {
            Ok(Some(record)) if record.value() == Some(value) => return,
            Ok(Some(record)) => _ = (record.topic(), record.key(), record.timestamp(), record.headers().count()),
            Err(Error::Unreadable(unreadable)) => _ = consumer.skip(&unreadable),
            Ok(None) | Err(Error::Closed) => panic!("the consumer has ended by itself"),
            Err(_) => {}
        }
    }
}

pub(crate) fn start(simulation: &Simulation, is_small: bool) -> Producer {
    let capacity = Capacity { sockets: 8, buffer: if is_small { 160 } else { 1024 }, ..Memory::<4, 8, 4>::CAPACITY };
    let config = Config::new(Cluster::BOOTSTRAP).retry_backoff(Duration::from_secs(1), Duration::from_secs(20));
    let (producer, mut runner) = simulation.producer_and_runner(config, capacity);
    let transport = simulation.transport();
    simulation.spawn(async move { runner.run_with(|| transport.clone()).await });
    producer
}
