//! Which partitions have slots.
//!
//! A *slot* holds one partition's leader, its sequence number and its batches. While the memory has slots to
//! spare, each partition keeps its slot, and callers route their own records. Once a topic may find none, the slots are
//! *shared* for good. Callers then leave every record unrouted, and the runner gives a partition a slot when it routes a record
//! there. Only a slot that holds no records changes hands, so no batch in doubt ever loses its numbering.
//! Under a transactional id, a slot also stays with its partition until the coordinator has given a new epoch.

use super::partition::Partition;
use super::queues::Queues;
use crate::Config;
use crate::common::backoff::Random;
use crate::common::{heap, linked};
use crate::kafka::accumulator::TopicPartition;
use crate::kafka::wire::batch::ProducerIdAndEpoch;

#[derive(Default)]
pub(super) struct SlotAllocator {
    pub is_shared: bool,
    /// The cell of the grid that last changed hands. The search for the next one starts after it.
    last_taken: heap::Index,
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

    /// How many idle slots `topic` may put records in. Gives `None` if it must leave all slots to another topic for now.
    #[inline(always)]
    pub fn allowance(&mut self, queues: &mut Queues, topic: u16) -> Option<usize> {
        if !linked::TOPICS.is_linked() || !self.is_shared {
            return Some(usize::MAX);
        }
        self.claimant.take_if(|&mut claimant| {
            let claimant = queues.topic(claimant);
            claimant.id() == topic || !claimant.has_backlog() || claimant.queue.router.count == 0
        });
        // The topic's records may never be delivered, so it leaves a slot for each other topic, and up to half of all.
        let (other_topics, least) = (queues.grid.row_limit() - 1, usize::from(!holds_busy_slot(queues, topic)));
        let slots = queues.grid.cells_mut();
        let idle = slots.iter().filter(|slot| !slot.is_busy()).count();
        self.claimant.is_none().then_some(idle.saturating_sub(other_topics.min(slots.len() / 2)).max(least))
    }

    #[inline(always)]
    pub fn is_claimed(&self) -> bool {
        linked::TOPICS.is_linked() && self.claimant.is_some()
    }

    /// Gives `tp` the next idle slot, if any slot is idle. The search goes round the slots in turn.
    /// Gives what the slot's last partition numbered its batches under.
    pub fn reassign(&mut self, queues: &mut Queues, tp: TopicPartition, config: &Config) -> Option<ProducerIdAndEpoch> {
        for _ in 0..queues.grid.cells_mut().len() {
            let slots = queues.grid.cells_mut();
            let cell = (self.last_taken as usize + 1).checked_rem(slots.len())?;
            self.last_taken = cell as heap::Index;
            let Some(slot) = slots.get_mut(cell).filter(|slot| !slot.keeps_slot(config)) else { continue };
            let (old_topic, old_producer) = (slot.tp.topic(), slot.producer);
            *slot = Partition::new(tp);
            if old_topic != tp.topic() {
                queues.grid.move_cell(cell, old_topic, tp.topic());
            }
            return Some(old_producer);
        }
        if linked::TOPICS.is_linked() && !holds_busy_slot(queues, tp.topic()) {
            self.claimant = Some(tp.topic());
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
