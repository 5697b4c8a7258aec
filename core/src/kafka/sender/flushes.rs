//! Telling flushes how far they have got, and ending the waits for records that the cluster refuses.
//!
//! Flushes are counted, and a batch belongs to the *generation* in which it was opened. A flush is done when no batch
//! of an earlier generation is left.

use super::intake::Intake;
use super::partition::Partition;
use super::queues::Queues;
use super::topic::{Slot, TopicView};
use crate::Trouble;
use crate::common::ledger::{Access, Flushed};
use crate::common::linked;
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
    pub fn report(&mut self, queues: &mut Queues, intake: &Intake, client: &mut Client) {
        let generation = intake.generation;
        if !linked::FLUSHES.is_linked() || self.settled == generation && !self.has_refusal {
            return;
        }
        // Ages count flushes. A record that has been refused counts as accepted at its last refusal.
        let (mut oldest, mut oldest_unrefused, mut oldest_refused) = (0, 0, None);
        for topic in queues.active() {
            let (queue, slots) = queues.grid.row(topic);
            for partition in slots.iter().chain([&queue.backlog]) {
                let Some(age) = partition.oldest().map(|mark| mark.age_in_flushes(generation)) else { continue };
                let since_refusal = partition.refused_in.map(|refused_in| refused_in.age(generation));
                oldest = oldest.max(age);
                oldest_unrefused = oldest_unrefused.max(age.min(since_refusal.unwrap_or(age)));
                oldest_refused = oldest_refused.max(since_refusal.map(|_| (age, topic)));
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
        client.context.note_progress(intake.shared.ledger(|ledger| ledger.update_flushes(&flushed)));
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
