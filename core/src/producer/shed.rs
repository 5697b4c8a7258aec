//! Giving up on records: those of a refused topic, those that have expired, and the oldest when the pool is full.

use super::Engine;
use crate::Cause;
use crate::accumulator::{LaneId, Mark, Progress};
use crate::time::Span;

impl Engine {
    /// Fails a partition's batches that no link has, if there is a `doom`, and otherwise those that have expired.
    pub(super) fn give_up(&mut self, lane: LaneId, doom: Option<Cause>) {
        if doom.is_none() && self.cluster.config.expiry == Span::FOREVER {
            return;
        }
        self.shed(lane, doom);
        let partition = self.partition(lane);
        if let (Some(broker), Some(oldest)) = (partition.held_by(), partition.oldest())
            && self.has_expired(oldest)
        {
            // Its pages may be on their way out, so the connection has to end before they can be reused.
            self.cluster.abandon(broker, Cause::Expired);
        }
    }

    pub(super) fn give_up_backlog(&mut self, topic: u16, doom: Option<Cause>) {
        self.shed(LaneId::new(topic, None), doom);
    }

    /// Drops the oldest batches until the senders lack no pages.
    pub(super) fn drop_oldest(&mut self) {
        while self.spare.free_pages() < self.reserve + self.shortfall && self.shortfall > 0 {
            let now = self.cluster.now().tick();
            let mut oldest: Option<(i32, LaneId)> = None;
            let mut consider = |engine: &mut Self, lane: LaneId| {
                let (sealed, open) = engine.droppable(lane);
                let age = sealed.or(open).map(|mark| now.wrapping_sub(mark.tick) as i32);
                if let Some(age) = age.filter(|&age| oldest.is_none_or(|(older, _)| age > older)) {
                    oldest = Some((age, lane));
                }
            };
            for topic in self.topics.rows() {
                self.for_each_busy(topic, &mut consider);
                consider(self, LaneId::new(topic, None));
            }
            let Some((_, lane)) = oldest else { return };
            if !self.evict(lane, Cause::Dropped) {
                self.pull(lane);
            }
            self.findings.again = true;
        }
    }

    /// Fails the oldest sealed batch of `lane` that no link has, if there is one.
    pub(super) fn evict(&mut self, lane: LaneId, cause: Cause) -> bool {
        let (queue, partitions) = self.topics.row_mut(lane.topic);
        let batch = match partitions.get_mut(lane.index()) {
            Some(partition) => partition.evict(cause),
            None => queue.backlog.pop_front().map(|mut batch| {
                batch.progress = Progress::Failed(cause);
                batch
            }),
        };
        batch.map(|batch| self.settle(batch)).is_some()
    }

    fn shed(&mut self, lane: LaneId, doom: Option<Cause>) {
        // Sealing early keeps young records out of a batch that is soon to expire.
        let seal_after = match self.cluster.config.expiry {
            Span::FOREVER => Span::FOREVER,
            Span(expiry) => Span(expiry / 8),
        };
        if self
            .droppable(lane)
            .1
            .is_some_and(|open| doom.is_some() || self.cluster.timer.elapsed(open.tick, seal_after))
        {
            self.pull(lane);
        }
        while let Some(oldest) = self.droppable(lane).0
            && let Some(cause) = doom.or_else(|| self.has_expired(oldest).then_some(Cause::Expired))
        {
            self.evict(lane, cause);
        }
    }

    /// The lane's oldest sealed batch that no link has, and its open batch.
    fn droppable(&self, lane: LaneId) -> (Option<Mark>, Option<Mark>) {
        let (queue, partitions) = self.topics.row(lane.topic);
        match partitions.get(lane.index()) {
            Some(partition) => (partition.evictable(), partition.open),
            None => (queue.backlog.front().map(|batch| batch.mark), queue.open),
        }
    }

    fn has_expired(&mut self, mark: Mark) -> bool {
        self.cluster.timer.elapsed(mark.tick, self.cluster.config.expiry)
    }
}
