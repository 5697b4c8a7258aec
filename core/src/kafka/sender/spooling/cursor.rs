//! Where the reader is in the spool.

use super::former::FormerEntries;
use crate::common::spool::{Journal, Ordinal};
use crate::common::storage::Item;
use crate::kafka::accumulator::{Batch, BatchState, TopicPartition};
use crate::kafka::sender::partition::Partition;
use crate::kafka::sender::pipeline::Pipeline;
use crate::kafka::sender::queues::Queues;
use crate::kafka::sender::topic::TopicQueue;
use crate::kafka::shared::Shared;

#[derive(Default)]
pub(super) struct Cursor {
    /// The next record to look at.
    pub scan: Ordinal,
    /// Where that record begins among the records of its run, or zero if that is not known.
    pub offset: u32,
    /// The furthest that `scan` has been.
    pub frontier: Ordinal,
    /// Records before this may be at the broker under a numbering that is lost, so they are flagged.
    pub repeats_until: Ordinal,
    /// Records before this are dropped, to make room in a full spool.
    pub drops_until: Ordinal,
    /// A partition that has the pool to itself, to rebuild its batches in doubt.
    pub rebuilds_alone: Option<TopicPartition>,
    /// Some partition has batches, so the state will shrink once those are settled.
    pub has_batches: bool,
    /// The most bytes that a state would take now.
    pub state_len: u32,
    pub former: FormerEntries,
}

impl Cursor {
    /// Moves on to the start of the run that begins at `ordinal`.
    pub fn skip_to(&mut self, ordinal: Ordinal) {
        self.scan = ordinal;
        self.offset = 0;
        self.frontier = self.frontier.max(ordinal);
    }

    /// Goes back to `ordinal`, for a lane that was passed over.
    pub fn rewind(&mut self, ordinal: Ordinal, journal: &mut Journal, shared: &Shared) {
        if ordinal < self.scan {
            self.skip_to(ordinal);
            journal.receipts.rewind(shared);
        }
    }

    /// Has every record that has been read before flagged, if it is read again.
    #[inline(never)]
    pub fn flag_repeats(&mut self) {
        self.repeats_until = self.repeats_until.max(self.frontier);
    }

    /// `partition` cannot count on finding the records that the state promised, because some are gone or do not fit.
    #[inline]
    pub fn stop_rebuilding(&mut self, partition: &mut Partition) {
        if partition.lane.skip > 0 || partition.lane.rebuilding().is_some() {
            partition.stop_rebuilding();
            self.flag_repeats();
        }
    }

    /// The pool is full of batches that are half rebuilt. So one partition gets it alone. If even that is not enough,
    /// the pool has been made smaller, and the partition gives up its numbering.
    pub fn unblock(&mut self, queues: &mut Queues) {
        let Some(partition) = queues.grid.cells_mut().iter_mut().find(|it| it.has_batches()) else { return };
        if self.rebuilds_alone.replace(partition.tp) == Some(partition.tp) {
            self.stop_rebuilding(partition);
        }
    }

    /// Frees a batch that has no outcome. Its records stay in the spool, and may be read again.
    pub fn unload(
        &mut self,
        mut batch: Item<Batch>,
        queue: &mut TopicQueue,
        journal: &mut Journal,
        pipeline: &mut Pipeline,
    ) {
        if batch.may_be_written() || batch.may_repeat {
            self.flag_repeats();
        }
        journal.receipts.put_back(&*pipeline.intake.shared, &mut batch.tracked);
        batch.finish();
        batch.state = BatchState::Routed;
        pipeline.reserve.recycle(batch, queue);
    }
}
