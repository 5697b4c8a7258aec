//! Topics' names and their partitions' leaders.

use super::NodeId;
use crate::common::storage::{Grid, Names};
use crate::{Cause, Instant};

pub(crate) const NO_LEADER: NodeId = -1;

/// What a topic's metadata is for. Only writing may create the topic.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purpose {
    #[cfg(feature = "consumer")]
    Reading,
    Writing,
}

#[derive(Default)]
pub(crate) struct TopicState {
    /// What was wrong in the last answer.
    pub(super) error: Option<Cause>,
    /// That error, if it is a refusal.
    pub refusal: Option<Cause>,
    /// Its partitions: zero until that is known. The row of leaders may be longer, if the topic has shrunk.
    pub count: u16,
    /// The last count that was not zero.
    pub(super) last_count: u16,
    /// How many partitions have a leader in the row: none after an error.
    pub(super) listed: u16,
    /// Answers still needed before a fall in the count is believed. A broker that lags may not know of new partitions.
    pub doubts: u8,
    /// Metadata has come since the sender last looked.
    pub answered: bool,
    /// Why its metadata is to be asked for in this turn.
    pub(super) due: Option<Purpose>,
    pub(super) is_unknown: bool,
    /// The last request for it was a reader's, which could not create it.
    #[cfg(feature = "consumer")]
    pub(super) was_asked_to_read: bool,
    /// When it will have been called unknown, or smaller than it was, for `unknown_topic_timeout`.
    pub give_up_at: Instant,
    pub(super) fresh_until: Instant,
    pub(super) ask_at: Instant,
    /// Requests since the last complete answer.
    pub(super) attempts: u16,
}

pub(crate) struct Topics {
    pub(super) names: Names,
    pub(super) leaders: Grid<TopicState, NodeId>,
}

impl Topics {
    pub fn new(names: Names, leaders: Grid<TopicState, NodeId>) -> Self {
        Self { names, leaders }
    }

    /// Adds a topic, which takes the next number. Its name is known to fit.
    pub fn add(&mut self, name: &str) {
        _ = self.names.set(self.leaders.rows().end, name.as_bytes());
        self.leaders.push_row(TopicState::default());
    }

    pub fn name(&self, topic: u16) -> &str {
        self.names.get(topic)
    }

    pub fn state(&mut self, topic: u16) -> &mut TopicState {
        self.leaders.head_mut(topic)
    }

    /// Whether the last answer listed the topic's partitions.
    pub fn is_listed(&self, topic: u16) -> bool {
        self.leaders.row(topic).0.listed > 0
    }

    pub fn leader(&self, topic: u16, partition: u16) -> NodeId {
        let (state, leaders) = self.leaders.row(topic);
        leaders.get(usize::from(partition)).filter(|_| partition < state.listed).map_or(NO_LEADER, |&leader| leader)
    }

    /// Has the topic's metadata asked for again when it is next needed.
    pub fn outdate(&mut self, topic: u16) {
        self.state(topic).fresh_until = Instant::ORIGIN;
    }

    pub(super) fn outdate_all(&mut self) {
        self.leaders.heads_mut().for_each(|topic| topic.fresh_until = Instant::ORIGIN);
    }
}
