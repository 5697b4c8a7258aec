//! Gives turns to a protocol and to all of its links.

use core::cell::Cell;
use core::task::{Context, Poll};

use super::shared_mut::SharedMut;
use super::{Protocol, Rest};
use crate::Instant;
use crate::common::platform::BasicPlatform;
use crate::common::wake;

/// Turns to take before other tasks get theirs.
const TURNS_IN_A_ROW: u8 = 16;

/// What the links of one task share.
pub(super) struct Driver<'a, P> {
    protocol: SharedMut<'a, P>,
    /// Whether a link has changed the protocol's state in this turn.
    moved: Cell<bool>,
}

impl<P: Protocol> Driver<'_, P> {
    #[inline(always)]
    pub fn ask<T>(&self, question: impl FnOnce(&mut P) -> T) -> T {
        // No call of the protocol can reach the driver.
        self.protocol.with(question)
    }

    /// Tells the protocol something, which calls for another turn.
    #[inline(always)]
    pub fn tell<T>(&self, event: impl FnOnce(&mut P) -> T) -> T {
        self.moved.set(true);
        self.ask(event)
    }

    /// Asks the protocol something. An answer calls for another turn.
    #[inline(always)]
    pub fn poll_for<T>(&self, question: impl FnOnce(&mut P) -> Option<T>) -> Poll<T> {
        let Some(answer) = self.ask(question) else { return Poll::Pending };
        self.moved.set(true);
        Poll::Ready(answer)
    }
}

/// Takes turns between a driver's protocol and its links, and sets the timer when neither can go on.
pub(super) struct Scheduler<'a, P, B: ?Sized> {
    pub driver: Driver<'a, P>,
    platform: &'a B,
}

impl<'a, P: Protocol, B: BasicPlatform + ?Sized> Scheduler<'a, P, B> {
    pub fn new(protocol: &'a mut P, platform: &'a B, links: usize) -> Self {
        protocol.limit_links(links);
        Self { driver: Driver { protocol: SharedMut::new(protocol), moved: Cell::new(false) }, platform }
    }

    pub fn poll(&self, cx: &mut Context<'_>, mut poll_links: impl FnMut(&mut Context<'_>)) -> Poll<()> {
        let driver = &self.driver;
        for _ in 0..TURNS_IN_A_ROW {
            driver.moved.set(false);
            driver.ask(|protocol| protocol.advance(self.platform.now()));
            poll_links(cx);
            if driver.moved.get() {
                continue;
            }
            let (deadline, result) = match driver.ask(|protocol| (protocol.rest(cx.waker()), protocol.timer().next)) {
                (Rest::Busy, _) => continue,
                (Rest::Idle, deadline) => (deadline, Poll::Pending),
                (Rest::Finished, _) => (Instant::NEVER, Poll::Ready(())),
            };
            self.platform.wake_at(deadline, cx.waker());
            return result;
        }
        wake::task_by_ref(cx.waker());
        Poll::Pending
    }
}
