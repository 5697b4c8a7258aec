//! The batches that the runner holds for one topic.

use super::lane::StoredRouting;
use super::partition::Partition;
use super::refusal::Refusals;
use crate::common::gated::Gated;
use crate::common::spool::SpoolField;
use crate::common::time::Span;
use crate::kafka::accumulator::{Router, TopicPartition};
use crate::kafka::config::FILLS_FAR_LINKS;

/// The position of a slot among its topic's slots, or [`BACKLOG`].
///
/// While every partition has a slot, a slot's position is its partition's index.
pub(super) type Slot = usize;
/// Stands for a topic's backlog where a slot is expected.
pub(super) const BACKLOG: Slot = TopicPartition::UNROUTED as Slot;

/// A caller's request for fresh metadata.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Inquiry {
    None,
    /// The client has not been told yet.
    New,
    Asked,
}

/// What the runner keeps for a topic, beside its slots.
#[repr(C)]
pub(crate) struct TopicQueue {
    pub(super) inquiry: Inquiry,
    /// Its callers lack room, so its batches do not linger.
    pub(super) is_short: bool,
    /// The count of partitions for which its records were routed.
    pub(super) placed_for: u16,
    /// Whether it is in the list of active topics, and the next topic there.
    pub(super) is_active: bool,
    pub(super) next_active: Option<u16>,
    /// Pages that it has given up since the callers were last told, less those that moves have added to it.
    pub(super) freed: i32,
    /// Routes the backlog. The callers have been given its count and its batch limit.
    pub(super) router: Router,
    pub(super) refusals: Refusals,
    pub(super) stored_routing: SpoolField<StoredRouting>,
    /// Unrouted batches wait here. So does any batch that is sealed after them, because it must not overtake.
    pub(super) backlog: Partition,
    /// How long an open batch may go on filling behind large ones. There is none until the topic's batches have grown.
    pub(super) filling_time: Gated<Option<Span>, { FILLS_FAR_LINKS as usize }>,
}

impl TopicQueue {
    pub(super) fn new(topic: u16, batch_limit: u32) -> Self {
        Self {
            inquiry: Inquiry::None,
            is_short: false,
            placed_for: 0,
            is_active: false,
            next_active: None,
            freed: 0,
            router: Router::new(batch_limit),
            refusals: Refusals::default(),
            stored_routing: SpoolField::default(),
            backlog: Partition::new(TopicPartition::unrouted(topic)),
            filling_time: Gated::default(),
        }
    }
}

/// One topic and its slots, borrowed together.
pub(super) struct TopicView<'a> {
    pub queue: &'a mut TopicQueue,
    pub slots: &'a mut [Partition],
}

impl TopicView<'_> {
    /// The partition in `slot` or, if the topic has no such slot, the backlog.
    #[cfg_attr(not(for_speed), inline(never))]
    pub fn partition(&mut self, slot: Slot) -> &mut Partition {
        self.slots.get_mut(slot).unwrap_or(&mut self.queue.backlog)
    }

    /// The accumulator's buffer for `slot`.
    #[inline(always)]
    pub fn buffer_of(&self, slot: Slot) -> TopicPartition {
        TopicPartition::new(self.id(), slot as u16)
    }

    #[inline(always)]
    pub fn id(&self) -> u16 {
        self.queue.backlog.tp.topic()
    }

    /// The slot of the partition `index`, if it has one.
    pub fn slot_of(&self, index: u16) -> Option<Slot> {
        let is_its_slot = |partition: &Partition| partition.tp.index() == index;
        if self.slots.get(usize::from(index)).is_some_and(is_its_slot) {
            return Some(index.into());
        }
        self.slots.iter().position(is_its_slot)
    }

    /// The first slot from `slot` on that holds records or, after the last, [`BACKLOG`].
    pub fn next_busy(&self, mut slot: Slot) -> Slot {
        while let Some(partition) = self.slots.get(slot) {
            if partition.is_busy() {
                return slot;
            }
            slot += 1;
        }
        BACKLOG
    }

    /// Every slot's partition, and then the backlog.
    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.slots.iter().chain([&self.queue.backlog])
    }

    pub fn has_backlog(&self) -> bool {
        !self.queue.backlog.waiting.is_empty()
    }

    /// Forgets all that is known of the topic, which holds no records. It keeps its slots, and its place among the active.
    pub fn clear(&mut self) {
        let TopicQueue { is_active, next_active, freed, router, .. } = *self.queue;
        *self.queue = TopicQueue { is_active, next_active, freed, ..TopicQueue::new(self.id(), router.batch_limit) };
        self.slots.iter_mut().for_each(|partition| *partition = Partition::new(partition.tp));
    }

    /// Whether a link has one of the topic's batches.
    pub fn has_batch_out(&self) -> bool {
        self.slots.iter().any(|partition| partition.held_by().is_some())
    }
}
