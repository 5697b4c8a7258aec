//! What the application sees of a rebalance, and what becomes of its positions.

use batchling::consumer::Event;

use super::*;

/// The next event, such as `revoked 0 1`, if one comes within a minute.
fn event(simulation: &Simulation, consumer: &mut Consumer) -> Option<String> {
    let (kind, partitions) = match simulation.block_on(consumer.next_event_within(MINUTE)) {
        Err(Error::TimedOut(_)) => return None,
        result => match result.unwrap()? {
            Event::Record(record) => return Some(text(record)),
            Event::Assigned(partitions) => ("assigned", partitions),
            Event::Revoked(partitions) => ("revoked", partitions),
            Event::Lost(partitions) => ("lost", partitions),
        },
    };
    assert!(partitions.iter().all(|(topic, _)| topic == "t"));
    Some(partitions.iter().fold(kind.into(), |text, (_, index)| format!("{text} {index}")))
}

fn events(simulation: &Simulation, consumer: &mut Consumer) -> Vec<String> {
    std::iter::from_fn(|| event(simulation, consumer)).collect()
}

#[test]
fn only_an_eager_member_has_the_partitions_that_stay_revoked() {
    let expected =
        [["revoked 0 1", "assigned 0"].as_slice(), &["revoked 0 1", "assigned 0"], &["revoked 1"], &["revoked 0"]];
    for (member, expected) in protocols().into_iter().zip(expected) {
        let (simulation, producer) = start(&Cluster::new(3).with_topic("t", 2));
        let mut consumer = simulation.consumer(&producer, member.clone());
        assert_eq!(events(&simulation, &mut consumer), ["assigned 0 1"]);
        let _newcomer = reader(&simulation, member);
        assert_eq!(events(&simulation, &mut consumer), expected);
    }
}

#[test]
fn a_revoked_partition_stays_until_the_application_has_stored_and_committed() {
    for_each_protocol(|member| {
        let cluster = two_partitions();
        let (simulation, producer) = start(&cluster);
        let mut consumer = simulation.consumer(&producer, member.clone().commit_interval(Duration::MAX));
        assert_eq!(sorted(events(&simulation, &mut consumer)), ["assigned 0 1", "old0", "old1"]);
        let (newcomer, _) = reader(&simulation, member);
        simulation.advance(MINUTE);
        assert!(event(&simulation, &mut consumer).unwrap().starts_with("revoked"));
        simulation.advance(MINUTE);
        simulation.block_on(consumer.commit(MINUTE)).unwrap();
        write_round(&cluster, "new");
        let mut rest = events(&simulation, &mut consumer);
        rest.retain(|event| event != "assigned 0");
        assert_eq!((rest.len(), sorted([rest, newcomer.take()].concat())), (1, round("new")));
    });
}

#[test]
fn a_seek_on_assignment_comes_before_any_record() {
    for_each_protocol(|member| {
        let (simulation, producer) = start(&filled(1, &["a", "b", "c"]));
        let mut consumer = simulation.consumer(&producer, member);
        simulation.advance(MINUTE);
        let Ok(Some(Event::Assigned(partitions))) = simulation.block_on(consumer.next_event()) else { panic!() };
        for (topic, partition) in partitions {
            consumer.seek(&topic, partition, Position::Offset(2)).unwrap();
        }
        assert_eq!(events(&simulation, &mut consumer), ["c"]);
    });
}

#[test]
fn a_member_that_cannot_reach_its_coordinator_loses_its_partitions_before_the_group_drops_it() {
    for_each_protocol(|member| {
        let (simulation, producer) = start(&filled(1, &["a", "b"]));
        let mut consumer = simulation.consumer(&producer, member.commit_interval(Duration::MAX));
        assert_eq!([(); 2].map(|()| event(&simulation, &mut consumer).unwrap()), ["assigned 0", "a"]);
        simulation.go_offline();
        simulation.advance(ms(30_000));
        assert_eq!(events(&simulation, &mut consumer), ["lost 0"]);
        simulation.go_online();
        assert_eq!(events(&simulation, &mut consumer), ["assigned 0", "a", "b"]);
    });
}

#[test]
fn a_partition_that_stays_is_neither_rewound_nor_fetched_again() {
    for_each_protocol(|member| {
        let cluster = Cluster::new(1).with_topic("t", 2).with_topic("u", 1);
        cluster.append("t", 0, Foreign::of(numbered("v", 1000)));
        let (simulation, producer) = start(&cluster);
        let mut consumer = simulation.consumer(&producer, member.clone().commit_interval(Duration::MAX));
        assert_eq!(next(&simulation, &mut consumer), Ok(Some("v0000".into())));
        let _other = reader(&simulation, Subscription::new("u").group("g").with_defaults(&member));
        simulation.advance(MINUTE);
        assert_eq!(drain(&simulation, &mut consumer), numbered("v", 1000)[1..]);
        assert_eq!((cluster.members("g").len(), consumer.monitor().metrics().records), (2, 1000));
    });
}

#[test]
fn records_that_the_application_may_have_dropped_on_revocation_come_again() {
    let (simulation, producer) = start(&filled(2, &["a"]));
    let mut consumer = simulation.consumer(&producer, member().commit_interval(Duration::MAX));
    assert_eq!(events(&simulation, &mut consumer), ["assigned 0 1", "a"]);
    let _newcomer = reader(&simulation, member());
    assert_eq!(events(&simulation, &mut consumer), ["revoked 0 1", "assigned 0", "a"]);
}

#[test]
fn a_rebalance_waits_a_while_for_an_application_that_gathers_and_commits_without_events() {
    for_each_protocol(|member| {
        let cluster = two_partitions();
        let (simulation, producer) = start(&cluster);
        let mut consumer = simulation.consumer(&producer, member.clone().commit_interval(Duration::MAX));
        assert_eq!(sorted(drain(&simulation, &mut consumer)), round("old"));
        let (newcomer, _) = reader(&simulation, member);
        assert!(matches!(simulation.block_on(consumer.next_within(ms(9000))), Err(Error::TimedOut(_))));
        simulation.block_on(consumer.commit(MINUTE)).unwrap();
        assert_eq!((drain(&simulation, &mut consumer), newcomer.take()), (vec![], vec![]));
    });
}

#[test]
fn an_application_that_stops_asking_for_events_holds_no_rebalance_up() {
    let cluster = Cluster::new(1).with_topic("t", 2);
    let (simulation, producer) = start(&cluster);
    let mut consumer = simulation.consumer(&producer, member());
    assert_eq!(events(&simulation, &mut consumer), ["assigned 0 1"]);
    let _newcomer = reader(&simulation, member());
    drain(&simulation, &mut consumer);
    assert_eq!((cluster.rebalances("g"), events(&simulation, &mut consumer)), (2, vec!["assigned 0".into()]));
}
