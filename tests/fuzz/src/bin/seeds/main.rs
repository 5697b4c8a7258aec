//! `seeds TARGET FOLDER` writes a target's first inputs. It fails if they lack a reply that the target is meant to reach.

mod recorder;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::{env, fs};

use batchling::consumer::CodecId;
use batchling::schema;
use batchling_testkit::ApiKey::{self, *};
use batchling_testkit::amqp::Broker;
use batchling_testkit::{Cluster, Foreign};
// It has the functions that instrumented code calls.
use libfuzzer_sys as _;
use parsers::{Rig, SEPARATOR, Scenario, admin, consumer, payloads, producer, script};
use recorder::{AmqpRecorder, KafkaRecorder, Sessions};

fn main() {
    let [target, folder] = &Vec::from_iter(env::args().skip(1))[..] else { panic!("usage: seeds TARGET FOLDER") };
    let seeds = match &**target {
        "producer" => of_producer(),
        "search" => of_search(),
        "consumer" => of_consumer(),
        "admin" => of_admin(),
        "amqp" => of_amqp(),
        "payloads" => of_payloads(),
        "spool" | "spool_recovery" => vec![vec![0; 5], vec![u8::MAX; 5]],
        "producer_recovery" => batchling_fuzz::seeds(batchling_fuzz::PRODUCER),
        "consumer_recovery" => batchling_fuzz::seeds(batchling_fuzz::CONSUMER),
        "amqp_recovery" => batchling_fuzz::seeds(batchling_fuzz::AMQP),
        _ => panic!("there is no target named '{target}'"),
    };
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(Path::new(folder).join(format!("seed-{number}")), seed).expect("writing a seed");
    }
}

/// Gives each variant's recording. `reached` are the replies that must be among them.
fn of_variants(reached: &[ApiKey], record: impl Fn(&Rig) -> Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    let seed = |variant| [&[variant, 0], &*record(&Rig::new([variant, 0])).join(SEPARATOR)].concat();
    let seeds = Vec::from_iter((0..=u8::MAX).map(seed));
    let keys = BTreeSet::from_iter(seeds.iter().flat_map(|seed| script::replies(&seed[2..])).flat_map(<[u8]>::first));
    let missing = Vec::from_iter(reached.iter().filter(|&&key| !keys.contains(&(key as u8))));
    assert!(missing.is_empty(), "no seed has a reply to {missing:?}");
    seeds
}

fn record(scenario: Scenario, rig: &Rig, cluster: &Cluster, mut on_reply: impl FnMut(ApiKey) -> bool) -> Vec<Vec<u8>> {
    let sessions = Sessions::new(cluster, &cluster.address(1));
    let mut recorder = KafkaRecorder { rig, sessions, replies: Vec::new(), on_reply: &mut on_reply };
    scenario(rig, &mut recorder);
    recorder.replies
}

fn of_producer() -> Vec<Vec<u8>> {
    let plain = [ApiVersions, SaslHandshake, SaslAuthenticate, Metadata, InitProducerId, Produce];
    let transactional = [FindCoordinator, AddPartitionsToTxn, AddOffsetsToTxn, TxnOffsetCommit, EndTxn];
    of_variants(&[&plain[..], &transactional].concat(), |rig| {
        let cluster = Cluster::new(1).with_topic("t", 2);
        cluster.append("t", 0, Foreign::of(["record"]));
        match (rig.flag(2), rig.flag(6)) {
            (true, true) => cluster.set_transaction_version(1),
            (false, true) => cluster.act_as_kafka_2_3(),
            _ => {}
        }
        if !rig.flag(2) && !rig.variant.is_multiple_of(4) {
            cluster.require_sasl(&["PLAIN", "SCRAM-SHA-256", "OAUTHBEARER"]);
            cluster.set_password("user", "password");
            cluster.set_tokens(&["token"]);
        }
        record(producer::send, rig, &cluster, |_| false)
    })
}

/// The first reply to Produce is lost, or the second. Other batches stand around the one in doubt.
fn of_search() -> Vec<Vec<u8>> {
    of_variants(&[ListOffsets, Fetch], |rig| {
        let cluster = Cluster::new(1).with_topic("t", 1);
        cluster.append("t", 0, Foreign::of(["earlier"]).spanning(if rig.flag(2) { 5000 } else { 1 }));
        if rig.flag(3) {
            cluster.act_as_kafka_2_3();
        }
        let mut produces = 0;
        record(producer::search, rig, &cluster, |key| {
            produces += u8::from(key == Produce);
            let is_lost = key == Produce && produces == 1 + u8::from(rig.flag(4));
            if is_lost && rig.flag(5) {
                cluster.append("t", 0, Foreign::of(["later"]));
            }
            if is_lost && rig.flag(6) {
                cluster.delete_records_before("t", 0, 3);
            }
            is_lost
        })
    })
}

fn of_consumer() -> Vec<Vec<u8>> {
    let alone = [Metadata, ListOffsets, Fetch, OffsetForLeaderEpoch, FindCoordinator, OffsetFetch, OffsetCommit];
    let in_group = [JoinGroup, SyncGroup, Heartbeat, LeaveGroup, ConsumerGroupHeartbeat];
    of_variants(&[&alone[..], &in_group].concat(), |rig| {
        let (cluster, kind) = (Cluster::new(1).with_topic("t", 1), rig.variant % 8);
        if kind % 2 == 1 && rig.flag(6) {
            cluster.cap_version(Metadata, 7);
            cluster.cap_version(Fetch, 11);
        }
        let batches = match kind {
            1 => vec![Foreign::of([[b'x'; 40]; 4]).lz4(64)],
            0 | 2 => vec![Foreign::of(["aborted"]).in_transaction(7), Foreign::abort(7), Foreign::of([[b'x'; 40]; 5])],
            _ => vec![Foreign::of(["plain", "records"]).key("key").header("name", "value").spanning(4)],
        };
        batches.into_iter().for_each(|batch| cluster.append("t", 0, batch));
        let mut fetches = 0;
        record(consumer::read, rig, &cluster, |key| {
            fetches += u8::from(key == Fetch);
            if key == Fetch && fetches == 1 {
                if kind == 3 {
                    _ = cluster.truncate("t", 0, 1, 0);
                }
                cluster.append("t", 0, Foreign::of([consumer::LAST_VALUE]));
            }
            false
        })
    })
}

fn of_admin() -> Vec<Vec<u8>> {
    let of_topics = [Metadata, CreateTopics, CreatePartitions, DeleteTopics, ListOffsets];
    let of_groups = [ListGroups, DescribeGroups, ConsumerGroupDescribe, OffsetFetch, OffsetCommit];
    of_variants(&[of_topics, of_groups].concat(), |rig| {
        let cluster = Cluster::new(1).with_topic("t", 2);
        cluster.append("t", 0, Foreign::of(["record"]));
        if rig.flag(6) {
            cluster.act_as_kafka_2_3();
        }
        // A member of either protocol stays in the group, since it never gets its last record.
        if rig.flag(4) {
            record(consumer::read, &Rig::new([if rig.flag(5) && !rig.flag(6) { 7 } else { 5 }, 0]), &cluster, |_| {
                false
            });
        }
        record(admin::ask, rig, &cluster, |_| false)
    })
}

fn of_amqp() -> Vec<Vec<u8>> {
    of_variants(&[], |rig| {
        let broker = Broker::new().with_queue("q");
        broker.set_queue_limit("q", if rig.flag(5) { 1 } else { 9 });
        broker.set_alarm(rig.flag(6) && rig.flag(7));
        let mut recorder = AmqpRecorder { sessions: Sessions::new(&broker, Broker::ADDRESS), replies: Vec::new() };
        parsers::amqp::publish(rig, &mut recorder);
        recorder.replies
    })
}

fn of_payloads() -> Vec<Vec<u8>> {
    let plain = b"a reading of 21.5, and a reading that repeats itself; ".repeat(4);
    let snappy = snap::raw::Encoder::new().compress_vec(&plain).expect("snappy");
    let xerial = [b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01", &(snappy.len() as u32).to_be_bytes()[..], &snappy].concat();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    let mut lz4 = lz4_flex::frame::FrameEncoder::new(Vec::new());
    gzip.write_all(&plain).and(lz4.write_all(&plain)).expect("compressing");
    let zstd = ruzstd::encoding::compress_to_vec(&plain[..], ruzstd::encoding::CompressionLevel::Fastest);
    let seeds = [
        (CodecId::Gzip, gzip.finish().expect("gzip")),
        (CodecId::Snappy, snappy),
        (CodecId::Snappy, xerial),
        (CodecId::Lz4, lz4.finish().expect("lz4")),
        (CodecId::Zstd, zstd),
    ];
    let kind = |codec| payloads::CODECS.iter().position(|&known| known == codec).expect("a codec") as u8;
    let framed = [&[payloads::FRAMED][..], &schema::prefix(7), &[4, 2, 0], b"message"].concat();
    seeds.into_iter().map(|(codec, bytes)| [vec![kind(codec)], bytes].concat()).chain([framed]).collect()
}
