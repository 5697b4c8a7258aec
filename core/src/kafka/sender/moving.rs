//! Moving records to new batches: those that came before their topic's metadata, and those of a batch that cannot be
//! sent as it is.

use super::Sender;
use super::rerouting::route_again;
use super::reserve::{Move, Target};
use crate::common::storage::{Item, Queue};
use crate::kafka::accumulator::{Batch, BatchState, Clock, TopicPartition};
use crate::kafka::client::NO_LEADER;
use crate::kafka::partitioner::Route;
use crate::kafka::wire::batch::NO_TIMESTAMP;
use crate::{Cause, ErrorCode};

impl Sender {
    /// Routes as much of a topic's backlog as there are pages for.
    pub(super) fn route_backlog(&mut self, topic: u16) {
        while let queue = self.topics.head_mut(topic)
            && queue.router.count > 0
            && let Some(mut source) = queue.backlog.waiting.pop_front()
        {
            let is_misplaced = matches!(source.state, BatchState::Misplaced);
            if source.tp.is_routed() && (!is_misplaced || source.is_lone()) {
                if is_misplaced {
                    let Some(tp) = self.route_first(&mut source).1 else {
                        source.state = BatchState::Failed(Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
                        self.settle(source);
                        continue;
                    };
                    (source.tp, source.state) = (tp, BatchState::Queued);
                }
                self.topics.partition(source.tp).waiting.push_back(source);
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
            if !self.put_back(TopicPartition::unrouted(topic), source) {
                return;
            }
        }
    }

    /// Whether each topic must leave a reserve for the others.
    #[inline(always)]
    pub(super) fn shares_pool(&self) -> bool {
        self.shared.has_topics() && !self.client.config.drops_oldest()
    }

    /// Whether moves may add pages to `topic`. A topic that may be refused would never give them back, so it gets those
    /// that are left for other topics only to have a first batch sent or, if it `routes`, one to send.
    pub(super) fn may_grow(&mut self, topic: u16, routes: bool) -> bool {
        if !self.shares_pool() {
            return true;
        }
        // A topic that the broker has accepted may still be refused, so it gets one more piece at a time.
        let is_trusted = self.topics.head_mut(topic).is_accepted && (routes || !self.has_batch_out(topic));
        let (_, partitions) = self.topics.row(topic);
        is_trusted
            || self.reserve.is_ample()
            || !partitions.iter().any(|partition| partition.has_sent() || routes && !partition.waiting.is_empty())
    }

    /// Whether a link has a batch of `topic`.
    pub(super) fn has_batch_out(&self, topic: u16) -> bool {
        self.topics.row(topic).1.iter().any(|partition| partition.held_by().is_some())
    }

    /// Takes up to `max_len` bytes and `max_records` of the oldest waiting batch. Bad records among them fail.
    pub(super) fn take_piece(&mut self, tp: TopicPartition, max_len: u32, max_records: u16) -> Option<Item<Batch>> {
        let partition = self.topics.partition(tp);
        let mut target = if partition.has_sent() { Target::Any } else { Target::Urgent };
        let (mut source, mut piece) = (partition.waiting.pop_front()?, Queue::<Batch>::default());
        let needs_keys = partition.needs_keys && source.rejection == ErrorCode::CORRUPT_MESSAGE;
        while source.count > 0 && piece.front().is_none_or(|piece| piece.count < max_records) {
            let mut planned = self.plan_move(&mut source, target);
            if planned.record.is_bad || needs_keys && source.first_key().is_none() {
                let code = source.rejection;
                let Some(()) = self.fail_record(&mut source, code) else { break };
                self.turn.again = true;
                continue;
            }
            planned.batch_limit = planned.batch_limit.min(max_len);
            if source.clock == Clock::Uptime {
                (planned.record.entry.clock, planned.record.entry.time) = (Clock::None, NO_TIMESTAMP);
            }
            let Some(()) = self.move_record(&mut source, Some(&mut piece), &planned) else { break };
            target = Target::Same;
        }
        self.put_back(tp, source);
        piece.pop_front()
    }

    /// The broker has taken the first record of the oldest sent batch, at `offset`. The others are not in the log.
    pub(super) fn take_probe_success(&mut self, tp: TopicPartition, offset: i64, remembered: bool) {
        let Some(mut source) = self.topics.partition(tp).sent.pop_oldest() else { return };
        // Its pages may still be lent to the write.
        let first = if source.chain.is_empty() { None } else { self.take_first(&mut source) };
        self.topics.partition(tp).end_probe(source, first.is_some(), remembered);
        if let Some(mut first) = first {
            first.deliver(offset, remembered);
            self.settle(first);
        }
    }

    /// Plans the move of the first record of `source`. Gives where it goes too, unless it names a partition that is not there.
    fn route_first(&mut self, source: &mut Batch) -> (Move, Option<TopicPartition>) {
        let (topic, mut planned) = (source.tp.topic(), self.plan_move(source, Target::Any));
        let route = &mut planned.record.entry.route;
        if source.tp.is_routed() && !matches!(route, Route::Partition(_)) {
            *route = route_again(source, &self.client.config);
        }
        let has_leader = |partition| self.client.topics.leader(topic, partition) != NO_LEADER;
        let index = self.topics.head_mut(topic).router.pick(*route, has_leader);
        (planned, index.map(|index| TopicPartition::new(topic, index)))
    }

    fn route_record(&mut self, source: &mut Batch) -> Option<()> {
        let (mut planned, Some(tp)) = self.route_first(source) else {
            return self.fail_record(source, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        };
        planned.tp = tp;
        // Records that are routed again may hold all but the last of the runner's pages.
        if source.tp.is_routed() && !self.topics.partition(tp).has_batches() {
            planned.target = Target::Urgent;
        }
        self.move_record(source, None, &planned)?;
        self.topics.queue(tp).router.picked(planned.record.entry.route, tp.index(), planned.record.len);
        Some(())
    }

    /// Fails the first record of `source` alone, if there is a page for it.
    fn fail_record(&mut self, source: &mut Batch, code: ErrorCode) -> Option<()> {
        let mut batch = self.take_first(source)?;
        batch.state = BatchState::Failed(Cause::Broker(code));
        self.settle(batch);
        Some(())
    }

    /// Moves the first record of `source` to a batch that is about to be settled, if there is a page for it.
    fn take_first(&mut self, source: &mut Batch) -> Option<Item<Batch>> {
        let (planned, mut first) = (self.plan_move(source, Target::Urgent), Queue::default());
        self.move_record(source, Some(&mut first), &planned)?;
        first.pop_front()
    }

    /// Moves a record to the end of `queue` or, given none, of its planned partition.
    fn move_record(&mut self, source: &mut Batch, queue: Option<&mut Queue<Batch>>, planned: &Move) -> Option<()> {
        let queue = queue.unwrap_or(&mut self.topics.partition(planned.tp).waiting);
        let freed = self.reserve.move_record(source, queue, planned)?;
        self.note_freed(planned.tp, freed);
        Some(())
    }

    fn plan_move(&mut self, source: &mut Batch, target: Target) -> Move {
        let (tp, batch_limit) = (source.tp, self.topics.queue(source.tp).router.batch_limit);
        Move { record: source.leaving(), tp, target, batch_limit }
    }

    /// Puts a batch back at the front of `tp`, or frees it if it is empty. Gives whether it was.
    #[inline(always)]
    fn put_back(&mut self, tp: TopicPartition, source: Item<Batch>) -> bool {
        let is_empty = source.count == 0;
        if is_empty {
            self.recycle(source);
        } else {
            self.topics.partition(tp).waiting.push_front(source);
        }
        is_empty
    }
}
