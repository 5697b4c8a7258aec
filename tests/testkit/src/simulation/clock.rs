//! Virtual time, in milliseconds since the simulation began.

use super::Shared;
use crate::lock;
use embassy_futures::select::{Either, select};
use std::{
    collections::BTreeMap,
    fmt,
    future::poll_fn,
    sync::Arc,
    task::{Poll, Waker},
    time::{Duration, SystemTime},
};

/// Every simulation begins at this time, in January 2027.
pub(crate) const START_UNIX_MS: u64 = 1_800_000_000_000;

/// The timers from this id on belong to a task, and not to a [`Timer`].
#[cfg(feature = "embassy-time")]
const FIRST_ONCE_ID: usize = usize::MAX / 2;

pub(super) fn system_time(millis: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(START_UNIX_MS + millis)
}

pub(super) fn millis_at(time: SystemTime) -> u64 {
    millis(time.duration_since(system_time(0)).unwrap_or_default())
}

/// Rounds up, and keeps room for sums.
pub(super) fn millis(duration: Duration) -> u64 {
    duration.as_micros().div_ceil(1000).min(1 << 56) as u64
}

#[derive(Default)]
pub(super) struct Time {
    pub now: u64,
    #[cfg(feature = "embassy-time")]
    pub embassy: super::embassy_time::Uptime,
    timers: BTreeMap<usize, (u64, Waker)>,
    timers_made: usize,
}

impl Time {
    pub fn fire_timers(&mut self) {
        for (_, (_, waker)) in self.timers.extract_if(.., |_, (at, _)| *at <= self.now) {
            waker.wake();
        }
    }

    /// Has `waker` woken once at `at`, unless it is to be woken sooner. That cannot be cancelled.
    #[cfg(feature = "embassy-time")]
    pub fn wake_once(&mut self, at: u64, waker: &Waker) {
        let mut once = self.timers.range_mut(FIRST_ONCE_ID..).map(|(_, timer)| timer);
        if let Some((known, _)) = once.find(|(_, known)| known.will_wake(waker)) {
            *known = at.min(*known);
        } else {
            self.timers_made += 1;
            self.timers.insert(FIRST_ONCE_ID + self.timers_made, (at, waker.clone()));
        }
    }

    pub fn next_timer(&self) -> Option<u64> {
        self.timers.values().map(|(at, _)| *at).min()
    }

    pub fn pending_timers(&self) -> usize {
        self.timers.len()
    }
}

/// One alarm. Setting it again replaces the earlier time, and dropping it cancels.
pub(super) struct Timer {
    pub world: Shared,
    id: usize,
}

impl Timer {
    pub fn new(world: &Shared) -> Self {
        let time = &mut lock(world).time;
        time.timers_made += 1;
        Self { world: Arc::clone(world), id: time.timers_made }
    }

    pub fn set(&self, at: u64, waker: &Waker) {
        let timers = &mut lock(&self.world).time.timers;
        timers.insert(self.id, (at, waker.clone()));
    }

    pub fn cancel(&self) {
        lock(&self.world).time.timers.remove(&self.id);
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.cancel();
    }
}

/// A [`Simulation`](crate::Simulation)'s virtual clock, for its tasks to hold.
#[derive(Clone)]
pub struct Clock(pub(super) Shared);

impl Clock {
    /// The time since the simulation began.
    pub fn elapsed(&self) -> Duration {
        Duration::from_millis(lock(&self.0).time.now)
    }

    /// Waits in virtual time, which moves in whole milliseconds.
    pub async fn sleep(&self, duration: Duration) {
        let timer = Timer::new(&self.0);
        let end = millis(self.elapsed()) + millis(duration);
        poll_fn(|context| {
            if millis(self.elapsed()) >= end {
                return Poll::Ready(());
            }
            timer.set(end, context.waker());
            Poll::Pending
        })
        .await;
    }

    /// Gives the future's output, or drops it and gives `None` once `limit` has passed.
    pub async fn timeout<T>(&self, limit: Duration, future: impl Future<Output = T>) -> Option<T> {
        match select(future, self.sleep(limit)).await {
            Either::First(output) => Some(output),
            Either::Second(()) => None,
        }
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Clock").field(&self.elapsed()).finish()
    }
}
