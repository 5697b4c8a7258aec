//! Runs a protocol and all of its links in one task.

#[cfg(heap)]
use alloc::{boxed::Box, vec::Vec};
use core::cell::{Cell, RefCell, RefMut};
use core::future::{pending, poll_fn};
use core::pin::pin;
use core::task::{Context, Poll};

use embassy_futures::select::select_array;

use super::socket::serve;
use super::{Buffers, Protocol, Rest, Transport};
use crate::time::{Span, Timer};
use crate::{Instant, Platform};

/// Turns to take before other tasks get theirs.
const TURNS_IN_A_ROW: u8 = 16;

/// What the links of one task share.
pub(super) struct Driver<'a> {
    protocol: RefCell<&'a mut dyn Protocol>,
    platform: &'a dyn Platform,
    timer: Cell<Timer>,
    /// Whether a link has changed the protocol's state in this turn.
    moved: Cell<bool>,
}

impl<'a> Driver<'a> {
    fn new(protocol: &'a mut dyn Protocol, platform: &'a dyn Platform, links: usize) -> Self {
        protocol.limit_links(links);
        let timer = Cell::new(Timer::new(Instant::ORIGIN));
        Self { protocol: RefCell::new(protocol), platform, timer, moved: Cell::new(false) }
    }

    #[inline(never)]
    fn protocol(&self) -> RefMut<'_, &'a mut dyn Protocol> {
        match self.protocol.try_borrow_mut() {
            Ok(protocol) => protocol,
            // No borrow outlives one call of the protocol, which cannot reach its driver.
            Err(_) => unreachable!(),
        }
    }

    fn ask<T>(&self, question: impl FnOnce(&mut dyn Protocol) -> T) -> T {
        question(*self.protocol())
    }

    /// Tells the protocol something, which calls for another turn.
    pub fn tell<T>(&self, news: impl FnOnce(&mut dyn Protocol) -> T) -> T {
        self.moved.set(true);
        self.ask(news)
    }

    /// Asks the protocol once in each turn, until it has an answer.
    pub fn until<T>(&self, mut question: impl FnMut(&mut dyn Protocol) -> Option<T>) -> impl Future<Output = T> {
        poll_fn(move |_| {
            let answer = self.ask(&mut question);
            self.moved.set(self.moved.get() || answer.is_some());
            answer.map_or(Poll::Pending, Poll::Ready)
        })
    }

    /// Waits for the next turn, so that a peer that never pauses cannot hold up deadlines or other links.
    pub fn next_turn(&self) -> impl Future<Output = ()> {
        let mut waited = false;
        poll_fn(move |_| {
            self.moved.set(true);
            if core::mem::replace(&mut waited, true) { Poll::Ready(()) } else { Poll::Pending }
        })
    }

    pub fn sleep(&self, span: Span) -> impl Future<Output = ()> {
        let deadline = self.timer.get().now + span;
        self.until(move |_| {
            let mut timer = self.timer.get();
            let reached = timer.reached(deadline);
            self.timer.set(timer);
            reached.then_some(())
        })
    }

    fn poll(&self, cx: &mut Context<'_>, poll_links: &mut dyn FnMut(&mut Context<'_>)) -> Poll<()> {
        for _ in 0..TURNS_IN_A_ROW {
            let now = self.platform.now();
            self.timer.set(Timer::new(now));
            self.moved.set(false);
            self.ask(|protocol| protocol.advance(now));
            poll_links(cx);
            if self.moved.get() {
                continue;
            }
            let (deadline, result) = match self.ask(|protocol| protocol.rest(cx.waker())) {
                Rest::Busy => continue,
                Rest::Until(deadline) => (deadline.min(self.timer.get().next), Poll::Pending),
                Rest::Finished => (Instant::NEVER, Poll::Ready(())),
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
    protocol: &'a mut dyn Protocol,
    platform: &'a dyn Platform,
    mut transport: impl Transport,
    buffers: &mut Buffers,
) -> impl Future<Output = ()> {
    let driver = Driver::new(protocol, platform, 1);
    async move {
        let mut link = pin!(serve(&driver, &mut transport, 0, buffers));
        poll_fn(|cx| driver.poll(cx, &mut |cx| _ = link.as_mut().poll(cx))).await;
    }
}

/// Runs `protocol` until it finishes, with a link on each transport for which there are buffers.
pub(crate) async fn run_fixed<const N: usize>(
    protocol: &mut dyn Protocol,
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
    poll_fn(|cx| driver.poll(cx, &mut |cx| _ = links.as_mut().poll(cx))).await;
}

/// Runs `protocol` until it finishes, making up to `limit` links as it needs them.
#[cfg(heap)]
pub(crate) async fn run_growing<T: Transport>(
    protocol: &mut dyn Protocol,
    platform: &dyn Platform,
    limit: usize,
    mut new_socket: impl FnMut() -> (T, Buffers),
) {
    let driver = &Driver::new(protocol, platform, limit);
    let mut links = Vec::new();
    let mut poll_links = |cx: &mut Context<'_>| {
        for link in links.len()..driver.ask(|protocol| protocol.links()) {
            let (mut transport, mut buffers) = new_socket();
            links.push(Box::pin(async move { serve(driver, &mut transport, link, &mut buffers).await }));
        }
        links.iter_mut().for_each(|link| _ = link.as_mut().poll(cx));
    };
    poll_fn(|cx| driver.poll(cx, &mut poll_links)).await;
}
