//! Taking in what senders have done, and telling them what the cluster has said.

use super::{Engine, Partition, TopicQueue};
use crate::common::linked;
use crate::kafka::accumulator::{Haul, Lane, LaneId, Router};
use crate::kafka::client::NO_LEADER;
use crate::kafka::shared::State;
use crate::{Cause, Timestamp};

impl Engine {
    /// Takes in new topics, and the lanes that have changed.
    pub(super) fn collect(&mut self) {
        match () {
            #[cfg(heap)]
            _ if self.shared.limits.is_host() => self.take_changed(),
            _ => {
                while let Some(lane) = self.next_changed() {
                    self.take(lane, false);
                }
            }
        }
        if let Some(Timestamp(wall)) = self.shared.wall_clock() {
            self.wall_origin = Some(Timestamp(wall - self.cluster.now().as_millis() as i64));
        }
    }

    /// Takes all of a lane's batches, however little the last one holds.
    pub(super) fn pull(&mut self, lane: LaneId) {
        self.take(lane, true);
    }

    /// Passes on what metadata has said of `topic` since the last turn. Gives a refusal, if that is what it was.
    pub(super) fn learn(&mut self, topic: u16) -> Option<Cause> {
        let state = self.cluster.topics.state(topic);
        if !core::mem::take(&mut state.answered) {
            return None;
        }
        let (count, refusal) = (state.count, state.refusal);
        for partition in 0..count {
            let has_leader = self.cluster.topics.leader(topic, partition) != NO_LEADER;
            let is_new = partition == self.topics.len(topic);
            if is_new {
                self.topics.push_cell(topic, Partition::default());
            }
            self.shared.lock(|state| {
                if is_new {
                    state.accumulator.topics.push_cell(topic, Lane::default());
                }
                state.accumulator.lane(LaneId::new(topic, partition)).has_leader = has_leader;
            });
        }
        self.take_count(topic, refusal);
        refusal
    }

    /// Has records routed by the topic's count. While that is unknown, or has fallen, they wait unrouted.
    pub(super) fn take_count(&mut self, topic: u16, refusal: Option<Cause>) {
        let (queue, listed) = (self.topics.head_mut(topic), self.cluster.topics.state(topic).count);
        let (before, count) = (queue.router.count, if listed < queue.placed_for { 0 } else { listed });
        let start = self.cluster.random.below(count.into()) as u16;
        queue.placed_for = queue.placed_for.max(count);
        queue.router.set_count(count, start);
        self.tell_senders(topic, start, refusal);
        // The lanes that senders have just left are emptied, so that no newer record can overtake.
        if count > 0 {
            self.pull(LaneId::unrouted(topic));
        } else {
            (0..before).for_each(|partition| self.pull(LaneId::new(topic, partition)));
        }
    }

    /// Gives senders the count, batch limit and `refusal`. Keyless records begin at `start` if the count is new.
    pub(super) fn tell_senders(&mut self, topic: u16, start: u16, refusal: Option<Cause>) {
        let queue = self.topics.head_mut(topic);
        if linked::INQUIRIES.is_linked() {
            queue.inquiry &= queue.router.count == 0 && refusal.is_none();
        }
        self.shared.lock(|state| {
            let lanes = state.accumulator.topics.head_mut(topic);
            lanes.router.set_count(queue.router.count, start);
            (lanes.router.batch_limit, lanes.refusal) = (queue.router.batch_limit, refusal);
        });
        self.findings.progress = true;
    }

    #[inline(never)]
    fn next_changed(&mut self) -> Option<LaneId> {
        self.shared.clone().lock(|state| self.next_changed_in(state))
    }

    /// The rest of the senders' news comes with each, so that when there are no more, no batch is between two looks.
    #[inline(always)]
    pub(super) fn next_changed_in(&mut self, state: &mut State) -> Option<LaneId> {
        let topic = self.topics.rows().end;
        if topic < state.accumulator.topics.rows().end {
            let name = state.names.as_ref().map_or("", |names| names.get(topic));
            let limit = self.shared.limits.batch;
            #[cfg(feature = "compression")]
            let limit = self.compressor.as_ref().map_or(limit, |compressor| compressor.batch_limit(name).min(limit));
            self.cluster.topics.add(name);
            self.topics.push_row(TopicQueue { router: Router::new(limit), ..TopicQueue::default() });
            return Some(LaneId::unrouted(topic));
        }
        #[cfg(feature = "consumer")]
        self.guests.admit(&mut state.arrivals);
        self.findings.progress |= state.ledger.bell.hear();
        (self.generation, self.shortfall) = (state.ledger.orders.generation, state.accumulator.supply.shortfall());
        self.wall_origin = state.wall_origin;
        state.accumulator.next_changed()
    }

    fn take(&mut self, lane: LaneId, however_little: bool) {
        let haul = self.shared.lock(|state| state.accumulator.take(lane, however_little));
        self.stow(lane, haul);
    }

    #[inline(always)]
    pub(super) fn stow(&mut self, lane: LaneId, Haul { batches, open, inquiry, is_short }: Haul) {
        self.topics.lane(lane).open = open;
        let queue = self.topics.queue(lane);
        let target = if queue.backlog.waiting.is_empty() { lane } else { LaneId::unrouted(lane.topic()) };
        queue.is_short = is_short && linked::TOPICS.is_linked();
        if linked::INQUIRIES.is_linked() && inquiry {
            queue.inquiry = true;
            self.cluster.topics.outdate(lane.topic());
        }
        let (mut oldest_first, target) = (batches.reversed(), self.topics.lane(target));
        while let Some(batch) = oldest_first.pop() {
            target.waiting.push_back(batch);
        }
    }
}
