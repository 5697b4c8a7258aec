//! What a member needs to know in order to lead its group: every member's topics, and their partitions.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use super::assignor;
use crate::kafka::client::Client;
use crate::kafka::wire::group::{Assignment, Member};
use crate::{Cause, Error, ErrorCode, Producer, Topic};

/// It is empty for a member that does not lead.
#[derive(Default)]
pub(super) struct Leadership {
    members: Vec<Member>,
    topics: BTreeMap<String, GroupTopic>,
}

struct GroupTopic {
    /// The producer's handle on it, or why there is none.
    handle: Result<Topic, Error>,
    is_read_by_others: bool,
    /// Its partitions when they were assigned.
    assigned: u16,
}

/// What the leader knows of the group's topics in one turn.
pub(super) struct GroupMetadata<'a> {
    /// The cluster has answered for each topic.
    pub is_complete: bool,
    /// Some topic's count of partitions is not what was assigned.
    pub has_changed: bool,
    /// A topic that another member reads and that this one cannot assign, and why.
    pub obstacle: Option<(&'a str, Error)>,
}

impl Leadership {
    pub fn new(members: Vec<Member>, own_id: &str, producer: &Producer, client: &mut Client) -> Self {
        let mut topics = BTreeMap::<String, GroupTopic>::new();
        for member in &members {
            for name in &member.topics {
                let new = || GroupTopic { handle: producer.topic(name), is_read_by_others: false, assigned: 0 };
                topics.entry(name.clone()).or_insert_with(new).is_read_by_others |= member.id != own_id;
            }
        }
        for id in topics.values().filter_map(|topic| topic.handle.as_ref().ok()).map(|handle| handle.id) {
            if client.follow_topic(id).0 > 0 {
                client.topics.outdate(id);
            }
        }
        Self { members, topics }
    }

    /// Says that the group's topics matter in this turn.
    pub fn follow_topics(&self, client: &mut Client) -> GroupMetadata<'_> {
        let mut group_metadata = GroupMetadata { is_complete: true, has_changed: false, obstacle: None };
        for (name, topic) in &self.topics {
            let (count, fault) = topic.follow(client);
            group_metadata.is_complete &= count > 0 || fault.is_some();
            group_metadata.has_changed |= count != topic.assigned;
            if let Some(fault) = fault.filter(|&fault| topic.is_read_by_others && another_might_assign(fault)) {
                group_metadata.obstacle = Some((name, fault));
            }
        }
        group_metadata
    }

    /// Settles how many partitions of each topic are to be assigned.
    pub fn fix_counts(&mut self, client: &mut Client) {
        self.topics.values_mut().for_each(|topic| topic.assigned = topic.follow(client).0);
    }

    pub fn assignments(&self) -> Vec<(String, Assignment)> {
        assignor::assign(&self.members, |name| self.topics.get(name).map_or(0, |topic| topic.assigned))
    }

    /// Frees what is needed only until the assignments have been sent.
    pub fn forget_members(&mut self) {
        self.members = Vec::new();
    }
}

impl GroupTopic {
    /// Gives its partitions, and why there are none to be had if that is known.
    fn follow(&self, client: &mut Client) -> (u16, Option<Error>) {
        match self.handle.as_ref().map(|handle| client.follow_topic(handle.id)) {
            Ok((count, refusal)) => (count, refusal.map(Error::Unavailable)),
            Err(&fault) => (0, Some(fault)),
        }
    }
}

/// Whether `fault` lies with this member's memory or rights. A topic that does not exist is the same for every leader.
fn another_might_assign(fault: Error) -> bool {
    match fault {
        Error::Unavailable(Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::INVALID_TOPIC)) => false,
        fault => matches!(fault, Error::TooSmall { .. } | Error::Unavailable(_)),
    }
}
