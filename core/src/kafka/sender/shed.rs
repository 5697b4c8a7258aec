//! Giving up on records: those that have expired, and the oldest when the pool is full.

use super::Engine;
use crate::common::time::Span;
use crate::kafka::accumulator::{LaneId, Mark};
use crate::{Cause, Instant};

impl Engine {
    /// Drops the oldest batches until the senders lack no pages.
    pub(super) fn drop_oldest(&mut self) {
        while self.reserve.surplus() < self.shortfall {
            let mut oldest: Option<(Instant, LaneId)> = None;
            for topic in self.topics.rows() {
                let (queue, partitions) = self.topics.row(topic);
                for (index, partition) in (0..).zip(partitions).chain([(LaneId::UNROUTED, &queue.backlog)]) {
                    let opened = partition.evictable().or(partition.open).map(|mark| mark.opened);
                    if let Some(opened) = opened.filter(|&opened| oldest.is_none_or(|(older, _)| opened < older)) {
                        oldest = Some((opened, LaneId::new(topic, index)));
                    }
                }
            }
            let Some((_, lane)) = oldest else { return };
            match self.topics.lane(lane).pop_ended(Some(Cause::Dropped)) {
                Some(batch) => self.settle(batch),
                None => self.pull(lane),
            }
            self.findings.again = true;
        }
    }

    pub(super) fn expire(&mut self, lane: LaneId) {
        // Sealing early keeps young records out of a batch that is soon to expire.
        let seal_after = Span(self.cluster.config.expiry.0 / 8);
        if self.topics.lane(lane).open.is_some_and(|open| self.cluster.timer.reached(open.opened + seal_after)) {
            self.pull(lane);
        }
        loop {
            let doom = self.topics.lane(lane).evictable().filter(|&oldest| self.has_expired(oldest));
            let Some(batch) = self.topics.lane(lane).pop_ended(doom.map(|_| Cause::Expired)) else { break };
            self.settle(batch);
        }
        let partition = self.topics.lane(lane);
        if let (Some(broker), Some(&oldest)) = (partition.held_by(), partition.oldest())
            && self.has_expired(oldest)
        {
            // Its pages may be on their way out, so the connection has to end before they can be reused.
            self.cluster.abandon_if_stalled(broker);
        }
    }

    fn has_expired(&mut self, mark: Mark) -> bool {
        self.cluster.timer.reached(mark.opened + self.cluster.config.expiry)
    }
}
