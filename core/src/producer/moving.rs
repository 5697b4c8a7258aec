//! Moving records to new batches: those that came before their topic's metadata, and those of a batch that cannot be
//! sent as it is.
//!
//! Moves draw on a small reserve of pages, so they go on in a full pool. The last spare page goes only to a lone record
//! that is about to be failed, or sent with no other ahead of it. That record never needs splitting and waits for no
//! other, so the page comes back.

use super::Engine;
use crate::accumulator::{Batch, Clock, LaneId, Leaving, Progress};
use crate::cluster::NO_LEADER;
use crate::ledger::Access;
use crate::storage::{Item, Queue};
use crate::time::Span;
use crate::wire::batch::NO_TIMESTAMP;
use crate::{Cause, ErrorCode};

/// Pages that are borrowed from the senders in one stretch under the lock.
const REFILL: u32 = 8;

/// Where a moved record may go.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Target {
    /// The newest batch, or a new one.
    Any,
    /// The newest batch only.
    Same,
    /// A new batch that goes out at once with none ahead of it, and so may have the last spare page.
    Urgent,
}

impl Engine {
    /// Routes as much of a topic's backlog as there are pages for.
    pub(super) fn route_backlog(&mut self, topic: u16) {
        if self.queue(topic).router.count == 0 {
            return;
        }
        while let Some(mut source) = self.queue(topic).backlog.pop_front() {
            if source.lane.partition().is_some() {
                self.partition(source.lane).waiting.push_back(source);
                continue;
            }
            while source.count() > 0 {
                if !self.route_record(&mut source) {
                    return self.queue(topic).backlog.push_front(source);
                }
            }
            self.recycle(source);
        }
    }

    /// Takes the next batch to send. If the oldest waiting one will not do as it is, this is a piece of it.
    pub(super) fn take_fresh(&mut self, lane: LaneId) -> Option<Item<Batch>> {
        let mut source = self.partition(lane).waiting.pop_front()?;
        if !self.must_move(&mut source) {
            source.unstamp();
            return Some(source);
        }
        let mut piece = Queue::default();
        let mut into = if self.partition(lane).has_sent() { Target::Any } else { Target::Urgent };
        while source.count() > 0 {
            let mut record = source.leaving();
            if record.entry.clock == Clock::Uptime {
                (record.entry.clock, record.entry.time) = (Clock::None, NO_TIMESTAMP);
            }
            if !self.move_record(&mut source, &record, lane, &mut piece, into) {
                break;
            }
            into = Target::Same;
        }
        match source.count() {
            0 => self.recycle(source),
            _ => self.partition(lane).waiting.push_front(source),
        }
        piece.pop_front()
    }

    /// Whether [`Self::take_fresh`] has the page that it may need.
    pub(super) fn can_take_fresh(&mut self, lane: LaneId) -> bool {
        let keep = u32::from(self.partition(lane).has_sent());
        if self.spare.free_pages() > keep {
            return true;
        }
        let Some(mut oldest) = self.partition(lane).waiting.pop_front() else { return true };
        let needs_page = self.must_move(&mut oldest);
        self.partition(lane).waiting.push_front(oldest);
        !needs_page || self.refill() && self.spare.free_pages() > keep
    }

    fn must_move(&mut self, batch: &mut Batch) -> bool {
        batch.stamp(self.wall_offset);
        batch.needs_rewriting() || batch.len > self.queue(batch.lane.topic).router.batch_limit && batch.count() > 1
    }

    fn route_record(&mut self, source: &mut Batch) -> bool {
        let (topic, record) = (source.lane.topic, source.leaving());
        let has_leader = |partition| self.cluster.topics.leader(topic, partition) != NO_LEADER;
        let Ok(partition) = self.topics.row(topic).0.router.pick(record.entry.route, has_leader) else {
            let mut doomed = Queue::default();
            self.move_record(source, &record, source.lane, &mut doomed, Target::Urgent);
            let Some(mut batch) = doomed.pop_front() else { return false };
            batch.progress = Progress::Failed(Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
            self.settle(batch);
            return true;
        };
        let (lane, len_before) = (LaneId::new(topic, partition), source.len);
        let mut waiting = core::mem::take(&mut self.partition(lane).waiting);
        let moved = self.move_record(source, &record, lane, &mut waiting, Target::Any);
        self.partition(lane).waiting = waiting;
        if moved {
            self.queue(topic).router.picked(record.entry.route, partition, len_before - source.len);
        }
        moved
    }

    /// Moves the first record of `source` to the end of `queue`, if there are pages for it.
    fn move_record(
        &mut self,
        source: &mut Batch,
        record: &Leaving,
        lane: LaneId,
        queue: &mut Queue<Batch>,
        into: Target,
    ) -> bool {
        let (limit, expires) = (self.queue(lane.topic).router.batch_limit, self.cluster.config.expiry != Span::FOREVER);
        // A record must not take on the age of an older batch if that would make it expire early.
        let newest = queue.back_mut().filter(|newest| !expires || newest.mark == source.mark);
        let place = record.entry.place(lane, newest, limit);
        if !place.joins && into == Target::Same {
            return false;
        }
        let keep = u32::from(into != Target::Urgent);
        while source.spare_after(record, &place, &self.spare).is_none_or(|spare| spare < keep) {
            if !self.refill() {
                return false;
            }
        }
        if !place.joins {
            let Some(mut batch) = self.shared.lock(|state| state.accumulator.supply.take_blank()) else { return false };
            *batch = Batch::new(lane, &record.entry, source.mark);
            queue.push_back(batch);
        }
        let Some(target) = queue.back_mut() else { return false };
        let (from, to) = source.move_record(record, &place.prefix, target, &mut self.spare);
        if !source.tracked.is_empty() {
            self.shared.ledger(|ledger| ledger.receipts.follow(&mut source.tracked, from, &mut target.tracked, to));
        }
        true
    }

    /// Borrows pages from the senders. If they have none, notes that a move is waiting for some.
    fn refill(&mut self) -> bool {
        let before = self.spare.free_pages();
        self.shared.lock(|state| {
            state.accumulator.supply.pool.give(REFILL, &mut self.spare);
        });
        let refilled = self.spare.free_pages() > before;
        if !refilled {
            self.findings.short_with = Some(self.findings.short_with.map_or(before, |earlier| earlier.min(before)));
        }
        refilled
    }
}
