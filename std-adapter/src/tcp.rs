//! The transport: DNS and TCP on Tokio.

use std::io::{self, IoSlice};

use batchling::{Cause, Stream, WriteChunks};
use embedded_io_async::{ErrorType, Read, Write};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, lookup_host};

use crate::addresses::{Attempt, FailedAddresses};
use crate::logging::emit;

/// Slices in one vectored write: over a megabyte of pages, and within every system's limit.
const SLICES: usize = 512;

#[derive(Clone, Debug, Default)]
pub(crate) struct Tcp {
    failed: FailedAddresses,
}

impl Tcp {
    /// Connects to the first address that accepts. Those that failed before are tried last.
    pub async fn open(&self, host: &str, port: u16) -> Result<(TcpStream, Attempt), Cause> {
        let mut addresses: Vec<_> = lookup_host((host, port)).await.map_err(|_| Cause::NameNotResolved)?.collect();
        self.failed.sort(&mut addresses);
        let mut cause = if addresses.is_empty() { Cause::NameNotResolved } else { Cause::Unreachable };
        for address in addresses {
            let attempt = self.failed.attempt(address);
            match TcpStream::connect(address).await.and_then(|stream| stream.set_nodelay(true).map(|()| stream)) {
                Ok(stream) => return Ok((stream, attempt)),
                Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => cause = Cause::Refused,
                Err(error) => emit!(debug, "cannot connect to {address}: {error}"),
            }
        }
        Err(cause)
    }
}

/// One of Tokio's streams, or half of one, as the core takes it.
pub(crate) struct Io<T>(pub T);

impl Stream for Io<TcpStream> {
    fn split(&mut self) -> (impl Read, impl WriteChunks) {
        let (reader, writer) = self.0.split();
        (Io(reader), Io(writer))
    }
}

impl<T> ErrorType for Io<T> {
    type Error = io::Error;
}

impl<T: AsyncRead + Unpin> Read for Io<T> {
    async fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).await
    }
}

impl<T: AsyncWrite + Unpin> Write for Io<T> {
    async fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).await
    }

    async fn flush(&mut self) -> io::Result<()> {
        self.0.flush().await
    }
}

impl<T: AsyncWrite + Unpin> WriteChunks for Io<T> {
    async fn write_chunks<'a>(&mut self, chunks: impl Iterator<Item = &'a [u8]>) -> io::Result<()> {
        let mut chunks = chunks.filter(|chunk| !chunk.is_empty()).peekable();
        let mut slices = [IoSlice::new(&[]); SLICES];
        while chunks.peek().is_some() {
            let count = slices.iter_mut().zip(&mut chunks).map(|(slice, chunk)| *slice = IoSlice::new(chunk)).count();
            let mut unwritten = &mut slices[..count];
            while !unwritten.is_empty() {
                match self.0.write_vectored(unwritten).await? {
                    0 => return Err(io::ErrorKind::WriteZero.into()),
                    written => IoSlice::advance_slices(&mut unwritten, written),
                }
            }
        }
        Ok(())
    }
}
