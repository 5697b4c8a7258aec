//! Looking at a consumer's partitions, and asking brokers for offsets.

use std::time::Duration;

use batchling::consumer::{Position, Subscription};
use batchling::{Cause, Error, ErrorCode, Timestamp};
use batchling_testkit::{ApiKey, Cluster, Fault, Foreign, ResponseError, Simulation};

use super::two_partitions;
use crate::{MINUTE, drain, ms, next, numbered, on_device, requests, start};

#[test]
fn the_assignment_shows_each_partitions_position_and_lag_and_finishes_no_record() {
    let cluster = two_partitions(20);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, Subscription::new("t").group("g"));
    assert_eq!((consumer.assignment(), consumer.position("t", 0)), (vec![], Ok(None)));
    let read = Vec::from_iter((0..3).map(|_| next(&simulation, &mut consumer).unwrap().unwrap()));
    let first = u32::from(read[0] == "b0000");
    simulation.advance(MINUTE);
    assert_eq!([first, 1 - first].map(|partition| consumer.position("t", partition)), [Ok(Some(3)), Ok(Some(0))]);
    assert_eq!([consumer.position("t", 2), consumer.position("u", 0)], [Err(Error::NotAssigned); 2]);
    let own = consumer.assignment().remove(first as usize);
    assert_eq!(
        (&*own.topic, own.partition, own.committed, own.end, own.lag()),
        ("t", first, Some(2), Some(20), Some(17))
    );
    simulation.advance(MINUTE);
    assert_eq!(cluster.committed("g", "t", first as i32), Some(2));
}

#[test]
fn a_monitor_counts_fetches_commits_and_errors() {
    let cluster = two_partitions(20);
    let (simulation, producer) = start(&cluster);
    let subscription = Subscription::new("t").group("g").start_at(Position::Offset(5)).commit_interval(Duration::MAX);
    let mut consumer = simulation.consumer(&producer, subscription);
    let monitor = consumer.monitor();
    next(&simulation, &mut consumer).unwrap();
    simulation.advance(MINUTE);
    assert_eq!((monitor.metrics().lag, monitor.metrics().max_lag), (29, 15));
    drain(&simulation, &mut consumer);
    cluster.inject(Fault::error(ResponseError::OffsetMetadataTooLarge).on(ApiKey::OffsetCommit).times(1));
    assert!(simulation.block_on(consumer.commit(MINUTE)).is_err());
    simulation.block_on(consumer.commit(MINUTE)).unwrap();
    (0..2).for_each(|partition| consumer.pause("t", partition).unwrap());
    simulation.advance(MINUTE);
    let metrics = monitor.metrics();
    assert_eq!((metrics.records, metrics.partitions, metrics.paused, metrics.lag), (30, 2, 2, 0));
    assert_eq!((metrics.fetches, metrics.commits, metrics.errors), (requests(&cluster, ApiKey::Fetch) as u64, 2, 1));
    assert!(metrics.failed_commits > 0 && metrics.bytes > 40 * 5, "{metrics:?}");
}

#[test]
fn any_partitions_offsets_are_asked_of_its_leader_through_faults_even_with_one_socket() {
    for is_device in [false, true] {
        let cluster = Cluster::new(3).with_topic("t", 1).with_topic("other", 3);
        cluster.append("other", 2, Foreign::of(numbered("v", 10)));
        cluster.append("other", 2, Foreign::of(["open"]).in_transaction(1));
        let time = cluster.records("other")[6].timestamp as u64;
        cluster.delete_records_before("other", 2, 4);
        let (simulation, producer) = start(&cluster);
        let subscription = Subscription::new("t");
        let mut consumer =
            if is_device { on_device(&simulation, subscription) } else { simulation.consumer(&producer, subscription) };
        simulation.advance(MINUTE);
        cluster.inject(Fault::disconnect().on(ApiKey::ListOffsets));
        cluster.inject(Fault::error(ResponseError::NotLeaderOrFollower).on(ApiKey::ListOffsets).times(2));
        assert_eq!(simulation.block_on(consumer.watermarks("other", 2, MINUTE)), Ok(4..10));
        cluster.stop_broker(cluster.leader("other", 2).unwrap());
        cluster.set_leader("other", 2, cluster.leader("t", 0));
        let offsets = [time, time + 1000]
            .map(|time| simulation.block_on(consumer.offset_at("other", 2, Timestamp::from_unix_millis(time), MINUTE)));
        assert_eq!(offsets, [Ok(Some(6)), Ok(None)]);
    }
}

#[test]
fn a_question_that_has_no_answer_says_why_and_does_not_spoil_the_next() {
    let cluster = two_partitions(20);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, Subscription::new("t").partition(0));
    let mut watermarks = |topic, partition, limit| simulation.block_on(consumer.watermarks(topic, partition, limit));
    assert_eq!(watermarks("t", 2, MINUTE), Err(Error::NoSuchPartition { partition: 2, count: 2 }));
    assert_eq!(watermarks("no such", 0, MINUTE), Err(Error::InvalidTopicName));
    let unknown = Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_eq!(watermarks("missing", 0, MINUTE), Err(Error::Unavailable(unknown)));
    cluster.set_leader("t", 1, None);
    let Err(Error::TimedOut(Some(trouble))) = watermarks("t", 1, MINUTE) else { panic!("it has no leader") };
    assert_eq!(trouble.cause(), Cause::Broker(ErrorCode::LEADER_NOT_AVAILABLE));
    cluster.inject(Fault::delay(ms(5000)).on(ApiKey::ListOffsets));
    let late = simulation.block_on(consumer.offset_at("t", 0, Timestamp::from_unix_secs(4_000_000_000), ms(3000)));
    assert!(matches!(late, Err(Error::TimedOut(_))));
    assert_eq!(simulation.block_on(consumer.offset_at("t", 0, Timestamp::from_unix_secs(1), MINUTE)), Ok(Some(0)));
    assert!(matches!(simulation.block_on(consumer.committed("t", 0, MINUTE)), Err(Error::Config(_))));
}

#[test]
fn the_committed_offset_comes_from_the_coordinator_also_for_anothers_partition() {
    let cluster = Cluster::new(3).with_topic("t", 2);
    let simulation = Simulation::new(&cluster);
    let reader = |partition| {
        on_device(
            &simulation,
            Subscription::new("t").partition(partition).commit_as("g").commit_interval(Duration::MAX),
        )
    };
    let (mut asker, mut other) = (reader(0), reader(1));
    assert_eq!(simulation.block_on(asker.committed("t", 1, MINUTE)), Ok(None));
    simulation.block_on(other.commit_offsets(&[("t", 1, 7)], MINUTE)).unwrap();
    cluster.inject(Fault::error(ResponseError::NotCoordinator).on(ApiKey::OffsetFetch));
    cluster.inject(Fault::error(ResponseError::CoordinatorNotAvailable).on(ApiKey::FindCoordinator));
    assert_eq!(simulation.block_on(asker.committed("t", 1, MINUTE)), Ok(Some(7)));
    cluster.inject(Fault::error(ResponseError::GroupAuthorizationFailed).on(ApiKey::OffsetFetch));
    let refused = Error::Unavailable(Cause::Broker(ErrorCode::GROUP_AUTHORIZATION_FAILED));
    assert_eq!(simulation.block_on(asker.committed("t", 1, MINUTE)), Err(refused));
}

#[test]
fn the_lag_of_a_paused_partition_follows_its_log() {
    let cluster = two_partitions(20);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, Subscription::new("t").partition(1));
    assert_eq!(simulation.block_on(consumer.lag("t", 1, MINUTE)), Ok(20));
    next(&simulation, &mut consumer).unwrap();
    consumer.pause("t", 1).unwrap();
    cluster.append("t", 1, Foreign::of(["more", "more"]));
    assert_eq!(simulation.block_on(consumer.lag("t", 1, MINUTE)), Ok(21));
    assert_eq!(simulation.block_on(consumer.lag("t", 0, MINUTE)), Err(Error::NotAssigned));
}
