//! The free pages, and who may have them.
//!
//! A topic's waiting sends are served in order, and other sends may use only the room that those do not need. Where
//! there are several topics, each leaves a reserve for the others.

use core::mem;
use core::task::Waker;

use super::{Batch, Entry, LaneId, Mark};
use crate::ledger::{Ledger, Need, News, Number, SendQueue};
use crate::pool::Pool;
use crate::storage::{Item, Stack};
use crate::time::{Span, Timer};
use crate::{Instant, PoolUsage};

/// A topic may hold this many times the pages that are free. So one topic leaves an eighth of the pool, a second leaves
/// an eighth of that, and topics that all keep sending end up with equal parts.
const HELD_PER_FREE_PAGE: u32 = 7;

/// In a small pool an eighth is next to nothing. There, a page is also left for each topic that holds none, up to this
/// many.
const IDLE_TOPICS_RESERVED: u32 = 8;

/// The runner may need this many pages beyond a topic's limit, to send the first of its records.
const OVERDRAFT: u32 = 2;

/// A waiting send loses its place if it has had room for this long. Its future is not being polled, and the task that
/// holds it may itself be waiting further back.
const UNUSED_TURN_LIMIT: Span = Span::seconds(2);

/// One topic's use of the pool, and its sends that wait for room.
#[derive(Default)]
pub(crate) struct Share {
    held: u32,
    waiting: SendQueue,
    /// Pages that other topics must leave free for its first waiting send.
    claim: u32,
    /// A send has found no room, and the topic has freed none since or still has sends waiting.
    pub is_short: bool,
    /// Since when the runner has seen room for its first waiting send.
    turn_since: Option<Instant>,
}

impl Share {
    pub(super) fn has_claim(&self) -> bool {
        self.claim > 0
    }
}

/// How a send stands towards those that wait for room for its topic.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rank {
    /// A `try_send`. It may also fill a page that is in use.
    Passing,
    /// A send that queues unless there is room for all that wait, and for itself.
    Last,
    /// The send that has waited longest.
    First,
}

pub(crate) struct Supply {
    pub pool: Pool,
    /// Unused batches. There are as many batches as pages, and one in use holds a page.
    pub blanks: Stack<Batch>,
    /// Pages that senders have in all.
    capacity: u32,
    /// The runner is told when fewer pages than this are free.
    headroom: u32,
    fewest_free: u32,
    /// The most pages that a sender has found lacking since some last came back.
    wanted: u32,
    /// The one claim that a topic has, so that other topics cannot starve its large record.
    claimed: u32,
    /// Whether each topic leaves a reserve for the others.
    is_shared: bool,
    /// How many topics there can be that hold no page.
    idle_topics: u32,
}

impl Supply {
    /// A supply for so many `topics`. A runner that keeps `headroom` free by dropping records needs no reserves.
    pub fn new(pool: Pool, blanks: Stack<Batch>, headroom: u32, topics: u32) -> Self {
        let capacity = pool.free_pages();
        Self {
            pool,
            blanks,
            capacity,
            headroom,
            fewest_free: capacity,
            wanted: 0,
            claimed: 0,
            is_shared: topics > 1 && headroom == 0,
            idle_topics: topics,
        }
    }

    /// Whether a send may take `pages`, which it must then do. Adds to `news` if the runner should hear of it.
    #[inline(always)]
    pub fn grant(&mut self, pages: u32, share: &mut Share, rank: Rank, news: &mut News) -> bool {
        pages == 0 && (rank != Rank::Last || share.waiting.first().is_none())
            || self.grant_pages(pages, share, rank, news)
    }

    fn grant_pages(&mut self, pages: u32, share: &mut Share, rank: Rank, news: &mut News) -> bool {
        let ahead = if rank == Rank::First { 0 } else { share.waiting.pages() };
        if !self.has(pages.saturating_add(ahead), share) {
            self.note_shortage(pages, share, news);
            return false;
        }
        self.set_held(share, share.held + pages);
        let free = self.pool.free_pages() - pages;
        self.fewest_free = self.fewest_free.min(free);
        if free < self.headroom {
            *news |= News::CALL;
        }
        true
    }

    fn has(&self, pages: u32, share: &Share) -> bool {
        // A claim may never be met, while a refused topic holds the pages. So it does not bar a topic's first page.
        let claimed = if share.held == 0 && pages == 1 { 0 } else { self.claimed - share.claim };
        let Some(left) = self.pool.free_pages().checked_sub(pages.saturating_add(claimed)) else { return false };
        share.held == 0 || left >= self.reserve(share.held + pages)
    }

    /// The pages that a topic must leave free when it holds `held`.
    fn reserve(&self, held: u32) -> u32 {
        let for_idle_topics = (self.idle_topics.min(IDLE_TOPICS_RESERVED) + OVERDRAFT).min(held).min(self.capacity / 3);
        if self.is_shared { (held / HELD_PER_FREE_PAGE).max(for_idle_topics) } else { 0 }
    }

    /// Whether the runner, which `has` so many pages and `needs` so many as its own, can take one more and leave the
    /// reserve of any one topic whole.
    pub fn is_ample(&self, has: u32, needs: u32) -> bool {
        !self.is_shared || self.pool.free_pages() + has > needs + self.reserve(self.capacity - self.capacity / 8)
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    fn note_shortage(&mut self, pages: u32, share: &mut Share, news: &mut News) {
        let is_lacking = pages > self.pool.free_pages() && pages > self.wanted;
        if is_lacking {
            self.wanted = pages;
        }
        // A sender that keeps trying a full pool must not keep the runner awake.
        let is_short = share.held > 0 || share.waiting.first().is_some();
        if !mem::replace(&mut share.is_short, is_short) && is_short || is_lacking {
            *news |= News::CALL;
        }
    }

    fn set_held(&mut self, share: &mut Share, held: u32) {
        self.idle_topics = self.idle_topics + u32::from(held == 0) - u32::from(share.held == 0);
        share.held = held;
    }

    /// Counts pages that a topic has given up or, below zero, that the runner has added to it.
    pub fn release(&mut self, share: &mut Share, pages: i32) {
        self.set_held(share, share.held.saturating_add_signed(-pages));
        share.is_short &= share.waiting.first().is_some() || pages <= 0;
    }

    /// Takes up to `count` pages back. Senders that are still short will say so again.
    #[inline(always)]
    pub fn take_back(&mut self, pages: &mut Pool, count: u32) {
        pages.give(count, &mut self.pool);
        self.wanted = 0;
    }

    /// The waker of the topic's first waiting send, if there is room for that.
    fn first_with_room<'a>(&mut self, share: &mut Share, ledger: &'a mut Ledger) -> Option<&'a mut Option<Waker>> {
        let (need, waker) = ledger.waiters.first_of(&share.waiting)?;
        if !self.has(need.pages, share) {
            // Until the topic holds nothing, its own pages are the ones to wait for.
            if share.held == 0 && self.claimed == 0 {
                self.claimed = need.pages;
                share.claim = need.pages;
            }
            let mut news = News::NONE;
            self.note_shortage(need.pages, share, &mut news);
            _ = ledger.bell.ring(news);
            share.turn_since = None;
            return None;
        }
        (!need.receipt || !ledger.receipts.must_wait()).then_some(waker)
    }

    /// Queues a waiting send, and gives whether it may go now.
    pub(super) fn queue(&mut self, share: &mut Share, ledger: &mut Ledger, id: Number, need: Need) -> bool {
        ledger.waiters.enqueue(&mut share.waiting, id, need);
        if !mem::replace(&mut share.is_short, true) {
            _ = ledger.bell.ring(News::CALL);
        }
        share.waiting.first() == Some(id) && self.first_with_room(share, ledger).is_some()
    }

    /// Takes a send out of the queue. Gives the waker of the next, if that may go now.
    pub(super) fn leave(&mut self, share: &mut Share, ledger: &mut Ledger, id: Number) -> Option<Waker> {
        if share.waiting.first() == Some(id) {
            self.claimed -= mem::take(&mut share.claim);
            share.turn_since = None;
        }
        ledger.waiters.dequeue(&mut share.waiting, id);
        self.first_with_room(share, ledger)?.take()
    }

    /// For the runner: gives the waker of the topic's first waiting send, if that may go now.
    pub fn next_sender(&mut self, share: &mut Share, ledger: &mut Ledger, timer: &mut Timer) -> Option<Waker> {
        let waker = self.first_with_room(share, ledger)?.take();
        let since = *share.turn_since.get_or_insert(timer.now);
        if !timer.reached(since + UNUSED_TURN_LIMIT) || waker.is_some() {
            return waker;
        }
        timer.next = timer.now;
        self.leave(share, ledger, share.waiting.first()?)
    }

    /// An empty batch, for `first` to go in.
    pub fn open_batch(&mut self, lane: LaneId, first: &Entry, mark: Mark) -> Option<Item<Batch>> {
        let mut batch = self.blanks.pop()?;
        *batch = Batch::new(lane, first, mark);
        Some(batch)
    }

    /// How many more pages would have to be free for no sender to find them lacking.
    pub fn shortfall(&self) -> u32 {
        self.wanted.max(self.headroom).saturating_sub(self.pool.free_pages())
    }

    /// Whether a topic that has filled its part of a large pool has little room.
    #[cfg(heap)]
    pub fn is_large_and_nearly_full(&self) -> bool {
        let reserve = if self.is_shared { self.capacity / (HELD_PER_FREE_PAGE + 1) } else { 0 };
        self.capacity >= 2048 && self.pool.free_pages() < reserve + self.capacity / 8
    }

    pub fn usage(&self) -> PoolUsage {
        let bytes = |pages: u32| pages as usize * self.pool.page_size() as usize;
        let free = self.pool.free_pages();
        PoolUsage {
            used: bytes(self.capacity - free),
            peak: bytes(self.capacity - self.fewest_free.min(free)),
            capacity: bytes(self.capacity),
        }
    }
}
