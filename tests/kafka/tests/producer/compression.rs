//! Each codec, read back by the Java client and by librdkafka.

use batchling::{Capacity, Lz4, Memory};
use batchling_kafka::{Content, Kafka, PATIENCE, StoredBatch, shared};
use batchling_std::{Compression, Producer};
use fastrand::Rng;

use crate::device::Device;
use crate::{config, random_bytes, unix_millis, with_record};

const UNCOMPRESSED: u8 = 0;
const LZ4: u8 = 3;

/// Larger than a page, than a codec's block, and than a batch; and nearly a whole request.
const LARGE: [usize; 4] = [5000, 70_000, 300_000, 900 << 10];

fn text(random: &mut Rng, len: usize) -> Vec<u8> {
    let line = |_| format!(r#"{{"sensor":"kitchen-{}","unit":"celsius","value":21.5}}"#, random.u8(..4)).into_bytes();
    (0..).flat_map(line).take(len).collect()
}

/// A codec with blocks must store the first of these as it is, and compress the later ones.
fn noise_then_text(random: &mut Rng, len: usize) -> Vec<u8> {
    [random_bytes(random, len / 3), text(random, len - len / 3)].concat()
}

fn contents(make: fn(&mut Rng, usize) -> Vec<u8>, lens: impl IntoIterator<Item = usize>) -> Vec<Content> {
    let (mut random, timestamp) = (Rng::with_seed(4), unix_millis());
    let content = |len| Content { timestamp, value: Some(make(&mut random, len)), ..Content::default() };
    lens.into_iter().map(content).collect()
}

fn send(kafka: &Kafka, compression: Compression, topic: &str, partition: u32, contents: &[Content]) {
    let producer = Producer::builder(config(kafka).linger(PATIENCE)).compression(compression).connect().unwrap();
    let topic = producer.topic(topic).unwrap();
    for content in contents {
        with_record(content, |record| topic.send(record.partition(partition))).unwrap();
    }
    producer.close(PATIENCE).unwrap();
}

#[track_caller]
fn assert_both_clients_read(kafka: &Kafka, topic: &str, partitions: &[Vec<Content>]) {
    let mut by_java = vec![Vec::new(); partitions.len()];
    kafka.read_back(topic).for_each(|stored| by_java[stored.partition as usize].push(stored.content));
    assert!(by_java == partitions, "Java read other records");
    for (partition, contents) in (0..).zip(partitions) {
        let values = contents.iter().map(|content| &content.value);
        assert!(kafka.values_by_librdkafka(topic, partition).iter().eq(values), "librdkafka read other records");
    }
}

#[track_caller]
fn assert_shrunk(batches: &[StoredBatch], codec: u8, contents: &[Content], to_percent: usize) {
    assert_eq!(Vec::from_iter(batches.iter().map(|batch| batch.codec)), vec![codec; batches.len()]);
    let stored: usize = batches.iter().map(|batch| batch.bytes.len()).sum();
    let sent: usize = contents.iter().flat_map(|content| &content.value).map(Vec::len).sum();
    assert!(stored * 100 < sent * to_percent, "{sent} bytes were stored as {stored}");
}

fn assert_round_trip(compression: Compression, codec: u8) {
    let kafka = shared();
    // A broker keeps batches as the producer compressed them, unless the topic says otherwise.
    let topic = kafka.new_topic(4, &[]);
    let sent = [
        contents(text, [200; 5000].into_iter().chain(LARGE)),
        contents(noise_then_text, LARGE),
        contents(random_bytes, LARGE[2..].iter().copied().chain([10])),
        // The records' framing repeats, so these may shrink a little, or not.
        contents(random_bytes, [200; 5000].into_iter().chain(LARGE)),
    ];
    (0..).zip(&sent).for_each(|(partition, contents)| send(&kafka, compression, &topic, partition, contents));

    assert_both_clients_read(&kafka, &topic, &sent);
    assert_shrunk(&kafka.batches(&topic, 0), codec, &sent[0], 25);
    assert_shrunk(&kafka.batches(&topic, 1), codec, &sent[1], 55);
    assert_shrunk(&kafka.batches(&topic, 2), UNCOMPRESSED, &sent[2], 101);
}

#[test]
fn gzip() {
    assert_round_trip(Compression::Gzip, 1);
}

#[test]
fn snappy() {
    assert_round_trip(Compression::Snappy, 2);
}

#[test]
fn lz4() {
    assert_round_trip(Compression::Lz4, LZ4);
}

#[test]
fn zstd() {
    assert_round_trip(Compression::Zstd, 4);
}

#[test]
fn lz4_on_a_device_with_small_blocks() {
    let kafka = shared();
    let (name, sent) = (kafka.new_topic(1, &[]), [contents(text, [500, 600, 700, 3000].repeat(20))]);
    let capacity = Capacity { buffer: 2048, ..Memory::<32, 1>::CAPACITY };
    let device = Device::start_with(config(&kafka), capacity, |runner| {
        runner.compress_lz4(Box::leak(Box::new(Lz4::<1024>::new())));
    });
    let topic = device.producer.topic(&name).unwrap();
    sent[0].iter().for_each(|content| with_record(content, |record| device.block_on(topic.send(record))).unwrap());
    device.flush();
    assert_both_clients_read(&kafka, &name, &sent);
    assert_shrunk(&kafka.batches(&name, 0), LZ4, &sent[0], 50);
}

#[test]
fn compressed_batches_are_split_to_a_topics_limit_which_counts_them_as_sent() {
    let kafka = shared();
    let topic = kafka.new_topic(1, &[("max.message.bytes", "10000")]);
    let sent = [[contents(noise_then_text, [300; 3000]), contents(text, [30_000])].concat()];
    send(&kafka, Compression::Lz4, &topic, 0, &sent[0]);
    assert_both_clients_read(&kafka, &topic, &sent);
}
