//! Taking from many partitions under one hold of the lock.
//!
//! On a host, getting the lock from a busy sender costs as much as dozens of sends, which with many partitions is all
//! that a batch holds. A device has no second core to contend with, and must keep each stretch short.

use super::Sender;
use super::partition::NextBatch;
use crate::kafka::accumulator::TopicPartition;
use crate::kafka::client::NodeId;
use crate::kafka::shared::State;

const PARTITIONS_AT_ONCE: usize = 64;

impl Sender {
    /// Takes in new topics, and the partitions that have changed.
    pub(super) fn take_changed(&mut self) {
        let shared = self.shared.clone();
        let mut take_next = |state: &mut State| self.next_changed_in(state).map(|tp| self.take_in(state, tp, false));
        while shared.lock(|state| (0..PARTITIONS_AT_ONCE).all(|_| take_next(state).is_some())) {}
    }

    /// Pulls the open batch of `first`, and those of the partitions just after it that can go to `broker` too.
    pub(super) fn pull_from(&mut self, first: TopicPartition, broker: NodeId) {
        let topic = first.topic();
        let candidates = (first.index()..self.topics.len(topic))
            .take(PARTITIONS_AT_ONCE)
            .map(|index| TopicPartition::new(topic, index));
        let is_open =
            |&tp: &TopicPartition| self.has_records_for(tp, broker) && self.next_batch(tp, broker) == NextBatch::Open;
        let open = heapless::Vec::<_, PARTITIONS_AT_ONCE>::from_iter(candidates.filter(is_open));
        self.shared.clone().lock(|state| open.iter().for_each(|&tp| self.take_in(state, tp, true)));
    }

    fn take_in(&mut self, state: &mut State, tp: TopicPartition, however_little: bool) {
        let drained = state.accumulator.take(tp, however_little);
        self.enqueue(tp, drained);
    }
}
