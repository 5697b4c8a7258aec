//! Positions that are given as a time.

use batchling::Timestamp;
use batchling::consumer::{Position, Subscription};
use batchling_testkit::{ApiKey, Cluster, Fault, Foreign, ResponseError, Simulation};

use crate::{drain, ms, numbered, on_device, requests, start};

/// Ten records that are a millisecond apart, and the position of the time of each.
fn cluster() -> (Cluster, impl Fn(u64) -> Position) {
    let cluster = Cluster::new(2).with_topic("t", 1);
    cluster.append("t", 0, Foreign::of(numbered("v", 10)));
    let first = cluster.records("t")[0].timestamp as u64;
    (cluster, move |index| Position::Time(Timestamp::from_unix_millis(first + index)))
}

#[test]
fn a_consumer_starts_at_a_time_and_seeks_to_another() {
    let (cluster, time_of) = cluster();
    cluster.inject(Fault::error(ResponseError::NotLeaderOrFollower).on(ApiKey::ListOffsets));
    let simulation = Simulation::new(&cluster);
    let mut consumer = on_device(&simulation, Subscription::new("t").start_at(time_of(7)));
    assert_eq!(drain(&simulation, &mut consumer), numbered("v", 10)[7..]);
    consumer.seek("t", 0, time_of(2)).unwrap();
    assert_eq!(drain(&simulation, &mut consumer), numbered("v", 10)[2..]);
    consumer.seek("t", 0, Position::Time(Timestamp::from_unix_millis(0))).unwrap();
    assert_eq!(drain(&simulation, &mut consumer), numbered("v", 10));
}

#[test]
fn a_time_after_every_record_misses_none_that_is_written_during_the_seek() {
    let (cluster, time_of) = cluster();
    cluster.inject(Fault::delay(ms(500)).on(ApiKey::ListOffsets).always());
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, Subscription::new("t").start_at(time_of(50)));
    while requests(&cluster, ApiKey::ListOffsets) < 2 {
        simulation.advance(ms(10));
    }
    cluster.append("t", 0, Foreign::of(["meanwhile"]));
    assert_eq!(drain(&simulation, &mut consumer), ["meanwhile"]);
}
