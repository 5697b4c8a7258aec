//! A view of a consumer's partitions and counts, for any thread.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use crate::kafka::consumer::counters::ConsumerMetrics;
use crate::kafka::consumer::partition_state::{FetchPosition, TopicPartition};
use crate::kafka::consumer::subscription_state::{SharedState, SubscriptionState};
use crate::kafka::consumer::topic_names::TopicNames;

/// Shows what a consumer knows, from any task or thread. It makes no request.
#[derive(Clone)]
pub struct Monitor {
    pub(super) shared: SharedState,
    pub(super) topics: TopicNames,
}

/// A partition that a consumer reads, and how far the consumer has come in it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AssignedPartition {
    /// The topic's name.
    pub topic: String,
    /// The partition.
    pub partition: u32,
    /// The offset after the last record that was handed over, unless a broker has yet to say where reading starts.
    pub position: Option<u64>,
    /// The offset that this consumer last read from its group or committed to it.
    pub committed: Option<u64>,
    /// Where the log ended at the last fetch. A paused partition is not fetched, so this stands still.
    pub end: Option<u64>,
    /// Whether the application has paused it.
    pub is_paused: bool,
}

impl AssignedPartition {
    /// The offsets from [`position`](Self::position) to [`end`](Self::end), once both are known.
    pub fn lag(&self) -> Option<u64> {
        Some(self.end?.saturating_sub(self.position?))
    }

    fn of(state: &mut SubscriptionState, tp: TopicPartition, topic: String) -> Option<Self> {
        let position = state.position(tp);
        let partition = state.partition(tp).filter(|it| it.position != FetchPosition::Unassigned)?;
        Some(Self {
            topic,
            partition: tp.partition.into(),
            position,
            committed: partition.committed.try_into().ok(),
            end: partition.log_end.try_into().ok(),
            is_paused: partition.is_paused,
        })
    }
}

impl Monitor {
    /// The partitions that the consumer reads now, in the order of its topics. It is empty until they are known.
    pub fn assignment(&self) -> Vec<AssignedPartition> {
        let mut assignment = Vec::new();
        for topic in self.shared.topics() {
            // A pattern may have added topics since this monitor was made.
            let names = self.shared.lock(|state| state.newer_names()).unwrap_or_else(|| self.topics.clone());
            for partition in self.shared.topic(topic).1 {
                let (tp, name) = (TopicPartition { topic, partition }, names.get(topic).unwrap_or_default().into());
                assignment.extend(self.shared.lock(|state| AssignedPartition::of(state, tp, name)));
            }
        }
        assignment
    }

    /// The consumer's counts, and its lag as of the last fetches.
    pub fn metrics(&self) -> ConsumerMetrics {
        let (counts, assignment) = (self.shared.lock(|state| state.counters.counts()), self.assignment());
        let lags = assignment.iter().filter_map(AssignedPartition::lag);
        ConsumerMetrics {
            partitions: assignment.len() as u32,
            paused: assignment.iter().filter(|partition| partition.is_paused).count() as u32,
            lag: lags.clone().fold(0, u64::saturating_add),
            max_lag: lags.max().unwrap_or(0),
            ..counts
        }
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor").finish_non_exhaustive()
    }
}
