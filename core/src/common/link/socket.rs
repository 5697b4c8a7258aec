//! The life of one socket: connect, exchange bytes, close, and again.

#![expect(clippy::manual_async_fn, reason = "an async fn would keep its arguments twice")]

use core::cell::Cell;
use core::convert::Infallible;
use core::future::poll_fn;
use core::mem;
use core::pin::pin;
use core::task::Poll;

use embassy_futures::select::{select, select3};
use embedded_io_async::Read;

use super::driver::Driver;
use super::{Buffers, Hangup, Incoming, Outgoing, Protocol, Stream, Transport, WriteChunks};
use crate::common::storage::spell;
use crate::common::time::Span;
use crate::{Cause, Size};

const CLOSE_LIMIT: Span = Span::seconds(1);

/// What the parts of one attempt at a connection share.
struct Link<'a, 'd, P> {
    driver: &'a Driver<'d, P>,
    index: usize,
    ending: Cell<Option<Hangup>>,
    /// Set while a stream that takes turns is in use.
    taken: Cell<bool>,
}

impl<P: Protocol> Link<'_, '_, P> {
    fn fail(&self, cause: Cause) {
        self.ending.set(Some(Hangup::Failed(cause)));
    }

    /// Takes the stream, if it is free and the protocol has use for it.
    fn take<S: Stream>(&self, has_use: impl FnOnce(&mut P) -> bool) -> Poll<()> {
        if !S::DUPLEX && self.taken.get() {
            return Poll::Pending;
        }
        self.driver.poll_for(|protocol| has_use(protocol).then(|| self.taken.set(!S::DUPLEX)))
    }

    fn release<S: Stream>(&self) {
        if !S::DUPLEX {
            self.taken.set(false);
        }
    }

    #[inline(always)]
    fn is_held(&self) -> bool {
        self.driver.ask(|protocol| protocol.is_held(self.index))
    }

    /// Finishes once the protocol wants the link to end.
    fn ended(&self) -> impl Future<Output = ()> {
        poll_fn(move |_| if self.is_ending() { Poll::Ready(()) } else { Poll::Pending })
    }

    fn is_ending(&self) -> bool {
        self.ending.set(self.driver.ask(|protocol| protocol.hangup(self.index)));
        self.ending.get().is_some()
    }
}

/// However an attempt ends, even by being dropped, the protocol is told and gets its pages back.
struct Attempt<'a, 'd, P: Protocol> {
    link: Link<'a, 'd, P>,
    outgoing: &'a mut Outgoing,
}

impl<P: Protocol> Drop for Attempt<'_, '_, P> {
    fn drop(&mut self) {
        let how = self.link.ending.get().unwrap_or(Hangup::Abandoned);
        self.link.driver.tell(|protocol| protocol.closed(self.link.index, how, self.outgoing));
    }
}

/// Serves one link for ever.
pub(super) fn serve(
    driver: &Driver<'_, impl Protocol>,
    transport: &mut impl Transport,
    index: usize,
    buffers: &mut Buffers,
) -> impl Future<Output = Infallible> {
    async move {
        loop {
            let (host_len, port) = poll_fn(|_| {
                driver.poll_for(|protocol| {
                    let (host, port) = protocol.next_peer(index)?;
                    spell(&mut buffers.host, host.as_bytes());
                    Some((host.len(), port))
                })
            })
            .await;
            let link = Link { driver, index, ending: Cell::new(None), taken: Cell::new(false) };
            let mut attempt = Attempt { link, outgoing: &mut buffers.outgoing };
            let Attempt { link, outgoing } = &mut attempt;
            if host_len > buffers.host.len() {
                link.fail(Cause::too_small(Size::Name, host_len));
                continue;
            }
            let connected = {
                let mut connect = pin!(transport.connect(&buffers.host, port));
                poll_fn(|cx| match connect.as_mut().poll(cx) {
                    Poll::Ready(connected) => Poll::Ready(connected.map_err(|cause| link.fail(cause))),
                    Poll::Pending if link.is_ending() => Poll::Ready(Err(())),
                    Poll::Pending => Poll::Pending,
                })
                .await
            };
            let Ok(mut stream) = connected else { continue };
            driver.tell(|protocol| protocol.opened(index));
            exchange(link, &mut stream, &mut buffers.incoming, outgoing).await;
            if link.ending.get().is_none() {
                link.fail(stream.failure());
            }
            let deadline = driver.tell(|protocol| protocol.timer().after(CLOSE_LIMIT));
            let is_late = move || driver.ask(|protocol| protocol.timer().is_past_or_arm(deadline));
            let late = poll_fn(move |_| if is_late() { Poll::Ready(()) } else { Poll::Pending });
            select(stream.close(matches!(link.ending.get(), Some(Hangup::Done))), late).await;
        }
    }
}

/// Writes and reads until the link has an ending, or the stream fails.
fn exchange<S: Stream>(
    link: &Link<'_, '_, impl Protocol>,
    stream: &mut S,
    incoming: &mut Incoming,
    outgoing: &mut Outgoing,
) -> impl Future {
    let (reader, writer) = stream.split();
    // Reading comes before writing, so that a close by the peer is seen before a request is spent on it.
    select3(link.ended(), read::<S>(link, reader, incoming), write::<S>(link, writer, outgoing))
}

fn read<S: Stream>(
    link: &Link<'_, '_, impl Protocol>,
    mut reader: impl Read,
    incoming: &mut Incoming,
) -> impl Future<Output = ()> {
    incoming.clear();
    async move {
        loop {
            // Each read waits until the runner has acted on the last one, so that a peer that never pauses cannot
            // hold up deadlines or other links.
            let mut is_new_turn = false;
            poll_fn(move |_| match mem::replace(&mut is_new_turn, true) {
                false => Poll::Pending,
                true if link.is_held() => Poll::Pending,
                true if S::DUPLEX => Poll::Ready(()),
                true => link.take::<S>(|protocol| protocol.awaits_reply(link.index)),
            })
            .await;
            let len = if link.driver.ask(|protocol| protocol.take_resumed(link.index)) {
                0
            } else {
                let Ok(len @ 1..) = reader.read(incoming.room()).await else { return };
                len
            };
            link.release::<S>();
            let offer = |input: &mut &[u8]| link.driver.tell(|protocol| protocol.received(link.index, input));
            // A held reply may leave the buffer full.
            if let Err(cause) = incoming.offer(len, offer)
                && !link.is_held()
            {
                return link.fail(cause);
            }
        }
    }
}

fn write<S: Stream>(
    link: &Link<'_, '_, impl Protocol>,
    mut writer: impl WriteChunks,
    outgoing: &mut Outgoing,
) -> impl Future<Output = ()> {
    async move {
        loop {
            poll_fn(|_| link.take::<S>(|protocol| protocol.next_write(link.index, outgoing))).await;
            if let Some(needed) = outgoing.overflow() {
                return link.fail(Cause::too_small(Size::Buffer, needed));
            }
            if writer.write_chunks(&mut outgoing.chunks()).await.is_err() || writer.flush().await.is_err() {
                return;
            }
            link.release::<S>();
            link.driver.tell(|protocol| protocol.written(link.index, outgoing));
        }
    }
}
