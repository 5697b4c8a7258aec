//! A platform for runtimes whose timers take no waker, and for a loop with no runtime.

use core::cell::Cell;
use core::future::poll_fn;
use core::mem;
use core::pin::{Pin, pin};
use core::task::{Context, Poll, Waker};

use embassy_sync::blocking_mutex::CriticalSectionMutex;

use crate::common::wake;
use crate::{Instant, Platform};

/// A [`Platform`] made of a function that gives the milliseconds since boot.
///
/// It has no timer of its own, and only notes the runner's next deadline. So the runner must be polled through it:
/// by [`run`](Self::run) in a task, or by [`poll`](Self::poll) in a super-loop.
///
/// It has no wall clock: call [`Producer::set_wall_clock`](crate::Producer::set_wall_clock) once the time is known.
pub struct Uptime {
    millis: fn() -> u64,
    deadline: CriticalSectionMutex<Cell<Instant>>,
}

impl Uptime {
    /// `millis` must not wrap around, and should keep counting while the device sleeps. Interrupts that send call it.
    pub const fn new(millis: fn() -> u64) -> Self {
        Self { millis, deadline: CriticalSectionMutex::new(Cell::new(Instant::ORIGIN)) }
    }

    /// Runs `future`, which holds the runner, with a runtime's own way to sleep, such as RTIC's `delay_until`.
    ///
    /// ```
    /// # fn millis() -> u64 { 0 }
    /// # async fn delay_until(millis: u64) {}
    /// use batchling::stacks::Uptime;
    /// use batchling::{Runner, Transport};
    ///
    /// static UPTIME: Uptime = Uptime::new(millis);
    ///
    /// async fn network(mut runner: Runner, modem: impl Transport) {
    ///     UPTIME.run(runner.run(modem), |at| delay_until(at.as_millis())).await;
    /// }
    /// ```
    pub async fn run<T, S: Future>(&self, future: impl Future<Output = T>, sleep_until: impl Fn(Instant) -> S) -> T {
        let (mut future, mut sleep, mut due) = (pin!(future), pin!(None), Instant::NEVER);
        poll_fn(|cx| {
            let polled = self.poll_with(future.as_mut(), cx);
            if mem::replace(&mut due, self.deadline()) != due {
                sleep.set((due != Instant::NEVER).then(|| sleep_until(due)));
            }
            if sleep.as_mut().as_pin_mut().is_some_and(|sleep: Pin<&mut S>| sleep.poll(cx).is_ready()) {
                sleep.set(None);
                due = Instant::NEVER;
                wake::task_by_ref(cx.waker());
            }
            polled
        })
        .await
    }

    /// Polls `future` once, with no executor. It holds the runner, and whatever else awaits this crate.
    ///
    /// A program has one such loop. Its waker does nothing, so a driver that waits must call [`wake`](Self::wake).
    ///
    /// ```
    /// # fn millis() -> u64 { 0 }
    /// # fn wait_for_interrupt_or(millis: u64) {}
    /// use batchling::stacks::Uptime;
    /// use batchling::{Runner, Transport};
    ///
    /// static UPTIME: Uptime = Uptime::new(millis);
    ///
    /// fn super_loop(mut runner: Runner, modem: impl Transport) {
    ///     let mut running = core::pin::pin!(runner.run(modem));
    ///     while UPTIME.poll(running.as_mut()).is_pending() {
    ///         critical_section::with(|_| wait_for_interrupt_or(UPTIME.next_poll().as_millis()));
    ///     }
    /// }
    /// ```
    pub fn poll<T>(&self, future: Pin<&mut impl Future<Output = T>>) -> Poll<T> {
        wake::forget();
        self.poll_with(future, &mut Context::from_waker(Waker::noop()))
    }

    /// When [`poll`](Self::poll) is next needed: [`Instant::NEVER`] while all is idle, and a time that has passed if
    /// there is work now.
    ///
    /// A send from an interrupt can bring it forward. So mask interrupts before you ask, and sleep with them masked.
    #[inline]
    pub fn next_poll(&self) -> Instant {
        if wake::is_noted() { Instant::ORIGIN } else { self.deadline() }
    }

    /// Makes the [next poll](Self::next_poll) due now. Call it from the interrupts of the transport and the flash,
    /// and in a driver that yields.
    #[inline]
    pub fn wake() {
        wake::note();
    }

    fn poll_with<T>(&self, future: Pin<&mut impl Future<Output = T>>, cx: &mut Context<'_>) -> Poll<T> {
        // Each runner in the future names its deadline anew, or wakes itself.
        self.deadline.lock(|deadline| deadline.set(Instant::NEVER));
        future.poll(cx)
    }

    #[inline]
    fn deadline(&self) -> Instant {
        self.deadline.lock(|deadline| deadline.get())
    }
}

impl Platform for Uptime {
    #[inline]
    fn now(&self) -> Instant {
        Instant::from_millis((self.millis)())
    }

    #[inline]
    fn wake_at(&self, at: Instant, _: &Waker) {
        self.deadline.lock(|deadline| deadline.set(deadline.get().min(at)));
    }
}
