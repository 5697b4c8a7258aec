//! The free pages, and who may have them.
//!
//! A topic's waiting sends are served in order, and other sends may use only the room that those do not need. Where
//! there are several topics, each leaves a reserve for the others.

use core::mem;
use core::task::Waker;

use super::{Rank, Reserves, Share};
use crate::common::ledger::{Ledger, Need, Number, WakeReasons};
use crate::common::linked;
use crate::common::pool::Pool;
use crate::common::time::{Span, Timer};
use crate::{Instant, PoolUsage};

/// A waiting send loses its place if it has had room for this long. Its future is not being polled, and the task that
/// holds it may itself be waiting further back.
const UNUSED_ROOM_LIMIT: Span = Span::seconds(2);

/// A smaller pool runs dry if room is left to add up.
const LARGE_POOL_LEN: usize = 8 << 20;

pub(crate) struct Supply {
    pub pool: Pool,
    /// The runner is told when fewer pages than this are free. It keeps them free by dropping records, so then no topic
    /// needs a reserve.
    headroom: u32,
    fewest_free: u32,
    /// The most pages that a sender has found lacking since some last came back.
    wanted: u32,
    has_topics: bool,
    pub reserves: Reserves,
}

impl Supply {
    /// A supply for so many `topics`.
    #[inline(always)]
    pub fn new(pool: Pool, headroom: u32, topics: u32) -> Self {
        let capacity = pool.free_pages();
        let reserves = Reserves { capacity, idle_topics: topics, claimed: 0 };
        Self { pool, headroom, fewest_free: capacity, wanted: 0, has_topics: topics > 1, reserves }
    }

    /// Takes `count` pages away from the senders for good, for a spool. A spool drops no record that is in the pool,
    /// so it needs no headroom.
    pub fn set_aside(&mut self, count: u32, pages: &mut Pool) {
        self.pool.give(count, pages);
        self.reserves.capacity -= count;
        self.fewest_free -= count;
        self.headroom = 0;
    }

    /// Gives the senders `pages` that were [set aside](Self::set_aside).
    pub fn end_set_aside(&mut self, mut pages: Pool) {
        self.reserves.capacity += pages.free_pages();
        self.fewest_free += pages.free_pages();
        pages.give(u32::MAX, &mut self.pool);
    }

    /// Halves the pages. Each topic's [`Share`] must follow in the same hold of the lock.
    pub fn halve_pages(&mut self) {
        self.pool.halve();
        let Reserves { capacity, claimed, .. } = &mut self.reserves;
        for pages in [capacity, claimed, &mut self.headroom, &mut self.fewest_free, &mut self.wanted] {
            *pages *= 2;
        }
    }

    /// The pages that senders have in all.
    pub fn capacity(&self) -> u32 {
        self.reserves.capacity
    }

    /// Whether a send may take `pages`, which it must then do. Adds to `reasons` if the runner should be woken.
    #[cfg_attr(for_speed, inline(always))]
    pub fn grant(&mut self, pages: u32, share: &mut Share, rank: Rank, reasons: &mut WakeReasons) -> bool {
        pages == 0 && (rank != Rank::Last || share.waiting.first().is_none())
            || self.grant_pages(pages, share, rank, reasons)
    }

    fn grant_pages(&mut self, pages: u32, share: &mut Share, rank: Rank, reasons: &mut WakeReasons) -> bool {
        let ahead = if rank == Rank::First { 0 } else { share.waiting.pages() };
        if !self.has(pages, ahead, share, rank, reasons) {
            return false;
        }
        self.set_held(share, share.held + pages);
        let free = self.pool.free_pages() - pages;
        self.fewest_free = self.fewest_free.min(free);
        if free < self.headroom() {
            *reasons |= WakeReasons::CALL;
        }
        true
    }

    /// Whether there is room for `pages`, and for those that the sends `ahead` need. If not, notes the shortage.
    #[inline(always)]
    fn has(&mut self, pages: u32, ahead: u32, share: &mut Share, rank: Rank, reasons: &mut WakeReasons) -> bool {
        let needed = pages + ahead;
        let free = self.pool.free_pages();
        let has_room = if self.has_topics() {
            self.reserves.admit(needed, free, self.headroom() > 0, share, rank)
        } else {
            needed <= free
        };
        if has_room {
            return true;
        }
        // A sender that keeps trying a full pool must not keep the runner awake.
        if pages > free.max(self.wanted) {
            self.wanted = pages;
            *reasons |= WakeReasons::CALL;
        }
        if self.has_topics() && share.held > 0 && !mem::replace(&mut share.is_short, true) {
            *reasons |= WakeReasons::CALL;
        }
        false
    }

    fn has_topics(&self) -> bool {
        linked::TOPICS.is_linked() && self.has_topics
    }

    pub(super) fn headroom(&self) -> u32 {
        if linked::DROP_OLDEST.is_linked() { self.headroom } else { 0 }
    }

    fn set_held(&mut self, share: &mut Share, held: u32) {
        if !self.has_topics() {
            return;
        }
        self.reserves.idle_topics = self.reserves.idle_topics + u32::from(held == 0) - u32::from(share.held == 0);
        share.held = held;
    }

    /// Counts pages that a topic has given up or, below zero, that the runner has added to it.
    pub fn release(&mut self, share: &mut Share, pages: i32) {
        if self.has_topics() {
            self.set_held(share, share.held.saturating_add_signed(-pages));
            share.is_short &= share.waiting.first().is_some() || pages <= 0;
        }
    }

    /// Takes up to `count` pages back. Senders that are still short will say so again.
    #[inline(always)]
    pub fn take_back(&mut self, pages: &mut Pool, count: u32) {
        pages.give(count, &mut self.pool);
        self.wanted = 0;
    }

    /// The waker of the topic's first waiting send, if there is room for that.
    pub(super) fn first_with_room<'a>(
        &mut self,
        share: &mut Share,
        ledger: &'a mut Ledger,
    ) -> Option<&'a mut Option<Waker>> {
        let (need, waker) = ledger.waiters.first_of(&share.waiting)?;
        let is_newly_short = self.has_topics() && !mem::replace(&mut share.is_short, true);
        let mut reasons = if is_newly_short { WakeReasons::CALL } else { WakeReasons::NONE };
        let has_room =
            self.has(need.pages, 0, share, Rank::First, &mut reasons) && !(ledger.receipts.must_wait() && need.receipt);
        _ = ledger.signal.notify(reasons);
        if has_room || ledger.control.close_by.is_some() {
            return Some(waker);
        }
        share.room_deadline = Instant::NEVER;
        None
    }

    /// Queues a waiting send, and gives whether it may go now.
    pub(super) fn queue(&mut self, share: &mut Share, ledger: &mut Ledger, id: Number, need: Need) -> bool {
        ledger.waiters.enqueue(&mut share.waiting, id, need);
        share.waiting.first() == Some(id) && self.first_with_room(share, ledger).is_some()
            || ledger.control.close_by.is_some()
    }

    /// Takes a send out of the queue.
    pub(super) fn leave(&mut self, share: &mut Share, ledger: &mut Ledger, id: Number) {
        if share.waiting.first() == Some(id) {
            if share.has_claim() {
                self.reserves.claimed -= mem::take(&mut share.claim);
            }
            share.room_deadline = Instant::NEVER;
        }
        ledger.waiters.dequeue(&mut share.waiting, id);
    }

    /// For the runner: gives the waker of the topic's first waiting send, if that may go now.
    pub fn next_sender(&mut self, share: &mut Share, ledger: &mut Ledger, timer: &mut Timer) -> Option<Waker> {
        let waker = self.first_with_room(share, ledger)?.take();
        if waker.is_some() || share.room_deadline == Instant::NEVER {
            share.room_deadline = timer.after(UNUSED_ROOM_LIMIT);
        }
        if timer.is_past_or_arm(share.room_deadline) {
            self.leave(share, ledger, share.waiting.first()?);
            _ = ledger.signal.notify(WakeReasons::CALL);
        }
        waker
    }

    /// How many more pages would have to be free for no sender to find them lacking.
    pub fn shortfall(&self) -> u32 {
        self.wanted.max(self.headroom()).saturating_sub(self.pool.free_pages())
    }

    /// Whether a topic that has filled its part of a large pool has little room.
    pub fn is_large_and_nearly_full(&self) -> bool {
        let capacity = self.reserves.capacity;
        let reserve = if self.has_topics { capacity / 8 } else { 0 };
        self.usage().capacity >= LARGE_POOL_LEN && self.pool.free_pages() < reserve + capacity / 32
    }

    pub fn is_half_used(&self) -> bool {
        self.pool.free_pages() <= self.reserves.capacity / 2
    }

    pub fn usage(&self) -> PoolUsage {
        let bytes = |pages: u32| pages as usize * self.pool.page_size() as usize;
        let capacity = self.reserves.capacity;
        let free = self.pool.free_pages();
        PoolUsage {
            used: bytes(capacity - free),
            peak: bytes(capacity - self.fewest_free.min(free)),
            capacity: bytes(capacity),
        }
    }
}
