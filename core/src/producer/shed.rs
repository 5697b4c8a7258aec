//! Giving up on records: those of a refused topic, those that have expired, and the oldest when the pool is full.

use super::{Engine, Partition};
use crate::accumulator::{LaneId, Mark, Progress};
use crate::time::Span;
use crate::{Cause, WhenFull};

/// The ways of giving up that the settings have turned on. Only those settings name their code, so a firmware that
/// leaves them alone links none of it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Shedding {
    expire: Option<fn(&mut Engine, LaneId)>,
    pub(super) make_room: Option<fn(&mut Engine)>,
}

impl Shedding {
    #[inline]
    pub fn with_expiry(self) -> Self {
        Self { expire: Some(Engine::expire), ..self }
    }

    #[inline]
    pub fn when_full(self, policy: WhenFull) -> Self {
        Self { make_room: (policy == WhenFull::DropOldest).then_some(Engine::drop_oldest), ..self }
    }
}

impl Engine {
    /// Fails a lane's batches that no link has, if there is a `doom`, and otherwise those that have expired.
    pub(super) fn give_up(&mut self, lane: LaneId, doom: Option<Cause>) {
        if let Some(cause) = doom {
            if self.open_batch(lane).is_some() {
                self.pull(lane);
            }
            while self.evict(lane, cause) {}
        }
        if let Some(expire) = self.cluster.config.shedding.expire {
            expire(self, lane);
        }
    }

    pub(super) fn give_up_backlog(&mut self, topic: u16, doom: Option<Cause>) {
        self.give_up(LaneId::new(topic, None), doom);
    }

    /// Drops the oldest batches until the senders lack no pages.
    fn drop_oldest(&mut self) {
        while self.spare.free_pages() < self.reserve + self.shortfall && self.shortfall > 0 {
            let now = self.cluster.now().tick();
            let mut oldest: Option<(i32, LaneId)> = None;
            let mut consider = |engine: &mut Self, lane: LaneId| {
                let age =
                    engine.droppable(lane).or(engine.open_batch(lane)).map(|mark| now.wrapping_sub(mark.tick) as i32);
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

    fn expire(&mut self, lane: LaneId) {
        // Sealing early keeps young records out of a batch that is soon to expire.
        let seal_after = match self.cluster.config.expiry {
            Span::FOREVER => return,
            Span(expiry) => Span(expiry / 8),
        };
        if self.open_batch(lane).is_some_and(|open| self.cluster.timer.elapsed(open.tick, seal_after)) {
            self.pull(lane);
        }
        while self.droppable(lane).is_some_and(|oldest| self.has_expired(oldest)) {
            self.evict(lane, Cause::Expired);
        }
        if let Some(partition) = self.topics.row(lane.topic).1.get(lane.index())
            && let (Some(broker), Some(oldest)) = (partition.held_by(), partition.oldest())
            && self.has_expired(oldest)
        {
            // Its pages may be on their way out, so the connection has to end before they can be reused.
            self.cluster.abandon(broker, Cause::Expired);
        }
    }

    /// The lane's oldest sealed batch that no link has.
    fn droppable(&self, lane: LaneId) -> Option<Mark> {
        let (queue, partitions) = self.topics.row(lane.topic);
        partitions.get(lane.index()).map_or(queue.backlog.front().map(|batch| batch.mark), Partition::evictable)
    }

    fn open_batch(&self, lane: LaneId) -> Option<Mark> {
        let (queue, partitions) = self.topics.row(lane.topic);
        partitions.get(lane.index()).map_or(queue.open, |partition| partition.open)
    }

    fn has_expired(&mut self, mark: Mark) -> bool {
        self.cluster.timer.elapsed(mark.tick, self.cluster.config.expiry)
    }
}
