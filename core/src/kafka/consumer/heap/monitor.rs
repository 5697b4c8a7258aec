//! A view of a consumer's partitions and counts, for any thread.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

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

/// A snapshot of a consumer. Counts run from its start, so the difference of two gives rates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct ConsumerMetrics {
    /// Fetch requests that have ended, with records or without.
    pub fetches: u64,
    /// Records that have been fetched for the application. A seek can have one fetched, and counted, again.
    pub records: u64,
    /// The bytes that held them, before decompression.
    pub bytes: u64,
    /// Offsets that the broker has confirmed. A commit has one for each partition that has moved on.
    pub commits: u64,
    /// Offsets that the broker has refused.
    pub failed_commits: u64,
    /// Errors that the runner has passed on for `next` to give.
    pub errors: u64,
    /// Calls of a listener's handler that have failed.
    pub failed_attempts: u64,
    /// A listener's dead letters that the broker has acknowledged.
    pub dead_letters: u64,
    /// Records that a listener has given up on under [`then_skip`](crate::consumer::Retries::then_skip).
    pub skipped: u64,
    /// How many partitions the consumer reads.
    pub partitions: u32,
    /// How many of them are paused.
    pub paused: u32,
    /// The sum of their [lags](AssignedPartition::lag), where known.
    pub lag: u64,
    /// The largest of those lags.
    pub max_lag: u64,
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
            fetches: counts.fetches,
            records: counts.records,
            bytes: counts.bytes,
            commits: counts.commits,
            failed_commits: counts.failed_commits,
            errors: counts.errors,
            failed_attempts: counts.failed_attempts,
            dead_letters: counts.dead_letters,
            skipped: counts.skipped,
            partitions: assignment.len() as u32,
            paused: assignment.iter().filter(|partition| partition.is_paused).count() as u32,
            lag: lags.clone().fold(0, u64::saturating_add),
            max_lag: lags.max().unwrap_or(0),
        }
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor").finish_non_exhaustive()
    }
}
