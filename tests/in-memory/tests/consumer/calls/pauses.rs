//! Pausing and resuming partitions.

use batchling::Error;
use batchling::consumer::{Position, Subscription};
use batchling_testkit::{ApiKey, Cluster, Foreign};

use super::{fetched_offsets, two_partitions};
use crate::{MINUTE, drain, ms, next, numbered, on_device, requests, start};

#[test]
fn a_paused_partition_gives_nothing_and_then_goes_on_without_fetching_again() {
    let cluster = two_partitions(50);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, Subscription::new("t"));
    let first = next(&simulation, &mut consumer).unwrap().unwrap();
    let (paused, own, other) = if first == "a0000" { (0, "a", "b") } else { (1, "b", "a") };
    consumer.pause("t", paused).unwrap();
    cluster.append("t", paused as i32, Foreign::of([format!("{own}0050")]));
    assert_eq!(drain(&simulation, &mut consumer), numbered(other, 50));
    consumer.resume("t", paused).unwrap();
    assert_eq!(drain(&simulation, &mut consumer), numbered(own, 51)[1..]);
    assert_eq!(fetched_offsets(&cluster, paused as i32), [0, 50, 51]);
}

#[test]
fn a_pause_before_the_first_fetch_outlasts_a_seek_and_nothing_is_fetched() {
    let cluster = two_partitions(20);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, Subscription::new("t"));
    (0..2).for_each(|partition| consumer.pause("t", partition).unwrap());
    consumer.seek("t", 0, Position::Offset(15)).unwrap();
    assert_eq!(simulation.block_on(consumer.next_within(MINUTE)).err(), Some(Error::TimedOut(None)));
    assert_eq!(requests(&cluster, ApiKey::Fetch), 0);
    consumer.resume("t", 0).unwrap();
    assert_eq!(drain(&simulation, &mut consumer), numbered("a", 20)[15..]);
    assert_eq!(consumer.pause("other", 0), Err(Error::NotAssigned));
    assert_eq!(consumer.pause("t", 2), Err(Error::NoSuchPartition { partition: 2, count: 2 }));
}

#[test]
fn a_seek_drops_the_records_that_a_pause_has_kept_and_a_commit_leaves_them_out() {
    let cluster = two_partitions(20);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, Subscription::new("t").partition(0).commit_as("g"));
    next(&simulation, &mut consumer).unwrap();
    consumer.pause("t", 0).unwrap();
    assert_eq!(next(&simulation, &mut consumer), Ok(None));
    assert_eq!(cluster.committed("g", "t", 0), Some(1));
    consumer.seek("t", 0, Position::Offset(18)).unwrap();
    consumer.resume("t", 0).unwrap();
    assert_eq!(drain(&simulation, &mut consumer), ["a0018", "a0019"]);
}

#[test]
fn short_resumes_do_not_pile_up_fetched_records() {
    let cluster = Cluster::new(1).with_topic("t", 1);
    (0..12).for_each(|_| cluster.append("t", 0, Foreign::of(vec![[0; 10_000]; 60])));
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, Subscription::new("t"));
    for offset in 0..30 {
        consumer.resume("t", 0).unwrap();
        simulation.advance(ms(200));
        assert_eq!(simulation.block_on(consumer.next()).unwrap().unwrap().offset(), offset);
        consumer.pause("t", 0).unwrap();
        assert!(simulation.block_on(consumer.next_within(ms(200))).is_err());
    }
    assert!(fetched_offsets(&cluster, 0).len() <= 4, "{:?}", fetched_offsets(&cluster, 0));
}

#[test]
fn random_pauses_keep_each_partition_whole_and_in_order() {
    for seed in 0..40 {
        let (mut random, is_device) = (fastrand::Rng::with_seed(seed), seed % 4 == 0);
        let cluster = Cluster::new(2).with_topic("t", 4);
        let (simulation, producer) = start(&cluster);
        let subscription = Subscription::new("t");
        let mut consumer =
            if is_device { on_device(&simulation, subscription) } else { simulation.consumer(&producer, subscription) };
        let (mut written, mut read, mut is_paused) = ([0; 4], [0; 4], [false; 4]);
        for step in 0.. {
            let partition = random.usize(..4);
            match random.u8(..10) {
                _ if step >= 300 && read == written => break,
                0 if step < 300 => {
                    let count = random.usize(1..8);
                    cluster.append("t", partition as i32, Foreign::of(numbered("v", count)));
                    written[partition] += count as u64;
                }
                1 => {
                    consumer.pause("t", partition as u32).unwrap();
                    is_paused[partition] = true;
                }
                2 | 3 => {
                    consumer.resume("t", partition as u32).unwrap();
                    is_paused[partition] = false;
                }
                4 => simulation.advance(ms(150)),
                _ => match simulation.block_on(consumer.next_within(ms(50))) {
                    Ok(Some(record)) => {
                        let partition = record.partition() as usize;
                        assert_eq!((record.offset(), is_paused[partition]), (read[partition], false), "seed {seed}");
                        read[partition] += 1;
                    }
                    other => assert!(matches!(other, Err(Error::TimedOut(_))) && step < 5000, "seed {seed}: {other:?}"),
                },
            }
        }
        let never_goes_back = (0..4).all(|partition| fetched_offsets(&cluster, partition).is_sorted());
        assert!(is_device || never_goes_back, "seed {seed}");
    }
}
