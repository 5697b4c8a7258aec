//! Which topics clients may use.

use super::Cluster;

/// What clients may not do with a topic.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Denial {
    Write,
    /// In Kafka the right to write implies the right to describe, so this denies both.
    Describe,
}

/// Access to topics. It goes by name, so the topic need not exist, and a denial outlasts its deletion.
impl Cluster {
    /// Answers `TOPIC_AUTHORIZATION_FAILED` to batches for a topic. Metadata still describes it.
    pub fn deny_writes(&self, topic: &str) {
        self.change(|state| state.denials.insert(topic.into(), Denial::Write));
    }

    /// Answers `TOPIC_AUTHORIZATION_FAILED` to Metadata requests for a topic, and to batches for it.
    pub fn deny_describes(&self, topic: &str) {
        self.change(|state| state.denials.insert(topic.into(), Denial::Describe));
    }

    /// Ends any denial of a topic.
    pub fn allow(&self, topic: &str) {
        self.change(|state| state.denials.remove(topic));
    }
}
