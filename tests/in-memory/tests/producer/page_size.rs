//! A host's pool starts with large pages, and halves them before they can cost it room.

use crate::rig::*;
use batchling::{Capacity, Error, Record};

const DEFAULT: Capacity = Capacity { buffer: 4096, ..Capacity::host(32 << 20) };
const KIB: usize = 1024;

/// The bytes of the pool that a small record takes when it is alone.
fn page_size(rig: &Rig) -> usize {
    assert_eq!(rig.producer.pool_usage().used, 0);
    rig.send("probe");
    rig.producer.pool_usage().used
}

/// Has the producer send nothing until it is resumed.
fn suspended(rig: Rig) -> Rig {
    rig.simulation.block_on(rig.producer.suspend(HOUR));
    rig
}

/// Offers records, with a turn of the runner whenever the pool is full, until that makes no room. Gives their count.
fn fill(rig: &Rig, mut try_send: impl FnMut(usize) -> Result<(), Error>) -> usize {
    let mut count = 0;
    loop {
        let before = count;
        while try_send(count).is_ok() {
            count += 1;
        }
        if count == before {
            return count;
        }
        rig.pass(ms(1));
    }
}

#[test]
fn the_size_follows_the_count_of_partitions() {
    for (partitions, size) in [(6, 32 * KIB), (300, 16 * KIB), (3000, 4 * KIB), (5000, 2 * KIB)] {
        let rig = Rig::sized(cluster(1, partitions), defaults(), DEFAULT);
        let capacity = rig.producer.pool_usage().capacity;
        rig.deliver("first");
        assert_eq!(page_size(&rig), size, "{partitions} partitions");
        assert_eq!(rig.producer.pool_usage().capacity, capacity);
    }
}

#[test]
fn a_backlog_that_fills_the_pool_arrives_while_the_pages_are_halved() {
    let rig = Rig::sized(cluster(1, 600), defaults(), Capacity { buffer: 4096, ..Capacity::host(8 << 20) });
    let values = (0..).map(|number| format!("{number:08}{}", "x".repeat(number * 997 % 40_000)));
    let values = Vec::from_iter(values.take_while(|value| rig.topic.try_send(Record::new(value)).is_ok()));
    assert!(rig.producer.pool_usage().used > 6 << 20);
    rig.flush().unwrap();
    rig.assert_stored_once(&values);
    assert!(page_size(&rig) < 8 * KIB);
}

#[test]
fn a_batch_in_larger_pages_is_split_when_none_is_free() {
    let capacity = Capacity { pages: 16, page_size: 16 * KIB, topics: 1, ..DEFAULT };
    for width in [100, 7000, 27_000, 38_000, 56_000] {
        let rig = Rig::sized(cluster(1, 60), defaults(), capacity);
        rig.cluster.set_max_message_bytes(width + 500);
        let values = (0..).map(|number| format!("{number:0width$}"));
        let values = Vec::from_iter(values.take_while(|it| rig.topic.try_send(Record::new(it).partition(0)).is_ok()));
        rig.flush().unwrap();
        rig.assert_stored_once(&values);
        assert_eq!(page_size(&rig), 2 * KIB);
    }
}

#[test]
fn thousands_of_topics_each_keep_a_record_while_nothing_leaves() {
    let rig = suspended(Rig::sized(cluster(1, 1), defaults(), DEFAULT));
    let topics = Vec::from_iter((0..7000).map(|number| rig.producer.topic(&format!("topic-{number}")).unwrap()));
    let accepted = fill(&rig, |count| topics.get(count).ok_or(Error::Full)?.try_send(Record::new("reading")));
    assert_eq!(accepted, topics.len());
}

#[test]
fn small_batches_still_fill_most_of_the_pool() {
    let rig = suspended(Rig::sized(cluster(1, 1), defaults().batch_size(4 * KIB), DEFAULT).informed());
    let value = [0; 1990];
    let accepted = fill(&rig, |_| rig.topic.try_send(Record::new(&value)));
    assert!(accepted * value.len() > 26 << 20, "{accepted} records");
}

#[test]
fn records_with_pages_of_their_own_still_fill_most_of_the_pool() {
    let text = "x".repeat(17_000);
    for is_typed in [false, true] {
        let rig = suspended(Rig::sized(cluster(1, 1), defaults(), DEFAULT).informed());
        let (text, value) = (text.as_str(), text.repeat(4));
        let (record, len) =
            if is_typed { (Record::typed(&text), text.len()) } else { (Record::new(&value), value.len()) };
        let accepted = fill(&rig, |_| {
            rig.pass(ms(0));
            rig.topic.try_send(record)
        });
        assert!(accepted * len > 21 << 20, "{accepted} records of {len} bytes");
    }
}
