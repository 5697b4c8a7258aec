//! Topics that change, or are not what the producer expects.

use crate::rig::*;
use batchling::{Cause, Error, ErrorCode, Outcome, Record};
use batchling_testkit::{ApiKey, Cluster, Fault, ResponseError};

#[test]
fn stale_metadata_is_asked_for_again_at_a_measured_pace_until_it_is_right() {
    let rig = Rig::new(cluster(2, 1), defaults());
    rig.deliver("a");
    rig.cluster.set_stale_metadata(true);
    rig.cluster.set_leader(TOPIC, 0, 2);
    rig.send("b");
    assert_eq!(rig.obstacle(secs(60)), Cause::Broker(ErrorCode::NOT_LEADER_OR_FOLLOWER));
    assert!((30..100).contains(&rig.requests(ApiKey::Metadata)), "{}", rig.requests(ApiKey::Metadata));
    rig.cluster.set_stale_metadata(false);
    rig.flush().unwrap();
    assert_eq!(rig.values(), ["a", "b"]);
}

#[test]
fn added_partitions_are_used_once_metadata_has_aged() {
    let rig = Rig::new(cluster(2, 2), defaults()).informed();
    rig.cluster.add_partitions(TOPIC, 2);
    rig.pass(secs(301));
    rig.send_to(0, "refreshes");
    rig.flush().unwrap();
    rig.send_all(&numbered(8, 1));
    rig.flush().unwrap();
    assert_eq!(rig.spread(), [3, 2, 2, 2]);
}

#[test]
fn naming_a_partition_that_is_not_known_has_metadata_refreshed() {
    let rig = Rig::new(cluster(2, 2), defaults()).informed();
    rig.cluster.add_partitions(TOPIC, 1);
    assert!(rig.topic.try_send(Record::new("early").partition(2)).is_err());
    rig.pass(secs(1));
    rig.send_to(2, "later");
    rig.flush().unwrap();
    assert_eq!(rig.spread(), [0, 0, 1]);
}

#[test]
fn a_mistyped_topic_discards_its_records_if_asked_while_a_healthy_one_flows() {
    let rig = Rig::new(cluster(2, 2), defaults().discard_refused(true));
    rig.producer.topic("raedings").unwrap().try_send(Record::new("lost")).unwrap();
    rig.send("healthy");
    assert_eq!(rig.obstacle(secs(5)), UNKNOWN_TOPIC);
    assert_eq!(rig.values(), ["healthy"]);
    assert!(matches!(rig.flush(), Err(Error::Undelivered(_))));
    assert_eq!(rig.outcome("lost"), Outcome::NotWritten(UNKNOWN_TOPIC));
    assert!(rig.simulation.elapsed() < secs(13));
}

#[test]
fn a_mistyped_topic_that_discards_cannot_keep_the_pool_to_itself() {
    let rig = Rig::sized(cluster(1, 1), defaults().discard_refused(true), DEVICE);
    let (mistyped, values) = (rig.producer.topic("raedings").unwrap(), numbered(1000, 50));
    let sending = async {
        for value in &values {
            mistyped.send(Record::new(value)).await.unwrap();
            rig.topic.send(Record::new(value)).await.unwrap();
        }
    };
    assert_eq!(rig.simulation.run_for(secs(15), sending), Some(()));
    assert!(rig.flush().is_err());
    assert_eq!(rig.values(), values);
}

#[test]
fn an_outage_does_not_count_against_a_topic_that_is_being_created() {
    let rig = Rig::new(Cluster::new(1), defaults());
    rig.send("kept");
    rig.pass(secs(2));
    rig.simulation.go_offline();
    rig.pass(secs(60));
    rig.simulation.go_online();
    rig.pass(secs(5));
    rig.cluster.create_topic(TOPIC, 1);
    assert_eq!(rig.flush(), Ok(()));
}

#[test]
fn a_topic_is_created_on_first_use_only_if_that_is_allowed() {
    for allowed in [true, false] {
        let rig = Rig::new(Cluster::new(1), defaults().auto_create_topics(allowed));
        rig.cluster.auto_create_topics(2);
        rig.send("first");
        assert_eq!(rig.flush().is_ok(), allowed);
    }
}

#[test]
fn a_forbidden_topic_discards_at_once_if_asked_and_works_when_access_is_granted() {
    let rig = Rig::new(cluster(1, 1), defaults().discard_refused(true));
    let forbidden = Cause::Broker(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    rig.cluster.inject(Fault::error(ResponseError::TopicAuthorizationFailed).on(ApiKey::Metadata).always());
    rig.send("forbidden");
    rig.pass(ms(100));
    assert_eq!(rig.outcome("forbidden"), Outcome::NotWritten(forbidden));
    assert_eq!(rig.simulation.block_on(rig.topic.partitions(HOUR)), Err(Error::Unavailable(forbidden)));
    assert!(rig.flush().is_err());
    rig.cluster.clear_faults();
    rig.deliver("granted");
}

#[test]
fn a_deleted_topic_discards_its_records_if_asked_and_has_no_partitions() {
    let rig = Rig::new(cluster(2, 4), defaults().discard_refused(true));
    rig.deliver("before");
    rig.cluster.delete_topic(TOPIC);
    rig.send("after");
    assert!(rig.flush().is_err());
    assert!(matches!(rig.outcome("after"), Outcome::NotWritten(UNKNOWN_TOPIC) | Outcome::Unknown(UNKNOWN_TOPIC)));
    assert_eq!(rig.simulation.block_on(rig.topic.partitions(HOUR)), Err(Error::Unavailable(UNKNOWN_TOPIC)));
}

#[test]
fn a_topic_that_was_given_up_is_routed_afresh_when_it_comes_back_smaller() {
    let rig = Rig::new(cluster(2, 4), defaults().discard_refused(true)).informed();
    rig.cluster.delete_topic(TOPIC);
    rig.send("lost");
    assert!(rig.flush().is_err());
    rig.cluster.create_topic(TOPIC, 1);
    let values = numbered(8, 1);
    rig.send_all(&values);
    assert_eq!((rig.flush(), rig.values()), (Ok(()), values));
}

#[test]
fn records_that_name_a_partition_that_is_gone_fail_at_once_and_later_ones_are_all_delivered() {
    let rig = Rig::new(cluster(2, 4), defaults());
    rig.send_all(&numbered(4, 1));
    rig.flush().unwrap();
    rig.cluster.delete_topic(TOPIC);
    rig.cluster.create_topic(TOPIC, 2);
    (0..4).for_each(|partition| rig.send_to(partition, "named"));
    let Err(Error::Undelivered(failures)) = rig.simulation.block_on(rig.producer.flush(secs(1))) else { panic!() };
    assert_eq!((failures.not_written + failures.unknown, failures.cause), (2, UNKNOWN_TOPIC));
    rig.send_all(&numbered(10, 3));
    assert_eq!((rig.flush(), rig.spread()), (Ok(()), [6, 6]));
}

#[test]
fn one_answer_that_lacks_new_partitions_does_not_fail_their_records() {
    let rig = Rig::new(cluster(2, 4), defaults()).informed();
    // This is how a broker looks that has not heard of the last two partitions yet.
    rig.cluster.delete_topic(TOPIC);
    rig.cluster.create_topic(TOPIC, 2);
    rig.send_to(3, "kept");
    rig.pass(ms(300));
    assert!(rig.requests(ApiKey::Metadata) > 1);
    rig.cluster.add_partitions(TOPIC, 2);
    assert_eq!((rig.flush(), rig.spread()), (Ok(()), [0, 0, 0, 1]));
}
