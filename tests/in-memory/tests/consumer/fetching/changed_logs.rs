use batchling::consumer::Position;
use batchling_testkit::{Fault, ResponseError};

use super::*;

type Start = fn(&Simulation, Subscription) -> Consumer;

fn on_host(simulation: &Simulation, subscription: Subscription) -> Consumer {
    simulation.consumer(&simulation.producer(config()), subscription)
}

/// Runs `check` on a host and on a device, against the newest brokers and against Kafka 2.1.
fn everywhere(partitions: i32, check: impl Fn(&Cluster, &Simulation, Start)) {
    for (start, is_old) in [(on_host as Start, false), (on_host, true), (on_device, false), (on_device, true)] {
        let cluster = Cluster::new(3).with_topic("t", partitions);
        if is_old {
            act_as_kafka_2_1(&cluster);
        }
        check(&cluster, &Simulation::new(&cluster), start);
        assert_eq!(cluster.violations(), [""; 0]);
    }
}

#[test]
fn a_truncated_log_is_reported_and_read_from_the_cut_however_far_it_has_grown_again() {
    for (leader, written) in [(2, 0), (2, 2), (2, 4), (2, 9), (1, 2), (1, 9)] {
        everywhere(1, |cluster, simulation, start| {
            append_each(cluster, 0, &numbered("old", 10));
            let mut consumer = start(simulation, Subscription::new("t"));
            assert_eq!(history(simulation, &mut consumer), numbered("old", 10));
            cluster.truncate("t", 0, leader, 6);
            append_each(cluster, 0, &numbered("new", written));
            assert_eq!(history(simulation, &mut consumer), after("[t/0 cut from 10 to 6]", &numbered("new", written)));
        });
    }
}

#[test]
fn clean_elections_and_a_cut_beyond_the_position_are_no_event() {
    everywhere(1, |cluster, simulation, start| {
        let mut consumer = start(simulation, Subscription::new("t"));
        for (round, leader) in [2, 3, 3, 1].into_iter().enumerate() {
            let values = numbered(&format!("round {round} "), 2);
            append_each(cluster, 0, &values);
            assert_eq!(history(simulation, &mut consumer), values);
            cluster.append("t", 0, Foreign::of(["never read"]));
            cluster.truncate("t", 0, leader, 2 * round as i64 + 2);
            cluster.set_leader("t", 0, leader);
        }
        consumer.seek("t", 0, Position::Offset(1)).unwrap();
        assert_eq!(history(simulation, &mut consumer), cluster.values("t")[1..]);
    });
}

#[test]
fn a_cut_that_reaches_back_through_two_epochs_is_found() {
    everywhere(1, |cluster, simulation, start| {
        let mut consumer = start(simulation, Subscription::new("t"));
        for (values, leader) in [(numbered("first", 3), 2), (numbered("second", 3), 3)] {
            append_each(cluster, 0, &values);
            assert_eq!(history(simulation, &mut consumer), values);
            cluster.set_leader("t", 0, leader);
        }
        cluster.truncate("t", 0, 1, 2);
        append_each(cluster, 0, &numbered("third", 8));
        assert_eq!(history(simulation, &mut consumer), after("[t/0 cut from 6 to 2]", &numbered("third", 8)));
    });
}

#[test]
fn a_log_that_is_cut_while_the_group_is_stopped_is_noticed_by_the_committed_epoch() {
    for subscription in [Subscription::new("t").commit_as("g"), Subscription::new("t").group("g")] {
        everywhere(1, |cluster, simulation, start| {
            append_each(cluster, 0, &numbered("old", 10));
            let mut first = start(simulation, subscription.clone());
            assert_eq!(history(simulation, &mut first).len(), 10);
            simulation.block_on(first.close(MINUTE)).unwrap();
            cluster.truncate("t", 0, 2, 6);
            append_each(cluster, 0, &numbered("new", 9));
            let mut second = start(simulation, subscription.clone());
            assert_eq!(history(simulation, &mut second), after("[t/0 cut from 10 to 6]", &numbered("new", 9)));
            assert_eq!(cluster.committed("g", "t", 0), Some(15));
        });
    }
}

#[test]
fn a_commit_that_is_sent_after_a_seek_keeps_its_epoch() {
    for to in [Position::Earliest, Position::Offset(2)] {
        everywhere(1, |cluster, simulation, start| {
            append_each(cluster, 0, &numbered("old", 10));
            let subscription = Subscription::new("t").commit_as("g").commit_interval(Duration::MAX);
            let mut first = start(simulation, subscription.clone());
            assert_eq!(history(simulation, &mut first).len(), 10);
            first.commit_in_background().unwrap();
            first.seek("t", 0, to).unwrap();
            simulation.block_on(first.close(MINUTE)).unwrap();
            cluster.truncate("t", 0, 2, 6);
            append_each(cluster, 0, &numbered("new", 9));
            let mut second = start(simulation, subscription);
            assert_eq!(history(simulation, &mut second), after("[t/0 cut from 10 to 6]", &numbered("new", 9)));
        });
    }
}

#[test]
fn records_that_are_on_their_way_when_an_election_is_heard_of_come_once() {
    let cluster = Cluster::new(2).with_topic("t", 1);
    let (simulation, producer) = start(&cluster);
    cluster.append("t", 0, Foreign::of(["first"]));
    let mut consumer = simulation.consumer(&producer, Subscription::new("t"));
    assert_eq!(next(&simulation, &mut consumer), Ok(Some("first".into())));
    cluster.append("t", 0, Foreign::of(["second"]));
    cluster.inject(Fault::delay(ms(5000)).on(ApiKey::Fetch).after_append());
    assert!(simulation.block_on(consumer.next_within(ms(100))).is_err());
    cluster.set_leader("t", 0, 2);
    // The producer asks for the new leader, and the consumer sees the reply.
    producer.topic("t").unwrap().try_send(batchling::Record::new("third")).unwrap();
    simulation.block_on(producer.flush(ms(4000))).unwrap();
    assert_eq!(history(&simulation, &mut consumer), ["second", "third"]);
}

#[test]
fn a_consumer_that_started_at_the_end_notices_a_cut_before_its_first_record() {
    everywhere(1, |cluster, simulation, start| {
        append_each(cluster, 0, &numbered("old", 10));
        let mut consumer = start(simulation, Subscription::new("t").start_at(Position::Latest));
        assert_eq!(history(simulation, &mut consumer), [""; 0]);
        cluster.truncate("t", 0, 2, 6);
        append_each(cluster, 0, &numbered("new", 9));
        assert_eq!(history(simulation, &mut consumer), after("[t/0 cut from 10 to 6]", &numbered("new", 9)));
    });
}

#[test]
fn a_topic_that_is_made_again_is_reported_once_and_read_from_its_start() {
    for (start, written) in [(on_host as Start, 2), (on_host, 5), (on_host, 9), (on_device, 9)] {
        for subscription in [Subscription::new("t").start_at(Position::Latest), Subscription::new("t").group("g")] {
            let cluster = Cluster::new(3).with_topic("t", 2);
            let simulation = Simulation::new(&cluster);
            let mut consumer = start(&simulation, subscription);
            simulation.advance(ms(5000));
            (0..2).for_each(|partition| append_each(&cluster, partition, &numbered("old", 5)));
            assert_eq!(history(&simulation, &mut consumer).len(), 10);
            cluster.recreate_topic("t", 3);
            (0..3).for_each(|partition| {
                append_each(&cluster, partition, &numbered(&format!("new {partition} "), written))
            });
            let read = history(&simulation, &mut consumer);
            assert_eq!((&*read[0], sorted(read[1..].into())), ("[t made again]", cluster.values("t")));
        }
    }
}

#[test]
fn without_topic_ids_a_topic_that_is_made_again_is_noticed_by_its_length_its_epoch_or_its_absence() {
    for (has_had_election, absence, written) in [(false, 0, 2), (true, 0, 9), (false, 15_000, 9)] {
        let cluster = Cluster::new(3).with_topic("t", 1);
        act_as_kafka_2_1(&cluster);
        if has_had_election {
            cluster.set_leader("t", 0, 1);
        }
        append_each(&cluster, 0, &numbered("old", 5));
        let simulation = Simulation::new(&cluster);
        let mut consumer = on_host(&simulation, Subscription::new("t"));
        assert_eq!(history(&simulation, &mut consumer).len(), 5);
        cluster.delete_topic("t");
        if absence > 0 {
            simulation.advance(ms(absence));
            assert!(matches!(next(&simulation, &mut consumer), Err(Error::Unavailable(_))));
        }
        cluster.create_topic("t", 1);
        append_each(&cluster, 0, &numbered("new", written));
        let mut read = history(&simulation, &mut consumer);
        read.retain(|event| !event.contains("Unavailable"));
        assert_eq!(read, after("[t made again]", &numbered("new", written)));
    }
}

#[test]
fn a_topic_that_is_made_again_behind_stale_metadata_is_not_read_at_the_old_position() {
    let cluster = Cluster::new(1).with_topic("t", 1);
    let simulation = Simulation::new(&cluster);
    let mut consumer =
        simulation.consumer(&simulation.producer(config().metadata_max_age(ms(1000))), Subscription::new("t"));
    simulation.advance(ms(1000));
    cluster.set_stale_metadata(true);
    cluster.recreate_topic("t", 1);
    append_each(&cluster, 0, &numbered("new", 3));
    assert_eq!(history(&simulation, &mut consumer), [""; 0]);
    cluster.set_stale_metadata(false);
    assert_eq!(history(&simulation, &mut consumer), after("[t made again]", &numbered("new", 3)));
}

#[test]
fn a_former_leader_that_calls_the_position_out_of_range_is_not_believed() {
    everywhere(1, |cluster, simulation, start| {
        append_each(cluster, 0, &numbered("old", 3));
        let mut consumer = start(simulation, Subscription::new("t").commit_as("g"));
        assert_eq!(history(simulation, &mut consumer).len(), 3);
        cluster.set_leader_unnoticed("t", 0, 2);
        append_each(cluster, 0, &numbered("new", 4));
        // Another consumer has come this far on the real leader.
        consumer.seek("t", 0, Position::Offset(5)).unwrap();
        assert_eq!(history(simulation, &mut consumer), numbered("new", 4)[2..]);
        assert_eq!(cluster.committed("g", "t", 0), Some(7));
    });
}

#[test]
fn one_answer_of_out_of_range_moves_nothing() {
    everywhere(1, |cluster, simulation, start| {
        append_each(cluster, 0, &numbered("old", 3));
        let mut consumer = start(simulation, Subscription::new("t"));
        for round in 0..3 {
            assert_eq!(history(simulation, &mut consumer).len(), 3);
            cluster.inject(Fault::error(ResponseError::OffsetOutOfRange).on(ApiKey::Fetch));
            append_each(cluster, 0, &numbered(&format!("round {round}"), 3));
        }
    });
}

#[test]
fn a_broker_that_cannot_or_may_not_check_epochs_is_still_read_through_elections() {
    for is_denied in [false, true] {
        let cluster = Cluster::new(2).with_topic("t", 1);
        act_as_kafka_2_1(&cluster);
        if is_denied {
            let denial = Fault::error(ResponseError::ClusterAuthorizationFailed).on(ApiKey::OffsetForLeaderEpoch);
            cluster.inject(denial.always());
        } else {
            cluster.cap_version(ApiKey::OffsetForLeaderEpoch, -1);
        }
        let simulation = Simulation::new(&cluster);
        let mut consumer = on_device(&simulation, Subscription::new("t"));
        for leader in [2, 2, 1] {
            cluster.append("t", 0, Foreign::of(["record"]));
            assert_eq!(history(&simulation, &mut consumer), ["record"]);
            cluster.set_leader("t", 0, leader);
        }
    }
}

#[test]
fn a_second_cut_is_found_although_nothing_has_been_read_since_the_last_election() {
    for first_cut in [10, 8] {
        everywhere(1, |cluster, simulation, start| {
            append_each(cluster, 0, &numbered("old", 10));
            let mut consumer = start(simulation, Subscription::new("t"));
            assert_eq!(history(simulation, &mut consumer).len(), 10);
            cluster.truncate("t", 0, 2, first_cut);
            assert_eq!(history(simulation, &mut consumer).len(), usize::from(first_cut < 10));
            cluster.truncate("t", 0, 3, 6);
            append_each(cluster, 0, &numbered("new", 9));
            let event = format!("[t/0 cut from {first_cut} to 6]");
            assert_eq!(history(simulation, &mut consumer), after(&event, &numbered("new", 9)));
        });
    }
}
