//! Telling flushes how far they have got.

use super::Sender;
use crate::common::ledger::{Access, Flushed};
use crate::kafka::accumulator::TopicPartition;

impl Sender {
    /// Finds the oldest record that has no outcome, if a flush may be waiting for it or a refusal stands.
    pub(super) fn report_flushes(&mut self) {
        if self.flushed == self.generation && !self.has_refusal {
            return;
        }
        // Ages count flushes. A record that has been refused counts as accepted at its last refusal.
        let (mut oldest, mut oldest_unrefused, mut oldest_refused) = (0, 0, None);
        for topic in self.topics.rows() {
            let (queue, partitions) = self.topics.row(topic);
            for partition in partitions.iter().chain([&queue.backlog]) {
                let Some(age) = partition.oldest().map(|mark| mark.age_in_flushes(self.generation)) else { continue };
                let since_refusal = partition.refused_in.map(|generation| self.generation.wrapping_sub(generation));
                oldest = oldest.max(age);
                oldest_unrefused = oldest_unrefused.max(age.min(since_refusal.unwrap_or(age)));
                oldest_refused = oldest_refused.max(since_refusal.map(|_| (age, topic)));
            }
        }
        // Every flush that a refusal ends was waiting for the oldest records, so their topic is the one to name.
        let refusal = oldest_refused.and_then(|(_, topic)| {
            let refusal = self.topics.queue(TopicPartition::unrouted(topic)).last_refusal?;
            Some(self.client.describe(refusal.cause, refusal.peer, Some(topic)))
        });
        self.has_refusal = refusal.is_some();
        self.flushed = self.generation.wrapping_sub(oldest);
        let flushed =
            Flushed { settled: self.flushed, refused: self.generation.wrapping_sub(oldest_unrefused), refusal };
        self.turn.progress |= self.shared.ledger(|ledger| ledger.update_flushes(&flushed));
    }
}
