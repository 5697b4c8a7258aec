//! Which partitions have slots.
//!
//! A *slot* holds one partition's leader, its sequence number and its batches. While the memory has a slot for every
//! partition, each partition keeps its slot, and callers route their own records. Once it has too few, the slots are
//! *shared*. Callers then leave every record unrouted, and the runner gives a partition a slot when it routes a record
//! there. Only a slot that holds no records changes hands, so no batch in doubt ever loses its numbering.

use core::mem;

use super::partition::Partition;
use super::queues::Queues;
use super::sequencer::Sequencer;
use super::topic::Slot;
use crate::common::backoff::Random;
use crate::common::linked;
use crate::kafka::accumulator::TopicPartition;

#[derive(Default)]
pub(super) struct SlotAllocator {
    pub is_shared: bool,
    /// The cell of the grid that last changed hands. The search for the next one starts after it.
    last_taken: u16,
    /// A topic that has found every slot busy, and none of them its own. The next slot that comes free is for it.
    claimant: Option<u16>,
}

impl SlotAllocator {
    /// Gives `topic` a slot for each of its `count` partitions, as far as there are unused slots.
    /// Gives `true` if that has made the slots shared.
    pub fn provide(&mut self, queues: &mut Queues, topic: u16, count: u16, random: &mut Random) -> bool {
        let held = queues.grid.len(topic);
        if self.is_shared || count <= held {
            return false;
        }
        let (missing, unused) = (u32::from(count - held), queues.grid.unused_cells() as u32);
        let added = missing.min(unused);
        // The devices of a fleet start on different partitions.
        let first = held + random.below(missing - added + 1) as u16;
        for index in first..first + added as u16 {
            queues.grid.push_cell(topic, Partition::new(TopicPartition::new(topic, index)));
        }
        // A topic that had every slot to itself could lock the others out.
        self.is_shared = missing > unused || missing == unused && may_have_topic_without_slots(queues);
        self.is_shared
    }

    /// Whether `topic` must leave the slots to another topic for now.
    pub fn must_yield(&mut self, queues: &mut Queues, topic: u16) -> bool {
        if !linked::TOPICS.is_linked() {
            return false;
        }
        self.claimant.take_if(|&mut claimant| {
            let claimant = queues.topic(claimant);
            claimant.id == topic || !claimant.has_backlog() || claimant.queue.router.count == 0
        });
        self.claimant.is_some()
    }

    pub fn is_claimed(&self) -> bool {
        linked::TOPICS.is_linked() && self.claimant.is_some()
    }

    /// Whether `topic` may put records in one more slot. It leaves some for the other topics, because its records may
    /// never be delivered.
    pub fn may_fill_another(&self, queues: &mut Queues, topic: u16) -> bool {
        if !linked::TOPICS.is_linked() || !self.is_shared || !holds_busy_slot(queues, topic) {
            return true;
        }
        let other_topics = queues.grid.row_limit() - 1;
        let slots = queues.grid.cells_mut();
        slots.iter().filter(|slot| !slot.is_busy()).count() > other_topics.min(slots.len() / 2)
    }

    /// The slot of `tp`, which takes over an idle one if it has none. Gives `None` if its records must wait.
    pub fn acquire(&mut self, queues: &mut Queues, tp: TopicPartition, sequencer: &mut Sequencer) -> Option<Slot> {
        let may_fill = self.may_fill_another(queues, tp.topic());
        let mut topic = queues.topic(tp.topic());
        if let Some(slot) = topic.slot_of(tp.index()) {
            return (may_fill || topic.partition(slot).is_busy()).then_some(slot);
        }
        let Some(cell) = self.next_idle(queues.grid.cells_mut()).filter(|_| may_fill) else {
            if linked::TOPICS.is_linked() && !holds_busy_slot(queues, tp.topic()) {
                self.claimant = Some(tp.topic());
            }
            return None;
        };
        let old = mem::replace(queues.grid.cells_mut().get_mut(cell)?, Partition::new(tp));
        sequencer.release(old.producer);
        if linked::TOPICS.is_linked() && old.tp.topic() != tp.topic() {
            queues.grid.move_cell(cell, old.tp.topic(), tp.topic());
        }
        queues.topic(tp.topic()).slot_of(tp.index())
    }

    /// The idle slot that has gone longest without changing hands.
    fn next_idle(&mut self, slots: &[Partition]) -> Option<usize> {
        for _ in slots {
            let cell = (usize::from(self.last_taken) + 1) % slots.len();
            self.last_taken = cell as u16;
            if !slots.get(cell)?.is_busy() {
                return Some(cell);
            }
        }
        None
    }
}

fn holds_busy_slot(queues: &Queues, topic: u16) -> bool {
    queues.grid.row(topic).1.iter().any(Partition::is_busy)
}

fn may_have_topic_without_slots(queues: &Queues) -> bool {
    let with_slots = || queues.grid.rows().filter(|&topic| queues.grid.len(topic) > 0).count();
    linked::TOPICS.is_linked() && with_slots() < queues.grid.row_limit()
}
