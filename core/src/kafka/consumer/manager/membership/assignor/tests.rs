use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;

use fastrand::Rng;

use super::*;
use crate::kafka::wire::consumer::group::embedded::{MemberSubscription, NamedPartitions};

const TOPICS: [&str; 3] = ["x", "y", "z"];

fn member(id: &str, topics: &[&str]) -> Member {
    let topics = topics.iter().map(|&topic| topic.into()).collect();
    Member { id: id.into(), instance_id: None, subscription: MemberSubscription { topics, ..Default::default() } }
}

fn owning(id: &str, generation: i32, partitions: &[i32]) -> Member {
    let mut member = member(id, &["x"]);
    member.subscription.owned = vec![("x".into(), partitions.into())];
    member.subscription.generation = generation;
    member
}

fn count_in(counts: [u16; 3]) -> impl Fn(&str) -> u16 {
    move |name| TOPICS.iter().position(|&topic| topic == name).map_or(0, |index| counts[index])
}

fn flatten(partitions: &NamedPartitions) -> BTreeSet<String> {
    partitions.iter().flat_map(|(topic, indexes)| indexes.iter().map(move |it| format!("{topic}{it}"))).collect()
}

fn describe(assignor: Assignor, members: &[Member], counts: [u16; 3]) -> String {
    let shares = assign(assignor, members, count_in(counts)).into_iter();
    Vec::from_iter(shares.map(|(id, it)| format!("{id}:{}", String::from_iter(flatten(&it.partitions))))).join(" ")
}

#[test]
fn range_shares_each_topic_among_its_own_readers_in_the_order_of_their_ids() {
    let members =
        [member("c", &["x", "y"]), member("a", &["x", "x", "gone"]), member("b", &["x", "y"]), member("d", &[])];
    assert_eq!(describe(Assignor::Range, &members, [5, 1, 0]), "a:x0x1 b:x2x3y0 c:x4 d:");
}

/// These are the two examples in the documentation of Java's `RoundRobinAssignor`.
#[test]
fn round_robin_agrees_with_java() {
    let members = [member("a", &["x", "y"]), member("b", &["x", "y"])];
    assert_eq!(describe(Assignor::RoundRobin, &members, [3, 3, 0]), "a:x0x2y1 b:x1y0y2");
    let members = [member("a", &["x"]), member("b", &["x", "y"]), member("c", &TOPICS)];
    assert_eq!(describe(Assignor::RoundRobin, &members, [1, 2, 3]), "a:x0 b:y0 c:y1z0z1z2");
}

#[test]
fn static_members_come_first_in_the_order_of_their_instance_ids() {
    let with_instance = |id, instance: &str| Member { instance_id: Some(instance.into()), ..member(id, &["x"]) };
    let members = [member("a", &["x"]), with_instance("b", "2"), with_instance("c", "1")];
    assert_eq!(describe(Assignor::Range, &members, [3, 0, 0]), "c:x0 b:x1 a:x2");
}

#[test]
fn the_later_of_two_claims_stands_and_equal_claims_both_give_way() {
    let sticky = |members: &[Member]| describe(Assignor::CooperativeSticky, members, [2, 0, 0]);
    assert_eq!(sticky(&[owning("a", 4, &[0]), owning("b", 5, &[0, 0, -1, 9])]), "a:x1 b:x0");
    assert_eq!(sticky(&[owning("a", 5, &[0]), owning("b", 5, &[0, 1])]), "a: b:x1");
}

/// Runs rounds until nobody has to give up a partition. Gives how many rounds that took, and how many were given up.
fn settle(members: &mut [Member], counts: [u16; 3]) -> (usize, usize) {
    let mut moved = 0;
    for round in 1..=10 {
        let assignments = BTreeMap::from_iter(assign(Assignor::CooperativeSticky, members, count_in(counts)));
        let in_use = BTreeSet::from_iter(members.iter().flat_map(|member| flatten(&member.subscription.owned)));
        let moved_before = moved;
        for Member { id, subscription, .. } in members.iter_mut() {
            let (old, new) = (flatten(&subscription.owned), flatten(&assignments[id].partitions));
            assert!(new.difference(&old).all(|partition| !in_use.contains(partition)), "two members read a partition");
            moved += old.difference(&new).count();
            subscription.owned = assignments[id].partitions.clone();
        }
        if moved == moved_before {
            return (round, moved);
        }
    }
    panic!("the group does not settle");
}

#[test]
fn sticky_settles_evenly_and_moves_no_more_than_it_must() {
    for seed in 0..300 {
        let (mut rng, mut members) = (Rng::with_seed(seed), Vec::<Member>::new());
        let (counts, read_the_same) = (TOPICS.map(|_| rng.u16(..12)), seed % 2 == 0);
        for id in 0..12 {
            if rng.u8(..3) == 0 && members.len() > 1 {
                members.swap_remove(rng.usize(..members.len()));
            }
            if rng.u8(..4) > 0 || members.is_empty() {
                let topics = Vec::from_iter(TOPICS.into_iter().filter(|_| read_the_same || rng.bool()));
                members.push(member(&format!("{id}"), &topics));
            }
            let load = |member: &Member| flatten(&member.subscription.owned).len();
            let mut loads = Vec::from_iter(members.iter().map(load));
            let (rounds, moved) = settle(&mut members, counts);

            for topic in TOPICS {
                let readers = members.iter().filter(|member| member.subscription.topics.contains(&topic.into()));
                let Some(least) = readers.clone().map(load).min() else { continue };
                let mut given = Vec::new();
                for reader in readers {
                    for (_, indexes) in reader.subscription.owned.iter().filter(|owned| owned.0 == topic) {
                        assert!(load(reader) <= least + 1, "seed {seed}: {members:?}");
                        given.extend_from_slice(indexes);
                    }
                }
                given.sort_unstable();
                assert_eq!(given, Vec::from_iter(0..count_in(counts)(topic).into()), "seed {seed}");
            }
            if read_the_same {
                let (total, len) = (usize::from(counts.iter().sum::<u16>()), members.len());
                loads.sort_unstable_by(|a, b| b.cmp(a));
                let quotas = (0..).map(|rank| total / len + usize::from(rank < total % len));
                let excess: usize = loads.iter().zip(quotas).map(|(load, quota)| load.saturating_sub(quota)).sum();
                assert_eq!((rounds, moved), (1 + usize::from(excess > 0), excess), "seed {seed}");
            }
        }
    }
}
