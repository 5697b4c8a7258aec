use batchling::{Acks, Error, Lz4, Record};
use batchling_std::Compression;
use batchling_testkit::{self as testkit, ApiKey, Fault};

use super::*;

const CODECS: [(Compression, testkit::Compression); 4] = [
    (Compression::Gzip, testkit::Compression::Gzip),
    (Compression::Snappy, testkit::Compression::Snappy),
    (Compression::Lz4, testkit::Compression::Lz4),
    (Compression::Zstd, testkit::Compression::Zstd),
];

fn text(len: usize) -> Vec<u8> {
    (0..).flat_map(|line| format!("{{\"sensor\":{},\"celsius\":21}}", line % 7).into_bytes()).take(len).collect()
}

fn noise(len: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| random.u8(..)).collect()
}

/// Sends `values` from a host, checks that they arrive, and gives each batch's codec and size.
fn send_from_host(compression: Compression, sent: &[Vec<u8>]) -> Vec<(testkit::Compression, usize)> {
    let cluster = Cluster::new(1).with_topic("t", 1);
    let listener = cluster.listen().unwrap();
    let builder = batchling_std::Producer::builder(Config::new(listener.bootstrap()).linger(PATIENCE));
    let producer = builder.buffer_memory(1 << 20).compression(compression).connect().unwrap();
    let topic = producer.topic("t").unwrap();
    sent.iter().for_each(|value| topic.send(Record::new(value)).unwrap());
    producer.close(PATIENCE).unwrap();
    assert!(values(&cluster) == sent, "{compression:?}");
    cluster.batches().iter().map(|batch| (batch.compression, batch.bytes)).collect()
}

#[test]
fn every_codec_shrinks_text_and_is_read_back() {
    let mut sent = vec![text(100); 2000];
    sent.extend([text(5000), text(400_000), [noise(70_000), text(140_000)].concat(), text(300_000), text(300_000)]);
    for (compression, expected) in CODECS {
        let batches = send_from_host(compression, &sent);
        assert!(batches.iter().all(|&(codec, _)| codec == expected), "{batches:?}");
        assert!(batches.iter().map(|&(_, bytes)| bytes).sum::<usize>() < 200_000, "{batches:?}");
    }
}

#[test]
fn gzip_is_read_back_wherever_a_batch_ends_among_the_parts_that_threads_share() {
    // A record's framing takes 11 bytes at these sizes.
    for len in [64 << 10, 256 << 10].into_iter().flat_map(|end| end - 12..=end - 10) {
        let batches = send_from_host(Compression::Gzip, &[text(len)]);
        assert!(matches!(batches[..], [(testkit::Compression::Gzip, ..3000)]), "{batches:?}");
    }
}

#[test]
fn a_batch_that_does_not_shrink_goes_as_it_is() {
    for (compression, _) in CODECS {
        for len in [1, 300_000] {
            let batches = send_from_host(compression, &[noise(len)]);
            assert!(matches!(batches[..], [(testkit::Compression::None, _)]), "{batches:?}");
        }
    }
}

#[test]
fn a_level_that_a_codec_lacks_is_refused_at_start() {
    for (compression, level) in [(Compression::Gzip, 10), (Compression::Gzip, -2), (Compression::Zstd, 23)] {
        let builder = batchling_std::Producer::builder(config()).compression(compression).compression_level(level);
        assert!(matches!(builder.connect(), Err(Error::Config(_))));
    }
}

#[test]
fn a_device_compresses_in_static_memory_through_a_full_pool_and_lost_replies() {
    for acks in [Acks::All, Acks::None] {
        let cluster = Cluster::new(1).with_topic("t", 1);
        let sim = Simulation::new(&cluster);
        let memory = Box::leak(Box::new(Memory::<16, 1, 1, 1, 4, 1, 1024>::new()));
        let platform = Box::leak(Box::new(sim.platform()));
        let (producer, mut runner) = batchling::new(config().acks(acks), memory, platform).unwrap();
        runner.compress_lz4(Box::leak(Box::new(Lz4::<512>::new())));
        let transport = sim.transport();
        sim.spawn(async move { runner.run(transport).await });
        if acks == Acks::All {
            cluster.inject(Fault::disconnect().after_append().on(ApiKey::Produce).times(3));
        }

        // The last is larger than the send buffer, but fits it once compressed.
        let sent: Vec<_> = [200, 150, 240, 2000].repeat(50).into_iter().map(text).collect();
        let topic = producer.topic("t").unwrap();
        sent.iter().for_each(|value| sim.block_on(topic.send(Record::new(value))).unwrap());
        sim.block_on(producer.flush(PATIENCE)).unwrap();
        sim.advance(Duration::from_secs(1));
        assert!(values(&cluster) == sent);
        let codecs: Vec<_> = cluster.batches().iter().map(|batch| (batch.compression, batch.bytes)).collect();
        assert!(codecs.iter().all(|&(codec, _)| codec == testkit::Compression::Lz4), "{codecs:?}");
        assert_eq!(producer.pool_usage().used, 0);
    }
}
