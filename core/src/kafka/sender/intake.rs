//! Taking in what senders have done, and telling them what the cluster has said.

use super::{Partition, Sender, TopicQueue};
use crate::common::linked;
use crate::kafka::accumulator::{Drained, PartitionBuffer, Router, TopicPartition};
use crate::kafka::client::NO_LEADER;
use crate::kafka::shared::State;
use crate::{Cause, Timestamp};

impl Sender {
    /// Takes in new topics, and the partitions that have changed.
    pub(super) fn collect(&mut self) {
        match () {
            #[cfg(heap)]
            _ if self.shared.limits.is_host() => self.take_changed(),
            _ => {
                while let Some(tp) = self.next_changed() {
                    self.take(tp, false);
                }
            }
        }
        if let Some(Timestamp(wall)) = self.shared.wall_clock() {
            self.wall_origin = Some(Timestamp(wall - self.client.now().as_millis() as i64));
        }
    }

    /// Takes all of a partition's batches, however little the last one holds.
    pub(super) fn pull(&mut self, tp: TopicPartition) {
        self.take(tp, true);
    }

    /// Passes on what metadata has said of `topic` since the last turn. Gives a refusal, if that is what it was.
    pub(super) fn learn(&mut self, topic: u16) -> Option<Cause> {
        let state = self.client.topics.state(topic);
        if !core::mem::take(&mut state.answered) {
            return None;
        }
        let (count, refusal) = (state.count, state.refusal);
        for partition in 0..count {
            let has_leader = self.client.topics.leader(topic, partition) != NO_LEADER;
            let is_new = partition == self.topics.len(topic);
            if is_new {
                self.topics.push_cell(topic, Partition::default());
            }
            self.shared.lock(|state| {
                if is_new {
                    state.accumulator.topics.push_cell(topic, PartitionBuffer::default());
                }
                state.accumulator.buffer(TopicPartition::new(topic, partition)).has_leader = has_leader;
            });
        }
        self.take_count(topic, refusal);
        refusal
    }

    /// Has records routed by the topic's count. While that is unknown, or has fallen, they wait unrouted.
    pub(super) fn take_count(&mut self, topic: u16, refusal: Option<Cause>) {
        let (queue, listed) = (self.topics.head_mut(topic), self.client.topics.state(topic).count);
        let (before, count) = (queue.router.count, if listed < queue.placed_for { 0 } else { listed });
        let start = self.client.random.below(count.into()) as u16;
        queue.placed_for = queue.placed_for.max(count);
        queue.router.set_count(count, start);
        self.tell_senders(topic, start, refusal);
        // Senders now write to other buffers. Emptying the old ones keeps a newer record from overtaking those in them.
        if count > 0 {
            self.pull(TopicPartition::unrouted(topic));
        } else {
            (0..before).for_each(|partition| self.pull(TopicPartition::new(topic, partition)));
        }
    }

    /// Gives senders the count, batch limit and `refusal`. Keyless records begin at `start` if the count is new.
    pub(super) fn tell_senders(&mut self, topic: u16, start: u16, refusal: Option<Cause>) {
        let queue = self.topics.head_mut(topic);
        if linked::INQUIRIES.is_linked() {
            queue.inquiry &= queue.router.count == 0 && refusal.is_none();
        }
        self.shared.lock(|state| {
            let buffer = state.accumulator.topics.head_mut(topic);
            buffer.router.set_count(queue.router.count, start);
            (buffer.router.batch_limit, buffer.refusal) = (queue.router.batch_limit, refusal);
        });
        self.turn.progress = true;
    }

    #[inline(never)]
    fn next_changed(&mut self) -> Option<TopicPartition> {
        self.shared.clone().lock(|state| self.next_changed_in(state))
    }

    /// Gives the next partition that has changed. The flush generation is read under the same hold of the lock, so that
    /// a flush cannot count as done while a batch from before it has yet to be collected.
    #[inline(always)]
    pub(super) fn next_changed_in(&mut self, state: &mut State) -> Option<TopicPartition> {
        let topic = self.topics.rows().end;
        if topic < state.accumulator.topics.rows().end {
            let name = state.names.as_ref().map_or("", |names| names.get(topic));
            let limit = self.shared.limits.batch;
            let limit = limit.min(self.compressor.batch_limit(name));
            self.client.topics.add(name);
            self.topics.push_row(TopicQueue { router: Router::new(limit), ..TopicQueue::default() });
            return Some(TopicPartition::unrouted(topic));
        }
        #[cfg(feature = "consumer")]
        self.managers.admit(&mut state.arrivals);
        self.turn.progress |= state.ledger.signal.take_reasons();
        (self.generation, self.shortfall) = (state.ledger.control.generation, state.accumulator.supply.shortfall());
        self.wall_origin = state.wall_origin;
        state.accumulator.next_changed()
    }

    fn take(&mut self, tp: TopicPartition, however_little: bool) {
        let drained = self.shared.lock(|state| state.accumulator.take(tp, however_little));
        self.enqueue(tp, drained);
    }

    #[inline(always)]
    pub(super) fn enqueue(&mut self, tp: TopicPartition, Drained { batches, open, inquiry, is_short }: Drained) {
        self.topics.partition(tp).open = open;
        let queue = self.topics.queue(tp);
        let target = if queue.backlog.waiting.is_empty() { tp } else { TopicPartition::unrouted(tp.topic()) };
        queue.is_short = is_short && linked::TOPICS.is_linked();
        if linked::INQUIRIES.is_linked() && inquiry {
            queue.inquiry = true;
            self.client.topics.outdate(tp.topic());
        }
        let (mut oldest_first, target) = (batches.reversed(), self.topics.partition(target));
        while let Some(batch) = oldest_first.pop() {
            target.waiting.push_back(batch);
        }
    }
}
