//! The `cooperative-sticky` assignor. Members keep their partitions, as far as an even load allows.
//!
//! A partition that is to move is given to nobody. Its owner gives it up and rejoins, and the next round assigns it.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;

use super::shared_topic::SharedTopic;
use crate::kafka::wire::consumer::group::join_group::Member;

/// The indexes of a topic in the group's list, and of a partition in that topic.
type Partition = (usize, usize);

/// Fills in the owners. Gives the members that have to give up a partition.
pub(super) fn assign(topics: &mut [SharedTopic<'_>], members: &[&Member]) -> BTreeSet<usize> {
    let claims = latest_claims(topics, members);
    let mut plan = Plan { topics, claims: &claims, shares: vec![Share::default(); members.len()] };
    plan.place_all();
    while plan.move_one().is_some() {}
    let mut revoking = BTreeSet::new();
    for (member, share) in plan.shares.into_iter().enumerate() {
        for (topic, indexes) in share.partitions {
            for index in indexes {
                match claims.get(&(topic, index)) {
                    Some(claimants) if claimants != &[member] => revoking.extend(claimants),
                    _ => topics[topic].owners[index] = Some(member),
                }
            }
        }
    }
    revoking
}

/// The members that still read each partition. A claim from an older generation than another's is out of date.
fn latest_claims(topics: &[SharedTopic<'_>], members: &[&Member]) -> BTreeMap<Partition, Vec<usize>> {
    let generation = |member: usize| members[member].subscription.generation;
    let mut claims = BTreeMap::<Partition, Vec<usize>>::new();
    for (member, details) in members.iter().enumerate() {
        for (name, indexes) in &details.subscription.owned {
            let Ok(topic) = topics.binary_search_by_key(&name.as_str(), |topic| topic.name) else { continue };
            for index in indexes.iter().filter_map(|&index| usize::try_from(index).ok()) {
                let claimants = claims.entry((topic, index)).or_default();
                claimants.retain(|&other| other != member && generation(other) >= generation(member));
                if claimants.iter().all(|&other| generation(other) == generation(member)) {
                    claimants.push(member);
                }
            }
        }
    }
    claims
}

/// What one member is to have.
#[derive(Clone, Default)]
struct Share {
    /// The partitions of each topic. Those that the member already has come first.
    partitions: BTreeMap<usize, Vec<usize>>,
    len: usize,
}

/// The assignment that the group is to reach.
struct Plan<'a> {
    topics: &'a [SharedTopic<'a>],
    claims: &'a BTreeMap<Partition, Vec<usize>>,
    shares: Vec<Share>,
}

impl Plan<'_> {
    /// Leaves each partition with its owner, and gives each of the others to the reader that has the fewest.
    fn place_all(&mut self) {
        let mut free = Vec::new();
        for (topic, shared) in self.topics.iter().enumerate() {
            for partition in (0..shared.owners.len()).map(|index| (topic, index)) {
                match self.owner(partition).filter(|owner| shared.readers.binary_search(owner).is_ok()) {
                    Some(owner) => self.give(partition, owner),
                    None => free.push(partition),
                }
            }
        }
        // A topic with few readers leaves the least choice.
        free.sort_unstable_by_key(|&partition| (self.topics[partition.0].readers.len(), partition));
        for partition in free {
            self.give(partition, self.least_loaded(partition.0));
        }
    }

    /// Takes a partition from the busiest member that can pass one to a member with at least two fewer.
    fn move_one(&mut self) -> Option<()> {
        let mut members = Vec::from_iter(0..self.shares.len());
        members.sort_unstable_by_key(|&member| (Reverse(self.shares[member].len), member));
        let (member, topic) = members.into_iter().find_map(|member| Some((member, self.topic_to_pass_on(member)?)))?;
        let share = &mut self.shares[member];
        let index = share.partitions.get_mut(&topic)?.pop()?;
        share.len -= 1;
        self.give((topic, index), self.least_loaded(topic));
        Some(())
    }

    /// It is best to pass on a partition that the member does not read yet.
    fn topic_to_pass_on(&self, member: usize) -> Option<usize> {
        let share = &self.shares[member];
        let last = share.partitions.iter().filter_map(|(&topic, indexes)| Some((topic, *indexes.last()?)));
        let new = last.clone().filter(|&partition| self.owner(partition) != Some(member));
        new.chain(last).map(|(topic, _)| topic).find(|&topic| self.shares[self.least_loaded(topic)].len + 1 < share.len)
    }

    fn owner(&self, partition: Partition) -> Option<usize> {
        match self.claims.get(&partition)?[..] {
            [owner] => Some(owner),
            _ => None,
        }
    }

    fn least_loaded(&self, topic: usize) -> usize {
        self.topics[topic].readers.iter().copied().min_by_key(|&reader| self.shares[reader].len).unwrap_or_default()
    }

    fn give(&mut self, (topic, index): Partition, member: usize) {
        self.shares[member].partitions.entry(topic).or_default().push(index);
        self.shares[member].len += 1;
    }
}
