//! What the runner needs from a network stack.
#![allow(async_fn_in_trait, reason = "the runner stays on one thread, so nothing needs a Send bound")]

use embedded_io_async::{Read, Write};

use crate::Cause;

/// Opens connections, one at a time.
///
/// Any `embedded-io-async` stream, such as a modem's, takes a few lines:
///
/// ```
/// use batchling::{Cause, Stream, TakeTurns, Transport};
/// # struct Modem;
/// # struct Socket;
/// # impl Modem { async fn open(&mut self, _: &str, _: u16) -> Result<Socket, ()> { Ok(Socket) } }
/// # impl Socket { async fn hang_up(self) {} }
/// # use embedded_io_async::{ErrorKind, ErrorType, Read, Write};
/// # impl ErrorType for Socket { type Error = ErrorKind; }
/// # impl Read for Socket { async fn read(&mut self, _: &mut [u8]) -> Result<usize, ErrorKind> { Ok(0) } }
/// # impl Write for Socket {
/// #     async fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> { Ok(bytes.len()) }
/// #     async fn flush(&mut self) -> Result<(), ErrorKind> { Ok(()) }
/// # }
///
/// impl Transport for Modem {
///     async fn connect(&mut self, host: &str, port: u16) -> Result<impl Stream, Cause> {
///         let socket = self.open(host, port).await.map_err(|_| Cause::Unreachable)?;
///         Ok(TakeTurns::new(socket).on_close(async |socket, _gracefully| socket.hang_up().await))
///     }
/// }
/// ```
///
/// [`Joined`](super::Joined) shows a transport that wraps another.
pub trait Transport {
    /// Resolves `host` and connects. The runner sets the deadline, and drops the future when it passes.
    async fn connect(&mut self, host: &str, port: u16) -> Result<impl Stream, Cause>;
}

impl<T: Transport> Transport for &mut T {
    fn connect(&mut self, host: &str, port: u16) -> impl Future<Output = Result<impl Stream, Cause>> {
        T::connect(self, host, port)
    }
}

/// An open connection. The runner never uses one again after cancelling a read or a write.
pub trait Stream {
    /// Whether a read and a write may be under way at once. If not, the runner reads only while it awaits a reply.
    const DUPLEX: bool = true;

    /// The two directions. A layer on top splits the stream anew for each read and write, so they must keep no state.
    fn split(&mut self) -> (impl Read, impl WriteChunks);

    /// Ends the connection, for streams that need more than to be dropped. When it ends `gracefully`, what was written
    /// should still arrive. The runner allows it a second.
    async fn close(&mut self, gracefully: bool) {
        let _ = gracefully;
    }

    /// What a failed read or write means. A TLS stream can know more than that the connection was lost.
    fn failure(&self) -> Cause {
        Cause::Disconnected
    }
}

/// A writer that may be able to take many slices in one call.
pub trait WriteChunks: Write {
    /// Writes all of the chunks, in order. A flush follows.
    async fn write_chunks<'a>(&mut self, chunks: impl Iterator<Item = &'a [u8]>) -> Result<(), Self::Error> {
        for mut chunk in chunks {
            // `write_all` would bring a formatted panic into every firmware.
            while !chunk.is_empty() {
                chunk = chunk.get(self.write(chunk).await?..).unwrap_or_default();
            }
        }
        Ok(())
    }
}
