//! The life of one socket: connect, exchange bytes, close, and again.

use core::cell::Cell;
use core::convert::Infallible;

use embassy_futures::select::{Either, Either3, select, select3};
use embedded_io_async::Read;

use super::driver::Driver;
use super::{Buffers, Hangup, Outgoing, Stream, Transport, WriteChunks};
use crate::time::Span;
use crate::{Cause, Size};

const CLOSE_LIMIT: Span = Span::seconds(1);

/// A receive buffer of this size holds the longest run of fields that any parser needs at once.
const AMPLE_BUFFER: usize = 288;

/// One attempt at a connection. However it ends, even by being dropped, the protocol is told and gets its pages back.
struct Session<'a, 'd> {
    driver: &'a Driver<'d>,
    link: usize,
    outgoing: &'a mut Outgoing,
    ending: Hangup,
}

impl Drop for Session<'_, '_> {
    fn drop(&mut self) {
        self.driver.tell(|protocol| protocol.closed(self.link, self.ending, self.outgoing));
    }
}

/// Serves one link for ever.
pub(super) async fn serve(
    driver: &Driver<'_>,
    transport: &mut impl Transport,
    link: usize,
    Buffers { incoming, outgoing }: &mut Buffers,
) -> Infallible {
    loop {
        // The stream may borrow the host's name, so that keeps the start of the receive buffer.
        let (host_len, port) = driver
            .until(|protocol| {
                let (host, port) = protocol.next_peer(link)?;
                incoming.iter_mut().zip(host.bytes()).for_each(|(kept, byte)| *kept = byte);
                Some((host.len(), port))
            })
            .await;
        let mut session = Session { driver, link, outgoing, ending: Hangup::Abandoned(Cause::Disconnected) };
        let too_small = Cause::too_small(Size::Buffer, host_len + AMPLE_BUFFER);
        let Some((host, incoming)) = incoming.split_at_mut_checked(host_len).filter(|(_, rest)| !rest.is_empty())
        else {
            session.ending = Hangup::Failed(too_small);
            continue;
        };
        let host = str::from_utf8(host).unwrap_or_default();
        let mut stream = match select(transport.connect(host, port), hangup(driver, link)).await {
            Either::First(Ok(stream)) => stream,
            Either::First(Err(cause)) => {
                session.ending = Hangup::Failed(cause);
                continue;
            }
            Either::Second(ending) => {
                session.ending = ending;
                continue;
            }
        };
        driver.tell(|protocol| protocol.opened(link));
        session.ending = match exchange(&mut session, &mut stream, incoming, too_small).await {
            Some(ending) => ending,
            None => Hangup::Failed(stream.failure()),
        };
        select(stream.close(matches!(session.ending, Hangup::Done)), driver.sleep(CLOSE_LIMIT)).await;
    }
}

fn hangup(driver: &Driver<'_>, link: usize) -> impl Future<Output = Hangup> {
    driver.until(move |protocol| protocol.hangup(link))
}

/// Writes and reads until the link is to end, or gives `None` if the stream fails.
async fn exchange<S: Stream>(
    &mut Session { driver, link, ref mut outgoing, .. }: &mut Session<'_, '_>,
    stream: &mut S,
    incoming: &mut [u8],
    too_small: Cause,
) -> Option<Hangup> {
    let (mut reader, mut writer) = stream.split();
    // Set while a stream that takes turns is in use.
    let taken = Cell::new(false);
    let write = async {
        loop {
            driver.until(|protocol| (!taken.get() && protocol.next_write(link, outgoing)).then_some(())).await;
            if let Some(needed) = outgoing.overflow() {
                return Some(Hangup::Failed(Cause::too_small(Size::Buffer, needed)));
            }
            taken.set(!S::DUPLEX);
            writer.write_chunks(&mut outgoing.chunks()).await.ok()?;
            embedded_io_async::Write::flush(&mut writer).await.ok()?;
            taken.set(false);
            driver.tell(|protocol| protocol.written(link, outgoing));
        }
    };
    let read = async {
        let mut filled = 0;
        loop {
            if !S::DUPLEX {
                driver.until(|protocol| (!taken.get() && protocol.awaits_reply(link)).then_some(())).await;
                taken.set(true);
            }
            filled += reader.read(incoming.get_mut(filled..)?).await.ok().filter(|&len| len > 0)?;
            taken.set(false);
            let mut input = incoming.get(..filled)?;
            if let Err(cause) = driver.tell(|protocol| protocol.received(link, &mut input)) {
                return Some(Hangup::Failed(cause));
            }
            let left = input.len();
            if left == incoming.len() {
                return Some(Hangup::Failed(if left < AMPLE_BUFFER { too_small } else { Cause::Malformed }));
            }
            incoming.copy_within(filled - left..filled, 0);
            filled = left;
            driver.next_turn().await;
        }
    };
    // Reading comes before writing, so that a close by the peer is seen before a request is spent on it.
    match select3(hangup(driver, link), read, write).await {
        Either3::First(ending) => Some(ending),
        Either3::Second(ending) | Either3::Third(ending) => ending,
    }
}
