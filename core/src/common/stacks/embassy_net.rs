//! TCP and DNS from `embassy-net`.

use core::future::poll_fn;
use core::pin::{Pin, pin};
use core::task::{Context, Poll, ready};

use embassy_net::Stack;
use embassy_net::dns::DnsQueryType;
use embassy_net::tcp::{ConnectError, Error, TcpReader, TcpSocket, TcpWriter};
use embedded_io_async::{ErrorType, Read, Write};

use crate::{Cause, Stream, Transport, WriteChunks};

/// One TCP socket of an `embassy-net` stack. Names go to the stack's DNS servers on each connect.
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
}

impl<'a> EmbassyNet<'a> {
    /// The buffers are TCP's windows. Any size works; a request takes a round trip for each fill of `transmit`.
    pub fn new(stack: Stack<'a>, receive: &'a mut [u8], transmit: &'a mut [u8]) -> Self {
        Self { stack, receive, transmit }
    }

    /// A socket is built on the stack. Out of line, its 350 bytes do not stay under the whole runner.
    #[inline(never)]
    fn new_socket(&mut self) -> TcpSocket<'_> {
        let mut socket = TcpSocket::new(self.stack, self.receive, self.transmit);
        // A request is written whole, so waiting to fill its last segment only adds a round trip.
        socket.set_nagle_enabled(false);
        socket
    }
}

impl Transport for EmbassyNet<'_> {
    async fn connect(&mut self, host: &str, port: u16) -> Result<impl Stream, Cause> {
        if !self.stack.is_link_up() {
            return Err(Cause::Unreachable);
        }
        let addresses = {
            let mut query = pin!(self.stack.dns_query(host, DnsQueryType::A));
            poll_fn(|cx| poll_apart(query.as_mut(), cx)).await
        };
        let address = addresses.ok().and_then(|mut all| all.pop()).ok_or(Cause::NameNotResolved)?;
        let mut socket = self.new_socket();
        match socket.connect((address, port)).await {
            Ok(()) => Ok(socket),
            Err(ConnectError::ConnectionReset) => Err(Cause::Refused),
            Err(_) => Err(Cause::Unreachable),
        }
    }
}

/// A DNS query takes a kilobyte of stack, which should not stay under the whole runner.
#[inline(never)]
fn poll_apart<F: Future>(future: Pin<&mut F>, cx: &mut Context<'_>) -> Poll<F::Output> {
    future.poll(cx)
}

impl Stream for TcpSocket<'_> {
    fn split(&mut self) -> (impl Read, impl WriteChunks) {
        let (reader, writer) = TcpSocket::split(self);
        (Reader(reader), Writer(writer))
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

struct Reader<'a>(TcpReader<'a>);

impl ErrorType for Reader<'_> {
    type Error = Error;
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> impl Future<Output = Result<usize, Error>> {
        poll_fn(|cx| pin!(self.0.read_with(|received| copy_what_fits(buffer, received))).poll(cx))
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
