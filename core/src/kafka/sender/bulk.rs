//! Taking from many lanes under one hold of the lock.
//!
//! On a host, getting the lock from a busy sender costs as much as dozens of sends, which with many partitions is all
//! that a batch holds. A device has no second core to contend with, and must keep each stretch short.

use super::Engine;
use super::partition::Turn;
use crate::kafka::accumulator::LaneId;
use crate::kafka::client::NodeId;
use crate::kafka::shared::State;

const LANES_AT_ONCE: usize = 64;

impl Engine {
    /// Takes in new topics, and the lanes that have changed.
    pub(super) fn take_changed(&mut self) {
        let shared = self.shared.clone();
        let mut take_next =
            |state: &mut State| self.next_changed_in(state).map(|lane| self.take_in(state, lane, false));
        while shared.lock(|state| (0..LANES_AT_ONCE).all(|_| take_next(state).is_some())) {}
    }

    /// Pulls the open batch of `first`, and those of the partitions just after it that can go to `broker` too.
    pub(super) fn pull_from(&mut self, first: LaneId, broker: NodeId) {
        let topic = first.topic();
        let lanes = (first.index()..self.topics.len(topic)).take(LANES_AT_ONCE).map(|index| LaneId::new(topic, index));
        let is_open = |&lane: &LaneId| self.has_records_for(lane, broker) && self.turn_of(lane, broker) == Turn::Open;
        let open = heapless::Vec::<_, LANES_AT_ONCE>::from_iter(lanes.filter(is_open));
        self.shared.clone().lock(|state| open.iter().for_each(|&lane| self.take_in(state, lane, true)));
    }

    fn take_in(&mut self, state: &mut State, lane: LaneId, however_little: bool) {
        let haul = state.accumulator.take(lane, however_little);
        self.stow(lane, haul);
    }
}
