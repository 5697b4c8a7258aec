//! What a member needs to know in order to lead its group: every member's topics, and their counts of partitions.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use super::assignor;
use crate::kafka::consumer::manager::context::Context;
use crate::kafka::consumer::subscription::heap::Assignor;
use crate::kafka::wire::consumer::group::embedded::Assignment;
use crate::kafka::wire::consumer::group::join_group::Member;
use crate::{Cause, Error, ErrorCode, Topic};

/// A member that does not lead has no list of members.
#[derive(Default)]
pub(super) struct GroupLeader {
    /// The assignor that the group has chosen.
    assignor: Option<Assignor>,
    members: Vec<Member>,
    topics: BTreeMap<String, GroupTopic>,
}

struct GroupTopic {
    /// The handle that keeps the producer from forgetting the topic, or why there is none.
    handle: Result<Topic, Error>,
    is_read_by_others: bool,
    /// How many partitions the topic had when they were assigned.
    assigned_count: u16,
}

/// What the leader knows of the group's topics in one turn.
pub(super) struct GroupTopics<'a> {
    /// The cluster has answered for each topic.
    pub are_known: bool,
    /// Some topic's count of partitions has changed since they were assigned.
    pub have_changed: bool,
    /// A topic that another member reads and that this member cannot assign, and why.
    pub omitted: Option<(&'a str, Error)>,
}

impl GroupLeader {
    pub fn new(cx: &mut Context<'_>, assignor: Assignor, members: Vec<Member>, own_id: &str) -> Self {
        let of_members = members
            .iter()
            .flat_map(|member| member.subscription.topics.iter().map(move |name| (name.as_str(), member.id != own_id)));
        // A static member that restarts is not told if it leads. Nobody else would see its topics grow.
        let is_static = cx.settings.heap.group.instance_id.is_some();
        let own = cx.settings.topics().filter(|_| is_static).map(|name| (name, false));
        let mut topics = BTreeMap::<String, GroupTopic>::new();
        for (name, is_another_members) in of_members.chain(own) {
            let topic = topics.entry(name.into()).or_insert_with(|| GroupTopic {
                handle: cx.producer().topic(name),
                is_read_by_others: false,
                assigned_count: 0,
            });
            topic.is_read_by_others |= is_another_members;
        }
        for handle in topics.values().flat_map(|topic| &topic.handle) {
            if cx.client.follow_topic(handle.id).0 > 0 {
                cx.client.metadata.outdate(handle.id);
            }
        }
        Self { assignor: Some(assignor), members, topics }
    }

    /// Tells the client that the group's topics are needed in this turn.
    pub fn follow_topics(&self, cx: &mut Context<'_>) -> GroupTopics<'_> {
        let mut metadata = GroupTopics { are_known: true, have_changed: false, omitted: None };
        for (name, topic) in &self.topics {
            let (count, error) = topic.follow(cx);
            metadata.are_known &= count > 0 || error.is_some();
            metadata.have_changed |= count != topic.assigned_count;
            if let Some(error) = error.filter(|&error| topic.is_read_by_others && another_might_assign(error)) {
                metadata.omitted = Some((name, error));
            }
        }
        metadata
    }

    /// Decides how many partitions of each topic are to be assigned.
    pub fn fix_counts(&mut self, cx: &mut Context<'_>) {
        self.topics.values_mut().for_each(|topic| topic.assigned_count = topic.follow(cx).0);
    }

    pub fn assignments(&self) -> Vec<(String, Assignment)> {
        let count_of = |name: &str| self.topics.get(name).map_or(0, |topic| topic.assigned_count);
        self.assignor.map(|assignor| assignor::assign(assignor, &self.members, count_of)).unwrap_or_default()
    }

    /// Whether a partition may take two rounds to move.
    pub fn is_cooperative(&self) -> bool {
        self.assignor == Some(Assignor::CooperativeSticky)
    }

    /// Frees the list of members, which is needed only until the assignments have been sent.
    pub fn forget_members(&mut self) {
        self.members = Vec::new();
    }
}

impl GroupTopic {
    /// Gives the topic's count of partitions, and the error that keeps it from being read, if there is one.
    fn follow(&self, cx: &mut Context<'_>) -> (u16, Option<Error>) {
        match self.handle.as_ref().map(|handle| cx.client.follow_topic(handle.id)) {
            Ok((count, refusal)) => (count, refusal.map(Error::Unavailable)),
            Err(&error) => (0, Some(error)),
        }
    }
}

/// Whether `error` comes from this member's memory or rights. A topic that does not exist is the same for every leader.
fn another_might_assign(error: Error) -> bool {
    match error {
        Error::Unavailable(Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::INVALID_TOPIC)) => false,
        error => matches!(error, Error::TooSmall { .. } | Error::Unavailable(_)),
    }
}
