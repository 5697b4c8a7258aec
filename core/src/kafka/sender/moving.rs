//! Moving records to new batches: those that came before their topic's metadata, and those of a batch that cannot be
//! sent as it is.

use super::Engine;
use super::rerouting::route_again;
use super::reserve::{Move, Target};
use crate::common::storage::{Item, Queue};
use crate::kafka::accumulator::{Batch, Clock, LaneId, Progress};
use crate::kafka::client::NO_LEADER;
use crate::kafka::partitioner::Route;
use crate::kafka::wire::batch::NO_TIMESTAMP;
use crate::{Cause, ErrorCode};

impl Engine {
    /// Routes as much of a topic's backlog as there are pages for.
    pub(super) fn route_backlog(&mut self, topic: u16) {
        while let queue = self.topics.head_mut(topic)
            && queue.router.count > 0
            && let Some(mut source) = queue.backlog.waiting.pop_front()
        {
            let is_misplaced = matches!(source.progress, Progress::Misplaced);
            if source.lane.is_routed() && (!is_misplaced || source.is_lone()) {
                if is_misplaced {
                    let Some(lane) = self.route_first(&mut source).1 else {
                        source.progress = Progress::Failed(Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
                        self.settle(source);
                        continue;
                    };
                    (source.lane, source.progress) = (lane, Progress::Queued);
                }
                self.topics.lane(source.lane).waiting.push_back(source);
                continue;
            }
            let mut checked_at = i32::MAX;
            while source.count > 0 {
                let freed = if self.shared.has_topics() { self.topics.head_mut(topic).freed } else { 0 };
                let has_grown = freed < core::mem::replace(&mut checked_at, freed);
                if has_grown && !self.may_grow(topic, true) || self.route_record(&mut source).is_none() {
                    break;
                }
            }
            if !self.put_back(LaneId::unrouted(topic), source) {
                return;
            }
        }
    }

    /// Whether each topic must leave a reserve for the others.
    #[inline(always)]
    pub(super) fn shares_pool(&self) -> bool {
        self.shared.has_topics() && !self.cluster.config.drops_oldest()
    }

    /// Whether moves may add pages to `topic`. A topic that may be refused would never give them back, so it gets those
    /// that are left for other topics only to have a first batch sent or, if it `routes`, one to send.
    pub(super) fn may_grow(&mut self, topic: u16, routes: bool) -> bool {
        if !self.shares_pool() {
            return true;
        }
        let (queue, partitions) = self.topics.row(topic);
        queue.is_accepted
            || self.reserve.is_ample()
            || !partitions.iter().any(|partition| partition.has_sent() || routes && !partition.waiting.is_empty())
    }

    /// Takes up to `max_len` bytes and `max_records` of the oldest waiting batch. Bad records among them fail.
    pub(super) fn take_piece(&mut self, lane: LaneId, max_len: u32, max_records: u16) -> Option<Item<Batch>> {
        let partition = self.topics.lane(lane);
        let mut target = if partition.has_sent() { Target::Any } else { Target::Urgent };
        let (mut source, mut piece) = (partition.waiting.pop_front()?, Queue::<Batch>::default());
        let needs_keys = partition.needs_keys && source.rejection == ErrorCode::CORRUPT_MESSAGE;
        while source.count > 0 && piece.front().is_none_or(|piece| piece.count < max_records) {
            let mut planned = self.plan_move(&mut source, target);
            if planned.record.is_bad || needs_keys && source.first_key().is_none() {
                let code = source.rejection;
                let Some(()) = self.fail_record(&mut source, code) else { break };
                self.findings.again = true;
                continue;
            }
            planned.batch_limit = planned.batch_limit.min(max_len);
            if source.clock == Clock::Uptime {
                (planned.record.entry.clock, planned.record.entry.time) = (Clock::None, NO_TIMESTAMP);
            }
            let Some(()) = self.move_record(&mut source, Some(&mut piece), &planned) else { break };
            target = Target::Same;
        }
        self.put_back(lane, source);
        piece.pop_front()
    }

    /// The broker has taken the first record of the oldest sent batch, at `offset`. The others are not in the log.
    pub(super) fn take_probe_success(&mut self, lane: LaneId, offset: i64, remembered: bool) {
        let Some(mut source) = self.topics.lane(lane).take_probed() else { return };
        // Its pages may still be lent to the write.
        let first = if source.chain.is_empty() { None } else { self.take_first(&mut source) };
        self.topics.lane(lane).end_probe(source, first.is_some(), remembered);
        if let Some(mut first) = first {
            first.deliver(offset, remembered);
            self.settle(first);
        }
    }

    /// Plans the move of the first record of `source`. Gives its lane too, unless it names a partition that is not there.
    fn route_first(&mut self, source: &mut Batch) -> (Move, Option<LaneId>) {
        let (topic, mut planned) = (source.lane.topic(), self.plan_move(source, Target::Any));
        let route = &mut planned.record.entry.route;
        if source.lane.is_routed() && !matches!(route, Route::Partition(_)) {
            *route = route_again(source, &self.cluster.config);
        }
        let has_leader = |partition| self.cluster.topics.leader(topic, partition) != NO_LEADER;
        let index = self.topics.head_mut(topic).router.pick(*route, has_leader);
        (planned, index.map(|index| LaneId::new(topic, index)))
    }

    fn route_record(&mut self, source: &mut Batch) -> Option<()> {
        let (mut planned, Some(lane)) = self.route_first(source) else {
            return self.fail_record(source, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        };
        planned.lane = lane;
        // Records that are routed again may hold all but the last of the runner's pages.
        if source.lane.is_routed() && !self.topics.lane(lane).has_batches() {
            planned.target = Target::Urgent;
        }
        self.move_record(source, None, &planned)?;
        self.topics.queue(lane).router.picked(planned.record.entry.route, lane.index(), planned.record.len);
        Some(())
    }

    /// Fails the first record of `source` alone, if there is a page for it.
    fn fail_record(&mut self, source: &mut Batch, code: ErrorCode) -> Option<()> {
        let mut batch = self.take_first(source)?;
        batch.progress = Progress::Failed(Cause::Broker(code));
        self.settle(batch);
        Some(())
    }

    /// Moves the first record of `source` to a batch that is about to be settled, if there is a page for it.
    fn take_first(&mut self, source: &mut Batch) -> Option<Item<Batch>> {
        let (planned, mut first) = (self.plan_move(source, Target::Urgent), Queue::default());
        self.move_record(source, Some(&mut first), &planned)?;
        first.pop_front()
    }

    /// Moves a record to the end of `queue` or, given none, of its planned lane.
    fn move_record(&mut self, source: &mut Batch, queue: Option<&mut Queue<Batch>>, planned: &Move) -> Option<()> {
        let queue = queue.unwrap_or(&mut self.topics.lane(planned.lane).waiting);
        let freed = self.reserve.move_record(source, queue, planned)?;
        self.note_freed(planned.lane, freed);
        Some(())
    }

    fn plan_move(&mut self, source: &mut Batch, target: Target) -> Move {
        let (lane, batch_limit) = (source.lane, self.topics.queue(source.lane).router.batch_limit);
        Move { record: source.leaving(), lane, target, batch_limit }
    }

    /// Puts a batch back at the front of `lane`, or frees it if it is empty. Gives whether it was.
    #[inline(always)]
    fn put_back(&mut self, lane: LaneId, source: Item<Batch>) -> bool {
        let is_empty = source.count == 0;
        if is_empty {
            self.recycle(source);
        } else {
            self.topics.lane(lane).waiting.push_front(source);
        }
        is_empty
    }
}
