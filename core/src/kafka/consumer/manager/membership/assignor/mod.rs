//! Sharing out a group's partitions, which the leader does under the classic protocol.

mod shared_topic;
mod sticky;
#[cfg(test)]
mod tests;

use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use shared_topic::{SharedTopic, shared_topics};

use crate::kafka::consumer::subscription::heap::Assignor;
use crate::kafka::wire::consumer::group::embedded::Assignment;
use crate::kafka::wire::consumer::group::join_group::Member;

/// Gives each member's id and partitions. `count_of` gives the number of partitions that a topic has.
pub(super) fn assign(
    assignor: Assignor,
    members: &[Member],
    count_of: impl Fn(&str) -> u16,
) -> Vec<(String, Assignment)> {
    // A static member gets a new id at each start, so its instance id decides its place.
    let mut members = Vec::from_iter(members);
    members.sort_unstable_by_key(|member| (member.instance_id.is_none(), &member.instance_id, &member.id));
    let mut topics = shared_topics(&members, count_of);
    let mut assignments = vec![Assignment::default(); members.len()];
    match assignor {
        Assignor::Range => topics.iter_mut().for_each(assign_ranges),
        Assignor::RoundRobin => assign_in_turn(&mut topics),
        Assignor::CooperativeSticky => {
            for member in sticky::assign(&mut topics, &members) {
                assignments[member].must_rejoin = members[member].instance_id.is_some();
            }
        }
    }
    for topic in topics {
        for (index, owner) in (0..).zip(topic.owners) {
            let Some(partitions) = owner.map(|owner| &mut assignments[owner].partitions) else { continue };
            match partitions.last_mut() {
                Some((name, indexes)) if name == topic.name => indexes.push(index),
                _ => partitions.push((topic.name.into(), vec![index])),
            }
        }
    }
    members.iter().map(|member| member.id.clone()).zip(assignments).collect()
}

/// Cuts the topic into one range for each reader. The first ranges take the partitions that are left over.
fn assign_ranges(topic: &mut SharedTopic<'_>) {
    let (each, left_over) = (topic.owners.len() / topic.readers.len(), topic.owners.len() % topic.readers.len());
    let mut owners = topic.owners.iter_mut();
    for (rank, &reader) in topic.readers.iter().enumerate() {
        owners.by_ref().take(each + usize::from(rank < left_over)).for_each(|owner| *owner = Some(reader));
    }
}

/// Goes round the members, and gives each partition to the next one that reads its topic.
fn assign_in_turn(topics: &mut [SharedTopic<'_>]) {
    let mut next = 0;
    for SharedTopic { readers, owners, .. } in topics {
        for owner in owners {
            let reader = readers[readers.partition_point(|&reader| reader < next) % readers.len()];
            *owner = Some(reader);
            next = reader + 1;
        }
    }
}
