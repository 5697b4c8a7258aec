//! Calls that wait for the runner. It keeps their deadlines too, so they need no timer and run on any executor.

use core::task::Waker;

use crate::Instant;
use crate::storage::{Slab, Slot, Table};

/// Waiters that are looked at in one stretch under the lock.
const AT_ONCE: u32 = if cfg!(heap) { 16 } else { 1 };

pub(crate) struct Waiter {
    /// `None` once it has been woken.
    pub(super) waker: Option<Waker>,
    pub(super) deadline: Instant,
    /// Whether any progress concerns it, or only its deadline.
    wants_progress: bool,
}

pub(super) struct Waiters {
    pub slots: Slab<Waiter>,
    live: u32,
    /// No deadline that is still to be acted on comes before this.
    pub earliest: Instant,
}

impl Waiters {
    pub fn new(slots: Table<Slot<Waiter>>) -> Self {
        Self { slots: Slab::new(slots), live: 0, earliest: Instant::NEVER }
    }

    pub fn add(&mut self, deadline: Instant, wants_progress: bool) -> Option<u32> {
        let id = self.slots.insert(Waiter { waker: None, deadline, wants_progress })?;
        self.live += 1;
        self.earliest = self.earliest.min(deadline);
        Some(id)
    }

    /// Gives the waker, to be dropped outside the lock, and whether the runner has a timer that nobody needs now.
    pub fn remove(&mut self, id: u32) -> (Option<Waker>, bool) {
        self.live -= 1;
        let timer_is_stale = self.live == 0 && core::mem::replace(&mut self.earliest, Instant::NEVER) != Instant::NEVER;
        (self.slots.remove(id).and_then(|waiter| waiter.waker), timer_is_stale)
    }

    /// Looks at a few waiters from `next` on, and takes the waker of the first that has cause to run.
    /// Gives `None` when there are no more to look at.
    pub fn take_due(&mut self, next: &mut u32, now: Instant, progress: bool) -> Option<Option<Waker>> {
        if *next == 0 {
            if !progress && now < self.earliest || self.live == 0 {
                return None;
            }
            self.earliest = Instant::NEVER;
        }
        for _ in 0..AT_ONCE {
            let id = Some(*next).filter(|&id| id < self.slots.span())?;
            *next += 1;
            let Some(waiter) = self.slots.get_mut(id) else { continue };
            let late = waiter.deadline <= now;
            if !late {
                self.earliest = self.earliest.min(waiter.deadline);
            }
            if late || progress && waiter.wants_progress {
                return Some(waiter.waker.take());
            }
        }
        Some(None)
    }
}
