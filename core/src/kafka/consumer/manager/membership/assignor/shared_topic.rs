//! The topics that a group's members read, as an assignor sees them.

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;

use crate::kafka::wire::consumer::group::join_group::Member;

/// A topic that some members read. A member is an index in the group's list.
pub(super) struct SharedTopic<'a> {
    pub name: &'a str,
    /// The members that read the topic, in order. There is at least one.
    pub readers: Vec<usize>,
    /// The member that gets each partition.
    pub owners: Vec<Option<usize>>,
}

/// The topics that the members read, in the order of their names.
pub(super) fn shared_topics<'a>(members: &[&'a Member], count_of: impl Fn(&str) -> u16) -> Vec<SharedTopic<'a>> {
    let mut readers = BTreeMap::<&str, Vec<usize>>::new();
    for (index, member) in members.iter().enumerate() {
        member.subscription.topics.iter().for_each(|topic| readers.entry(topic).or_default().push(index));
    }
    let topics = readers.into_iter().map(|(name, mut readers)| {
        readers.dedup();
        SharedTopic { name, readers, owners: vec![None; count_of(name).into()] }
    });
    topics.collect()
}
