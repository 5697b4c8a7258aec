//! TCP and DNS from `embassy-net`.

mod choice;

use core::future::poll_fn;
use core::pin::{Pin, pin};
use core::task::{Context, Poll, ready};

use embassy_net::Stack;
use embassy_net::dns::DnsQueryType;
use embassy_net::tcp::{ConnectError, Error, TcpReader, TcpSocket, TcpWriter};
use embedded_io_async::{ErrorType, Read, Write};
use heapless::Vec;

use self::choice::{Failures, HAS_CHOICE, WithChoice, queries_for};
use crate::common::gated::Gated;
use crate::{Cause, Stream, Transport, WriteChunks};

/// One TCP socket of an `embassy-net` stack. Names go to the stack's DNS servers on each connect.
///
/// With embassy-net's feature `proto-ipv6` it connects over IPv4 or IPv6, whichever the stack has an address for. If one
/// address of a name fails, it tries the others first from then on. smoltcp keeps only the first address of each DNS
/// answer, unless the build sets `SMOLTCP_DNS_MAX_RESULT_COUNT`.
///
/// The stack's `StackResources` need a slot for this socket, beside the one that DNS takes.
///
/// ```
/// use batchling::Runner;
/// use batchling::stacks::EmbassyNet;
///
/// async fn run(mut runner: Runner, stack: embassy_net::Stack<'static>) {
///     runner.run(EmbassyNet::new(stack, &mut [0; 1024], &mut [0; 1024])).await;
/// }
/// ```
pub struct EmbassyNet<'a> {
    stack: Stack<'a>,
    receive: &'a mut [u8],
    transmit: &'a mut [u8],
    failures: WithChoice<Failures>,
}

impl<'a> EmbassyNet<'a> {
    /// The buffers are TCP's windows. Any size works; a request takes a round trip for each fill of `transmit`.
    pub fn new(stack: Stack<'a>, receive: &'a mut [u8], transmit: &'a mut [u8]) -> Self {
        Self { stack, receive, transmit, failures: Gated::default() }
    }
}

impl Transport for EmbassyNet<'_> {
    async fn connect(&mut self, host: &str, port: u16) -> Result<impl Stream, Cause> {
        if !self.stack.is_link_up() {
            return Err(Cause::Unreachable);
        }
        let mut queries = WithChoice::new(if HAS_CHOICE { queries_for(host, self.stack)? } else { Vec::new() });
        let mut others = WithChoice::new(Vec::new());
        let mut address = loop {
            let kind = match self.failures.get_mut().zip(queries.get_mut()) {
                Some((failures, queries)) => failures.next_query(queries, host, port).ok_or(Cause::NameNotResolved)?,
                None => DnsQueryType::A,
            };
            let answer = {
                let mut query = pin!(self.stack.dns_query(host, kind));
                poll_fn(|cx| poll_apart(query.as_mut(), cx)).await
            };
            let Some((failures, others)) = self.failures.get_mut().zip(others.get_mut()) else {
                break answer.ok().and_then(|mut all| all.pop()).ok_or(Cause::NameNotResolved)?;
            };
            *others = answer.unwrap_or_default();
            if let Some(address) = failures.next_address(others, port) {
                break address;
            }
        };
        let mut socket = new_socket(self.stack, self.receive, self.transmit);
        while let Err(error) = socket.connect((address, port)).await {
            let cause = if error == ConnectError::ConnectionReset { Cause::Refused } else { Cause::Unreachable };
            let (failures, others) = self.failures.get_mut().zip(others.get_mut()).ok_or(cause)?;
            address = failures.next_address(others, port).ok_or(cause)?;
        }
        Ok(Connection { socket, failures: Gated::new(self.failures.get_mut()) })
    }
}

/// A socket is built on the stack. Out of line, its 350 bytes do not stay under the whole runner.
#[inline(never)]
fn new_socket<'a>(stack: Stack<'a>, receive: &'a mut [u8], transmit: &'a mut [u8]) -> TcpSocket<'a> {
    let mut socket = TcpSocket::new(stack, receive, transmit);
    // A request is written whole, so waiting to fill its last segment only adds a round trip.
    socket.set_nagle_enabled(false);
    socket
}

/// A DNS query takes a kilobyte of stack, which should not stay under the whole runner.
#[inline(never)]
fn poll_apart<F: Future>(future: Pin<&mut F>, cx: &mut Context<'_>) -> Poll<F::Output> {
    future.poll(cx)
}

/// A socket that notes how its address served.
struct Connection<'a> {
    socket: TcpSocket<'a>,
    failures: WithChoice<Option<&'a mut Failures>>,
}

impl Stream for Connection<'_> {
    fn split(&mut self) -> (impl Read, impl WriteChunks) {
        let (reader, writer) = self.socket.split();
        let has_answered = Gated::new(self.failures.as_mut().map(|failures| &mut failures.has_answered));
        (Reader { reader, has_answered }, Writer(writer))
    }

    fn close(&mut self, gracefully: bool) -> impl Future<Output = ()> {
        if let Some(failures) = self.failures.as_mut()
            && (gracefully || !self.socket.may_recv())
        {
            failures.end_normally();
        }
        Stream::close(&mut self.socket, gracefully)
    }
}

impl Stream for TcpSocket<'_> {
    fn split(&mut self) -> (impl Read, impl WriteChunks) {
        let (reader, writer) = TcpSocket::split(self);
        (Reader { reader, has_answered: Gated::default() }, Writer(writer))
    }

    /// A socket that is only dropped tells its peer nothing.
    fn close(&mut self, gracefully: bool) -> impl Future<Output = ()> {
        if gracefully {
            TcpSocket::close(self)
        } else {
            self.abort()
        }
        poll_fn(|cx| pin!(self.flush()).poll(cx).map(drop))
    }
}

// A socket's buffers are rings. These reads and writes stop at the end of the ring, which takes about half the code
// of those that wrap around. The socket's futures keep no state, so each poll makes a new one and none is stored.

struct Reader<'a> {
    reader: TcpReader<'a>,
    has_answered: WithChoice<Option<&'a mut bool>>,
}

impl ErrorType for Reader<'_> {
    type Error = Error;
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> impl Future<Output = Result<usize, Error>> {
        poll_fn(|cx| {
            let read = pin!(self.reader.read_with(|received| copy_what_fits(buffer, received))).poll(cx);
            if let (Poll::Ready(Ok(_)), Some(has_answered)) = (&read, self.has_answered.as_mut()) {
                **has_answered = true;
            }
            read
        })
    }
}

impl WriteChunks for TcpWriter<'_> {}

struct Writer<'a>(TcpWriter<'a>);

impl ErrorType for Writer<'_> {
    type Error = Error;
}

impl Write for Writer<'_> {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        self.0.write(bytes).await
    }

    fn flush(&mut self) -> impl Future<Output = Result<(), Error>> {
        self.0.flush()
    }
}

impl WriteChunks for Writer<'_> {
    fn write_chunks<'a>(
        &mut self,
        mut chunks: impl Iterator<Item = &'a [u8]>,
    ) -> impl Future<Output = Result<(), Error>> {
        let mut chunk: &[u8] = &[];
        poll_fn(move |cx| {
            loop {
                while !chunk.is_empty() {
                    let written = ready!(pin!(self.0.write_with(|room| copy_what_fits(room, chunk))).poll(cx))?;
                    chunk = chunk.get(written..).unwrap_or_default();
                }
                let Some(next) = chunks.next() else { return Poll::Ready(Ok(())) };
                chunk = next;
            }
        })
    }
}

/// Gives the length twice: once for the socket, and once for its caller.
fn copy_what_fits(to: &mut [u8], from: &[u8]) -> (usize, usize) {
    let len = to.len().min(from.len());
    to[..len].copy_from_slice(&from[..len]);
    (len, len)
}
