//! `metadata`, and the library call behind it.

use std::thread;
use std::time::Duration;

use batchling_std::{Error, Producer, Record};
use batchling_testkit::{ApiKey, Cluster, Fault};
use serde_json::json;

use crate::harness::Site;

fn site() -> Site {
    let site = Site::of(Cluster::new(2).with_topic("t", 3).with_topic("a", 1));
    site.cluster.set_leader("t", 2, None);
    site.cluster.auto_create_topics(1);
    site
}

#[test]
fn it_lists_brokers_topics_and_leaders_in_order() {
    let site = site();
    let [first, second] = [1, 2].map(|broker| site.cluster.address(broker));
    let expected = format!(
        "\
2 brokers
  broker 1 at {first}
  broker 2 at {second}
2 topics
  topic a with 1 partition
    partition 0, leader 1, replicas [1,2], in sync [1,2]
  topic t with 3 partitions
    partition 0, leader 1, replicas [1,2], in sync [1,2]
    partition 1, leader 2, replicas [2,1], in sync [2,1]
    partition 2, no leader, replicas [1,2], in sync []
"
    );
    assert_eq!(site.batchling("metadata -b BROKERS").run().succeeds().stdout, expected);

    let printed = site.batchling("metadata -b BROKERS -t t --json").run().succeeds().stdout;
    let [one, two] = [1, 2].map(|id| json!({ "id": id }));
    let partitions = json!([
        { "partition": 0, "leader": 1, "replicas": [one, two], "isrs": [one, two] },
        { "partition": 1, "leader": 2, "replicas": [two, one], "isrs": [two, one] },
        { "partition": 2, "leader": -1, "replicas": [one, two], "isrs": [] },
    ]);
    let brokers = json!([{ "id": 1, "name": first }, { "id": 2, "name": second }]);
    let expected = json!({ "brokers": brokers, "topics": [{ "topic": "t", "partitions": partitions }] });
    assert_eq!(serde_json::from_str::<serde_json::Value>(&printed).unwrap(), expected);
}

#[test]
fn asking_for_a_missing_topic_fails_and_does_not_create_it() {
    let site = site();
    site.batchling("metadata -b BROKERS -t new").run().exits(1).saying("topic new: unknown topic");
    site.batchling("metadata -b BROKERS").run().succeeds().never_saying("new");
    site.batchling("metadata -b BROKERS -t a/b").run().exits(2).saying("a topic's name");
}

#[test]
fn it_asks_again_when_a_connection_breaks() {
    let site = site();
    site.cluster.inject(Fault::disconnect().on(ApiKey::Metadata).times(2));
    assert!(site.batchling("metadata -b BROKERS --timeout 100").run().succeeds().stdout.starts_with("2 brokers"));
}

#[test]
fn it_times_out_with_the_cause() {
    let site = Site::new();
    site.cluster.stop_broker(1);
    site.batchling("metadata -b BROKERS --timeout 0.5").run().exits(1).saying("timed out").saying("last cause");
}

#[test]
fn calls_at_once_get_their_own_answers_while_records_flow() {
    const PATIENCE: Duration = Duration::from_secs(120);
    let site = site();
    let producer = Producer::connect(site.listener.bootstrap()).unwrap();
    thread::scope(|scope| {
        for (topic, expected) in [(None, &["a", "t"][..]), (Some("t"), &["t"]), (Some("new"), &["new"])] {
            let producer = &producer;
            scope.spawn(move || {
                for _ in 0..20 {
                    // A call that gives up leaves no answer for the next to mistake for its own.
                    _ = producer.metadata(Some("other"), Duration::from_millis(1));
                    let topics = producer.metadata(topic, PATIENCE).unwrap().topics;
                    assert_eq!(Vec::from_iter(topics.iter().map(|topic| &topic.name)), expected);
                }
            });
        }
        producer.topic("a").unwrap().send_tracked(Record::new("1")).unwrap().wait_within(PATIENCE).unwrap();
    });
    producer.close(PATIENCE).unwrap();
    assert_eq!(producer.metadata(None, PATIENCE), Err(Error::Closed));
    assert_eq!(site.cluster.violations(), [""; 0]);
}
