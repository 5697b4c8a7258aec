//! The runner's own pages, and moving records with them.
//!
//! Moves draw on this small reserve, so they go on in a full pool. The last spare page goes only to a lone record that
//! is about to be failed, or sent with no other ahead of it. That record never needs splitting and waits for no other,
//! so the page comes back.

use crate::common::admission::Supply;
use crate::common::ledger::Access;
use crate::common::linked;
use crate::common::pool::Pool;
use crate::common::storage::{Queue, Ref};
use crate::kafka::accumulator::{Accumulator, Batch, Leaving, TopicPartition};
use crate::kafka::shared::Shared;

/// Pages that are borrowed from the senders in one stretch under the lock.
const REFILL: u32 = 8;

/// Where a moved record may go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    /// The newest batch, or a new one.
    Any,
    /// The newest batch only.
    Same,
    /// A new batch that goes out at once with none ahead of it, and so may have the last spare page.
    Urgent,
}

/// One record's move.
pub(super) struct Move {
    pub record: Leaving,
    pub tp: TopicPartition,
    pub target: Target,
    pub batch_limit: u32,
}

pub(super) struct Reserve {
    shared: Ref<Shared>,
    /// The reserve, and pages on their way back to the senders.
    pub pages: Pool,
    /// Batches on their way back. They go no later than any page, so that every free page has one.
    #[cfg(heap)]
    pub blanks: crate::common::storage::Stack<Batch>,
    size: u32,
    /// The fewest pages with which a move has run short in this turn.
    short_with: u32,
}

impl Reserve {
    pub fn new(shared: Ref<Shared>, pages: Pool) -> Self {
        Self {
            shared,
            size: pages.free_pages(),
            pages,
            #[cfg(heap)]
            blanks: Default::default(),
            short_with: u32::MAX,
        }
    }

    pub fn surplus(&self) -> u32 {
        self.pages.free_pages().saturating_sub(self.size)
    }

    /// Whether a move has run short since this was last asked, and pages have come free since.
    pub fn has_recovered(&mut self) -> bool {
        self.pages.free_pages() > core::mem::replace(&mut self.short_with, u32::MAX)
    }

    /// Gives the surplus back to the senders.
    pub fn give_back(&mut self) {
        while let surplus @ 1.. = self.surplus() {
            let count = surplus.min(self.shared.limits.tuning.pages_at_once());
            self.with_supply(|supply, pages| supply.take_back(pages, count));
        }
    }

    /// Whether a move can take a page and still leave other topics most of their reserve.
    ///
    /// This also makes up for pages that moves have used, so that senders count them against the topic that holds them.
    pub fn is_ample(&mut self) -> bool {
        let lacking = self.size.saturating_sub(self.pages.free_pages());
        let size = self.size;
        self.with_supply(|supply, pages| {
            supply.pool.give(lacking.min(REFILL), pages);
            supply.pool.free_pages() + pages.free_pages() > size + supply.reserves.beyond_moves()
        })
    }

    /// Whether there are so many `pages`, with those that the senders can spare.
    pub fn has(&mut self, pages: u32) -> bool {
        while self.pages.free_pages() < pages {
            let before = self.pages.free_pages();
            self.with_supply(|supply, pages| supply.pool.give(REFILL, pages));
            if self.pages.free_pages() == before {
                self.short_with = self.short_with.min(before);
                return false;
            }
        }
        true
    }

    /// Moves the first record of `source` to the end of `queue`, if there are pages for it. Gives how many that has
    /// freed, less those that it took.
    pub fn move_record(&mut self, source: &mut Batch, queue: &mut Queue<Batch>, planned: &Move) -> Option<i32> {
        let &Move { ref record, tp, target, batch_limit } = planned;
        // A record must not take on the age of an older batch if that would make it expire early.
        let newest =
            queue.back_mut().filter(|newest| !self.shared.config.expires() || newest.mark.opened == source.mark.opened);
        let place = record.entry.place(tp, newest, batch_limit);
        let keep = u32::from(target != Target::Urgent);
        if !place.joins && target == Target::Same || !self.has(source.pages_to_move(record, &place, keep, &self.pages))
        {
            return None;
        }
        if !place.joins {
            queue.push_back(self.with_accumulator(|it, _| it.blanks.open_batch(tp, &record.entry, source.mark))?);
        }
        let (batch, before) = (queue.back_mut()?, self.pages.free_pages());
        source.move_record(record, &place.prefix, batch, &mut self.pages);
        if linked::RECEIPTS.is_linked() && !source.tracked.is_empty() {
            let (from, to) = (source.first - 1, batch.count - 1);
            self.shared.ledger(|ledger| ledger.receipts.follow(&mut source.tracked, from, &mut batch.tracked, to));
        }
        Some(self.pages.free_pages().wrapping_sub(before) as i32)
    }

    /// Runs `work` under the lock, on the senders' supply and the reserve's pages.
    #[inline(always)]
    fn with_supply<R>(&mut self, work: impl FnOnce(&mut Supply, &mut Pool) -> R) -> R {
        self.with_accumulator(|accumulator, pages| work(&mut accumulator.supply, pages))
    }

    #[inline(always)]
    fn with_accumulator<R>(&mut self, work: impl FnOnce(&mut Accumulator, &mut Pool) -> R) -> R {
        self.shared.lock(|state| {
            #[cfg(heap)]
            while let Some(blank) = self.blanks.pop() {
                state.accumulator.blanks.0.push(blank);
            }
            work(&mut state.accumulator, &mut self.pages)
        })
    }
}
