//! A connection that may be encrypted.

use std::io;

use batchling::{Cause, Stream, TlsFailure, WriteChunks};
use embedded_io_async::{ErrorType, Read};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::Tls;
use crate::logging::emit;
use crate::tcp::Io;

trait Duplex: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Duplex for T {}

pub(crate) struct Socket {
    stream: Box<dyn Duplex>,
    failure: Cause,
}

impl Socket {
    pub async fn over(tcp: TcpStream, host: &str, tls: Option<&Tls>) -> Result<Self, Cause> {
        let Some(tls) = tls else { return Ok(Self { stream: Box::new(tcp), failure: Cause::Disconnected }) };
        let name = ServerName::try_from(host.to_owned()).map_err(|_| Cause::Tls(TlsFailure::WrongName))?;
        match TlsConnector::from(tls.config.clone()).connect(name, tcp).await {
            Ok(stream) => Ok(Self { stream: Box::new(stream), failure: Cause::Disconnected }),
            Err(error) => Err(explain(&error).unwrap_or(Cause::Tls(TlsFailure::NotTls))),
        }
    }
}

impl Stream for Socket {
    fn split(&mut self) -> (impl Read, impl WriteChunks) {
        let (reader, writer) = tokio::io::split(&mut self.stream);
        (Reader { reader, failure: &mut self.failure }, Io(writer))
    }

    async fn close(&mut self, gracefully: bool) {
        if gracefully {
            _ = self.stream.shutdown().await;
        }
    }

    fn failure(&self) -> Cause {
        self.failure
    }
}

/// Keeps the cause of a failed read. In TLS 1.3 a broker refuses a client certificate after the handshake seems over.
struct Reader<'a, R> {
    reader: R,
    failure: &'a mut Cause,
}

impl<R> ErrorType for Reader<'_, R> {
    type Error = io::Error;
}

impl<R: AsyncRead + Unpin> Read for Reader<'_, R> {
    async fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.reader.read(buffer).await;
        read.inspect_err(|error| *self.failure = explain(error).unwrap_or(Cause::Disconnected))
    }
}

/// The cause, if the error is from TLS and not from the socket.
fn explain(error: &io::Error) -> Option<Cause> {
    let error: &rustls::Error = error.get_ref()?.downcast_ref()?;
    emit!(debug, "TLS failed: {error}");
    Some(error.into())
}
