//! Calls that wait for the runner. It keeps their deadlines too, so they need no timer and run on any executor.

use core::mem;
use core::task::Waker;

use super::Number;
use crate::Instant;
use crate::storage::Table;

/// Waiters that are looked at in one stretch under the lock.
const AT_ONCE: usize = if cfg!(heap) { 16 } else { 1 };

/// A place that is free has no waker, and no deadline.
pub(crate) struct Waiter {
    /// `None` once it has been woken.
    waker: Option<Waker>,
    deadline: Instant,
    /// Whether any progress concerns it, or only its deadline.
    wants_progress: bool,
    next_free: Number,
}

pub(super) struct Waiters {
    /// No deadline that is still to be acted on comes before this.
    pub earliest: Instant,
    pub places: Table<Waiter>,
    live: Number,
    /// The first free place, or the end of the table.
    free: Number,
}

impl Waiters {
    pub fn new(places: Table<Waiter>) -> Self {
        Self { earliest: Instant::NEVER, places, live: 0, free: 0 }
    }

    pub fn add(&mut self, deadline: Instant, wants_progress: bool) -> Option<Number> {
        let id = self.free;
        if id as usize == self.places.len() {
            self.places.push(Waiter { waker: None, deadline, wants_progress, next_free: id.wrapping_add(1) });
        }
        let waiter = self.places.get_mut(id as usize)?;
        (waiter.deadline, waiter.wants_progress, self.free) = (deadline, wants_progress, waiter.next_free);
        self.live += 1;
        Some(id)
    }

    /// Exchanges `waker` with the waiter's. Gives whether its deadline is the earliest, and new to the runner.
    pub fn swap_waker(&mut self, id: Number, waker: &mut Option<Waker>) -> bool {
        let Some(waiter) = self.places.get_mut(id as usize) else { return false };
        mem::swap(&mut waiter.waker, waker);
        let is_earliest = waiter.deadline < self.earliest;
        if is_earliest {
            self.earliest = waiter.deadline;
        }
        is_earliest
    }

    /// Gives the waker, to be dropped outside the lock, and whether the runner has a timer that nobody needs now.
    pub fn remove(&mut self, id: Number) -> (Option<Waker>, bool) {
        let Some(waiter) = self.places.get_mut(id as usize) else { return (None, false) };
        (waiter.deadline, waiter.next_free, self.free, self.live) = (Instant::NEVER, self.free, id, self.live - 1);
        (waiter.waker.take(), self.live == 0 && mem::replace(&mut self.earliest, Instant::NEVER) != Instant::NEVER)
    }

    /// Looks at a few waiters from `next` on, and takes the waker of the first that has cause to run.
    /// Gives whether there are more to look at.
    pub fn take_due(&mut self, next: &mut usize, now: Instant, progress: bool, due: &mut Option<Waker>) -> bool {
        if *next == 0 {
            if !progress && now < self.earliest || self.live == 0 {
                return false;
            }
            self.earliest = Instant::NEVER;
        }
        for _ in 0..AT_ONCE {
            let Some(waiter) = self.places.get_mut(*next) else { return false };
            *next += 1;
            let late = waiter.deadline <= now;
            if !late && waiter.deadline < self.earliest {
                self.earliest = waiter.deadline;
            }
            if (late || progress && waiter.wants_progress) && waiter.waker.is_some() {
                mem::swap(due, &mut waiter.waker);
                break;
            }
        }
        true
    }
}
