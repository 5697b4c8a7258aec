//! Moving records to new batches: those that came before their topic's metadata, and those of a batch that cannot be
//! sent as it is.

use super::Engine;
use super::reserve::{Move, Target};
use crate::accumulator::{Batch, Clock, LaneId, Progress};
use crate::cluster::NO_LEADER;
use crate::storage::{Item, Queue};
use crate::wire::batch::NO_TIMESTAMP;
use crate::{Cause, ErrorCode};

impl Engine {
    /// Routes as much of a topic's backlog as there are pages for.
    pub(super) fn route_backlog(&mut self, topic: u16) {
        while let queue = self.topics.head_mut(topic)
            && queue.router.count > 0
            && let Some(mut source) = queue.backlog.waiting.pop_front()
        {
            if source.lane.is_routed() {
                self.topics.lane(source.lane).waiting.push_back(source);
                continue;
            }
            while source.count > 0 && self.route_record(&mut source).is_some() {}
            if !self.put_back(source) {
                return;
            }
        }
    }

    /// Takes as many records of the oldest waiting batch as can be sent together.
    pub(super) fn take_piece(&mut self, lane: LaneId) -> Option<Item<Batch>> {
        let partition = self.topics.lane(lane);
        let mut target = if partition.has_sent() { Target::Any } else { Target::Urgent };
        let (mut source, mut piece) = (partition.waiting.pop_front()?, Queue::default());
        while source.count > 0 {
            let mut planned = self.plan_move(&mut source, target);
            if source.clock == Clock::Uptime {
                (planned.record.entry.clock, planned.record.entry.time) = (Clock::None, NO_TIMESTAMP);
            }
            let Some(()) = self.reserve.move_record(&mut source, &mut piece, &planned) else { break };
            target = Target::Same;
        }
        self.put_back(source);
        piece.pop_front()
    }

    #[inline(never)]
    fn route_record(&mut self, source: &mut Batch) -> Option<()> {
        let (topic, mut planned) = (source.lane.topic(), self.plan_move(source, Target::Urgent));
        let has_leader = |partition| self.cluster.topics.leader(topic, partition) != NO_LEADER;
        let Some(index) = self.topics.head_mut(topic).router.pick(planned.record.entry.route, has_leader) else {
            let mut doomed = Queue::default();
            self.reserve.move_record(source, &mut doomed, &planned);
            let mut batch = doomed.pop_front()?;
            batch.progress = Progress::Failed(Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
            self.settle(batch);
            return Some(());
        };
        (planned.lane, planned.target) = (LaneId::new(topic, index), Target::Any);
        self.reserve.move_record(source, &mut self.topics.lane(planned.lane).waiting, &planned)?;
        self.topics.head_mut(topic).router.picked(planned.record.entry.route, index, planned.record.len);
        Some(())
    }

    fn plan_move(&mut self, source: &mut Batch, target: Target) -> Move {
        let (lane, tracking) = (source.lane, self.duties.tracking);
        Move {
            record: source.leaving(),
            lane,
            target,
            batch_limit: self.topics.queue(lane).router.batch_limit,
            tracking,
        }
    }

    /// Puts a batch back at the front of its lane, or frees it if it is empty. Gives whether it was.
    #[inline(always)]
    fn put_back(&mut self, source: Item<Batch>) -> bool {
        let is_empty = source.count == 0;
        if is_empty {
            self.recycle(source);
        } else {
            self.topics.lane(source.lane).waiting.push_front(source);
        }
        is_empty
    }
}
