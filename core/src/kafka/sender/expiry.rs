//! Giving up on records: those that have expired, and the oldest when the pool is full.

use super::Sender;
use crate::common::time::Span;
use crate::kafka::accumulator::{Mark, TopicPartition};
use crate::{Cause, Instant};

impl Sender {
    /// Drops the oldest batches until the senders lack no pages.
    pub(super) fn drop_oldest(&mut self) {
        while self.reserve.surplus() < self.shortfall {
            let mut oldest: Option<(Instant, TopicPartition)> = None;
            for topic in self.topics.rows() {
                let (queue, partitions) = self.topics.row(topic);
                for (index, partition) in (0..).zip(partitions).chain([(TopicPartition::UNROUTED, &queue.backlog)]) {
                    let opened = partition.evictable().or(partition.open).map(|mark| mark.opened);
                    if let Some(opened) = opened.filter(|&opened| oldest.is_none_or(|(older, _)| opened < older)) {
                        oldest = Some((opened, TopicPartition::new(topic, index)));
                    }
                }
            }
            let Some((_, tp)) = oldest else { return };
            match self.topics.partition(tp).pop_ended(Some(Cause::Dropped)) {
                Some(batch) => self.settle(batch),
                None => self.pull(tp),
            }
            self.turn.again = true;
        }
    }

    pub(super) fn expire(&mut self, tp: TopicPartition) {
        // Sealing early keeps young records out of a batch that is soon to expire.
        let seal_after = Span(self.client.config.expiry.0 / 8);
        if self.topics.partition(tp).open.is_some_and(|open| self.client.timer.is_past_or_arm(open.opened + seal_after))
        {
            self.pull(tp);
        }
        loop {
            let fail_with = self.topics.partition(tp).evictable().filter(|&oldest| self.has_expired(oldest));
            let Some(batch) = self.topics.partition(tp).pop_ended(fail_with.map(|_| Cause::Expired)) else { break };
            self.settle(batch);
        }
        let partition = self.topics.partition(tp);
        if let (Some(broker), Some(&oldest)) = (partition.held_by(), partition.oldest())
            && self.has_expired(oldest)
        {
            // Its pages may be on their way out, so the connection has to end before they can be reused.
            self.client.abandon_if_stalled(broker);
        }
    }

    fn has_expired(&mut self, mark: Mark) -> bool {
        self.client.timer.is_past_or_arm(mark.opened + self.client.config.expiry)
    }
}
