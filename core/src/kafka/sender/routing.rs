//! The step from *sealed* to *routed*: moving the records of a topic's backlog to their partitions.
//!
//! Most batches skip this step, because callers have routed their records. A record is unrouted if it came before its
//! topic's metadata, or while the slots are shared. The backlog is routed in order, so a record that has to wait for a
//! slot or a page holds up those behind it.

use super::partition::Partition;
use super::queues::Queues;
use super::rerouting::route_again;
use super::reserve::{Move, Reserve, Target};
use super::sequencer::Sequencer;
use super::slots::SlotAllocator;
use super::topic::{BACKLOG, Slot};
use crate::common::storage::Item;
use crate::kafka::accumulator::{Batch, BatchState, TopicPartition};
use crate::kafka::client::NO_LEADER;
use crate::kafka::context::Context;
use crate::kafka::partitioner::Route;
use crate::{Cause, ErrorCode};

const NO_SUCH_PARTITION: Cause = Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);

/// One pass over one topic's backlog.
pub(super) struct Routing<'a> {
    pub topic: u16,
    pub queues: &'a mut Queues,
    pub slots: &'a mut SlotAllocator,
    pub reserve: &'a mut Reserve,
    pub sequencer: &'a mut Sequencer,
    pub context: &'a mut Context,
}

/// Why a batch's records cannot all be routed now.
enum Stop {
    /// The next record needs a slot or a page.
    Blocked,
    /// The next record has named a partition that does not exist.
    NoSuchPartition,
}

impl Routing<'_> {
    /// Routes as much of the backlog as there are slots and pages for. If it meets a record that has named a partition
    /// which does not exist, it stops there, and gives that record as a failed batch.
    pub fn run(&mut self) -> Option<Item<Batch>> {
        let was_claimed = self.slots.is_claimed();
        if self.slots.must_yield(self.queues, self.topic) {
            return None;
        }
        let failed = self.route_batches();
        // Other topics may have yielded to this one earlier in the turn.
        self.context.needs_turn |= was_claimed && !self.slots.is_claimed();
        failed
    }

    fn route_batches(&mut self) -> Option<Item<Batch>> {
        loop {
            let queue = self.queues.grid.head_mut(self.topic);
            (queue.router.count > 0).then_some(())?;
            let mut source = queue.backlog.waiting.pop_front()?;
            let is_misplaced = matches!(source.state, BatchState::Misplaced);
            // A lone record that was routed before needs no page to go elsewhere.
            let goes_whole = source.tp.is_routed() && (!is_misplaced || source.is_lone());
            let routed = if goes_whole { self.place_batch(&mut source) } else { self.route_records(&mut source) };

            let mut topic = self.queues.topic(self.topic);
            let failed = match routed {
                Ok(slot) if goes_whole => {
                    let partition = topic.partition(slot);
                    source.tp = partition.tp;
                    source.state = BatchState::Routed;
                    partition.waiting.push_back(source);
                    continue;
                }
                Err(Stop::NoSuchPartition) if goes_whole => return Some(fail(source)),
                Err(Stop::NoSuchPartition) => self.reserve.take_first(&mut source, topic.queue),
                _ => None,
            };
            self.reserve.put_back(source, &mut topic, BACKLOG);
            if routed.is_err() {
                return failed.map(fail);
            }
        }
    }

    /// The slot for a batch that stays whole.
    fn place_batch(&mut self, batch: &mut Batch) -> Result<Slot, Stop> {
        match batch.state {
            BatchState::Misplaced => self.place_first(batch).map(|(_, slot)| slot),
            _ => self.acquire(batch.tp.index()),
        }
    }

    /// Moves the records of `source` one by one, until it is empty.
    fn route_records(&mut self, source: &mut Batch) -> Result<Slot, Stop> {
        let mut freed_before = i32::MAX;
        while source.count > 0 {
            if self.reserve.is_shared_by_topics() {
                let topic = self.queues.topic(self.topic);
                let has_grown = topic.queue.freed < core::mem::replace(&mut freed_before, topic.queue.freed);
                if has_grown && !self.reserve.may_grow(&topic, true) {
                    return Err(Stop::Blocked);
                }
            }
            self.route_record(source)?;
        }
        Ok(BACKLOG)
    }

    fn route_record(&mut self, source: &mut Batch) -> Result<(), Stop> {
        let (mut planned, slot) = self.place_first(source)?;
        let mut topic = self.queues.topic(self.topic);
        let partition = topic.partition(slot);
        planned.tp = partition.tp;
        // Records that are routed again may hold all but the last of the runner's pages.
        if source.tp.is_routed() && !partition.has_batches() {
            planned.target = Target::Urgent;
        }
        let freed = self.reserve.move_record(source, &mut partition.waiting, &planned).ok_or(Stop::Blocked)?;
        self.reserve.note_freed(topic.queue, freed);
        topic.queue.router.picked(planned.record.entry.route, slot, planned.record.len);
        Ok(())
    }

    /// Plans the move of the first record of `source`, and gives the slot that the record goes to.
    fn place_first(&mut self, source: &mut Batch) -> Result<(Move, Slot), Stop> {
        let may_fill_another = self.slots.may_fill_another(self.queues, self.topic);
        let topic = self.queues.topic(self.topic);
        let router = &topic.queue.router;
        let mut planned = Move::first_of(source, topic.queue, Target::Any);
        let route = &mut planned.record.entry.route;
        if source.tp.is_routed() && !matches!(route, Route::Partition(_)) {
            *route = route_again(source, &self.context.config);
        }
        let index = match *route {
            Route::Partition(_) if !router.has_partition(*route) => return Err(Stop::NoSuchPartition),
            Route::Partition(number) | Route::Hash(number) => number.checked_rem(router.count.into()).unwrap_or(0),
            // A new slot costs a Metadata reply, so keyless records keep to the slots that the topic has.
            Route::RoundRobin | Route::Sticky => {
                let usable = |slot: Slot| {
                    let is_usable = |partition: &&Partition| {
                        partition.leader != NO_LEADER
                            && partition.tp.index() < router.count
                            && (may_fill_another || partition.is_busy())
                    };
                    topic.slots.get(usize::from(slot)).filter(is_usable)
                };
                match usable(router.next_keyless(topic.slots.len() as u16, |slot| usable(slot).is_some())) {
                    Some(partition) => partition.tp.index().into(),
                    None => self.context.random.below(router.count.into()),
                }
            }
        };
        Ok((planned, self.acquire(index as u16)?))
    }

    fn acquire(&mut self, index: u16) -> Result<Slot, Stop> {
        self.slots.acquire(self.queues, TopicPartition::new(self.topic, index), self.sequencer).ok_or(Stop::Blocked)
    }
}

fn fail(mut batch: Item<Batch>) -> Item<Batch> {
    batch.state = BatchState::Failed(NO_SUCH_PARTITION);
    batch
}
