//! Members of a group, and their commits.

mod batches;
mod events;
mod protocols;

use std::cell::RefCell;
use std::rc::Rc;

use batchling::consumer::{Assignor, GroupProtocol, Position};
use batchling::{Cause, ErrorCode, Size};
use batchling_testkit::{Fault, Foreign, ResponseError};

use crate::*;

fn member() -> Subscription {
    Subscription::new("t").group("g")
}

/// A member for each assignor, and one for the consumer protocol.
fn protocols() -> [Subscription; 4] {
    let [round_robin, sticky] = [Assignor::RoundRobin, Assignor::CooperativeSticky].map(|it| member().assignors(&[it]));
    [member(), round_robin, sticky, member().group_protocol(GroupProtocol::Consumer)]
}

fn for_each_protocol(check: impl Fn(Subscription)) {
    for (name, member) in ["range", "roundrobin", "cooperative-sticky", "consumer"].into_iter().zip(protocols()) {
        println!("under {name}");
        check(member);
    }
}

/// One value for each of two partitions.
fn round(name: &str) -> Vec<String> {
    vec![format!("{name}0"), format!("{name}1")]
}

fn write_round(cluster: &Cluster, name: &str) {
    (0..).zip(round(name)).for_each(|(partition, value)| cluster.append("t", partition, Foreign::of([value])));
}

fn two_partitions() -> Cluster {
    let cluster = Cluster::new(3).with_topic("t", 2);
    write_round(&cluster, "old");
    cluster
}

fn filled(partitions: i32, values: &[&str]) -> Cluster {
    let cluster = Cluster::new(3).with_topic("t", partitions);
    cluster.append("t", 0, Foreign::of(values));
    cluster
}

/// Starts a member that reads until it is stopped, and gives its values.
fn reader(simulation: &Simulation, subscription: Subscription) -> (Rc<RefCell<Vec<String>>>, impl Fn() + use<>) {
    let mut consumer = simulation.consumer(&simulation.producer(config()), subscription);
    let (values, stopper) = (Rc::<RefCell<Vec<String>>>::default(), consumer.stopper());
    let seen = values.clone();
    simulation.spawn(async move {
        while let Some(record) = consumer.next().await.unwrap() {
            seen.borrow_mut().push(text(record));
        }
        consumer.close(MINUTE).await.unwrap();
    });
    (values, move || stopper.stop())
}

#[test]
fn only_finished_records_are_committed() {
    let cluster = filled(1, &["a", "b", "c", "d"]);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, member());
    (0..2).for_each(|_| _ = next(&simulation, &mut consumer).unwrap());
    simulation.advance(MINUTE);
    assert_eq!(cluster.committed("g", "t", 0), Some(1), "b is still being worked on");
    drop(consumer);
    simulation.advance(ms(1000));
    assert_eq!((cluster.committed("g", "t", 0), cluster.members("g").len()), (Some(1), 0));

    let mut consumer = simulation.consumer(&producer, member());
    assert_eq!(next(&simulation, &mut consumer), Ok(Some("b".into())));
    simulation.block_on(consumer.commit(MINUTE)).unwrap();
    assert_eq!(cluster.committed("g", "t", 0), Some(2));
    assert_eq!(next(&simulation, &mut consumer), Ok(Some("c".into())));
    simulation.block_on(consumer.close(MINUTE)).unwrap();
    assert_eq!((cluster.committed("g", "t", 0), cluster.members("g").len()), (Some(3), 0));
    assert_eq!((next(&simulation, &mut consumer), cluster.violations()), (Err(Error::Closed), vec![]));
}

#[test]
fn committed_offsets_are_read_in_the_newest_version_that_both_sides_have() {
    for (offered, used) in [(4, 3), (6, 5), (7, 7)] {
        let cluster = filled(1, &["a", "b"]);
        cluster.cap_version(ApiKey::OffsetFetch, offered);
        let (simulation, producer) = start(&cluster);
        for value in ["a", "b"] {
            let mut consumer = simulation.consumer(&producer, member());
            assert_eq!(next(&simulation, &mut consumer), Ok(Some(value.into())));
            simulation.block_on(consumer.close(MINUTE)).unwrap();
        }
        let lookups = cluster.requests().into_iter().filter(|request| request.api == ApiKey::OffsetFetch);
        assert_eq!(Vec::from_iter(lookups.map(|request| request.version)), [used, used]);
        assert!(cluster.violations().is_empty());
    }
}

#[test]
fn a_commit_in_the_background_covers_what_came_before_it_and_nothing_later() {
    let cluster = filled(1, &["a", "b", "c", "d"]);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, member().commit_interval(Duration::MAX));
    next(&simulation, &mut consumer).unwrap();
    consumer.commit_in_background().unwrap();
    assert_eq!(drain(&simulation, &mut consumer), ["b", "c", "d"]);
    simulation.block_on(consumer.close(MINUTE)).unwrap();
    assert_eq!(cluster.committed("g", "t", 0), Some(1));
}

#[test]
fn a_device_keeps_its_offsets_on_one_socket_without_joining() {
    let cluster = filled(1, &["a", "b", "c"]);
    cluster.set_coordinator(2);
    let simulation = Simulation::new(&cluster);
    for expected in ["a", "b"] {
        let mut consumer = on_device(&simulation, Subscription::new("t").partition(0).commit_as("pump-7"));
        assert_eq!(next(&simulation, &mut consumer), Ok(Some(expected.into())));
        simulation.block_on(consumer.commit(MINUTE)).unwrap();
    }
    assert_eq!((cluster.committed("pump-7", "t", 0), requests(&cluster, ApiKey::JoinGroup)), (Some(2), 0));
}

#[test]
fn a_device_stays_in_its_group_on_one_socket() {
    let cluster = filled(3, &["a"]);
    cluster.append("t", 2, Foreign::of(["b"]));
    let simulation = Simulation::new(&cluster);
    assert_eq!(sorted(drain(&simulation, &mut on_device(&simulation, member()))), ["a", "b"]);
    assert_eq!((cluster.rebalances("g"), cluster.committed("g", "t", 2)), (1, Some(1)));
}

#[test]
fn members_share_the_partitions_and_hand_them_over_without_repeats() {
    let cluster = Cluster::new(3).with_topic("t", 3);
    let simulation = Simulation::new(&cluster);
    let round = |name: &str| {
        simulation.advance(ms(3500));
        (0..3).for_each(|partition| cluster.append("t", partition, Foreign::of([format!("{name}{partition}")])));
        simulation.advance(ms(100));
    };
    let (first, stop_first) = reader(&simulation, member());
    round("alone");
    let (second, _) = reader(&simulation, member());
    round("shared");
    stop_first();
    round("left");
    assert_eq!(sorted(first.take()), ["alone0", "alone1", "alone2", "shared0", "shared1"]);
    assert_eq!(sorted(second.take()), ["left0", "left1", "left2", "shared2"]);
}

#[test]
fn a_leader_assigns_topics_that_it_does_not_read_and_partitions_that_are_added() {
    let cluster = Cluster::new(1).with_topic("t", 1).with_topic("u", 1);
    let simulation = Simulation::new(&cluster);
    let (leader, _) = reader(&simulation, member());
    simulation.advance(ms(1000));
    let (follower, _) = reader(&simulation, Subscription::new("u").group("g"));
    simulation.advance(MINUTE);
    cluster.add_partitions("u", 1);
    (0..2).for_each(|partition| cluster.append("u", partition, Foreign::of([partition.to_string()])));
    simulation.advance(6 * MINUTE);
    assert_eq!((leader.take(), follower.take()), (vec![], vec!["0".into(), "1".into()]));
    assert_eq!(cluster.rebalances("g"), 3);
}

#[test]
fn a_member_that_takes_an_hour_over_a_record_stays_in_the_group_if_it_is_allowed_to() {
    let cluster = filled(1, &["a", "b"]);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, member().max_poll_interval(Duration::MAX));
    next(&simulation, &mut consumer).unwrap();
    simulation.advance(60 * MINUTE);
    assert_eq!((drain(&simulation, &mut consumer), cluster.rebalances("g")), (vec!["b".into()], 1));
}

#[test]
fn a_rebalance_waits_for_the_record_in_hand_but_not_for_ever() {
    for (work, commit) in
        [(290, Ok(())), (320, Err(Error::NotCommitted(Cause::Broker(ErrorCode::REBALANCE_IN_PROGRESS))))]
    {
        let cluster = filled(1, &["a", "b"]);
        let (simulation, producer) = start(&cluster);
        let mut slow = simulation.consumer(&producer, member());
        next(&simulation, &mut slow).unwrap();
        let (newcomer, _) = reader(&simulation, member());
        simulation.advance(Duration::from_secs(work));
        assert_eq!(simulation.block_on(slow.commit(MINUTE)), commit);
        let rest = [drain(&simulation, &mut slow), newcomer.take()].concat();
        assert_eq!(rest, &["a", "b"][usize::from(commit.is_ok())..]);
        assert_eq!(cluster.members("g").len(), 2);
    }
}

#[test]
fn a_member_rejoins_after_an_outage_and_follows_the_coordinator() {
    let cluster = filled(1, &["a"]);
    let simulation = Simulation::new(&cluster);
    let (values, _) = reader(&simulation, member());
    simulation.advance(MINUTE);
    simulation.go_offline();
    simulation.advance(MINUTE);
    cluster.set_coordinator(3);
    cluster.inject(Fault::error(ResponseError::CoordinatorLoadInProgress).on(ApiKey::OffsetFetch).times(3));
    cluster.append("t", 0, Foreign::of(["b"]));
    simulation.go_online();
    simulation.advance(MINUTE);
    let mut values = values.take();
    values.dedup();
    assert_eq!((values, cluster.committed("g", "t", 0)), (vec!["a".into(), "b".into()], Some(2)));
}

#[test]
fn starting_at_the_end_is_committed_so_that_a_restart_misses_nothing() {
    let cluster = filled(1, &["old"]);
    let (simulation, producer) = start(&cluster);
    let _consumer = simulation.consumer(&producer, member().start_at(Position::Latest));
    simulation.advance(ms(100));
    assert_eq!(cluster.committed("g", "t", 0), Some(1));
}

#[test]
fn refusals_reach_the_caller() {
    let cluster = filled(1, &["a", "b"]);
    let (simulation, producer) = start(&cluster);
    let denied = Cause::Broker(ErrorCode::GROUP_AUTHORIZATION_FAILED);
    let deny = |api| cluster.inject(Fault::error(ResponseError::GroupAuthorizationFailed).on(api));
    deny(ApiKey::JoinGroup);
    let mut consumer = simulation.consumer(&producer, member());
    assert_eq!(next(&simulation, &mut consumer), Err(Error::Unavailable(denied)));
    assert_eq!(next(&simulation, &mut consumer), Ok(Some("a".into())));
    deny(ApiKey::OffsetCommit);
    assert_eq!(simulation.block_on(consumer.commit(MINUTE)), Err(Error::NotCommitted(denied)));
    assert_eq!(next(&simulation, &mut consumer), Ok(Some("b".into())));
    deny(ApiKey::OffsetCommit);
    assert_eq!(next(&simulation, &mut consumer), Err(Error::NotCommitted(denied)));

    cluster.append("t", 0, Foreign::of(["c"]));
    next(&simulation, &mut consumer).unwrap();
    simulation.go_offline();
    assert!(matches!(simulation.block_on(consumer.close(ms(3000))), Err(Error::TimedOut(Some(_)))));
    let mut alone = simulation.consumer(&producer, Subscription::new("t"));
    assert!(matches!(alone.commit_in_background(), Err(Error::Config(_))));
}

#[test]
fn a_member_that_closes_during_its_first_join_holds_nobody_up() {
    // Kafka 2.1 has no JoinGroup 4, so there the close waits for the rebalance.
    for (version, limit) in [(4, ms(100)), (3, MINUTE)] {
        for joining_for in (0..30).chain([1000]) {
            let cluster = Cluster::new(3).with_topic("t", 2);
            cluster.cap_version(ApiKey::JoinGroup, version);
            let (simulation, producer) = start(&cluster);
            let (values, _) = reader(&simulation, member());
            simulation.advance(ms(500));
            let mut visitor = simulation.consumer(&producer, member());
            simulation.advance(ms(joining_for));
            assert_eq!(simulation.block_on(visitor.close(limit)), Ok(()), "version {version}, {joining_for} ms");
            simulation.advance(ms(7000));
            (0..2).for_each(|partition| cluster.append("t", partition, Foreign::of(["new"])));
            simulation.advance(ms(100));
            assert_eq!((values.take().len(), cluster.members("g").len()), (2, 1), "{version}, {joining_for} ms");
        }
    }
}

#[test]
fn a_close_that_could_not_leave_the_group_says_so() {
    let (simulation, producer) = start(&filled(1, &["a"]));
    let mut consumer = simulation.consumer(&producer, member());
    drain(&simulation, &mut consumer);
    simulation.go_offline();
    assert!(matches!(simulation.block_on(consumer.close(ms(3000))), Err(Error::TimedOut(Some(_)))));
}

/// A member on a device whose producer has room for so many `topics`, and four partitions.
fn cramped_member(simulation: &Simulation, topic: &'static str, topics: usize) -> Consumer {
    let producer = simulation.producer_with(config(), Capacity { topics, partitions: 4, sockets: 4, ..DEVICE });
    Consumer::new(&producer, Subscription::new(topic).group("g"), leak(ConsumerMemory::<512>::new())).unwrap()
}

#[test]
fn a_device_with_no_room_for_another_members_topic_lets_that_member_lead() {
    // First its table of topics is full, and then that of partitions.
    for topics in [1, 2] {
        let cluster = filled(1, &["own"]).with_topic("u", 5);
        cluster.append("u", 4, Foreign::of(["other"]));
        let simulation = Simulation::new(&cluster);
        let mut device = cramped_member(&simulation, "t", topics);
        simulation.advance(ms(1000));
        let (values, _) = reader(&simulation, Subscription::new("u").group("g"));
        assert_eq!(drain(&simulation, &mut device), ["own"]);
        assert_eq!(values.take(), ["other"], "with room for {topics} topics");
    }
}

#[test]
fn a_device_leads_a_group_whose_assignments_are_larger_than_its_send_buffer() {
    let cluster = filled(1, &["a"]);
    let simulation = Simulation::new(&cluster);
    let memory = leak(<Memory!(pages: 4, partitions: 1, topics: 1, brokers: 3, buffer: 256)>::new());
    let (producer, mut runner) = batchling::new(config(), memory, leak(simulation.platform())).unwrap();
    let transport = simulation.transport();
    simulation.spawn(async move { runner.run(transport).await });
    let mut device = Consumer::new(&producer, member(), leak(ConsumerMemory::<512>::new())).unwrap();
    assert_eq!(drain(&simulation, &mut device), ["a"]);
    let others = [(); 12].map(|()| reader(&simulation, member()).0);
    assert_eq!(drain(&simulation, &mut device), [""; 0]);
    cluster.append("t", 0, Foreign::of(["b"]));
    let mut values = drain(&simulation, &mut device);
    others.iter().for_each(|other| values.extend(other.take()));
    assert_eq!((values, cluster.members("g").len()), (vec!["b".into()], 13));
}

#[test]
fn where_no_member_can_lead_the_leader_says_why_and_assigns_what_it_can() {
    let cluster = filled(1, &["t"]).with_topic("u", 1);
    cluster.append("u", 0, Foreign::of(["u"]));
    let simulation = Simulation::new(&cluster);
    let mut devices = ["t", "u"].map(|topic| cramped_member(&simulation, topic, 1));
    simulation.advance(MINUTE);
    let rebalances = cluster.rebalances("g");
    let firsts = devices.each_mut().map(|device| next(&simulation, device));
    let too_small = Err(Error::TooSmall { size: Size::Topics, needed: 2 });
    let leader = firsts.iter().position(|first| *first == too_small).expect("the leader says why");
    assert_eq!(drain(&simulation, &mut devices[leader]), [["t", "u"][leader]]);
    assert_eq!(cluster.rebalances("g"), rebalances, "the group has settled");
}
