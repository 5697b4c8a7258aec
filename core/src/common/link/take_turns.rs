//! A stream that cannot be read and written at once.
#![allow(clippy::await_holding_refcell_ref, reason = "the runner never reads and writes this stream at once")]

use core::cell::RefCell;

use embedded_io_async::{ErrorKind, ErrorType, Read, Write};

use super::{Stream, WriteChunks};

/// Makes a [`Stream`] of anything that reads and writes but cannot be split. Requests and replies then take turns.
pub struct TakeTurns<S>(pub(crate) RefCell<S>);

impl<S: Read + Write> TakeTurns<S> {
    /// Wraps `stream`. The connection ends when it is dropped.
    pub const fn new(stream: S) -> Self {
        Self(RefCell::new(stream))
    }
}

impl<S: Read + Write> Stream for TakeTurns<S> {
    const DUPLEX: bool = false;

    fn split(&mut self) -> (impl Read, impl WriteChunks) {
        (Turn(&self.0), Turn(&self.0))
    }
}

struct Turn<'a, S>(&'a RefCell<S>);

impl<S> ErrorType for Turn<'_, S> {
    type Error = ErrorKind;
}

fn kind(error: impl embedded_io_async::Error) -> ErrorKind {
    error.kind()
}

impl<S: Read> Read for Turn<'_, S> {
    async fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ErrorKind> {
        self.0.try_borrow_mut().map_err(|_| ErrorKind::Other)?.read(buffer).await.map_err(kind)
    }
}

impl<S: Write> Write for Turn<'_, S> {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        self.0.try_borrow_mut().map_err(|_| ErrorKind::Other)?.write(bytes).await.map_err(kind)
    }

    async fn flush(&mut self) -> Result<(), ErrorKind> {
        self.0.try_borrow_mut().map_err(|_| ErrorKind::Other)?.flush().await.map_err(kind)
    }
}

impl<S: Write> WriteChunks for Turn<'_, S> {}
