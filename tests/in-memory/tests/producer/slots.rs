//! A device has a few slots for partitions, and delivers to topics that have many more partitions.

use std::collections::{BTreeMap, BTreeSet};

use batchling::{Capacity, Config, Memory, Record, Topic, partitioner};
use batchling_testkit::{ApiKey, Batch, Cluster, Fault};
use embassy_futures::join::join;

use crate::rig::*;

/// Eight slots, one topic and one socket.
const EIGHT_SLOTS: Capacity = Memory::<16, 8>::CAPACITY;
const ONE_SLOT: Capacity = Memory::<16, 1>::CAPACITY;

/// Kafka's `Utils.murmur2`, as its default partitioner uses it. This copy shares no code with the core.
fn java_partition(key: &[u8], partitions: i32) -> i32 {
    const M: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks::<4>();
    let mut hash = 0x9747_b28c ^ key.len() as u32;
    for word in words {
        let word = u32::from_le_bytes(*word).wrapping_mul(M);
        hash = hash.wrapping_mul(M) ^ (word ^ (word >> 24)).wrapping_mul(M);
    }
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte))).wrapping_mul(M);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(M);
    ((hash ^ (hash >> 15)) & 0x7fff_ffff) as i32 % partitions
}

/// Sends the values to `keys` keys in turn.
async fn send_keyed(topic: &Topic, keys: usize, values: &[String]) {
    for value in values {
        let key = format!("sensor-{}", value.parse::<usize>().unwrap() % keys);
        topic.send(Record::new(value).key(&key)).await.unwrap();
    }
}

/// A producer that is stuck fails its test after two simulated minutes. A simulated day of retries would take long.
#[track_caller]
fn finish<T>(rig: &Rig, sending: impl Future<Output = T>) -> T {
    rig.simulation.run_for(secs(120), sending).expect("the sends are still waiting for room")
}

#[track_caller]
fn deliver_keyed(rig: &Rig, keys: usize, values: &[String]) {
    finish(rig, send_keyed(&rig.topic, keys, values));
    rig.flush().unwrap();
}

/// Each value must be stored once, in order, on the partition that Java gives its key.
#[track_caller]
fn assert_stored_by_key(rig: &Rig, values: &[String]) {
    rig.assert_stored_once(values);
    let partitions = rig.cluster.partitions(TOPIC).unwrap();
    for record in rig.cluster.records(TOPIC) {
        assert_eq!(record.partition, java_partition(&record.key.unwrap(), partitions));
    }
    assert_eq!(rig.outcomes().len(), values.len());
    assert_eq!(rig.producer.pool_usage().used, 0);
}

fn partitions_used(rig: &Rig) -> usize {
    BTreeSet::from_iter(rig.cluster.records(TOPIC).iter().map(|record| record.partition)).len()
}

#[test]
fn the_copy_of_murmur2_agrees_with_java() {
    assert_eq!((java_partition(b"TT0124", 15), java_partition(b"foobar", 12)), (10, 6));
}

#[test]
fn keyed_records_reach_javas_partitions_among_a_thousand() {
    let (rig, values) = (Rig::sized(cluster(3, 1000), defaults(), EIGHT_SLOTS), numbered(120, 8));
    deliver_keyed(&rig, 40, &values);
    assert_stored_by_key(&rig, &values);
    assert!(partitions_used(&rig) > 4 * EIGHT_SLOTS.partitions);
    assert_eq!(rig.simulation.stats().peak_sockets, 1);
}

#[test]
fn keyless_records_keep_to_the_slots_that_are_held() {
    for config in [defaults(), defaults().partitioner(partitioner::sticky), Config::battery(Cluster::BOOTSTRAP)] {
        let (rig, values) = (Rig::sized(cluster(3, 1000), config, EIGHT_SLOTS), numbered(600, 20));
        // Each flush leaves every slot empty, and so free to be given up.
        for values in values.chunks(100) {
            rig.send_all(values);
            rig.flush().unwrap();
        }
        rig.assert_stored_once(&values);
        assert!(partitions_used(&rig) <= EIGHT_SLOTS.partitions, "{} partitions", partitions_used(&rig));
        assert!(rig.requests(ApiKey::Metadata) <= 4, "{} Metadata requests", rig.requests(ApiKey::Metadata));
    }
}

#[test]
fn records_reach_the_partitions_that_they_name() {
    let (rig, values) = (Rig::sized(cluster(3, 1000), defaults(), EIGHT_SLOTS), numbered(40, 2));
    let named = |number: usize| 999 - (number % 20 * 50) as u32;
    values.iter().enumerate().for_each(|(number, value)| {
        finish(&rig, rig.topic.send(Record::new(value).partition(named(number)))).unwrap();
    });
    rig.flush().unwrap();
    rig.assert_stored_once(&values);
    for record in rig.cluster.records(TOPIC) {
        let value = String::from_utf8(record.value.unwrap()).unwrap();
        assert_eq!(record.partition as u32, named(value.parse().unwrap()));
        assert_eq!(rig.delivery(&value).partition, record.partition as u32);
    }
}

#[test]
fn a_topic_grows_from_6_to_200_partitions_while_records_are_sent() {
    let rig = Rig::sized(cluster(3, 6), defaults().metadata_max_age(secs(1)), EIGHT_SLOTS);
    let values = numbered(240, 8);
    for (step, values) in values.chunks(20).enumerate() {
        finish(&rig, send_keyed(&rig.topic, 20, values));
        if step == 3 {
            rig.cluster.add_partitions(TOPIC, 194);
        }
        rig.pass(ms(400));
    }
    rig.flush().unwrap();
    rig.assert_stored_once(&values);

    // Each key moves once, from its partition among 6 to its partition among 200.
    let mut routes = BTreeMap::<_, Vec<_>>::new();
    let mut records = rig.cluster.records(TOPIC);
    records.sort_by(|a, b| a.value.cmp(&b.value));
    records.into_iter().for_each(|record| routes.entry(record.key.unwrap()).or_default().push(record.partition));
    for (key, mut route) in routes {
        let mut expected = vec![java_partition(&key, 6), java_partition(&key, 200)];
        route.dedup();
        expected.dedup();
        assert_eq!(route, expected);
    }
}

#[test]
fn two_topics_share_the_slots_and_neither_is_starved() {
    let cluster = cluster(3, 100).with_topic("other", 100);
    let (rig, values) = (Rig::sized(cluster, defaults(), DEVICE), numbered(200, 40));
    let other = rig.producer.topic("other").unwrap();
    // A pool of 16 pages is not shared evenly. But when one topic finishes, the other must have had slots many times.
    let send = async |topic, rival| {
        send_keyed(topic, 25, &values).await;
        rig.cluster.records(rival).len()
    };
    let progress = finish(&rig, join(send(&rig.topic, "other"), send(&other, TOPIC)));
    assert!(progress.0.min(progress.1) > DEVICE.partitions, "{progress:?}");
    rig.flush().unwrap();
    rig.assert_stored_once(&values);
    let stored = |topic| rig.cluster.records(topic).into_iter().map(|record| (record.partition, record.value));
    assert!(stored("other").eq(stored(TOPIC)));
}

#[test]
fn a_topic_gets_a_slot_while_another_keeps_all_of_them_busy() {
    let rig = Rig::sized(cluster(3, 100).with_topic("alarms", 100), defaults(), DEVICE);
    let busy = rig.topic.clone();
    rig.simulation.spawn(async move { while busy.send(Record::new(&[7; 100])).await.is_ok() {} });
    rig.pass(ms(200));
    let alarms = rig.producer.topic("alarms").unwrap();
    let alarm = async { alarms.send_tracked(Record::new("fire").key("hall")).await?.await };
    let delivery = rig.simulation.run_for(secs(5), alarm).expect("the alarm is still waiting").unwrap();
    assert_eq!(delivery.partition as i32, java_partition(b"hall", 100));
}

#[test]
fn a_single_slot_is_enough() {
    let (rig, values) = (Rig::sized(cluster(3, 50), defaults(), ONE_SLOT), numbered(60, 8));
    deliver_keyed(&rig, 12, &values);
    assert_stored_by_key(&rig, &values);
    rig.deliver("keyless");
}

#[test]
fn lost_replies_and_restarts_neither_lose_nor_repeat_while_slots_change_hands() {
    for capacity in [EIGHT_SLOTS, ONE_SLOT] {
        let (rig, values) = (Rig::sized(cluster(3, 60), defaults(), capacity), numbered(180, 8));
        for (values, broker) in values.chunks(30).zip((1..=3).cycle()) {
            let stored = || rig.cluster.batches().iter().filter(|batch| batch.appended).count();
            let before = stored();
            rig.cluster.inject(Fault::disconnect().after_append().times(2));
            finish(&rig, send_keyed(&rig.topic, 24, values));
            rig.pass_until(|| stored() > before);
            rig.cluster.restart_broker(broker);
        }
        rig.flush().unwrap();
        assert_stored_by_key(&rig, &values);
        assert!(values.iter().all(|value| !rig.delivery(value).may_repeat));
        let is_repeat = |batch: &Batch| !batch.appended && batch.error.is_none();
        assert!(rig.cluster.batches().iter().any(is_repeat), "no batch was sent twice");
    }
}

/// Each batch has one record, so a partition that restarts at sequence 0 under its old epoch sees a duplicate.
#[test]
fn a_partition_that_takes_a_slot_again_has_its_new_records_stored() {
    // The second run passes the last epoch, 32,767.
    for first_epoch in [0, i16::MAX - 3] {
        let (rig, values) = (Rig::sized(cluster(3, 3), defaults(), ONE_SLOT), numbered(18, 2));
        rig.cluster.set_first_epoch(first_epoch);
        for (value, partition) in values.iter().zip((0..3).cycle()) {
            rig.send_to(partition, value);
            rig.flush().unwrap();
        }
        rig.assert_stored_once(&values);
        assert!(rig.cluster.batches().iter().all(|batch| batch.appended));
    }
}

#[test]
fn a_slot_is_kept_while_its_batch_is_in_doubt() {
    let rig = Rig::sized(cluster(2, 2), defaults(), ONE_SLOT);
    rig.cluster.inject(Fault::hang().after_append());
    rig.send_to(0, "in doubt");
    rig.pass_until(|| !rig.values().is_empty());
    rig.cluster.stop_broker(1);
    rig.send_to(1, "waiting");
    rig.pass(secs(60));
    rig.cluster.start_broker(1);
    rig.flush().unwrap();
    assert_eq!(rig.values(), ["in doubt", "waiting"]);
}

#[test]
fn a_leaderless_partition_that_holds_a_slot_does_not_stop_the_others() {
    let (rig, values) = (Rig::sized(cluster(3, 100), defaults(), EIGHT_SLOTS), numbered(60, 2));
    rig.cluster.set_leader(TOPIC, 99, None);
    rig.send_to(99, "leaderless");
    for (value, partition) in values.iter().zip((0..30).cycle()) {
        finish(&rig, rig.topic.send(Record::new(value).partition(partition))).unwrap();
    }
    rig.pass(secs(30));
    rig.assert_stored_once(&values);
    rig.cluster.set_leader(TOPIC, 99, 1);
    rig.flush().unwrap();
    assert_eq!(rig.delivery("leaderless").partition, 99);
}

#[test]
fn a_partition_without_a_leader_does_not_slow_the_handover_of_slots() {
    let config = defaults().retry_backoff(secs(1), secs(60));
    let (rig, values) = (Rig::sized(cluster(1, 1000), config, ONE_SLOT), numbered(30, 8));
    let is_used = |partition| (0..30).any(|key| java_partition(format!("sensor-{key}").as_bytes(), 1000) == partition);
    rig.cluster.set_leader(TOPIC, (0..).find(|&partition| !is_used(partition)).unwrap(), None);
    let delivering = async {
        send_keyed(&rig.topic, 30, &values).await;
        rig.producer.flush(secs(20)).await
    };
    assert_eq!(finish(&rig, delivering), Ok(()));
    assert_stored_by_key(&rig, &values);
}
