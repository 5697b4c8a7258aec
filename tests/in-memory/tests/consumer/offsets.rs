//! Where a partition starts, and how long its committed offset lasts.

use batchling::consumer::Position;
use batchling_testkit::Foreign;

use crate::*;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

fn from_the_end() -> Subscription {
    Subscription::new("t").start_at(Position::Latest).fetch_wait(ms(10_000))
}

fn with_old_records(partitions: i32) -> Cluster {
    let cluster = Cluster::new(1).with_topic("t", partitions);
    (0..partitions).for_each(|partition| cluster.append("t", partition, Foreign::of(["old"])));
    cluster
}

fn add_partition(cluster: &Cluster, partition: i32) {
    cluster.add_partitions("t", 1);
    cluster.append("t", partition, Foreign::of(["first", "second"]));
}

#[test]
fn a_partition_that_is_added_is_read_from_its_start() {
    for subscription in [
        from_the_end().group("g"),
        from_the_end().group("g").commit_interval(Duration::MAX),
        from_the_end().group("g").start_at(Position::Offset(1)),
        from_the_end().commit_as("g"),
    ] {
        let cluster = with_old_records(1);
        let (simulation, producer) = start(&cluster);
        let mut consumer = simulation.consumer(&producer, subscription);
        simulation.advance(MINUTE);
        add_partition(&cluster, 1);
        simulation.advance(5 * MINUTE);
        assert_eq!(drain(&simulation, &mut consumer), ["first", "second"], "{consumer:?}");
    }
}

#[test]
fn a_member_that_joins_after_a_partition_was_added_reads_it_from_its_start() {
    let cluster = with_old_records(1);
    let (simulation, producer) = start(&cluster);
    let mut founder = simulation.consumer(&producer, from_the_end().group("g"));
    simulation.advance(MINUTE);
    add_partition(&cluster, 1);
    let mut newcomer = simulation.consumer(&simulation.producer(config()), from_the_end().group("g"));
    assert_eq!(drain(&simulation, &mut newcomer), ["first", "second"]);
    assert_eq!(drain(&simulation, &mut founder), [""; 0]);
}

#[test]
fn a_partition_that_is_added_between_two_runs_is_read_from_its_start() {
    for subscription in [from_the_end().group("g"), from_the_end().commit_as("g")] {
        let cluster = with_old_records(1);
        let simulation = Simulation::new(&cluster);
        for (run, expected) in [(1, &[][..]), (2, &["first", "second"]), (3, &["first", "second"])] {
            let mut consumer = on_device(&simulation, subscription.clone());
            assert_eq!(drain(&simulation, &mut consumer), expected, "run {run} of {consumer:?}");
            simulation.block_on(consumer.close(MINUTE)).unwrap();
            add_partition(&cluster, run);
        }
    }
}

#[test]
fn a_partition_that_was_there_all_along_starts_at_its_end_though_others_have_commits() {
    let cluster = with_old_records(2);
    let (simulation, producer) = start(&cluster);
    let mut partial = simulation.consumer(&producer, from_the_end().partition(0).commit_as("g"));
    simulation.advance(MINUTE);
    simulation.block_on(partial.close(MINUTE)).unwrap();
    assert_eq!([0, 1].map(|partition| cluster.committed("g", "t", partition)), [Some(1), None]);
    assert_eq!(drain(&simulation, &mut simulation.consumer(&producer, from_the_end().group("g"))), [""; 0]);
}

#[test]
fn a_topic_that_appears_later_is_read_from_its_start() {
    for subscription in [from_the_end(), from_the_end().partition(0), from_the_end().group("g")] {
        let cluster = Cluster::new(1);
        let (simulation, producer) = start(&cluster);
        let mut consumer = simulation.consumer(&producer, subscription);
        simulation.advance(ms(3000));
        cluster.create_topic("t", 1);
        cluster.append("t", 0, Foreign::of(["first"]));
        assert_eq!(drain(&simulation, &mut consumer), ["first"], "{consumer:?}");
    }
}

#[test]
fn the_offset_of_a_quiet_partition_outlasts_the_brokers_retention() {
    let automatic = Subscription::new("t").partition(0).commit_as("g").fetch_wait(5 * MINUTE);
    for subscription in [automatic.clone().commit_interval(10 * MINUTE), automatic.commit_interval(Duration::MAX)] {
        let cluster = with_old_records(1);
        let simulation = Simulation::new(&cluster);
        let boot = || simulation.consumer(&simulation.producer(config()), subscription.clone());
        let mut consumer = boot();
        assert_eq!(next(&simulation, &mut consumer), Ok(Some("old".into())));
        simulation.block_on(consumer.commit(MINUTE)).unwrap();
        simulation.advance(8 * DAY);
        drop(consumer);
        // From here on it is switched off for most of the time.
        for _ in 0..4 {
            assert_eq!(next(&simulation, &mut boot()), Ok(None));
            simulation.advance(3 * DAY);
        }
    }
}

#[test]
fn a_refresh_leaves_alone_an_offset_that_another_consumer_keeps() {
    let cluster = with_old_records(1);
    let (simulation, producer) = start(&cluster);
    let mut owner = simulation.consumer(&producer, Subscription::new("t").group("g"));
    drain(&simulation, &mut owner);
    let mut viewer =
        simulation.consumer(&producer, Subscription::new("t").commit_as("g").commit_interval(Duration::MAX));
    assert_eq!(next(&simulation, &mut viewer), Ok(None), "the refusal of a refresh is no error");
    cluster.append("t", 0, Foreign::of(["new"]));
    drain(&simulation, &mut owner);
    simulation.block_on(owner.close(MINUTE)).unwrap();
    simulation.advance(25 * MINUTE);
    assert_eq!(cluster.committed("g", "t", 0), Some(2));
}
