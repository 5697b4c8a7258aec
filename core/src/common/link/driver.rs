//! Runs a protocol and all of its links in one task.

use core::cell::Cell;
use core::future::{pending, poll_fn};
use core::pin::pin;
use core::task::{Context, Poll};

use embassy_futures::select::select_array;

use super::shared_mut::SharedMut;
use super::socket::serve;
use super::{Buffers, Protocol, Rest, Transport};
use crate::{Instant, Platform};

/// Turns to take before other tasks get theirs.
const TURNS_IN_A_ROW: u8 = 16;

/// What the links of one task share.
pub(super) struct Driver<'a, P> {
    protocol: SharedMut<'a, P>,
    platform: &'a dyn Platform,
    /// Whether a link has changed the protocol's state in this turn.
    moved: Cell<bool>,
}

impl<'a, P: Protocol> Driver<'a, P> {
    pub fn new(protocol: &'a mut P, platform: &'a dyn Platform, links: usize) -> Self {
        protocol.limit_links(links);
        Self { protocol: SharedMut::new(protocol), platform, moved: Cell::new(false) }
    }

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

    pub fn poll(&self, cx: &mut Context<'_>, mut poll_links: impl FnMut(&mut Context<'_>)) -> Poll<()> {
        for _ in 0..TURNS_IN_A_ROW {
            self.moved.set(false);
            self.ask(|protocol| protocol.advance(self.platform.now()));
            poll_links(cx);
            if self.moved.get() {
                continue;
            }
            let (deadline, result) = match self.ask(|protocol| (protocol.rest(cx.waker()), protocol.timer().next)) {
                (Rest::Busy, _) => continue,
                (Rest::Idle, deadline) => (deadline, Poll::Pending),
                (Rest::Finished, _) => (Instant::NEVER, Poll::Ready(())),
            };
            self.platform.wake_at(deadline, cx.waker());
            return result;
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

/// Runs `protocol` until it finishes, on one link.
pub(crate) fn run_one<'a>(
    protocol: &'a mut impl Protocol,
    platform: &'a dyn Platform,
    mut transport: impl Transport,
    buffers: &mut Buffers,
) -> impl Future<Output = ()> {
    let driver = Driver::new(protocol, platform, 1);
    async move {
        let mut link = pin!(serve(&driver, &mut transport, 0, buffers));
        poll_fn(|cx| driver.poll(cx, |cx| _ = link.as_mut().poll(cx))).await;
    }
}

/// Runs `protocol` until it finishes, with a link on each transport for which there are buffers.
pub(crate) async fn run_fixed<const N: usize>(
    protocol: &mut impl Protocol,
    platform: &dyn Platform,
    transports: &mut [impl Transport; N],
    buffers: &mut [Buffers],
) {
    let driver = &Driver::new(protocol, platform, N.min(buffers.len()));
    let mut sockets = buffers.iter_mut().enumerate();
    let mut links = pin!(select_array(transports.each_mut().map(|transport| {
        let socket = sockets.next();
        async move {
            let Some((link, buffers)) = socket else { return pending().await };
            serve(driver, transport, link, buffers).await
        }
    })));
    poll_fn(|cx| driver.poll(cx, |cx| _ = links.as_mut().poll(cx))).await;
}
