//! Which partition a record goes to.

use crate::rig::*;
use batchling::{Config, Error, Outcome, Record, partitioner, partitioner::Route};

fn partition_of(key: &str, partitions: i32, config: Config) -> u32 {
    let rig = Rig::new(cluster(3, partitions), config);
    rig.topic.try_send(Record::new("unrouted").key(key)).unwrap();
    rig.flush().unwrap();
    let partition = rig.delivery("unrouted").partition;

    // A key keeps its partition even while that has no leader.
    rig.cluster.set_leader(TOPIC, partition as i32, None);
    rig.pass(HOUR);
    rig.deliver_elsewhere(partition);
    rig.topic.try_send(Record::new("routed").key(key)).unwrap();
    rig.pass(secs(5));
    rig.cluster.set_leader(TOPIC, partition as i32, 1);
    rig.flush().unwrap();
    assert_eq!(rig.delivery("routed").partition, partition);
    partition
}

impl Rig {
    /// Refreshes metadata that has aged.
    fn deliver_elsewhere(&self, partition: u32) {
        self.send_to(u32::from(partition == 0), "elsewhere");
        self.flush().unwrap();
    }
}

#[test]
fn a_key_goes_where_java_sends_it_or_on_request_where_librdkafka_does() {
    assert_eq!(partition_of("TT0124", 15, defaults()), 10);
    assert_eq!(partition_of("TT0124", 15, defaults().partitioner(partitioner::sticky)), 10);
    assert_eq!(partition_of("TT0124", 15, defaults().partitioner(partitioner::crc32)), 9);
}

#[test]
fn the_sign_bit_of_a_hash_is_masked() {
    assert_eq!(partition_of("foobar", 12, defaults()), 6);
}

#[test]
fn a_hash_goes_to_its_remainder_for_any_count_of_partitions() {
    let config =
        defaults().partitioner(|record| Route::Hash(u32::from_be_bytes(record.get_key().unwrap().try_into().unwrap())));
    for count in [1, 2, 3, 6, 7, 64, 1000, 4093] {
        let rig = Rig::new(cluster(1, count as i32), config.clone()).informed();
        let (mut random, last) = (fastrand::Rng::with_seed(count.into()), u32::MAX / count * count);
        let edges = [0, count - 1, count, last - 1, last, u32::MAX];
        for hash in edges.into_iter().chain((0..20).map(|_| random.u32(..))) {
            let receipt = rig.topic.try_send_tracked(Record::null().key(&hash.to_be_bytes())).unwrap();
            assert_eq!(rig.simulation.block_on(receipt).unwrap().partition, hash % count, "{hash} of {count}");
        }
    }
}

#[test]
fn an_own_partitioner_is_obeyed() {
    let by_length = |record: &Record<'_>| Route::Hash(record.get_key().unwrap_or_default().len() as u32);
    assert_eq!(partition_of("1234567", 5, defaults().partitioner(by_length)), 2);
}

#[test]
fn a_named_partition_beats_the_key() {
    let rig = Rig::new(cluster(3, 12), defaults());
    rig.topic.try_send(Record::new("named").key("foobar").partition(3)).unwrap();
    rig.flush().unwrap();
    assert_eq!(rig.delivery("named").partition, 3);
}

#[test]
fn a_partition_that_does_not_exist_is_an_error_before_and_after_metadata() {
    let rig = Rig::new(cluster(1, 2), defaults());
    [(0, "before"), (2, "nowhere"), (0, "after")].into_iter().for_each(|(to, value)| rig.send_to(to, value));
    assert!(matches!(rig.flush(), Err(Error::Undelivered(_))));
    assert_eq!(rig.outcome("nowhere"), Outcome::NotWritten(UNKNOWN_TOPIC));
    assert_eq!(rig.values(), ["before", "after"]);
    let refused = rig.topic.try_send(Record::new("").partition(2));
    assert_eq!(refused, Err(Error::NoSuchPartition { partition: 2, count: 2 }));
}

#[test]
fn keyless_records_go_round_each_topic_evenly_across_the_first_metadata() {
    let rig = Rig::new(cluster(3, 4).with_topic("other", 2), defaults());
    let other = rig.producer.topic("other").unwrap();
    for count in [7, 33] {
        for _ in 0..count {
            rig.send("reading");
            other.try_send(Record::new("between")).unwrap();
        }
        rig.flush().unwrap();
    }
    assert_eq!(rig.spread(), [10; 4]);
}

#[test]
fn keyless_records_avoid_a_partition_without_a_leader() {
    let rig = Rig::new(cluster(3, 3), defaults());
    rig.cluster.set_leader(TOPIC, 1, None);
    for _ in 0..2 {
        rig.send_all(&numbered(10, 1));
        rig.flush().unwrap();
    }
    assert_eq!(rig.spread(), [10, 0, 10]);
}

#[test]
fn sticky_records_fill_one_batch_at_a_time() {
    let rig = Rig::new(cluster(3, 3), defaults().partitioner(partitioner::sticky).batch_size(1200)).informed();
    rig.send_all(&numbered(30, 100));
    rig.flush().unwrap();
    assert_eq!(rig.cluster.batches().iter().map(|batch| batch.records).collect::<Vec<_>>(), [10; 3]);
    assert_eq!(rig.spread(), [10; 3]);
}

#[test]
fn each_batch_goes_straight_to_its_leader() {
    let rig = Rig::new(cluster(3, 9), defaults());
    rig.send_all(&numbered(90, 2));
    rig.flush().unwrap();
    assert!(rig.cluster.batches().iter().all(|batch| batch.appended));
    assert_eq!(rig.spread(), [10; 9]);
}
