//! What a member needs to know in order to lead its group: every member's topics, and their counts of partitions.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use super::assignor;
use crate::kafka::consumer::manager::context::Context;
use crate::kafka::wire::consumer::group::join_group::Member;
use crate::kafka::wire::consumer::group::sync_group::Assignment;
use crate::{Cause, Error, ErrorCode, Topic};

/// It is empty for a member that does not lead.
#[derive(Default)]
pub(super) struct GroupLeader {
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
pub(super) struct GroupMetadata<'a> {
    /// The cluster has answered for each topic.
    pub is_complete: bool,
    /// Some topic's count of partitions has changed since they were assigned.
    pub has_changed: bool,
    /// A topic that another member reads and that this member cannot assign, and why.
    pub omitted: Option<(&'a str, Error)>,
}

impl GroupLeader {
    pub fn new(cx: &mut Context<'_>, members: Vec<Member>, own_id: &str) -> Self {
        let mut topics = BTreeMap::<String, GroupTopic>::new();
        for member in &members {
            for name in &member.topics {
                let topic = topics.entry(name.clone()).or_insert_with(|| GroupTopic {
                    handle: cx.producer().topic(name),
                    is_read_by_others: false,
                    assigned_count: 0,
                });
                topic.is_read_by_others |= member.id != own_id;
            }
        }
        for handle in topics.values().flat_map(|topic| &topic.handle) {
            if cx.client.follow_topic(handle.id).0 > 0 {
                cx.client.metadata.outdate(handle.id);
            }
        }
        Self { members, topics }
    }

    /// Tells the client that the group's topics are needed in this turn.
    pub fn follow_topics(&self, cx: &mut Context<'_>) -> GroupMetadata<'_> {
        let mut metadata = GroupMetadata { is_complete: true, has_changed: false, omitted: None };
        for (name, topic) in &self.topics {
            let (count, error) = topic.follow(cx);
            metadata.is_complete &= count > 0 || error.is_some();
            metadata.has_changed |= count != topic.assigned_count;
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
        assignor::assign(&self.members, |name| self.topics.get(name).map_or(0, |topic| topic.assigned_count))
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
