//! Calls that wait for the runner. It keeps their deadlines too, so they need no timer and run on any executor.

use core::task::Waker;

use crate::Instant;
use crate::storage::{Slab, Slot, Table};

/// As many wakers as are handled in one stretch under the lock.
pub(super) type Wakers = heapless::Vec<Waker, { if cfg!(heap) { 16 } else { 2 } }>;

pub(crate) struct Waiter {
    /// `None` once it has been woken.
    pub(super) waker: Option<Waker>,
    pub(super) deadline: Instant,
    /// Whether any progress concerns it, or only its deadline.
    pub(super) wants_progress: bool,
}

pub(crate) struct Waiters {
    pub(super) slots: Slab<Waiter>,
    live: u32,
    /// No deadline that is still to be acted on comes before this.
    pub earliest: Instant,
    /// A caller has changed something that the others may be waiting for.
    pub stirred: bool,
}

impl Waiters {
    pub(super) fn new(slots: Table<Slot<Waiter>>) -> Self {
        Self { slots: Slab::new(slots), live: 0, earliest: Instant::NEVER, stirred: false }
    }

    pub(super) fn add(&mut self, deadline: Instant, wants_progress: bool) -> Option<u32> {
        let id = self.slots.insert(Waiter { waker: None, deadline, wants_progress })?;
        self.live += 1;
        self.earliest = self.earliest.min(deadline);
        Some(id)
    }

    pub(super) fn remove(&mut self, id: u32) -> Option<Waiter> {
        let waiter = self.slots.remove(id)?;
        self.live -= 1;
        if self.live == 0 {
            self.earliest = Instant::NEVER;
        }
        Some(waiter)
    }

    /// Takes the wakers of the next few waiters from `next` that have cause to run. Gives whether there are more.
    pub(super) fn take_due(&mut self, next: &mut u32, now: Instant, progress: bool, wakers: &mut Wakers) -> bool {
        if *next == 0 {
            self.earliest = Instant::NEVER;
        }
        let end = self.slots.span().min(*next + wakers.capacity() as u32);
        for id in *next..end {
            let Some(waiter) = self.slots.get_mut(id) else { continue };
            let late = waiter.deadline <= now;
            if !late {
                self.earliest = self.earliest.min(waiter.deadline);
            }
            if let Some(waker) = waiter.waker.take_if(|_| late || progress && waiter.wants_progress) {
                _ = wakers.push(waker);
            }
        }
        *next = end;
        self.live > 0 && end < self.slots.span()
    }
}
