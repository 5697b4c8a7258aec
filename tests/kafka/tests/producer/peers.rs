//! The same bytes and the same partitions as other clients.

use std::collections::HashMap;
use std::io::{Seek, Write};

use batchling::partitioner::{self, Route};
use batchling::{Capacity, Memory};
use batchling_kafka::{Content, PATIENCE, StoredBatch, java, shared};
use batchling_std::Record;
use fastrand::Rng;

use crate::device::Device;
use crate::{config, connect, random_bytes, random_content, unix_millis, with_record};

const KEYS: usize = 100_000;
const PARTITIONS: u32 = 13;

/// Their timestamps jump both ways, by milliseconds and by hours.
fn contents(count: usize) -> Vec<Content> {
    let (mut random, now) = (Rng::with_seed(1), unix_millis());
    let content = |_| {
        let age = random.i64(0..1 << 25) >> random.u8(..25);
        random_content(&mut random, now - age)
    };
    (0..count).map(content).collect()
}

/// What the Java client makes of the same records, cut into the same batches.
fn as_java_encodes(batches: &[StoredBatch], mut contents: &[Content]) -> Vec<Vec<u8>> {
    let batches = batches.iter().map(|batch| java::Batch {
        producer_id: batch.producer_id,
        epoch: batch.epoch,
        sequence: batch.sequence,
        records: contents.split_off(..batch.count).unwrap(),
    });
    let encoded = java::encode(&Vec::from_iter(batches));
    assert!(contents.is_empty() && encoded.len() > 5);
    encoded
}

#[test]
fn a_hosts_batches_are_stored_as_javas_would_be() {
    let (kafka, contents) = (shared(), contents(20_000));
    for is_idempotent in [true, false] {
        let name = kafka.new_topic(1, &[]);
        let topic = connect(config(&kafka).idempotence(is_idempotent), &name);
        contents.iter().for_each(|content| with_record(content, |record| topic.send(record)).unwrap());
        topic.producer().close(PATIENCE).unwrap();
        let batches = kafka.batches(&name, 0);
        assert!(batches.iter().all(|batch| (batch.producer_id >= 0) == is_idempotent));
        assert!(as_java_encodes(&batches, &contents).iter().eq(batches.iter().map(|batch| &batch.bytes)));
    }
}

#[test]
fn a_device_writes_javas_batches_to_its_socket() {
    let (kafka, contents) = (shared(), contents(2000));
    let name = kafka.new_topic(1, &[]);
    let device = Device::start(config(&kafka).batch_size(4000), Capacity { pages: 200, ..Memory::<3, 1>::CAPACITY });
    let topic = device.producer.topic(&name).unwrap();
    contents.iter().for_each(|content| with_record(content, |record| device.block_on(topic.send(record))).unwrap());
    device.flush();
    let written = device.written();
    let mut rest = &written[..];
    for batch in as_java_encodes(&kafka.batches(&name, 0), &contents) {
        rest = &rest[rest.windows(batch.len()).position(|window| window == batch).expect("a batch differs")..];
    }
}

fn random_keys(min_len: usize) -> Vec<Vec<u8>> {
    let mut random = Rng::with_seed(2);
    let key = |_| {
        let len = random.usize(min_len..40);
        random_bytes(&mut random, len)
    };
    (0..KEYS).map(key).collect()
}

#[test]
fn keys_go_where_java_sends_them() {
    let (kafka, keys) = (shared(), random_keys(0));
    let topic = connect(config(&kafka), &kafka.new_topic(PARTITIONS, &[]));
    let receipts = Vec::from_iter(keys.iter().map(|key| topic.send_tracked(Record::null().key(key)).unwrap()));
    topic.producer().flush(PATIENCE).unwrap();
    let landed = receipts.into_iter().map(|receipt| receipt.wait().unwrap().partition);
    assert!(landed.eq(java::partitions(&keys, PARTITIONS)));

    // With this many partitions, agreeing on one means agreeing on the whole hash.
    let count = i32::MAX as u32;
    let routes = keys.iter().map(|key| partitioner::murmur2(&Record::null().key(key)));
    assert!(routes.eq(java::partitions(&keys, count).into_iter().map(Route::Hash)));
}

#[test]
fn in_crc32_mode_keys_go_where_librdkafka_sends_them() {
    let (kafka, keys) = (shared(), random_keys(1));
    let name = kafka.new_topic(PARTITIONS, &[]);
    let topic = connect(config(&kafka).partitioner(partitioner::crc32), &name);
    keys.iter().for_each(|key| topic.send(Record::new("batchling").key(key)).unwrap());
    topic.producer().close(PATIENCE).unwrap();

    let mut input = tempfile::tempfile().unwrap();
    input.write_all(&Vec::from_iter(keys.iter().map(|key| [key, &b"[key]kcat[end]"[..]].concat())).concat()).unwrap();
    input.rewind().unwrap();
    let kcat =
        kafka.kcat().args(["-P", "-t", &name, "-K[key]", "-D[end]", "-Xenable.idempotence=true"]).stdin(input).status();
    assert!(kcat.unwrap().success());

    let mut landed = HashMap::<_, Vec<_>>::new();
    for stored in kafka.read_back(&name) {
        landed.entry(stored.content.value.unwrap()).or_default().push((stored.content.key, stored.partition));
    }
    landed.values_mut().for_each(|places| places.sort_unstable());
    assert_eq!(landed[&b"kcat"[..]].len(), KEYS);
    assert!(landed[&b"kcat"[..]] == landed[&b"batchling"[..]]);
}
