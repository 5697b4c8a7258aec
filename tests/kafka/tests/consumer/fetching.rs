//! Logs that change under a consumer, followers, and lz4 in static memory.

use batchling::consumer::{ConsumerMemory, Subscription};
use batchling_kafka::{shared, short_or_full};
use batchling_std::Error;

use crate::*;

/// The next `count` values, with any event that comes among them in brackets.
fn history(consumer: &mut Consumer, count: usize) -> Vec<String> {
    let (mut history, mut records) = (Vec::new(), 0);
    while records < count {
        match consumer.next_within(PATIENCE) {
            Ok(record) => {
                history.push(text(record.unwrap()));
                records += 1;
            }
            Err(Error::Truncated { offset, resumes_at, .. }) => {
                history.push(format!("[cut from {offset} to {resumes_at}]"))
            }
            Err(Error::TopicRecreated(_)) => history.push("[made again]".into()),
            // A busy machine can take so long to make the topic again that it counts as missing.
            Err(Error::Unavailable(_)) => {}
            Err(error) => panic!("{error}, after {:?}", history.last()),
        }
    }
    history
}

#[track_caller]
fn assert_reads(consumer: &mut Consumer, event: Option<String>, values: &[String]) {
    let (read, expected) = (history(consumer, values.len()), Vec::from_iter(event.into_iter().chain(values.to_vec())));
    let difference = read.iter().zip(&expected).find(|(read, expected)| read != expected);
    assert_eq!((difference, read.len()), (None, expected.len()));
}

/// Has a consumer read the topic, sleep while that is made again with `written` records, and then read those.
fn make_again(written: usize) {
    let (kafka, old) = (shared(), numbered("old", short_or_full(100, 100_000)));
    let (topic, new) = (kafka.new_topic(1, &[]), numbered("new", old.len() * written / 100));
    write(&kafka, &topic, &old);
    let mut consumer = Consumer::connect(kafka.bootstrap(), Subscription::new(&topic).commit_as(&topic)).unwrap();
    assert_reads(&mut consumer, None, &old);
    consumer.pause(&topic, 0).unwrap();
    kafka.delete_topic(&topic);
    kafka.create_topic(&topic, 1, &[]);
    write(&kafka, &topic, &new);
    consumer.resume(&topic, 0).unwrap();
    assert_reads(&mut consumer, Some("[made again]".into()), &new);
    consumer.commit(PATIENCE).unwrap();
    assert_eq!(consumer.committed(&topic, 0, PATIENCE), Ok(Some(new.len() as u64)));
    println!("made again: {} records were read before, and all {} after", old.len(), new.len());
}

#[test]
fn a_topic_that_is_made_again_and_has_grown_past_the_position_is_read_from_its_start() {
    make_again(150);
}

#[test]
fn a_topic_that_is_made_again_and_is_shorter_is_read_from_its_start() {
    make_again(50);
}

#[test]
fn lz4_from_librdkafka_and_from_the_broker_is_read_in_static_memory() {
    let (kafka, values) = (shared(), numbered("a value of some length", 8000));
    for (topic_codec, kcat_codec) in [("producer", "lz4"), ("lz4", "none")] {
        let topic = kafka.new_topic(1, &[("compression.type", topic_codec)]);
        let mut kcat = Program::start(kafka.kcat().args(["-P", "-t", &topic, "-z", kcat_codec, "-Xlinger.ms=500"]));
        kcat.child.stdin.take().unwrap().write_all(values.join("\n").as_bytes()).unwrap();
        kcat.finish();
        // Each batch has several blocks of 64 KiB, and is some 100 times the fetch buffer.
        let memory = Box::leak(ConsumerMemory::<2048>::new().into()).with_lz4(vec![0; 96 << 10].leak());
        let producer = Producer::connect(kafka.bootstrap()).unwrap();
        let mut small = batchling::consumer::Consumer::new(producer.core(), Subscription::new(&topic), memory).unwrap();
        for value in &values {
            assert_eq!(
                futures_lite::future::block_on(small.next_within(PATIENCE)).unwrap().map(text).as_ref(),
                Some(value)
            );
        }
    }
}

#[test]
fn a_fetch_session_brings_each_record_of_many_partitions_once() {
    let (kafka, partitions) = (shared(), short_or_full(36, 300));
    let topic = kafka.new_topic(partitions, &[]);
    let mut consumer = Consumer::connect(kafka.bootstrap(), Subscription::new(&topic)).unwrap();
    for round in 0..3 {
        // The pause has the broker forget a partition of its session.
        consumer.pause(&topic, round).unwrap();
        let mut values = numbered(&format!("round {round}"), 2 * partitions as usize);
        write(&kafka, &topic, &values);
        let mut read = history(&mut consumer, partitions as usize);
        consumer.resume(&topic, round).unwrap();
        read.extend(history(&mut consumer, partitions as usize));
        read.sort();
        values.sort();
        assert_eq!(read, values);
    }
}

mod own_cluster {
    use batchling_kafka::{Cluster, Listener};

    use super::*;

    /// Two brokers in racks of their own, either of which may lead with whatever it has.
    fn start() -> Cluster {
        Cluster::with_brokers(2)
            .listener(Listener::new("CLIENT", "PLAINTEXT").proxied())
            .property("broker.rack", "rack-{id}")
            .property("replica.selector.class", "org.apache.kafka.common.replica.RackAwareReplicaSelector")
            .property("min.insync.replicas", "1")
            .property("offsets.topic.replication.factor", "1")
            .property("unclean.leader.election.enable", "true")
            .property("unclean.leader.election.interval.ms", "1000")
            .start()
    }

    #[test]
    #[ignore = "it restarts brokers, so it runs in the group kafka-consumer-logs"]
    fn every_surviving_record_is_read_after_an_unclean_election_and_after_a_truncated_log() {
        const COUNT: usize = 50_000;
        let (cluster, [kept, lost, second, third]) =
            (start(), ["kept", "lost", "second", "third"].map(|it| numbered(it, COUNT)));
        let topic = cluster.new_topic(1, &[]);
        let leader = cluster.leader(&topic, 0);
        let (leader, follower) = (cluster.broker(leader), cluster.broker(3 - leader));
        let cut = |from: usize, to: usize| Some(format!("[cut from {from} to {to}]"));
        write(&cluster, &topic, &kept);
        cluster.wait_in_sync(&topic);

        // One consumer is cut off from the leader, and so can only get its records from the follower in its rack.
        let in_rack = Subscription::new(&topic).rack(format!("rack-{}", follower.id())).fetch_max_bytes(1);
        let mut near = Consumer::connect(cluster.address("CLIENT"), in_rack).unwrap();
        assert_reads(&mut near, None, &kept);
        leader.proxy("CLIENT").black_hole();
        write(&cluster, &topic, &kept[..10]);
        assert_reads(&mut near, None, &kept[..10]);
        drop(near);
        let shared_end = COUNT + 10;

        // One consumer fetches throughout. The other sleeps until the log has grown past its position.
        let [mut awake, mut asleep] =
            [(); 2].map(|()| Consumer::connect(cluster.bootstrap(), Subscription::new(&topic)).unwrap());
        follower.shut_down();
        write(&cluster, &topic, &lost[..COUNT / 2]);
        for consumer in [&mut awake, &mut asleep] {
            assert_reads(consumer, None, &[&kept, &kept[..10], &lost[..COUNT / 2]].concat());
        }
        asleep.pause(&topic, 0).unwrap();
        leader.kill();
        follower.restart();
        assert_eq!(
            batchling_kafka::wait_for("the election", || Some(cluster.leader(&topic, 0))
                .filter(|&id| id == follower.id())),
            follower.id()
        );
        let kept_bytes = cluster.batches(&topic, 0).iter().map(|batch| batch.bytes.len() as u64).sum();
        write(&cluster, &topic, &second);
        asleep.resume(&topic, 0).unwrap();
        for consumer in [&mut awake, &mut asleep] {
            assert_reads(consumer, cut(shared_end + COUNT / 2, shared_end), &second);
        }
        println!("unclean election: {} records were lost and reported, and all {COUNT} new ones were read", COUNT / 2);

        // The broker loses the end of its log. A group has stopped beyond that, and starts again once the log has grown.
        let member = || Consumer::connect(cluster.bootstrap(), Subscription::new(&topic).group("stopped")).unwrap();
        let mut first = member();
        assert_eq!(history(&mut first, shared_end + COUNT).last(), second.last());
        first.close(PATIENCE).unwrap();
        follower.lose_log_after(&topic, 0, kept_bytes);
        follower.restart();
        cluster.leader(&topic, 0);
        let third = [&third[..], &third].concat();
        write(&cluster, &topic, &third);
        for consumer in [&mut awake, &mut member()] {
            assert_reads(consumer, cut(shared_end + COUNT, shared_end), &third);
        }
        println!("truncated log: {COUNT} records were lost and reported, and all {} new ones were read", third.len());
    }
}
