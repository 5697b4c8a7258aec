//! The runner's topics and slots, and which topics are active.
//!
//! A topic is *active* while it has records or a caller waits for it. A turn looks only at active topics, so idle
//! ones cost nothing.

use core::iter;

use super::partition::Partition;
use super::topic::{BACKLOG, Slot, TopicQueue, TopicView};
use crate::Instant;
use crate::common::linked;
use crate::common::storage::Grid;
use crate::kafka::accumulator::TopicPartition;

pub(super) struct Queues {
    /// A row for each topic, and a cell for each slot.
    pub grid: Grid<TopicQueue, Partition>,
    first_active: Option<u16>,
}

impl Queues {
    pub fn new(grid: Grid<TopicQueue, Partition>) -> Self {
        Self { grid, first_active: None }
    }

    pub fn topic(&mut self, id: u16) -> TopicView<'_> {
        let (queue, slots) = self.grid.row_mut(id);
        TopicView { queue, slots }
    }

    /// The partition `tp`, if it has a slot.
    pub fn find(&mut self, tp: TopicPartition) -> Option<&mut Partition> {
        let topic = self.topic(tp.topic());
        let slot = topic.slot_of(tp.index())?;
        topic.slots.get_mut(slot)
    }

    /// Whether topics can be idle. In a memory for one topic, that topic is always active.
    #[inline(always)]
    fn has_topics(&self) -> bool {
        linked::TOPICS.is_linked() && self.grid.row_limit() > 1
    }

    #[inline(always)]
    pub fn is_active(&self, topic: u16) -> bool {
        !self.has_topics() || self.grid.row(topic).0.is_active
    }

    pub fn activate(&mut self, topic: u16) {
        if !self.is_active(topic) {
            let queue = self.grid.head_mut(topic);
            queue.is_active = true;
            queue.next_active = self.first_active.replace(topic);
        }
    }

    #[inline(always)]
    pub fn first_active(&self) -> Option<u16> {
        if self.has_topics() { self.first_active } else { self.grid.rows().next() }
    }

    #[inline(always)]
    pub fn next_active(&self, topic: u16) -> Option<u16> {
        if self.has_topics() { self.grid.row(topic).0.next_active } else { None }
    }

    pub fn active(&self) -> impl Iterator<Item = u16> {
        iter::successors(self.first_active(), |&topic| self.next_active(topic))
    }

    /// The active topic at `position`, modulo their number.
    #[inline(always)]
    pub fn nth_active(&self, position: u16) -> Option<u16> {
        if !self.has_topics() {
            return self.first_active();
        }
        self.active().nth(usize::from(position).checked_rem(self.active().count())?)
    }

    /// Calls `stays_active` for each active topic. A topic for which that gives `false` is idle from then on.
    pub fn retain_active(&mut self, mut stays_active: impl FnMut(&mut TopicView<'_>) -> bool) {
        let (mut previous, mut next) = (None, self.first_active());
        while let Some(topic) = next {
            next = self.next_active(topic);
            if stays_active(&mut self.topic(topic)) || !self.has_topics() {
                previous = Some(topic);
                continue;
            }
            self.grid.head_mut(topic).is_active = false;
            match previous {
                Some(previous) => self.grid.head_mut(previous).next_active = next,
                None => self.first_active = next,
            }
        }
    }

    /// The topic and the slot of the oldest batch that no link has.
    pub fn oldest_evictable(&self) -> Option<(u16, Slot)> {
        let mut oldest: Option<(Instant, u16, Slot)> = None;
        for topic in self.active() {
            let (queue, slots) = self.grid.row(topic);
            for (slot, partition) in (0..).zip(slots).chain([(BACKLOG, &queue.backlog)]) {
                let opened = partition.evictable().or(partition.open).map(|mark| mark.opened);
                if let Some(opened) = opened.filter(|&opened| oldest.is_none_or(|(older, ..)| opened < older)) {
                    oldest = Some((opened, topic, slot));
                }
            }
        }
        oldest.map(|(_, topic, slot)| (topic, slot))
    }
}
