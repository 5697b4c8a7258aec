use batchling::consumer::Position;
use batchling::{Cause, ErrorCode, Header, Record, Size, Timestamp};
use batchling_testkit::{Fault, Foreign, ResponseError};

use crate::*;

#[test]
fn every_field_of_a_record_comes_back_as_it_was_sent() {
    let cluster = Cluster::new(1).with_topic("a", 1).with_topic("b", 3);
    let (simulation, producer) = start(&cluster);
    let headers = [Header::new("twice", "1"), Header::null("null"), Header::new("twice", ""), Header::new("é", &[0])];
    let time = Timestamp::from_unix_secs(1_700_000_000);
    let topic = producer.topic("b").unwrap();
    topic.try_send(Record::new("").key("k").headers(&headers).timestamp(time).partition(2)).unwrap();
    topic.try_send(Record::null().partition(2)).unwrap();
    let mut consumer = simulation.consumer(&producer, Subscription::new("a, b"));

    let record = simulation.block_on(consumer.next()).unwrap().unwrap();
    assert_eq!((record.topic(), record.partition(), record.offset(), record.timestamp()), ("b", 2, 0, Some(time)));
    assert_eq!((record.key(), record.value()), (Some(&b"k"[..]), Some(&b""[..])));
    assert_eq!(Vec::from_iter(record.headers()), headers);
    assert_eq!((record.header("twice"), record.header("null")), (Some(&b""[..]), None));
    let record = simulation.block_on(consumer.next()).unwrap().unwrap();
    assert_eq!((record.offset(), record.key(), record.value(), record.headers().count()), (1, None, None, 0));
    assert_eq!(cluster.violations(), [""; 0]);
}

#[test]
fn a_device_with_one_socket_reads_three_leaders_a_byte_at_a_time() {
    for version in [4, 10] {
        let cluster = Cluster::new(3).with_topic("t", 6);
        cluster.cap_version(ApiKey::Fetch, version);
        let values = numbered("v", 300);
        (0..).zip(values.chunks(10)).for_each(|(turn, batch)| cluster.append("t", turn % 6, Foreign::of(batch)));
        let simulation = Simulation::new(&cluster);
        simulation.set_max_transfer(1);
        let mut consumer = on_device(&simulation, Subscription::new("t").stop_at_end());
        assert_eq!(sorted(drain(&simulation, &mut consumer)), values);
        assert!(simulation.elapsed() < ms(10_000), "it ended by catching up");
        assert_eq!((simulation.stats().peak_sockets, cluster.violations()), (1, vec![]));
    }
}

#[test]
fn a_batch_forty_times_the_buffer_is_read_in_order() {
    let cluster = Cluster::new(1).with_topic("t", 1);
    let values = numbered("a value of some length ", 600);
    cluster.append("t", 0, Foreign::of(&values));
    let simulation = Simulation::new(&cluster);
    assert_eq!(drain(&simulation, &mut on_device(&simulation, Subscription::new("t"))), values);
}

#[test]
fn a_compacted_tail_and_a_marker_are_passed_and_not_fetched_for_ever() {
    let cluster = Cluster::new(1).with_topic("t", 1);
    cluster.append("t", 0, Foreign::of(numbered("old", 10)));
    cluster.append("t", 0, Foreign::of(["10", "11"]).spanning(5).in_transaction(7));
    cluster.append("t", 0, Foreign::commit(7));
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, Subscription::new("t").start_at(Position::Offset(12)));
    assert_eq!(drain(&simulation, &mut consumer), [""; 0]);
    let offsets: Vec<i64> = cluster.requests().iter().flat_map(|request| &request.fetches).map(|it| it.2).collect();
    assert_eq!(offsets[..3], [12, 16, 16]);
}

#[test]
fn only_committed_transactions_are_seen_unless_asked_otherwise() {
    let cluster = Cluster::new(1).with_topic("t", 1);
    let large = numbered("aborted and larger than the buffer ", 40);
    for batch in [
        Foreign::of(["aborted"]).in_transaction(1),
        Foreign::of(["one"]).in_transaction(2),
        Foreign::of(["two"]),
        Foreign::of(&large).in_transaction(1),
        Foreign::abort(1),
        Foreign::of(["three"]).in_transaction(1),
        Foreign::commit(2),
        Foreign::commit(1),
        Foreign::of(["open"]).in_transaction(3),
        Foreign::of(["behind"]),
    ] {
        cluster.append("t", 0, batch);
    }
    let (simulation, producer) = start(&cluster);
    let committed = || Subscription::new("t").stop_at_end();
    assert_eq!(drain(&simulation, &mut simulation.consumer(&producer, committed())), ["one", "two", "three"]);
    assert_eq!(drain(&simulation, &mut on_device(&simulation, committed())), ["one", "two", "three"]);
    assert_eq!(drain(&simulation, &mut on_device(&simulation, committed().read_committed(false))).len(), 46);
}

#[test]
fn more_aborted_transactions_than_a_device_can_list_are_worked_through() {
    let cluster = Cluster::new(1).with_topic("t", 1);
    let values = numbered("kept", 30);
    for (producer, value) in (0..).zip(&values) {
        cluster.append("t", 0, Foreign::of(["aborted"]).in_transaction(producer));
        cluster.append("t", 0, Foreign::of([value]));
        cluster.append("t", 0, Foreign::abort(producer));
    }
    let simulation = Simulation::new(&cluster);
    let producer = simulation.producer_with(config(), DEVICE);
    let memory = leak(ConsumerMemory::<8192>::new());
    assert_eq!(drain(&simulation, &mut Consumer::new(&producer, Subscription::new("t"), memory).unwrap()), values);
}

#[test]
fn it_starts_and_seeks_where_it_is_told() {
    let cluster = Cluster::new(1).with_topic("t", 2);
    cluster.append("t", 1, Foreign::of(["a", "b", "c"]));
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, Subscription::new("t").partition(1).start_at(Position::Latest));
    assert_eq!(next(&simulation, &mut consumer), Ok(None));
    cluster.append("t", 1, Foreign::of(["d", "e"]));
    assert_eq!(next(&simulation, &mut consumer), Ok(Some("d".into())));
    consumer.seek("t", 1, Position::Offset(2)).unwrap();
    assert_eq!(next(&simulation, &mut consumer), Ok(Some("c".into())));
    consumer.seek("t", 1, Position::Earliest).unwrap();
    assert_eq!(drain(&simulation, &mut consumer), ["a", "b", "c", "d", "e"]);
    assert_eq!(consumer.seek("t", 0, Position::Earliest), Err(Error::NotAssigned));
    assert_eq!(consumer.seek("other", 1, Position::Earliest), Err(Error::NotAssigned));

    let mut early = simulation.consumer(&producer, Subscription::new("t"));
    early.seek("t", 1, Position::Offset(4)).unwrap();
    assert_eq!(drain(&simulation, &mut early), ["e"]);
}

#[test]
fn a_position_outside_the_log_is_reported_and_then_moved() {
    let cluster = Cluster::new(1).with_topic("t", 1);
    ["a", "b", "c"].into_iter().for_each(|value| cluster.append("t", 0, Foreign::of([value])));
    cluster.delete_records_before("t", 0, 2);
    let (simulation, producer) = start(&cluster);
    for (offset, then) in [(1, &["c"][..]), (9, &[])] {
        let mut consumer = simulation.consumer(&producer, Subscription::new("t").start_at(Position::Offset(offset)));
        assert_eq!(next(&simulation, &mut consumer), Err(Error::OutOfRange { partition: 0, offset }));
        assert_eq!(drain(&simulation, &mut consumer), then);
    }
}

#[test]
fn it_follows_a_leader_that_moves_and_reads_all_of_a_partition_that_is_added() {
    let cluster = Cluster::new(3).with_topic("t", 1);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, Subscription::new("t").start_at(Position::Latest));
    simulation.advance(ms(1000));
    cluster.stop_broker(1);
    cluster.set_leader("t", 0, 3);
    cluster.add_partitions("t", 1);
    cluster.append("t", 0, Foreign::of(["moved"]));
    cluster.append("t", 1, Foreign::of(["added"]));
    assert_eq!(sorted(drain(&simulation, &mut consumer)), ["added", "moved"]);
    assert_eq!(producer.trouble(), None);
}

#[test]
fn what_stands_in_the_way_is_named() {
    let cluster = Cluster::new(1).with_topic("t", 9).with_topic("secret", 1);
    cluster.inject(Fault::error(ResponseError::TopicAuthorizationFailed).on(ApiKey::Fetch).topic("secret").always());
    let (simulation, producer) = start(&cluster);
    let first = |subscription| next(&simulation, &mut simulation.consumer(&producer, subscription));
    let refused = |code| Err(Error::Unavailable(Cause::Broker(code)));
    assert_eq!(first(Subscription::new("misspelt")), refused(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    assert_eq!(first(Subscription::new("secret")), refused(ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    assert_eq!(first(Subscription::new("t").partition(9)), Err(Error::NoSuchPartition { partition: 9, count: 9 }));
    let too_small = Err(Error::TooSmall { size: Size::Partitions, needed: 9 });
    for subscription in [Subscription::new("t"), Subscription::new("t").group("g")] {
        assert_eq!(next(&simulation, &mut on_device(&simulation, subscription)), too_small);
    }

    simulation.go_offline();
    let mut consumer = simulation.consumer(&producer, Subscription::new("t"));
    let Err(Error::TimedOut(Some(trouble))) = simulation.block_on(consumer.next_within(MINUTE)) else { panic!() };
    assert_eq!(trouble.cause(), Cause::Unreachable);
}

#[test]
fn settings_that_can_never_work_are_refused() {
    let (_simulation, producer) = start(&Cluster::new(1));
    let make = |subscription| Consumer::new(&producer, subscription, leak(ConsumerMemory::<128, 2>::new())).err();
    let t = || Subscription::new("t");
    for subscription in [Subscription::new("t,t"), t().partitions(3..3), t().group("g").partition(0), t().group("")] {
        assert!(matches!(make(subscription), Some(Error::Config(_))));
    }
    assert_eq!(make(Subscription::new("t,")), Some(Error::InvalidTopicName));
    assert_eq!(make(Subscription::new("t,u")), Some(Error::TooSmall { size: Size::Topics, needed: 2 }));
    assert_eq!(make(t().partitions(0..3)), Some(Error::TooSmall { size: Size::Partitions, needed: 3 }));
}

#[test]
fn a_waiting_fetch_holds_up_a_record_for_100_ms_on_one_socket_and_not_at_all_on_more() {
    // The slack is linger and round trips, with a new connection if the record is for another broker.
    for (sockets, partition, limit) in [(1, 0, 110), (1, 1, 120), (8, 0, 10)] {
        let cluster = Cluster::new(2).with_topic("in", 1).with_topic("out", 2);
        let simulation = Simulation::new(&cluster);
        let producer = simulation.producer_with(config(), Capacity { sockets, ..DEVICE });
        let _consumer = Consumer::new(&producer, Subscription::new("in"), leak(ConsumerMemory::<512>::new())).unwrap();
        let out = producer.topic("out").unwrap();
        let send =
            || simulation.block_on(out.try_send_tracked(Record::new("x").partition(partition)).unwrap()).unwrap();
        send();
        for pause in (200..400).step_by(7) {
            simulation.advance(ms(pause));
            let sent = simulation.elapsed();
            send();
            let took = simulation.elapsed() - sent;
            assert!(took <= ms(limit), "{took:?} on {sockets} sockets, to partition {partition}");
        }
    }
}

#[test]
fn a_producer_that_never_pauses_does_not_keep_the_socket_from_fetching() {
    let cluster = Cluster::new(1).with_topic("in", 1).with_topic("out", 1);
    cluster.append("in", 0, Foreign::of(numbered("v", 100)));
    let simulation = Simulation::new(&cluster);
    let (producer, mut runner) = simulation.producer_and_runner(config().max_in_flight(1), DEVICE);
    let transport = simulation.turn_taking_transport();
    simulation.spawn(async move { runner.run(transport).await });
    let out = producer.topic("out").unwrap();
    simulation.spawn(async move { while out.send(Record::new(&[0; 200])).await.is_ok() {} });
    let subscription = Subscription::new("in").stop_at_end();
    let mut consumer = Consumer::new(&producer, subscription, leak(ConsumerMemory::<256>::new())).unwrap();
    assert_eq!(drain(&simulation, &mut consumer), numbered("v", 100));
    assert!(simulation.elapsed() < ms(1000) && !cluster.records("out").is_empty());
}

#[test]
fn a_consumer_that_is_not_read_stops_fetching_and_one_that_is_dropped_frees_its_sockets() {
    let cluster = Cluster::new(1).with_topic("t", 1);
    (0..40).for_each(|_| cluster.append("t", 0, Foreign::of([vec![0; 300_000]])));
    let (simulation, producer) = start(&cluster);
    let consumer = simulation.consumer(&producer, Subscription::new("t"));
    simulation.advance(MINUTE);
    assert_eq!((requests(&cluster, ApiKey::Fetch), simulation.stats().open_sockets), (2, 1));
    drop(consumer);
    simulation.advance(MINUTE);
    assert_eq!((simulation.stats().open_sockets, simulation.stats().pending_timers), (0, 0));
}

#[test]
fn a_suspended_producers_consumer_opens_no_socket_and_carries_on_afterwards() {
    let cluster = Cluster::new(1).with_topic("t", 1);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, Subscription::new("t").group("g"));
    simulation.advance(ms(1000));
    simulation.block_on(producer.suspend(ms(1000)));
    let connects = simulation.stats().connects;
    cluster.append("t", 0, Foreign::of(["meanwhile"]));
    assert_eq!(next(&simulation, &mut consumer), Ok(None));
    assert_eq!((simulation.stats().connects, simulation.stats().open_sockets), (connects, 0));
    producer.resume();
    assert_eq!(next(&simulation, &mut consumer), Ok(Some("meanwhile".into())));
}

#[test]
fn a_wait_ends_when_the_consumer_is_stopped_or_its_producer_is_closed() {
    let (simulation, producer) = start(&Cluster::new(1).with_topic("t", 1));
    let [mut stopped, mut orphan] = [(); 2].map(|()| simulation.consumer(&producer, Subscription::new("t")));
    let (stopper, clock, closing) = (stopped.stopper(), simulation.clock(), producer.clone());
    simulation.spawn(async move {
        clock.sleep(ms(1000)).await;
        stopper.stop();
        clock.sleep(ms(1000)).await;
        closing.close(MINUTE).await.unwrap();
    });
    assert!(matches!(simulation.block_on(stopped.next()), Ok(None)));
    assert!(matches!(simulation.block_on(orphan.next()), Err(Error::Closed)));
    assert!(simulation.elapsed() < ms(2010));
    assert_eq!(
        Consumer::new(&producer, Subscription::new("t"), leak(ConsumerMemory::<128>::new())).err(),
        Some(Error::Closed)
    );
}

#[test]
fn a_seek_to_a_partition_that_does_not_exist_is_an_error_once() {
    for subscription in [Subscription::new("t"), Subscription::new("t").commit_as("g")] {
        let cluster = Cluster::new(1).with_topic("t", 1);
        let (simulation, producer) = start(&cluster);
        let mut consumer = simulation.consumer(&producer, subscription.clone());
        // Nothing is known of the topic yet, so the error comes with the records.
        consumer.seek("t", 3, Position::Offset(7)).unwrap();
        assert_eq!(next(&simulation, &mut consumer), Err(Error::NoSuchPartition { partition: 3, count: 1 }));
        assert_eq!(consumer.seek("t", 2, Position::Latest), Err(Error::NoSuchPartition { partition: 2, count: 1 }));
        cluster.append("t", 0, Foreign::of(["a"]));
        assert_eq!((drain(&simulation, &mut consumer), producer.trouble()), (vec!["a".into()], None));

        cluster.add_partitions("t", 3);
        cluster.append("t", 3, Foreign::of(["b"]));
        assert!(consumer.seek("t", 3, Position::Earliest).is_err(), "it has the count asked for again");
        assert_eq!(drain(&simulation, &mut consumer), ["b"]);
        assert_eq!(simulation.block_on(consumer.close(MINUTE)), Ok(()));
    }
}

#[test]
fn a_partition_that_is_gone_is_an_error_once() {
    let cluster = Cluster::new(1).with_topic("t", 2);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, Subscription::new("t"));
    simulation.advance(MINUTE);
    cluster.delete_topic("t");
    cluster.create_topic("t", 1);
    assert!(matches!(next(&simulation, &mut consumer), Err(Error::TopicRecreated(_))));
    assert_eq!(next(&simulation, &mut consumer), Err(Error::NoSuchPartition { partition: 1, count: 1 }));
    assert_eq!(next(&simulation, &mut consumer), Ok(None));
}

#[test]
fn a_mistyped_topic_is_an_error_and_is_not_created() {
    let cluster = Cluster::new(1);
    cluster.auto_create_topics(1);
    let (simulation, producer) = start(&cluster);
    let unknown = Err(Error::Unavailable(Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)));
    for subscription in [Subscription::new("mistyped"), Subscription::new("mistyped").group("g")] {
        let mut consumer = simulation.consumer(&producer, subscription);
        producer.topic("written").unwrap().try_send(Record::new("x")).unwrap();
        assert_eq!(next(&simulation, &mut consumer), unknown);
    }
    simulation.block_on(producer.flush(MINUTE)).unwrap();
    assert!(!format!("{cluster:?}").contains("mistyped"));
    assert_eq!(cluster.values("written"), ["x", "x"], "the producer still creates its own topics");
}

#[test]
fn a_timeout_names_trouble_for_as_long_as_fetches_fail_and_no_longer() {
    for (fault, cause, topic) in [
        (Fault::disconnect(), Cause::Disconnected, None),
        (Fault::error(ResponseError::NotLeaderOrFollower), Cause::Broker(ErrorCode::NOT_LEADER_OR_FOLLOWER), Some("t")),
    ] {
        let cluster = Cluster::new(1).with_topic("t", 1);
        cluster.inject(fault.on(ApiKey::Fetch).always());
        let (simulation, producer) = start(&cluster);
        let mut consumer = simulation.consumer(&producer, Subscription::new("t"));
        simulation.advance(ms(100));
        for _ in 0..500 {
            let Err(Error::TimedOut(Some(trouble))) = simulation.block_on(consumer.next_within(ms(7))) else {
                panic!()
            };
            assert_eq!((trouble.cause(), trouble.topic()), (cause, topic));
        }
        cluster.clear_faults();
        assert_eq!(simulation.block_on(consumer.next_within(ms(5000))).err(), Some(Error::TimedOut(None)));
    }
}

#[test]
fn a_consumer_that_starts_after_its_topics_metadata_has_come_finds_the_leaders_at_once() {
    let cluster = Cluster::new(3).with_topic("t", 3);
    let (simulation, producer) = start(&cluster);
    let topic = producer.topic("t").unwrap();
    topic.try_send(Record::new("early").partition(2)).unwrap();
    simulation.block_on(producer.flush(MINUTE)).unwrap();
    let asked = requests(&cluster, ApiKey::Metadata);

    let mut consumer = simulation.consumer(&producer, Subscription::new("t"));
    assert_eq!(simulation.block_on(consumer.next_within(ms(1000))).unwrap().map(text).as_deref(), Some("early"));
    assert_eq!(requests(&cluster, ApiKey::Metadata), asked + 1);
    assert_eq!(producer.trouble().map(|trouble| trouble.cause()), None);
}
