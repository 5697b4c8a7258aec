//! Owned records, and commits of offsets that the application chooses.

use std::time::Duration;

use batchling::Error;
use batchling::consumer::{Consumer, OwnedRecord, Position, Subscription};
use batchling_testkit::{Cluster, Foreign, Simulation};

use super::two_partitions;
use crate::{MINUTE, drain, next, on_device, start};

fn take(simulation: &Simulation, consumer: &mut Consumer, count: usize) -> Vec<OwnedRecord> {
    (0..count).map(|_| simulation.block_on(consumer.next()).unwrap().unwrap().detach()).collect()
}

fn committed(cluster: &Cluster) -> [Option<i64>; 2] {
    [0, 1].map(|partition| cluster.committed("g", "t", partition))
}

#[test]
fn an_owned_record_outlives_its_consumer_and_goes_to_another_thread() {
    let cluster = Cluster::new(1).with_topic("z", 1).with_topic("t", 2);
    cluster.append("t", 1, Foreign::of(["one", "two"]).key("k").header("from", "ops"));
    let (simulation, producer) = start(&cluster);
    let record = take(&simulation, &mut simulation.consumer(&producer, Subscription::new("z, t")), 2).remove(1);
    let record = std::thread::spawn(move || record.clone()).join().unwrap();
    assert_eq!((record.topic(), record.partition(), record.offset()), ("t", 1, 1));
    assert_eq!([record.key(), record.value(), record.header("from")], [&b"k"[..], b"two", b"ops"].map(Some));
    assert_eq!((record.headers().count(), record.timestamp().is_some()), (1, true));
}

#[test]
fn chosen_offsets_are_committed_and_no_position_moves() {
    let cluster = two_partitions(20);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, Subscription::new("t").group("g").commit_interval(Duration::MAX));
    assert_eq!(simulation.block_on(consumer.commit_offsets(&[("t", 0, 1)], MINUTE)), Err(Error::NotAssigned));
    assert_eq!(drain(&simulation, &mut consumer).len(), 40);
    simulation.block_on(consumer.commit_offsets(&[("t", 0, 7)], MINUTE)).unwrap();
    assert_eq!(committed(&cluster), [Some(7), None]);
    simulation.block_on(consumer.commit_offsets(&[("t", 0, 3), ("t", 1, 20)], MINUTE)).unwrap();
    assert_eq!(
        simulation.block_on(consumer.commit_offsets(&[("t", 0, 9), ("t", 2, 1)], MINUTE)),
        Err(Error::NotAssigned)
    );
    assert_eq!(next(&simulation, &mut consumer), Ok(None));
    simulation.block_on(consumer.close(MINUTE)).unwrap();
    assert_eq!(committed(&cluster), [Some(3), Some(20)]);
}

#[test]
fn a_device_commits_a_chosen_offset_before_it_has_read_but_none_for_a_missing_partition() {
    let cluster = two_partitions(20);
    let simulation = Simulation::new(&cluster);
    let mut consumer = on_device(&simulation, Subscription::new("t").commit_as("g").commit_interval(Duration::MAX));
    let missing = simulation.block_on(consumer.commit_offsets(&[("t", 5, 1)], MINUTE));
    assert_eq!(missing, Err(Error::NoSuchPartition { partition: 5, count: 2 }));
    simulation.block_on(consumer.commit_offsets(&[("t", 1, 4)], MINUTE)).unwrap();
    assert_eq!(committed(&cluster), [None, Some(4)]);
}

#[test]
fn only_stored_records_are_committed_and_an_older_one_changes_nothing() {
    let cluster = two_partitions(20);
    let (simulation, producer) = start(&cluster);
    let subscription = Subscription::new("t").partition(0).commit_as("g");
    assert!(matches!(simulation.consumer(&producer, subscription.clone()).offset_store(), Err(Error::Config(_))));
    let mut consumer = simulation.consumer(&producer, subscription.store_on_request());
    let (store, records) = (consumer.offset_store().unwrap(), take(&simulation, &mut consumer, 10));
    assert!(matches!(simulation.block_on(consumer.commit(MINUTE)), Err(Error::Config(_))));
    simulation.advance(MINUTE);
    assert_eq!(committed(&cluster)[0], None);
    [4, 2].into_iter().for_each(|index| store.store(records[index].as_received()).unwrap());
    simulation.advance(MINUTE);
    assert_eq!(committed(&cluster)[0], Some(5));
    store.store(records[6].as_received()).unwrap();
    simulation.block_on(consumer.commit(MINUTE)).unwrap();
    assert_eq!(committed(&cluster)[0], Some(7));
    consumer.seek("t", 0, Position::Offset(3)).unwrap();
    simulation.advance(MINUTE);
    assert_eq!(store.store(records[9].as_received()), Err(Error::NotAssigned));
    simulation.block_on(consumer.close(MINUTE)).unwrap();
    assert_eq!(committed(&cluster)[0], Some(3));
}

#[test]
fn a_record_of_a_partition_that_has_moved_cannot_be_stored() {
    let cluster = two_partitions(5);
    let (simulation, producer) = start(&cluster);
    let member = || simulation.consumer(&producer, Subscription::new("t").group("g").store_on_request());
    let mut first = member();
    let (store, records) = (first.offset_store().unwrap(), take(&simulation, &mut first, 10));
    let _second = member();
    drain(&simulation, &mut first);
    let stored =
        Vec::from_iter(records.iter().filter(|it| store.store(it.as_received()).is_ok()).map(|it| it.partition()));
    assert!(stored == [0; 5] || stored == [1; 5], "{stored:?}");
}
