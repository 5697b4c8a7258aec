//! Taking in what senders have done, and telling them what the cluster has said.

use super::{Engine, Partition, TopicQueue};
use crate::accumulator::{Batch, Change, Lane, LaneId, Router};
use crate::cluster::NO_LEADER;
use crate::storage::{Item, Stack};
use crate::{Cause, Instant};

/// As many changes as are taken in one stretch under the lock.
type Changes = heapless::Vec<Change, { if cfg!(heap) { 64 } else { 2 } }>;

impl Engine {
    /// Takes in orders, changed lanes and sealed batches. They come together, so that no batch is between two looks.
    pub(super) fn collect(&mut self, now: Instant) {
        let resumes = self.orders.resumes;
        loop {
            let mut changes = Changes::new();
            let (topics, sealed) = self.shared.lock(|state| {
                while !changes.is_full()
                    && let Some(change) = state.accumulator.next_change()
                {
                    _ = changes.push(change);
                }
                state.ledger.bell.hear();
                #[cfg(feature = "consumer")]
                self.guests.admit(&mut state.arrivals);
                self.findings.progress |= core::mem::take(&mut state.ledger.waiters.stirred);
                (self.orders, self.waiters_due) = (state.ledger.orders, state.ledger.waiters.earliest);
                (self.shortfall, self.wall_offset) = (state.accumulator.supply.shortfall(), state.wall_offset);
                (state.accumulator.topics.rows(), state.accumulator.take_sealed())
            });
            self.add_topics(topics.end);
            changes.iter().for_each(|change| self.take_change(change));
            self.take_sealed(sealed);
            if !changes.is_full() {
                break;
            }
        }
        if let Some(wall) = self.shared.wall_clock() {
            self.wall_offset = Some(wall - now.as_millis() as i64);
        }
        if self.orders.resumes != resumes {
            self.cluster.end_back_offs();
        }
    }

    /// Takes a lane's open batch, however little it holds, and with it all that were sealed before.
    pub(super) fn pull(&mut self, lane: LaneId) {
        let sealed = self.shared.lock(|state| {
            state.accumulator.seal(lane);
            state.accumulator.take_sealed()
        });
        self.take_change(&Change { lane, open: None, inquiry: false });
        // Batches of other lanes may have come too, which this turn has not planned for.
        self.findings.again |= sealed.iter().any(|batch| batch.lane != lane);
        self.take_sealed(sealed);
    }

    /// Passes on what metadata has said of `topic` since the last turn. Gives a refusal, if that is what it was.
    pub(super) fn learn(&mut self, topic: u16) -> Option<Cause> {
        let state = self.cluster.topics.state(topic);
        if !core::mem::take(&mut state.answered) {
            return None;
        }
        let (count, refusal) = (state.count, state.refusal);
        _ = self.topics.grow(topic, count, Partition::default);
        for partition in 0..count {
            let has_leader = self.cluster.topics.leader(topic, partition) != NO_LEADER;
            self.shared.lock(|state| {
                _ = state.accumulator.topics.grow(topic, partition + 1, Lane::default);
                state.accumulator.topics.row_mut(topic).1[usize::from(partition)].has_leader = has_leader;
            });
        }
        let start = self.cluster.random.below(count.into()) as u16;
        self.shared.lock(|state| {
            let (lanes, _) = state.accumulator.topics.row_mut(topic);
            lanes.router.set_count(count, start);
            lanes.refusal = refusal;
            // In the same stretch, so that it is sealed before any batch that is routed.
            if count > 0 {
                state.accumulator.seal(LaneId::new(topic, None));
            }
        });
        // A refusal sends new records back to the unrouted lane, from where they could overtake any that it missed.
        if count == 0 {
            (0..self.queue(topic).router.count).for_each(|partition| self.pull(LaneId::new(topic, Some(partition))));
        }
        let queue = self.queue(topic);
        queue.router.set_count(count, start);
        queue.inquiry &= count == 0 && refusal.is_none();
        if count > 0 {
            self.pull(LaneId::new(topic, None));
        }
        self.findings.progress = true;
        refusal
    }

    /// Keeps a topic's batches to `limit` bytes of records. Larger ones are split as they are sent.
    pub(super) fn shrink_batches(&mut self, topic: u16, limit: u32) {
        let router = &mut self.topics.row_mut(topic).0.router;
        router.batch_limit = router.batch_limit.min(limit);
        self.shared.lock(|state| state.accumulator.topics.row_mut(topic).0.router.batch_limit = router.batch_limit);
    }

    fn add_topics(&mut self, count: u16) {
        (self.topics.rows().end..count).for_each(|topic| self.add_topic(topic));
    }

    fn add_topic(&mut self, topic: u16) {
        self.shared.lock(|state| self.cluster.topics.add(state.names.as_ref().map_or("", |names| names.get(topic))));
        self.topics.push_row(TopicQueue { router: Router::new(self.shared.limits.batch), ..TopicQueue::default() });
        #[cfg(feature = "compression")]
        if let Some(compressor) = &self.compressor {
            self.shrink_batches(
                topic,
                compressor.batch_limit.saturating_sub(self.cluster.topics.name(topic).len() as u32),
            );
        }
    }

    fn take_change(&mut self, change: &Change) {
        let (queue, partitions) = self.topics.row_mut(change.lane.topic);
        *partitions.get_mut(change.lane.index()).map_or(&mut queue.open, |partition| &mut partition.open) = change.open;
        if change.inquiry {
            queue.inquiry = true;
            self.cluster.topics.outdate(change.lane.topic);
        }
    }

    fn take_sealed(&mut self, newest_first: Stack<Batch>) {
        let mut sealed = newest_first.reversed();
        while let Some(batch) = sealed.pop() {
            self.enqueue(batch);
        }
    }

    fn enqueue(&mut self, batch: Item<Batch>) {
        // A pull can bring the first batch of a topic that is newer than this turn.
        self.add_topics(batch.lane.topic + 1);
        let (queue, partitions) = self.topics.row_mut(batch.lane.topic);
        match partitions.get_mut(batch.lane.index()) {
            Some(partition) if queue.backlog.is_empty() => partition.waiting.push_back(batch),
            _ => queue.backlog.push_back(batch),
        }
    }
}
