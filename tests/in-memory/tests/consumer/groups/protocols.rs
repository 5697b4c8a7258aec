//! Cooperative rebalances, static members, the consumer protocol, and members that hang or are dropped.

use super::*;

fn cooperative() -> Subscription {
    member().assignors(&[Assignor::CooperativeSticky])
}

fn consumer_protocol() -> Subscription {
    member().group_protocol(GroupProtocol::Consumer)
}

fn unavailable(code: ErrorCode) -> Result<Option<String>, Error> {
    Err(Error::Unavailable(Cause::Broker(code)))
}

#[test]
fn partitions_that_do_not_move_are_read_while_a_slow_member_holds_the_rebalance_up() {
    for member in [cooperative(), consumer_protocol()] {
        let cluster = Cluster::new(1).with_topic("t", 2).with_topic("u", 1);
        write_round(&cluster, "old");
        let (simulation, producer) = start(&cluster);
        let mut slow = simulation.consumer(&producer, member.clone());
        let (bystander, _) = reader(&simulation, Subscription::new("u").group("g").with_defaults(&member));
        simulation.advance(MINUTE);
        assert_eq!(simulation.block_on(slow.next_batch(2, MINUTE)).unwrap().unwrap().len(), 2);
        let _newcomers = [(); 2].map(|()| {
            simulation.advance(ms(20_000));
            reader(&simulation, member.clone())
        });
        simulation.advance(ms(20_000));
        cluster.append("u", 0, Foreign::of(["meanwhile"]));
        simulation.advance(ms(100));
        assert_eq!(bystander.take(), ["meanwhile"]);
    }
}

#[test]
fn a_default_member_joins_a_group_on_either_default_assignor_and_others_are_told_why_they_cannot() {
    for assignor in [Assignor::Range, Assignor::CooperativeSticky] {
        let cluster = Cluster::new(1).with_topic("t", 2);
        let (simulation, producer) = start(&cluster);
        let members = [member().assignors(&[assignor]), member()].map(|member| reader(&simulation, member).0);
        let mut stranger = {
            simulation.advance(MINUTE);
            simulation.consumer(&producer, member().assignors(&[Assignor::RoundRobin]))
        };
        assert_eq!(next(&simulation, &mut stranger), unavailable(ErrorCode::INCONSISTENT_GROUP_PROTOCOL));
        write_round(&cluster, "new");
        simulation.advance(ms(100));
        assert_eq!(members.map(|values| values.take().len()), [1, 1]);
    }
}

#[test]
fn a_hung_members_partitions_go_to_another_and_it_rejoins_when_it_polls() {
    for_each_protocol(|member| {
        for member in [member.clone(), member.instance_id("one")] {
            let cluster = two_partitions();
            let (simulation, producer) = start(&cluster);
            let mut hung = simulation.consumer(&producer, member.clone().max_poll_interval(MINUTE));
            assert_eq!(simulation.block_on(hung.next_batch(2, MINUTE)).unwrap().unwrap().len(), 2);
            let (other, _) = reader(&simulation, member.instance_id("two"));
            simulation.advance(ms(59_000));
            assert_eq!(other.take(), [""; 0]);
            // A static member does not leave, so its session has to end too.
            simulation.advance(ms(40_000));
            assert_eq!((sorted(other.take()), cluster.members("g").len()), (round("old"), 1));
            assert_eq!((drain(&simulation, &mut hung), cluster.members("g").len()), (vec![], 2));
        }
    });
}

#[test]
fn waiting_for_records_counts_as_polling() {
    for_each_protocol(|member| {
        let cluster = filled(1, &["a"]);
        let simulation = Simulation::new(&cluster);
        let _reader = reader(&simulation, member.max_poll_interval(ms(1000)));
        simulation.advance(MINUTE);
        assert_eq!((cluster.members("g").len(), cluster.rebalances("g")), (1, 1));
    });
}

#[test]
fn a_loss_that_has_been_made_good_is_not_reported() {
    for_each_protocol(|member| {
        let cluster = filled(1, &["a", "b"]);
        let (simulation, producer) = start(&cluster);
        let mut consumer = simulation.consumer(&producer, member.commit_interval(Duration::MAX));
        assert_eq!(drain(&simulation, &mut consumer), ["a", "b"]);
        simulation.go_offline();
        simulation.advance(MINUTE);
        simulation.go_online();
        assert_eq!(next(&simulation, &mut consumer), Ok(Some("a".into())));
        assert_eq!(simulation.block_on(consumer.commit(MINUTE)), Ok(()));

        assert_eq!(next(&simulation, &mut consumer), Ok(Some("b".into())));
        cluster.inject(Fault::error(ResponseError::UnknownMemberId).on(ApiKey::OffsetCommit));
        let dropped = Error::NotCommitted(Cause::Broker(ErrorCode::UNKNOWN_MEMBER_ID));
        assert_eq!(simulation.block_on(consumer.commit(MINUTE)), Err(dropped));
        assert_eq!(simulation.block_on(consumer.commit(MINUTE)), Ok(()), "it is reported once");
    });
}

#[test]
fn a_refused_commit_that_has_been_made_good_is_not_reported() {
    let cluster = filled(1, &["a", "b", "c"]);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, member());
    (0..2).for_each(|_| _ = next(&simulation, &mut consumer).unwrap());
    cluster.inject(Fault::error(ResponseError::GroupAuthorizationFailed).on(ApiKey::OffsetCommit));
    simulation.advance(MINUTE);
    assert_eq!((cluster.committed("g", "t", 0), next(&simulation, &mut consumer)), (Some(1), Ok(Some("c".into()))));
}

#[test]
fn reading_waits_for_offsets_that_a_transaction_has_pending() {
    for (commits, rest) in [(true, ["b"].as_slice()), (false, &["a", "b"])] {
        let cluster = filled(2, &["a", "b"]);
        cluster.append("t", 1, Foreign::of(["other"]));
        cluster.begin_foreign_commit("g", "t", 0, 1);
        let (simulation, producer) = start(&cluster);
        let mut consumer = simulation.consumer(&producer, member());
        assert_eq!(drain(&simulation, &mut consumer), ["other"]);
        let Err(Error::TimedOut(Some(trouble))) = simulation.block_on(consumer.next_within(MINUTE)) else { panic!() };
        assert_eq!(trouble.cause(), Cause::Broker(ErrorCode::UNSTABLE_OFFSET_COMMIT));
        cluster.end_foreign_commit(commits);
        assert_eq!(drain(&simulation, &mut consumer), rest);
    }
}

#[test]
fn a_static_member_restarts_without_a_rebalance_and_still_sees_new_partitions() {
    for_each_protocol(|member| {
        let cluster = two_partitions();
        let simulation = Simulation::new(&cluster);
        let start = |id| {
            let started = reader(&simulation, member.clone().instance_id(id));
            simulation.advance(ms(15_000));
            started
        };
        let ((_, stop_leader), (other, _)) = (start("one"), start("two"));
        let rebalances = cluster.rebalances("g");
        stop_leader();
        write_round(&cluster, "new");
        simulation.advance(ms(20_000));
        let (leader, _) = start("one");
        assert_eq!((leader.take().len(), other.take().len(), cluster.rebalances("g")), (1, 1, rebalances));

        cluster.add_partitions("t", 1);
        cluster.append("t", 2, Foreign::of(["added"]));
        simulation.advance(6 * MINUTE);
        assert_eq!([leader.take(), other.take()].concat(), ["added"]);
    });
}

#[test]
fn a_static_member_that_restarts_between_the_rounds_of_a_rebalance_leaves_no_partition_unread() {
    let cluster = two_partitions();
    let (simulation, producer) = start(&cluster);
    let mut first = simulation.consumer(&producer, cooperative().instance_id("one"));
    assert_eq!(simulation.block_on(first.next_batch(2, MINUTE)).unwrap().unwrap().len(), 2);
    let (second, _) = reader(&simulation, cooperative());
    simulation.advance(ms(10_000));
    drop(first);
    simulation.advance(ms(1000));
    let (first, _) = reader(&simulation, cooperative().instance_id("one"));
    simulation.advance(MINUTE);
    assert_eq!(sorted([first.take(), second.take()].concat()), round("old"));
}

#[test]
fn two_members_with_one_instance_id_are_told_so() {
    let codes = [ErrorCode::FENCED_INSTANCE_ID, ErrorCode::UNRELEASED_INSTANCE_ID];
    for (told, (member, code)) in [member(), consumer_protocol()].into_iter().zip(codes).enumerate() {
        let (simulation, producer) = start(&Cluster::new(1).with_topic("t", 1));
        let mut twins = [(); 2].map(|()| {
            simulation.advance(ms(1000));
            simulation.consumer(&producer, member.clone().instance_id("one"))
        });
        assert_eq!(next(&simulation, &mut twins[told]), unavailable(code));
    }
}

#[test]
fn an_old_broker_gets_the_classic_protocol_and_refuses_a_static_member() {
    let cluster = filled(1, &["a"]);
    for (api, version) in [(ApiKey::ConsumerGroupHeartbeat, -1), (ApiKey::JoinGroup, 3), (ApiKey::OffsetCommit, 6)] {
        cluster.cap_version(api, version);
    }
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, consumer_protocol());
    assert_eq!(simulation.block_on(consumer.next_within(ms(200))).unwrap().map(text), Some("a".into()));
    let mut consumer = simulation.consumer(&producer, member().instance_id("one"));
    let first = simulation.block_on(consumer.next_within(ms(200))).map(|record| record.map(text));
    assert_eq!(first, unavailable(ErrorCode::UNSUPPORTED_VERSION));
    assert_eq!(cluster.violations(), [""; 0]);
}

#[test]
fn the_brokers_assignor_is_chosen_by_name() {
    let (simulation, producer) = start(&filled(1, &["a"]));
    for (name, expected) in [("odd", unavailable(ErrorCode::UNSUPPORTED_ASSIGNOR)), ("range", Ok(Some("a".into())))] {
        let mut consumer = simulation.consumer(&producer, consumer_protocol().remote_assignor(name));
        assert_eq!(next(&simulation, &mut consumer), expected);
    }
}

#[test]
fn a_lost_heartbeat_reply_costs_neither_the_partitions_nor_a_commit() {
    let cluster = filled(1, &["a"]).with_topic("u", 1);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, consumer_protocol().commit_interval(Duration::MAX));
    assert_eq!(drain(&simulation, &mut consumer), ["a"]);
    let mut visitor =
        simulation.consumer(&producer, Subscription::new("u").group("g").with_defaults(&consumer_protocol()));
    simulation.advance(ms(100));
    simulation.block_on(visitor.close(MINUTE)).unwrap();
    cluster.inject(Fault::disconnect().on(ApiKey::ConsumerGroupHeartbeat).after_append());
    assert_eq!(drain(&simulation, &mut consumer), [""; 0]);
    assert_eq!((simulation.block_on(consumer.commit(MINUTE)), cluster.committed("g", "t", 0)), (Ok(()), Some(1)));
}

#[test]
fn a_cooperative_member_that_closes_at_any_moment_of_a_rebalance_commits_first() {
    for closes_after in (0..60).step_by(2) {
        let cluster = two_partitions();
        let (simulation, producer) = start(&cluster);
        simulation.set_latency(ms(10));
        let mut consumer = simulation.consumer(&producer, cooperative().commit_interval(10 * MINUTE));
        assert_eq!(sorted(drain(&simulation, &mut consumer)), round("old"));
        let (newcomer, _) = reader(&simulation, cooperative());
        let joins = requests(&cluster, ApiKey::JoinGroup);
        // The newcomer joins twice, since it first has to get an id.
        while requests(&cluster, ApiKey::JoinGroup) < joins + 3 {
            simulation.advance(ms(5));
        }
        simulation.advance(ms(closes_after));
        assert_eq!(simulation.block_on(consumer.close(MINUTE)), Ok(()), "{closes_after} ms");
        simulation.advance(MINUTE);
        assert_eq!((newcomer.take(), cluster.members("g").len()), (vec![], 1), "{closes_after} ms");
    }
}

#[test]
fn a_member_that_stops_at_the_end_first_waits_for_its_share() {
    for_each_protocol(|member| {
        let cluster = Cluster::new(1).with_topic("t", 2);
        let (simulation, producer) = start(&cluster);
        let mut idle = simulation.consumer(&producer, member.clone().commit_interval(Duration::MAX));
        drain(&simulation, &mut idle);
        write_round(&cluster, "new");
        let mut finisher = simulation.consumer(&producer, member.stop_at_end());
        assert_eq!(drain(&simulation, &mut finisher).len(), 1);
    });
}
