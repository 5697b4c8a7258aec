//! Telling flushes how far they have got, and ending the waits for records that the cluster refuses.
//!
//! Flushes are counted, and a batch belongs to the *generation* in which it was opened. A flush is done when no batch
//! of an earlier generation is left.

use super::intake::Intake;
use super::partition::Partition;
use super::queues::Queues;
use super::topic::{Slot, TopicView};
use crate::Trouble;
use crate::common::ledger::{Access, Flushed, Progress};
use crate::common::linked;
use crate::common::spool::{Marks, Ordinal};
use crate::kafka::accumulator::Generation;
use crate::kafka::client::{Client, Refusal};
use crate::kafka::shared::Shared;

#[derive(Default)]
pub(super) struct Flushes {
    /// Every record of an earlier generation has its outcome.
    pub settled: u32,
    /// A record that has no outcome yet has been refused.
    has_refusal: bool,
}

/// What a spool adds. Its records belong to flushes by their ordinals, not by their batches.
pub(super) struct SpooledFlushes {
    pub marks: Marks,
    /// The oldest record that has no outcome.
    pub floor: Ordinal,
    /// The reader's next record, and when the whole cluster last refused the producer.
    pub unread: Ordinal,
    pub refused_in: Option<Generation>,
}

impl SpooledFlushes {
    /// How many flushes wait for the record at `ordinal`, if there have been so many `flushes`.
    fn age(&self, ordinal: Ordinal, flushes: u32) -> u32 {
        flushes.wrapping_sub(self.marks.done_at(ordinal))
    }

    /// The age of the oldest record that `partition` has, or that the reader may be waiting to give it.
    fn age_of(&self, partition: &Partition, flushes: u32) -> Option<u32> {
        let oldest = match partition.tp.is_routed() {
            true => partition.oldest_stored().map(|(ordinal, _)| ordinal),
            false => partition.lane.next.or((partition.lane.runs > 0).then_some(self.unread)),
        };
        Some(self.age(oldest?, flushes))
    }
}

impl Flushes {
    /// Ends the waits for the records in `slot`, if `refusal` holds them up. The records stay where they are.
    #[inline(always)]
    pub fn refuse(
        &mut self,
        topic: &mut TopicView<'_>,
        slot: Slot,
        refusal: Refusal,
        intake: &Intake,
        client: &Client,
    ) {
        if !linked::FLUSHES.is_linked() {
            return;
        }
        let partition = topic.partition(slot);
        if !partition.is_busy() || !client.is_held_up(partition.leader, refusal) {
            return;
        }
        partition.refused_in = Some(Generation::new(intake.generation));
        self.has_refusal = true;
        if linked::RECEIPTS.is_linked() {
            let trouble = client.describe(refusal.cause, refusal.peer, Some(partition.tp.topic()));
            refuse_receipts(&intake.shared, partition, &trouble);
        }
        topic.queue.refusals.last = Some(refusal);
    }

    /// Finds the oldest record that has no outcome, if a flush may be waiting for it or a refusal stands.
    #[inline(always)]
    pub fn report(&mut self, queues: &mut Queues, intake: &Intake, spool: Option<SpooledFlushes>, client: &mut Client) {
        let generation = intake.generation;
        if !linked::FLUSHES.is_linked() || self.settled == generation && !self.has_refusal {
            return;
        }
        // Ages count flushes. A record that has been refused counts as accepted at its last refusal.
        let (mut oldest, mut oldest_unrefused, mut oldest_refused) = (0, 0, None);
        for topic in queues.active() {
            let (queue, slots) = queues.grid.row(topic);
            for partition in slots.iter().chain([&queue.backlog]) {
                let age = match &spool {
                    Some(spool) => spool.age_of(partition, generation),
                    None => partition.oldest().map(|mark| mark.age_in_flushes(generation)),
                };
                let Some(age) = age else { continue };
                let since_refusal = partition.refused_in.map(|refused_in| refused_in.age(generation));
                oldest = oldest.max(age);
                oldest_unrefused = oldest_unrefused.max(age.min(since_refusal.unwrap_or(age)));
                oldest_refused = oldest_refused.max(since_refusal.map(|_| (age, topic)));
            }
        }
        if let Some(spool) = &spool {
            let unread = spool.age(spool.unread, generation);
            let since_refusal = spool.refused_in.map_or(unread, |refused_in| refused_in.age(generation));
            oldest_unrefused = oldest_unrefused.max(unread.min(since_refusal));
            // A flush is done only once its outcomes are durable. No refusal is to blame for that wait.
            oldest = generation.wrapping_sub(spool.marks.done);
            if oldest > spool.age(spool.floor, generation) {
                oldest_unrefused = oldest;
            }
        }
        // Every flush that a refusal ends was waiting for the oldest records, so their topic is the one to name.
        let refusal = oldest_refused.and_then(|(_, topic)| {
            let refusal = queues.grid.row(topic).0.refusals.last?;
            Some(client.describe(refusal.cause, refusal.peer, Some(topic)))
        });
        self.has_refusal = refusal.is_some();
        self.settled = generation.wrapping_sub(oldest);
        let flushed = Flushed { settled: self.settled, refused: generation.wrapping_sub(oldest_unrefused), refusal };
        let has_changed = intake.shared.ledger(|ledger| ledger.update_flushes(&flushed));
        client.context.note(Progress::DELIVERIES.when(has_changed));
    }
}

fn refuse_receipts(shared: &Shared, partition: &Partition, refusal: &Trouble) {
    for batch in partition.batches().filter(|batch| !batch.tracked.is_empty()) {
        shared.refuse_receipts(shared.ledger(|ledger| ledger.receipts.cursor(&batch.tracked)), refusal);
    }
    // The open batch stays open. Sealing it at each refusal would spend a page on every few records.
    let open = shared.lock(|state| {
        let open = state.accumulator.buffer(partition.tp).newest().filter(|open| { open.tp } == partition.tp)?;
        state.ledger.receipts.cursor(&open.tracked)
    });
    shared.refuse_receipts(open, refusal);
}
