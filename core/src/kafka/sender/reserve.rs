//! The runner's own pages, and moving records with them.
//!
//! Moves draw on this small reserve, so they go on in a full pool. The last spare page goes only to a lone record that
//! is about to be failed, or sent with no other ahead of it. That record never needs splitting and waits for no other,
//! so the page comes back.

use core::mem;

use super::queues::Queues;
use super::topic::{Slot, TopicQueue, TopicView};
use crate::Cause;
use crate::common::admission::{Reserves, Supply};
use crate::common::gated::Gated;
use crate::common::ledger::Access;
use crate::common::pool::{Bytes, Pool};
use crate::common::spool::SpoolField;
use crate::common::storage::{Item, Queue, Ref, Stack};
use crate::common::time::Span;
use crate::common::{heap, linked};
use crate::kafka::accumulator::{Accumulator, Batch, BatchState, Blanks, Entry, Leaving, Mark, TopicPartition};
use crate::kafka::shared::Shared;

/// Pages that are borrowed from the callers in one stretch under the lock.
const REFILL: u32 = 8;
/// Pages that a spool's reader leaves free, so that a batch can always be split.
const KEPT_FOR_SPLITS: u32 = 2;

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

impl Move {
    /// A move of the first record of `source` to another batch of the same partition.
    pub fn first_of(source: &mut Batch, queue: &TopicQueue, target: Target) -> Self {
        Self { record: source.leaving(), tp: source.tp, target, batch_limit: queue.router.batch_limit }
    }
}

/// A copy of one record of the spool.
pub(super) struct RecordCopy<'a> {
    pub entry: Entry,
    pub body: Bytes<'a>,
    pub mark: Mark,
    pub tp: TopicPartition,
    pub batch_limit: u32,
    /// How much younger than a batch the record may be, and still join it.
    pub max_age_gap: Span,
    /// The record's batch will not be split, so it need leave no pages for that.
    pub may_use_last_pages: bool,
}

impl RecordCopy<'_> {
    /// Whether the record can join `batch`.
    pub fn joins(&self, batch: &mut Batch) -> bool {
        self.entry.place(self.tp, Some(batch), self.batch_limit).joins
    }
}

pub(super) struct Reserve {
    shared: Ref<Shared>,
    /// The reserve, and pages on their way back to the callers.
    pages: Pool,
    /// Unused batches on their way back to the callers. A caller needs a batch for each free page, so these go first.
    /// Only a host lets them add up here.
    blanks: Gated<Stack<Batch>, { heap::IS_PRESENT as usize }>,
    size: u32,
    /// The pages for all batches that a spool's reader makes. While the reserve has those, it takes none from the callers.
    for_spool: SpoolField<u32>,
    /// The fewest pages with which a move has run short in this turn.
    short_with: u32,
}

impl Reserve {
    pub fn new(shared: Ref<Shared>, pages: Pool) -> Self {
        let (size, blanks, for_spool) = (pages.free_pages(), Default::default(), Default::default());
        Self { shared, size, pages, blanks, for_spool, short_with: u32::MAX }
    }

    /// Adds the `pages` that a spool's reader fills.
    pub fn add_for_spool(&mut self, mut pages: Pool) {
        self.size += pages.free_pages();
        *self.for_spool = pages.free_pages();
        pages.give(u32::MAX, &mut self.pages);
    }

    /// Gives the callers the pages that were added for a spool, and the spool's `own`.
    pub fn end_spool(&mut self, mut own: Pool) {
        let count = mem::take(&mut *self.for_spool);
        self.size -= count;
        self.pages.give(count, &mut own);
        while own.free_pages() > 0 {
            let mut some = Pool::empty(own.page_size());
            own.give(self.shared.limits.tuning.pages_at_once(), &mut some);
            self.with_supply(|supply, _| supply.end_set_aside(some));
        }
    }

    /// Pages that a spool may keep for a while. The reader has its share without them, and one more.
    pub fn lend_pages(&mut self) -> Pool {
        let mut lent = Pool::empty(self.pages.page_size());
        self.pages.give(self.size - *self.for_spool - 1, &mut lent);
        lent
    }

    /// Where lent pages come back to.
    pub fn pages(&mut self) -> &mut Pool {
        &mut self.pages
    }

    #[inline(always)]
    fn is_spooled(&self) -> bool {
        self.for_spool.if_linked().is_some_and(|&pages| pages > 0)
    }

    /// Halves the pages of the whole pool, and frees what the batches that wait then leave unused.
    #[cold]
    pub fn halve_pages(&mut self, queues: &mut Queues) {
        let count = self.size + self.with_supply(|supply, _| supply.capacity());
        // There have been batches from the start for pages of the size that was asked for.
        let blanks = Blanks::allocate(if self.pages.page_size() > self.shared.limits.page.get() { 0 } else { count });
        self.with_accumulator(|accumulator, pages| {
            accumulator.blanks.add(blanks);
            pages.swap_spare_nodes(&mut accumulator.supply.pool);
            accumulator.halve_pages();
            pages.swap_spare_nodes(&mut accumulator.supply.pool);
        });
        self.pages.halve();
        self.size *= 2;
        self.shared.limits.page.lower_to(self.pages.page_size());
        for id in queues.grid.rows() {
            let TopicView { queue, slots } = queues.topic(id);
            let batches = slots.iter_mut().chain([&mut queue.backlog]).flat_map(|it| it.waiting.items_mut());
            let freed: u32 = batches.map(|batch| batch.trim(&mut self.pages)).sum();
            queue.freed *= 2;
            self.note_freed(queue, freed as i32);
        }
    }

    pub fn surplus(&self) -> u32 {
        self.pages.free_pages().saturating_sub(self.size)
    }

    /// Whether a move has run short since this was last asked, and pages have come free since.
    pub fn has_recovered(&mut self) -> bool {
        self.pages.free_pages() > mem::replace(&mut self.short_with, u32::MAX)
    }

    /// Gives the surplus back to the callers, and gives whether there was any.
    pub fn give_back(&mut self) -> bool {
        let has_surplus = self.surplus() > 0;
        while let surplus @ 1.. = self.surplus() {
            let count = surplus.min(self.shared.limits.tuning.pages_at_once());
            self.with_supply(|supply, pages| supply.take_back(pages, count));
        }
        has_surplus
    }

    /// Whether each topic must leave pages for the others.
    #[inline(always)]
    pub fn is_shared_by_topics(&self) -> bool {
        self.shared.has_topics() && !self.shared.config.drops_oldest() && !self.is_spooled()
    }

    /// Whether moves may add pages to `topic`. A topic that the cluster refuses never gives them back. So pages that are
    /// kept for other topics go only to a topic that has no batch to try. If it `routes`, a waiting batch counts as one.
    pub fn may_grow(&mut self, topic: &TopicView<'_>, routes: bool) -> bool {
        // A topic that the broker has accepted may still be refused, so it gets one more piece at a time.
        let is_trusted = topic.queue.refusals.is_accepted() && (routes || !topic.has_batch_out());
        let may_grow = self.leaves(if is_trusted { Reserves::least } else { Reserves::beyond_moves })
            || !topic.slots.iter().any(|partition| partition.has_sent() || routes && !partition.waiting.is_empty());
        if !may_grow {
            self.note_short();
        }
        may_grow
    }

    /// Whether a move can take a page and still leave other topics most of their reserve.
    pub fn is_ample(&mut self) -> bool {
        self.leaves(Reserves::beyond_moves)
    }

    /// Whether a move can take a page and still leave the `kept` ones free.
    ///
    /// This also makes up for pages that moves have used, so that callers count them against the topic that holds them.
    fn leaves(&mut self, kept: fn(&Reserves) -> u32) -> bool {
        let lacking = self.size.saturating_sub(self.pages.free_pages());
        let size = self.size;
        self.with_supply(|supply, pages| {
            supply.pool.give(lacking.min(REFILL), pages);
            supply.pool.free_pages() + pages.free_pages() > size + kept(&supply.reserves)
        })
    }

    /// Whether there are so many `pages`, with those that the callers can spare.
    pub fn has(&mut self, pages: u32) -> bool {
        while self.pages.free_pages() < pages {
            let before = self.pages.free_pages();
            if !self.is_spooled() {
                self.with_supply(|supply, pages| supply.pool.give(REFILL, pages));
            }
            if self.pages.free_pages() == before {
                self.note_short();
                return false;
            }
        }
        true
    }

    /// A move lacks pages, so it has first call on those that come free in this turn.
    #[inline(always)]
    fn note_short(&mut self) {
        self.short_with = self.short_with.min(self.pages.free_pages());
    }

    /// Moves the first record of `source` to the end of `queue`, if there are pages for it. Gives how many that has
    /// freed, less those that it took.
    pub fn move_record(&mut self, source: &mut Batch, queue: &mut Queue<Batch>, planned: &Move) -> Option<i32> {
        let &Move { ref record, tp, target, batch_limit } = planned;
        source.chain.cut_to_size(record.len, &mut self.pages);
        let newest = queue.back_mut().filter(|newest| self.expires_in_step(newest.mark, source.mark));
        let place = record.entry.place(tp, newest, batch_limit);
        let keep = u32::from(target != Target::Urgent);
        if !place.joins && target == Target::Same || !self.has(source.pages_to_move(record, &place, keep, &self.pages))
        {
            return None;
        }
        if !place.joins {
            let mut batch = self.with_accumulator(|it, _| it.blanks.open_batch(tp, &record.entry, source.mark))?;
            batch.state = BatchState::Routed;
            queue.push_back(batch);
        }
        let (batch, before) = (queue.back_mut()?, self.pages.free_pages());
        source.move_record(record, &place.prefix, batch, &mut self.pages);
        if linked::RECEIPTS.is_linked() && !source.tracked.is_empty() {
            let (from, to) = (source.first - 1, batch.count - 1);
            self.shared.ledger(|ledger| ledger.receipts.follow(&mut source.tracked, from, &mut batch.tracked, to));
        }
        Some(self.pages.free_pages().wrapping_sub(before) as i32)
    }

    /// Copies a record to the end of `queue`, if there are pages for it. Gives the batch that has it.
    #[cfg_attr(for_speed, inline(always))]
    pub fn copy_record<'q>(&mut self, copy: &RecordCopy<'_>, queue: &'q mut Queue<Batch>) -> Option<&'q mut Batch> {
        let is_in_step = |batch: &&mut Batch| {
            copy.max_age_gap == Span::FOREVER || copy.mark.opened <= batch.mark.opened + copy.max_age_gap
        };
        let place = copy.entry.place(copy.tp, queue.back_mut().filter(is_in_step), copy.batch_limit);
        let pages = self.pages.pages_for(place.prefix.record_len, place.room);
        if pages > 0 && !self.has(pages + if copy.may_use_last_pages { 0 } else { KEPT_FOR_SPLITS }) {
            return None;
        }
        if !place.joins {
            let mut batch = self.with_accumulator(|it, _| it.blanks.open_batch(copy.tp, &copy.entry, copy.mark))?;
            batch.state = BatchState::Routed;
            queue.push_back(batch);
        }
        let batch = queue.back_mut()?;
        batch.copy_record(&copy.entry, &place.prefix, copy.body, &mut self.pages);
        Some(batch)
    }

    /// Frees a run of the spool. Its pages were the callers', so they do not count towards the reserve.
    pub fn give_to_callers(&mut self, mut run: Item<Batch>, queue: &mut TopicQueue) {
        let mut pages = Pool::empty(self.pages.page_size());
        mem::take(&mut run.chain).free(&mut pages);
        queue.freed += if self.shared.has_topics() { pages.free_pages() as i32 } else { 0 };
        self.with_accumulator(|accumulator, _| accumulator.blanks.put(run));
        let at_once = self.shared.limits.tuning.pages_at_once();
        while pages.free_pages() > 0 {
            self.with_supply(|supply, _| supply.take_back(&mut pages, at_once));
        }
    }

    /// Whether a record from a batch with the mark `source` can take on the age of the batch with the mark `target`.
    /// It may expire up to an eighth early, and never late.
    #[inline(always)]
    fn expires_in_step(&self, target: Mark, source: Mark) -> bool {
        let config = &self.shared.config;
        !config.expires()
            || target.opened == source.opened
            || target.opened < source.opened && self.shared.now() < target.opened + Span(config.expiry.0 / 8)
    }

    /// Moves the first record of `source` to a batch that is about to be settled, if there is a page for it.
    pub fn take_first(&mut self, source: &mut Batch, queue: &mut TopicQueue) -> Option<Item<Batch>> {
        let (planned, mut first) = (Move::first_of(source, queue, Target::Urgent), Queue::default());
        let freed = self.move_record(source, &mut first, &planned)?;
        self.note_freed(queue, freed);
        first.pop_front()
    }

    /// Puts a batch that records were moved out of back at the front of `slot`, or frees it if it is empty.
    pub fn put_back(&mut self, source: Item<Batch>, topic: &mut TopicView<'_>, slot: Slot) {
        match source.count {
            0 => self.recycle(source, topic.queue),
            _ => topic.partition(slot).waiting.push_front(source),
        }
    }

    /// Frees a batch, and counts it if it has failed. A batch that a close has cut short is kept, to be handed back.
    pub fn recycle(&mut self, mut batch: Item<Batch>, queue: &mut TopicQueue) {
        let is_left_over = matches!(batch.state, BatchState::Failed(Cause::Closed));
        if !is_left_over {
            let before = self.pages.free_pages();
            mem::take(&mut batch.chain).free(&mut self.pages);
            self.note_freed(queue, (self.pages.free_pages() - before) as i32);
        }
        if let (BatchState::Delivered(_), Some(blanks)) = (batch.state, self.blanks.get_mut())
            && self.shared.limits.tuning.is_host()
        {
            return blanks.push(batch);
        }
        self.shared.lock(|state| {
            if let BatchState::Failed(cause) = batch.state
                && (!self.shared.config.is_transactional() || state.transaction.reports_failures())
            {
                state.ledger.count_failed(batch.count.into(), batch.tp.topic(), cause, batch.may_be_written());
            }
            if is_left_over { state.leftovers.push(batch) } else { state.accumulator.blanks.put(batch) }
        });
    }

    /// Counts pages that a topic has given up or, below zero, that a move has added to it.
    #[inline(always)]
    pub fn note_freed(&self, queue: &mut TopicQueue, pages: i32) {
        if self.shared.has_topics() && !self.is_spooled() {
            queue.freed += pages;
        }
    }

    /// Runs `work` under the lock, on the callers' supply and the reserve's pages.
    #[inline(always)]
    fn with_supply<R>(&mut self, work: impl FnOnce(&mut Supply, &mut Pool) -> R) -> R {
        self.with_accumulator(|accumulator, pages| work(&mut accumulator.supply, pages))
    }

    #[inline(always)]
    fn with_accumulator<R>(&mut self, work: impl FnOnce(&mut Accumulator, &mut Pool) -> R) -> R {
        self.shared.lock(|state| {
            while let Some(blank) = self.blanks.get_mut().and_then(Stack::pop) {
                state.accumulator.blanks.put(blank);
            }
            work(&mut state.accumulator, &mut self.pages)
        })
    }
}
