//! A consumer that leaves it to the application where a partition without a usable offset starts.

use batchling::Error;
use batchling::consumer::{Position, Subscription};

use super::two_partitions;
use crate::{MINUTE, drain, next, numbered, start};

fn waiting_partition(result: Result<Option<String>, Error>) -> u32 {
    let Err(Error::NoOffset { topic, partition }) = result else { panic!("{result:?}") };
    assert_eq!(topic.as_str(), "t");
    partition
}

#[test]
fn a_partition_without_a_committed_offset_waits_for_a_seek_and_each_is_reported() {
    let cluster = two_partitions(20);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, Subscription::new("t").group("g").never_reset());
    let mut waiting = Vec::from_iter((0..6).map(|_| waiting_partition(next(&simulation, &mut consumer))));
    waiting.sort();
    waiting.dedup();
    assert_eq!(waiting, [0, 1]);
    simulation.advance(MINUTE);
    consumer.seek("t", 0, Position::Offset(18)).unwrap();
    consumer.seek("t", 1, Position::Latest).unwrap();
    assert_eq!(drain(&simulation, &mut consumer), ["a0018", "a0019"]);
}

#[test]
fn a_position_that_has_left_the_log_waits_for_a_seek() {
    let cluster = two_partitions(20);
    let (simulation, producer) = start(&cluster);
    cluster.delete_records_before("t", 1, 10);
    let mut consumer = simulation.consumer(&producer, Subscription::new("t").partition(1).never_reset());
    consumer.seek("t", 1, Position::Offset(3)).unwrap();
    (0..3).for_each(|_| assert_eq!(waiting_partition(next(&simulation, &mut consumer)), 1));
    consumer.seek("t", 1, Position::Earliest).unwrap();
    assert_eq!(drain(&simulation, &mut consumer), numbered("b", 20)[10..]);
}
