//! The step from *sealed* to *routed*: moving the records of a topic's backlog to their partitions.
//!
//! Most batches skip this step, because callers have routed their records. A record is unrouted if it came before its
//! topic's metadata, or while the slots are shared. The backlog is routed in order, so a record that has to wait for a
//! slot or a page holds up those behind it.

use core::mem;

use super::partition::Partition;
use super::rerouting::route_again;
use super::reserve::{Move, Reserve, Target};
use super::topic::{BACKLOG, Slot, TopicView};
use crate::common::linked;
use crate::common::storage::Item;
use crate::kafka::accumulator::{Batch, BatchState};
use crate::kafka::client::NO_LEADER;
use crate::kafka::context::Context;
use crate::kafka::partitioner::Route;
use crate::{Cause, ErrorCode};

/// One pass over one topic's backlog.
pub(super) struct Routing<'a, 't> {
    pub topic: &'a mut TopicView<'t>,
    pub reserve: &'a mut Reserve,
    pub context: &'a mut Context,
    /// How many more idle slots the topic may put records in.
    pub allowance: usize,
    /// The partition that the first record was routed to in the last pass, and that has been given a slot since.
    pub acquired: Option<u16>,
}

/// Why a pass has ended.
pub(super) enum Stop {
    /// The backlog is empty, or its first record has to wait.
    Done,
    /// The first record is for this partition, which has no slot.
    NeedsSlot(u16),
    /// This record named a partition that does not exist.
    Failed(Item<Batch>),
}

impl Routing<'_, '_> {
    /// Routes records until it has to stop.
    pub fn run(&mut self) -> Stop {
        let mut freed_before = i32::MAX;
        while self.topic.queue.router.count > 0
            && let Some(mut source) = self.topic.queue.backlog.waiting.pop_front()
        {
            let is_misplaced = matches!(source.state, BatchState::Misplaced);
            let keeps_partition = source.tp.is_routed() && !is_misplaced;
            // A lone record that was routed before needs no page to go elsewhere.
            let goes_whole = keeps_partition || source.tp.is_routed() && source.is_lone();
            let mut planned = (!keeps_partition).then(|| Move::first_of(&mut source, self.topic.queue, Target::Any));
            let index = match &mut planned {
                Some(planned) => self.partition_for(&source, &mut planned.record.entry.route),
                None => Some(source.tp.index()),
            };

            let stop = match (index.map(|index| (index, self.topic.slot_of(index))), &mut planned) {
                (None, _) if goes_whole => return fail(source),
                (None, _) => Some(self.reserve.take_first(&mut source, self.topic.queue).map_or(Stop::Done, fail)),
                (Some((_, slot)), _) if !self.may_fill(slot) => Some(Stop::Done),
                (Some((index, None)), _) => Some(Stop::NeedsSlot(index)),
                (Some((_, Some(slot))), Some(planned)) if !goes_whole => {
                    let is_moved = self.may_grow(&mut freed_before) && self.move_first(&mut source, planned, slot);
                    (!is_moved).then_some(Stop::Done)
                }
                (Some((_, Some(slot))), _) => {
                    let partition = self.topic.partition(slot);
                    source.tp = partition.tp;
                    source.state = BatchState::Routed;
                    partition.waiting.push_back(source);
                    continue;
                }
            };
            if source.count == 0 {
                freed_before = i32::MAX;
            }
            self.reserve.put_back(source, self.topic, BACKLOG);
            if let Some(stop) = stop {
                return stop;
            }
        }
        Stop::Done
    }

    /// The partition of the first record of `source`, which has this `route`. Gives `None` if the record names a
    /// partition that does not exist.
    fn partition_for(&mut self, source: &Batch, route: &mut Route) -> Option<u16> {
        if source.tp.is_routed() && !matches!(route, Route::Partition(_)) {
            *route = route_again(source, &self.context.config);
        }
        let router = &self.topic.queue.router;
        // The application's partitioner need not give the same answer twice.
        if let Some(index) = self.acquired.take().filter(|_| linked::PARTITIONER.is_linked()) {
            return Some(index);
        }
        if let Route::Partition(number) | Route::Hash(number) = *route {
            return router.has_partition(*route).then(|| router.partition_of(number));
        }
        // A new slot costs a Metadata reply, so keyless records keep to the slots that the topic has.
        let is_usable = |partition: &&Partition| {
            partition.leader != NO_LEADER
                && partition.tp.index() < router.count
                && (!linked::TOPICS.is_linked() || self.allowance > 0 || partition.is_busy())
                && !self.spares(partition)
        };
        let usable = |slot: u16| self.topic.slots.get(usize::from(slot)).filter(is_usable);
        Some(match usable(router.next_keyless(self.topic.slots.len() as u16, |slot| usable(slot).is_some())) {
            Some(partition) => partition.tp.index(),
            None => self.context.random.below(router.count.into()) as u16,
        })
    }

    /// A transaction cannot free a slot, so keyless records take no second one while slots are shared.
    #[inline(always)]
    fn spares(&self, partition: &Partition) -> bool {
        let config = &*self.context.config;
        config.is_transactional()
            && self.allowance != usize::MAX
            && !partition.keeps_slot(config)
            && self.topic.slots.iter().any(|other| other.keeps_slot(config))
    }

    /// Whether the topic may put a record in `slot` or, given none, take another slot.
    fn may_fill(&mut self, slot: Option<Slot>) -> bool {
        if !linked::TOPICS.is_linked() || slot.is_some_and(|slot| self.topic.partition(slot).is_busy()) {
            return true;
        }
        self.allowance.checked_sub(1).map(|left| self.allowance = left).is_some()
    }

    /// Whether another record may be moved. That is checked only after a move that has taken a page.
    fn may_grow(&mut self, freed_before: &mut i32) -> bool {
        !self.reserve.is_shared_by_topics()
            || self.topic.queue.freed >= mem::replace(freed_before, self.topic.queue.freed)
            || self.reserve.may_grow(self.topic, true)
    }

    /// Moves the first record of `source` to `slot`. Gives `false` if there is no page for it.
    fn move_first(&mut self, source: &mut Batch, planned: &mut Move, slot: Slot) -> bool {
        let partition = self.topic.partition(slot);
        planned.tp = partition.tp;
        // Records that are routed again may hold all but the last of the runner's pages.
        if source.tp.is_routed() && !partition.has_batches() {
            planned.target = Target::Urgent;
        }
        let Some(freed) = self.reserve.move_record(source, &mut partition.waiting, planned) else { return false };
        self.reserve.note_freed(self.topic.queue, freed);
        self.topic.queue.router.picked(planned.record.entry.route, slot as u16, planned.record.len);
        true
    }
}

fn fail(mut batch: Item<Batch>) -> Stop {
    batch.state = BatchState::Failed(Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    Stop::Failed(batch)
}
