//! What a test of a consumer can do to the cluster, and ask of it.

use super::{Cluster, Foreign};

/// Consumers and their groups. One broker coordinates every group: broker 1, until it is moved.
impl Cluster {
    /// Adds a batch to a partition's log.
    pub fn append(&self, topic: &str, partition: i32, batch: Foreign) {
        self.change(|state| state.partition(topic, partition).append_foreign(batch));
    }

    /// Moves the start of a partition's log, as retention does.
    pub fn delete_records_before(&self, topic: &str, partition: i32, offset: i64) {
        self.change(|state| state.partition(topic, partition).start_offset = offset);
    }

    /// Has another broker coordinate the groups, which lose nothing.
    pub fn set_coordinator(&self, broker: i32) {
        self.change(|state| {
            state.broker(broker);
            state.coordinator = broker;
        });
    }

    /// The offset that a group has committed for a partition: that of the next record to read.
    pub fn committed(&self, group: &str, topic: &str, partition: i32) -> Option<i64> {
        self.state().groups.get(group)?.committed(topic, partition)
    }

    /// The ids of a group's members, as of its last request.
    pub fn members(&self, group: &str) -> Vec<String> {
        self.state().groups.get(group).map(|group| group.member_ids()).unwrap_or_default()
    }

    /// How many rebalances a group has finished.
    pub fn rebalances(&self, group: &str) -> i32 {
        self.state().groups.get(group).map_or(0, |group| group.generation)
    }
}
