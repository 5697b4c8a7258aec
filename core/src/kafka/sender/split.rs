//! Splitting a piece off a batch that cannot be sent as it is.
//!
//! A batch is split if it is too large for the topic or the link, holds bad records, or has times that cannot be sent.

use super::reserve::{Move, Reserve, Target};
use super::topic::{Slot, TopicView};
use crate::common::storage::{Item, Queue};
use crate::kafka::accumulator::{Batch, BatchState, Clock};
use crate::kafka::wire::batch::NO_TIMESTAMP;
use crate::{Cause, ErrorCode};

/// A split of a partition's oldest waiting batch that is under way.
pub(super) struct Split {
    source: Item<Batch>,
    /// The piece, once it has a record.
    piece: Queue<Batch>,
    target: Target,
    /// The source was rejected for a record with no key.
    needs_keys: bool,
    max_records: u16,
    max_len: u32,
}

impl Split {
    /// Starts to split off a piece of at most `max_len` bytes.
    pub fn begin(topic: &mut TopicView<'_>, slot: Slot, max_len: u32) -> Option<Self> {
        let is_refused = topic.queue.refusals.is_refused();
        let partition = topic.partition(slot);
        let source = partition.waiting.pop_front()?;
        Some(Self {
            needs_keys: partition.needs_keys && source.rejection == ErrorCode::CORRUPT_MESSAGE,
            source,
            piece: Queue::default(),
            target: if partition.has_sent() { Target::Any } else { Target::Urgent },
            // Only one record is spent on each try at a topic that is refused.
            max_records: if is_refused { 1 } else { partition.max_records },
            max_len,
        })
    }

    /// Moves records to the piece until the piece is full or the pages run out. If it meets a bad record, it stops
    /// there, and gives that record as a failed batch.
    pub fn run(&mut self, topic: &mut TopicView<'_>, reserve: &mut Reserve) -> Option<Item<Batch>> {
        let source = &mut *self.source;
        while source.count > 0 && self.piece.front().is_none_or(|piece| piece.count < self.max_records) {
            let mut planned = Move::first_of(source, topic.queue, self.target);
            if planned.record.is_bad || self.needs_keys && source.first_key().is_none() {
                let mut bad = reserve.take_first(source, topic.queue)?;
                bad.state = BatchState::Failed(Cause::Broker(source.rejection));
                return Some(bad);
            }
            planned.batch_limit = planned.batch_limit.min(self.max_len);
            if source.clock == Clock::Uptime {
                planned.record.entry.clock = Clock::None;
                planned.record.entry.time = NO_TIMESTAMP;
            }
            let freed = reserve.move_record(source, &mut self.piece, &planned)?;
            reserve.note_freed(topic.queue, freed);
            self.target = Target::Same;
        }
        None
    }

    /// Leaves the piece at the front of the partition, ahead of what is left. Gives `None` if there is no piece.
    pub fn end(mut self, topic: &mut TopicView<'_>, slot: Slot, reserve: &mut Reserve) -> Option<()> {
        reserve.put_back(self.source, topic, slot);
        topic.partition(slot).waiting.push_front(self.piece.pop_front()?);
        Some(())
    }
}
