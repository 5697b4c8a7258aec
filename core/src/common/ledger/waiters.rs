//! Calls that wait for the runner. It keeps their deadlines too, so they need no timer and run on any executor.

use core::mem;
use core::task::Waker;

use super::{Number, Progress};
use crate::Instant;
use crate::common::linked;
use crate::common::storage::Table;
use crate::common::tuning::Tuning;

/// What a send waits for.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub pages: u32,
    pub receipt: bool,
}

/// The sends that wait for room for one topic, oldest first. The links are in the waiters.
#[derive(Default)]
pub(crate) struct SendQueue {
    first: Option<Number>,
    last: Option<Number>,
    /// The pages that they need in all.
    pages: u32,
}

impl SendQueue {
    #[inline(always)]
    pub fn first(&self) -> Option<Number> {
        self.first
    }

    #[inline(always)]
    pub fn pages(&self) -> u32 {
        self.pages
    }
}

/// A waiter's place in a [`SendQueue`].
#[derive(Clone, Copy)]
struct Queued {
    need: Need,
    previous: Option<Number>,
    next: Option<Number>,
}

/// A place that is free has no waker, and no deadline.
pub(crate) struct Waiter {
    /// `None` once it has been woken.
    waker: Option<Waker>,
    deadline: Instant,
    /// What concerns it, beside its deadline.
    wants: Progress,
    next_free: Number,
    queued: Option<Queued>,
}

/// One pass of the runner over the waiters.
pub(crate) struct Scan {
    pub now: Instant,
    pub progress: Progress,
    pub next: usize,
    /// The waker that the last step has found, to be woken outside the lock.
    pub due: Option<Waker>,
}

pub(crate) struct Waiters {
    /// No deadline that is still to be acted on comes before this.
    pub earliest: Instant,
    pub places: Table<Waiter>,
    live: Number,
    /// How many of those are woken by some progress. Thousands of waiting sends must not slow each turn.
    wanting_progress: Number,
    /// The first free place, or the end of the table.
    free: Number,
}

impl Waiters {
    pub fn new(places: Table<Waiter>) -> Self {
        Self { earliest: Instant::NEVER, places, live: 0, wanting_progress: 0, free: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.live == 0
    }

    /// Exchanges `waker` with that of the waiter `id`, or of a new one. Gives its number, unless there is no place.
    pub fn swap_waker(&mut self, id: Option<Number>, waker: &mut Option<Waker>) -> Option<Number> {
        let number = id.unwrap_or(self.free);
        if number as usize == self.places.len() {
            let next_free = number.wrapping_add(1);
            self.places.push(Waiter {
                waker: None,
                deadline: Instant::NEVER,
                wants: Progress::NONE,
                next_free,
                queued: None,
            });
        }
        let waiter = self.places.get_mut(number as usize)?;
        mem::swap(&mut waiter.waker, waker);
        if id.is_none() {
            self.free = waiter.next_free;
            self.live += 1;
        }
        Some(number)
    }

    /// Has a waiter woken at `deadline` and by the progress that it `wants`. Gives whether the deadline is the
    /// earliest, and new to the runner.
    pub fn watch(&mut self, id: Number, deadline: Instant, wants: Progress) -> bool {
        let Some(waiter) = self.places.get_mut(id as usize) else { return false };
        waiter.deadline = deadline;
        self.wanting_progress += Number::from(!mem::replace(&mut waiter.wants, wants).is_some() && wants.is_some());
        let is_earliest = deadline < self.earliest;
        if is_earliest {
            self.earliest = deadline;
        }
        is_earliest
    }

    /// Gives the waker, to be dropped outside the lock, and whether the runner has a timer that nobody needs now.
    pub fn remove(&mut self, id: Number) -> (Option<Waker>, bool) {
        let Some(waiter) = self.places.get_mut(id as usize) else { return (None, false) };
        waiter.next_free = mem::replace(&mut self.free, id);
        self.live -= 1;
        if !linked::TIMED_WAITS.is_linked() {
            return (waiter.waker.take(), false);
        }
        waiter.deadline = Instant::NEVER;
        self.wanting_progress -= Number::from(mem::take(&mut waiter.wants).is_some());
        (waiter.waker.take(), self.live == 0 && mem::replace(&mut self.earliest, Instant::NEVER) != Instant::NEVER)
    }

    /// Puts a waiter at the end of `queue` or, if it is in there already, changes its need.
    pub fn enqueue(&mut self, queue: &mut SendQueue, id: Number, need: Need) {
        let Some(waiter) = self.places.get_mut(id as usize) else { return };
        queue.pages = queue.pages.wrapping_add(need.pages);
        if let Some(queued) = &mut waiter.queued {
            queue.pages = queue.pages.wrapping_sub(mem::replace(&mut queued.need, need).pages);
            return;
        }
        let previous = queue.last.replace(id);
        waiter.queued = Some(Queued { need, previous, next: None });
        *self.queued(previous).map_or(&mut queue.first, |previous| &mut previous.next) = Some(id);
    }

    /// Takes a waiter out of `queue`, if it is in there.
    pub fn dequeue(&mut self, queue: &mut SendQueue, id: Number) {
        let queued = self.places.get_mut(id as usize).and_then(|waiter| waiter.queued.take());
        let Some(Queued { need, previous, next }) = queued else { return };
        queue.pages = queue.pages.wrapping_sub(need.pages);
        *self.queued(previous).map_or(&mut queue.first, |previous| &mut previous.next) = next;
        *self.queued(next).map_or(&mut queue.last, |next| &mut next.previous) = previous;
    }

    /// The need and the waker of the first send in `queue`.
    pub fn first_of(&mut self, queue: &SendQueue) -> Option<(Need, &mut Option<Waker>)> {
        let waiter = self.places.get_mut(queue.first? as usize)?;
        Some((waiter.queued?.need, &mut waiter.waker))
    }

    #[inline(never)]
    fn queued(&mut self, id: Option<Number>) -> Option<&mut Queued> {
        self.places.get_mut(id? as usize)?.queued.as_mut()
    }

    /// Looks at a few waiters from `next` on, and takes the waker of the first that has cause to run. Once the client
    /// `is_closing`, progress concerns them all. Gives whether there are more to look at.
    pub fn take_due(&mut self, Scan { now, progress, next, due }: &mut Scan, is_closing: bool, tuning: Tuning) -> bool {
        let now = *now;
        let progress = progress.when(is_closing || self.wanting_progress > 0);
        if *next == 0 {
            if !progress.is_some() && now < self.earliest || self.live == 0 {
                return false;
            }
            self.earliest = Instant::NEVER;
        }
        for _ in 0..tuning.waiters_at_once() {
            let Some(waiter) = self.places.get_mut(*next) else { return false };
            *next += 1;
            let late = waiter.deadline <= now;
            if !late && waiter.deadline < self.earliest {
                self.earliest = waiter.deadline;
            }
            if (late || progress.overlaps(waiter.wants | Progress::ANY.when(is_closing))) && waiter.waker.is_some() {
                mem::swap(due, &mut waiter.waker);
                break;
            }
        }
        true
    }
}
