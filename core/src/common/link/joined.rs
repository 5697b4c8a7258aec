//! A stream as one value, for a layer that goes on top of it.

use embedded_io_async::{ErrorType, Read, Write};

use super::Stream;
use crate::Cause;

/// Any [`Stream`] as one value that reads and writes, which is what a TLS library asks for. Its errors are the
/// stream's [`failure`](Stream::failure).
///
/// With [`TakeTurns`](super::TakeTurns) on the outside, one transport wraps another:
///
/// ```
/// use batchling::{Cause, Joined, Stream, TakeTurns, TlsFailure, Transport};
/// # use embedded_io_async::{ErrorKind, ErrorType, Read, Write};
/// # struct Session<S>(S);
/// # impl<S> Session<S> {
/// #     async fn open(stream: S, _: &str, _: &mut [u8]) -> Result<Self, ()> { Ok(Self(stream)) }
/// #     async fn say_goodbye(&mut self) {}
/// #     fn into_inner(self) -> S { self.0 }
/// # }
/// # impl<S> ErrorType for Session<S> { type Error = ErrorKind; }
/// # impl<S> Read for Session<S> { async fn read(&mut self, _: &mut [u8]) -> Result<usize, ErrorKind> { Ok(0) } }
/// # impl<S> Write for Session<S> {
/// #     async fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> { Ok(bytes.len()) }
/// #     async fn flush(&mut self) -> Result<(), ErrorKind> { Ok(()) }
/// # }
///
/// struct Secure<T> {
///     tcp: T,
///     buffer: [u8; 4096],
/// }
///
/// impl<T: Transport> Transport for Secure<T> {
///     async fn connect(&mut self, host: &str, port: u16) -> Result<impl Stream, Cause> {
///         let tcp = Joined::new(self.tcp.connect(host, port).await?);
///         let session = Session::open(tcp, host, &mut self.buffer).await;
///         let session = session.map_err(|_| Cause::Tls(TlsFailure::Handshake))?;
///         Ok(TakeTurns::new(session).on_close(async |mut session, gracefully| {
///             if gracefully {
///                 session.say_goodbye().await;
///             }
///             session.into_inner().close(gracefully).await;
///         }))
///     }
/// }
/// ```
///
/// A read or a write can be cancelled without loss only if the stream's own can.
#[derive(Debug)]
pub struct Joined<S>(S);

impl<S: Stream> Joined<S> {
    /// Wraps `stream`.
    pub const fn new(stream: S) -> Self {
        Self(stream)
    }

    /// Ends the connection, by [`Stream::close`].
    pub fn close(&mut self, gracefully: bool) -> impl Future<Output = ()> {
        self.0.close(gracefully)
    }
}

impl<S> ErrorType for Joined<S> {
    type Error = Cause;
}

impl<S: Stream> Read for Joined<S> {
    async fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Cause> {
        let len = self.0.split().0.read(buffer).await.ok();
        len.ok_or_else(|| self.0.failure())
    }
}

impl<S: Stream> Write for Joined<S> {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, Cause> {
        let len = self.0.split().1.write(bytes).await.ok();
        len.ok_or_else(|| self.0.failure())
    }

    async fn flush(&mut self) -> Result<(), Cause> {
        let flushed = self.0.split().1.flush().await.ok();
        flushed.ok_or_else(|| self.0.failure())
    }
}
