//! Properties: a consumer's, which reach it through its producer, and batchling's own.

use batchling_std::consumer::{Consumer, Listener, Position, Retries, Subscription, topics_matching};
use batchling_std::{Error, Producer, Properties, Record};
use batchling_testkit::{Cluster, Fault, Foreign, ResponseError};

use crate::{MINUTE, text};

fn cluster() -> Cluster {
    let cluster = Cluster::new(1).with_topic("t", 1);
    cluster.append("t", 0, Foreign::of(["old"]));
    cluster.append("t", 0, Foreign::of(["aborted"]).in_transaction(1));
    cluster.append("t", 0, Foreign::abort(1));
    cluster
}

fn producer(bootstrap: &str, text: &str) -> Producer {
    let mut properties = Properties::new();
    properties.load_text(text).unwrap().set("bootstrap.servers", bootstrap).unwrap();
    properties.builder().unwrap().connect().unwrap()
}

fn member() -> Subscription {
    Subscription::new("t").group("g").stop_at_end()
}

#[test]
fn a_consumer_takes_from_properties_what_its_subscription_leaves_unset() {
    for (properties, subscription, values, committed) in [
        ("auto.offset.reset=latest\nenable.auto.commit=false", member(), &[][..], None),
        ("auto.offset.reset=LARGEST", member(), &[], Some(3)),
        ("auto.commit.enable=0\nisolation.level=read_uncommitted", member(), &["old", "aborted"], None),
        ("enable.auto.offset.store=false", member(), &["old"], None),
        ("auto.offset.reset=latest\ngroup.id=other", member().start_at(Position::Earliest), &["old"], Some(3)),
        ("enable.auto.commit=false", member().commit_interval(MINUTE), &["old"], Some(3)),
        ("isolation.level=read_uncommitted", member().read_committed(true), &["old"], Some(3)),
    ] {
        let cluster = cluster();
        let ports = cluster.listen().unwrap();
        let mut consumer = Consumer::new(&producer(&ports.bootstrap(), properties), subscription).unwrap();
        let read = Vec::from_iter(std::iter::from_fn(|| consumer.next_within(MINUTE).unwrap().map(text)));
        consumer.close(MINUTE).unwrap();
        assert_eq!(read, values, "{properties}");
        assert_eq!(cluster.committed("g", "t", 0), committed, "{properties}");
    }
}

#[test]
fn the_rack_and_the_limits_of_a_fetch_come_from_properties() {
    let cluster = Cluster::new(2).with_topic("t", 1);
    cluster.set_rack(2, "near");
    ["a", "b", "c"].into_iter().for_each(|value| cluster.append("t", 0, Foreign::of([value])));
    let ports = cluster.listen().unwrap();
    for limit in ["fetch.max.bytes", "max.partition.fetch.bytes", "fetch.message.max.bytes"] {
        let (producer, before) =
            (producer(&ports.bootstrap(), &format!("client.rack=near\n{limit}=1")), cluster.requests().len());
        let mut consumer = Consumer::new(&producer, Subscription::new("t").stop_at_end()).unwrap();
        assert_eq!(std::iter::from_fn(|| consumer.next_within(MINUTE).unwrap().map(text)).count(), 3);
        consumer.close(MINUTE).unwrap();
        let on_follower = cluster.requests().into_iter().skip(before).filter(|request| request.broker == 2);
        let offsets = Vec::from_iter(on_follower.flat_map(|request| request.fetches).map(|fetch| fetch.2));
        assert!(offsets.windows(3).any(|offsets| offsets == [0, 1, 2]), "{limit}: {offsets:?}");
    }
}

#[test]
fn what_a_consumer_cannot_honour_is_refused_by_name_and_does_not_stop_the_producer() {
    let ports = cluster().listen().unwrap();
    for property in [
        "auto.offset.reset=by_duration:PT1H",
        "enable.auto.commit=maybe",
        "auto.commit.interval.ms=0",
        "isolation.level=serializable",
        "session.timeout.ms=1",
        "fetch.max.wait.ms=700000",
        "fetch.min.bytes=many",
        "group.id=billing",
        "group.protocol=streams",
        "group.instance.id=two words",
        "partition.assignment.strategy=range,com.example.Assignor",
        "max.poll.interval.ms=1",
        "heartbeat.interval.ms=30000",
    ] {
        let refusal = Consumer::new(&producer(&ports.bootstrap(), property), Subscription::new("t")).err();
        let name = property.split('=').next().unwrap();
        assert!(matches!(refusal, Some(Error::Config(why)) if why.contains(name)), "{property}: {refusal:?}");
    }
}

#[test]
fn a_members_properties_choose_its_protocol_its_assignors_and_its_instance_id() {
    for (properties, joins, members_after_close) in [
        ("group.protocol=CONSUMER\ngroup.remote.assignor=range", false, 0),
        ("partition.assignment.strategy=org.apache.kafka.clients.consumer.RoundRobinAssignor, range", true, 0),
        ("partition.assignment.strategy=cooperative-sticky\ngroup.instance.id=pod-0", true, 1),
    ] {
        let cluster = cluster();
        let ports = cluster.listen().unwrap();
        let mut consumer = Consumer::new(&producer(&ports.bootstrap(), properties), member()).unwrap();
        let batch = consumer.next_batch(10, MINUTE).unwrap().unwrap();
        assert_eq!(Vec::from_iter(batch.iter().copied().map(text)), ["old"]);
        consumer.close(MINUTE).unwrap();
        let has_joined = crate::requests(&cluster, batchling_testkit::ApiKey::JoinGroup) > 0;
        assert_eq!((has_joined, cluster.members("g").len()), (joins, members_after_close), "{properties}");
    }
}

#[test]
fn a_property_that_bears_on_groups_or_patterns_is_refused_only_there() {
    let ports = cluster().listen().unwrap();
    for (property, subscription) in [
        ("offset.store.method=file", member()),
        ("group.protocol.type=connect", member()),
        ("exclude.internal.topics=false", topics_matching(".*").unwrap()),
        ("topic.blacklist=^secret.*", topics_matching(".*").unwrap()),
    ] {
        let (producer, name) = (producer(&ports.bootstrap(), property), property.split('=').next().unwrap());
        let refusal = Consumer::new(&producer, subscription).err();
        assert!(matches!(refusal, Some(Error::Config(why)) if why.contains(name)), "{property}: {refusal:?}");
        assert!(Consumer::new(&producer, Subscription::new("t")).is_ok(), "{property}");
    }
    let defaults = "offset.store.method=broker\ngroup.protocol.type=consumer\nexclude.internal.topics=true";
    assert!(Consumer::new(&producer(&ports.bootstrap(), defaults), topics_matching("t").unwrap().group("g")).is_ok());
}

#[test]
fn properties_can_leave_resets_and_stored_offsets_to_the_application() {
    for reset in ["none", "error"] {
        let cluster = cluster();
        let ports = cluster.listen().unwrap();
        let properties = format!("auto.offset.reset={reset}\nenable.auto.offset.store=false");
        let mut consumer = Consumer::new(&producer(&ports.bootstrap(), &properties), member()).unwrap();
        assert!(matches!(consumer.next_within(MINUTE), Err(Error::NoOffset { partition: 0, .. })));
        consumer.seek("t", 0, Position::Earliest).unwrap();
        let record = consumer.next_within(MINUTE).unwrap().unwrap().detach();
        assert!(consumer.next_within(MINUTE).unwrap().is_none());
        assert!(matches!(consumer.commit(MINUTE), Err(Error::Config(_))));
        consumer.offset_store().unwrap().store(record.as_received()).unwrap();
        consumer.close(MINUTE).unwrap();
        assert_eq!(cluster.committed("g", "t", 0), Some(1));
    }
}

#[test]
fn a_listener_starts_where_the_properties_say_and_commits_as_springs_container_does() {
    let cluster = cluster();
    let ports = cluster.listen().unwrap();
    let producer = producer(&ports.bootstrap(), "auto.offset.reset=latest\nenable.auto.commit=false");
    let mut listener = Listener::new(&producer, member(), Retries::new()).unwrap();
    listener.run(|record| panic!("{record:?} is old")).unwrap();
    listener.close(MINUTE).unwrap();
    assert_eq!(cluster.committed("g", "t", 0), Some(3));
}

#[test]
fn log_search_max_bytes_of_zero_turns_the_search_off() {
    let fetches = ["log.search.max.bytes=0", "log.search.max.bytes=1000"].map(|property| {
        let cluster = cluster();
        cluster.inject(Fault::disconnect().after_append());
        let ports = cluster.listen().unwrap();
        let producer = producer(&ports.bootstrap(), property);
        let old = Record::new("x").timestamp(batchling::Timestamp::from_unix_secs(1_700_000_000));
        producer.topic("t").unwrap().send(old).unwrap();
        producer.close(MINUTE).unwrap();
        cluster.requests().iter().any(|request| !request.fetches.is_empty())
    });
    assert_eq!(fetches, [false, true]);
}

#[test]
fn discard_refused_fails_the_records_that_are_otherwise_kept() {
    let cluster = cluster();
    cluster.inject(Fault::error(ResponseError::TopicAuthorizationFailed).always());
    let ports = cluster.listen().unwrap();
    let outcomes = ["discard.refused=false", "discard.refused=true"].map(|property| {
        let producer = producer(&ports.bootstrap(), property);
        producer.topic("t").unwrap().send(Record::new("x")).unwrap();
        let flushed = producer.flush(MINUTE);
        _ = producer.close(std::time::Duration::ZERO);
        flushed
    });
    assert!(matches!(outcomes, [Err(Error::Kept(_)), Err(Error::Undelivered(_))]), "{outcomes:?}");
}
