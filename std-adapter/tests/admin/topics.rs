use batchling_std::Error;
use batchling_std::admin::NewTopic;

use crate::*;

/// The ways in which a request can go unanswered, before or after it has taken effect.
fn losses() -> [Fault; 6] {
    let faults = [Fault::disconnect(), Fault::hang(), Fault::error(ResponseError::RequestTimedOut)];
    std::array::from_fn(
        |index| if index < 3 { faults[index].clone() } else { faults[index - 3].clone().after_append() },
    )
}

#[test]
fn a_change_whose_request_or_reply_is_lost_succeeds() {
    for fault in losses() {
        let site = Site::new();
        site.inject_after_trial(ApiKey::CreateTopics, fault.clone());
        assert_eq!(site.admin.create_topic(&NewTopic::new("new").partitions(3), LIMIT), Ok(()), "{fault:?}");
        assert_eq!((site.cluster.partitions("new"), site.count(ApiKey::CreateTopics)), (Some(3), 3));

        site.inject_after_trial(ApiKey::CreatePartitions, fault.clone());
        assert_eq!(site.admin.grow_topic("new", 5, LIMIT), Ok(()), "{fault:?}");
        assert_eq!((site.cluster.partitions("new"), site.count(ApiKey::CreatePartitions)), (Some(5), 3));

        site.cluster.inject(fault.clone().on(ApiKey::DeleteTopics));
        assert_eq!(site.admin.delete_topic("new", LIMIT), Ok(()), "{fault:?}");
        assert_eq!((site.cluster.partitions("new"), site.count(ApiKey::DeleteTopics)), (None, 2));
    }
}

#[test]
fn a_lost_reply_does_not_turn_a_refusal_into_success() {
    let site = Site::new();
    for api in [ApiKey::CreateTopics, ApiKey::CreatePartitions, ApiKey::Metadata] {
        site.cluster.inject(Fault::disconnect().after_append().on(api));
    }
    assert_eq!(site.admin.delete_topic("none", LIMIT), Err(AdminError::UnknownTopic("none".into())));
    let same = NewTopic::new("t").partitions(2);
    assert_eq!(site.admin.create_topic(&same, LIMIT), Err(AdminError::TopicExists("t".into())));
    assert!(matches!(site.admin.grow_topic("t", 2, LIMIT), Err(AdminError::Refused { .. })));
}

#[test]
fn a_topic_that_another_client_makes_after_a_lost_request_is_not_claimed() {
    let site = Site::new();
    site.inject_after_trial(ApiKey::CreateTopics, Fault::hang());
    site.after(2, ApiKey::CreateTopics, |cluster| cluster.create_topic("new", 1));
    let result = site.admin.create_topic(&NewTopic::new("new").partitions(3), LIMIT);
    assert_eq!(result, Err(AdminError::TopicExists("new".into())));
}

#[test]
fn a_topic_that_is_made_again_after_a_lost_reply_is_not_deleted_again() {
    for has_ids in [true, false] {
        let site = Site::new();
        site.cluster.cap_version(ApiKey::DeleteTopics, if has_ids { 6 } else { 3 });
        site.cluster.inject(Fault::hang().after_append().on(ApiKey::DeleteTopics));
        site.after(1, ApiKey::DeleteTopics, |cluster| cluster.create_topic("t", 7));
        let result = site.admin.delete_topic("t", LIMIT);
        assert!(if has_ids { result.is_ok() } else { matches!(result, Err(AdminError::Unknown(_))) }, "{result:?}");
        assert_eq!(site.cluster.partitions("t"), Some(7));
    }
}

#[test]
fn a_delete_by_name_whose_reply_is_lost_succeeds() {
    let site = Site::new();
    site.cluster.cap_version(ApiKey::Metadata, 7);
    site.cluster.inject(Fault::disconnect().after_append().on(ApiKey::DeleteTopics));
    assert_eq!((site.admin.delete_topic("t", LIMIT), site.count(ApiKey::DeleteTopics)), (Ok(()), 1));
}

#[test]
fn a_failure_is_unknown_only_once_the_change_has_left() {
    let (site, topic) = (Site::new(), NewTopic::new("new"));
    site.cluster.stop_broker(1);
    let error = site.admin.create_topic(&topic, LIMIT).unwrap_err();
    assert!(matches!(error, AdminError::Client(Error::TimedOut(_))), "{error:?}");
    assert!(error.to_string().contains("kafka-1.test:9092"), "{error}");
    site.cluster.start_broker(1);
    site.simulation.advance(LIMIT);
    assert_eq!(site.count(ApiKey::CreateTopics), 0, "a call that has ended sends nothing more");

    site.inject_after_trial(ApiKey::CreateTopics, Fault::hang().after_append().always());
    assert!(matches!(site.admin.create_topic(&topic, LIMIT), Err(AdminError::Unknown(_))));
    assert_eq!(site.cluster.partitions("new"), Some(1));
}

#[test]
fn a_change_waits_for_the_brokers_to_show_it() {
    let (site, lag) = (Site::new(), Duration::from_secs(2));
    site.cluster.set_stale_metadata(true);
    let (cluster, clock) = (site.cluster.clone(), site.simulation.clock());
    site.simulation.spawn(async move {
        clock.sleep(lag).await;
        cluster.set_stale_metadata(false);
    });
    site.admin.create_topic(&NewTopic::new("new").partitions(2), LIMIT).unwrap();
    assert_eq!(site.admin.watermarks("new", LIMIT).unwrap(), [0..0, 0..0]);
}

#[test]
fn a_request_that_the_broker_lacks_and_a_bad_argument_are_refused_at_once() {
    let site = Site::new();
    site.cluster.cap_version(ApiKey::CreateTopics, 3);
    site.cluster.cap_version(ApiKey::CreatePartitions, -1);
    let create = |topic: NewTopic| site.admin.create_topic(&topic, LIMIT);
    for (result, reason) in [
        (create(NewTopic::new("new").partitions(1)), "before Kafka 2.4"),
        (create(NewTopic::new("new").partitions(0)), "partitions must be"),
        (create(NewTopic::new("new").partitions(70_000)), "partitions must be"),
        (create(NewTopic::new("new").replicas(40_000)), "replicas must be"),
        (create(NewTopic::new("new").set("a", "x".repeat(40_000))), "at most 32,767"),
        (create(NewTopic::new("no spaces")), "a topic's name"),
        (site.admin.grow_topic("t", 3, LIMIT), "too old"),
        (site.admin.delete_topic("__consumer_offsets", LIMIT), "Kafka's own"),
    ] {
        assert!(result.as_ref().is_err_and(|error| error.to_string().contains(reason)), "{reason}: {result:?}");
    }
    assert!(site.simulation.elapsed() < Duration::from_secs(1));
    assert_eq!(create(NewTopic::new("new").partitions(1).replicas(1)), Ok(()));
}
