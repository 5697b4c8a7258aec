//! A stream that cannot be read and written at once.
#![allow(clippy::await_holding_refcell_ref, reason = "the runner never reads and writes this stream at once")]

use core::cell::{Cell, RefCell, RefMut};

use embedded_io_async::{ErrorType, Read, Write};

use super::{Stream, WriteChunks};
use crate::Cause;

/// Makes a [`Stream`] of anything that reads and writes but cannot be split. Requests and replies then take turns.
pub struct TakeTurns<S: ErrorType> {
    /// Empty once the stream has gone to be closed.
    stream: RefCell<Option<S>>,
    explain: fn(S::Error) -> Cause,
    failure: Cell<Cause>,
}

impl<S: Read + Write> TakeTurns<S> {
    /// Wraps `stream`. The connection ends when it is dropped, and any error counts as [`Cause::Disconnected`].
    pub const fn new(stream: S) -> Self {
        let failure = Cell::new(Cause::Disconnected);
        Self { stream: RefCell::new(Some(stream)), explain: |_| Cause::Disconnected, failure }
    }

    /// Says what the stream's errors mean. In TLS 1.3, for one, a refused client certificate fails the first read.
    #[must_use]
    pub fn on_error(self, explain: fn(S::Error) -> Cause) -> Self {
        Self { explain, ..self }
    }

    /// Forwards [`Stream::close`] to `close`, for a stream that needs more than to be dropped. It gets the stream, and
    /// whether the connection ends gracefully.
    ///
    /// If the runner's future is dropped, so is the stream, without this call.
    pub fn on_close(self, close: impl AsyncFnOnce(S, bool)) -> impl Stream {
        Closing { turns: self, close: Some(close) }
    }
}

impl<S: Read + Write> Stream for TakeTurns<S> {
    const DUPLEX: bool = false;

    fn split(&mut self) -> (impl Read, impl WriteChunks) {
        (Turn(self), Turn(self))
    }

    fn failure(&self) -> Cause {
        self.failure.get()
    }
}

struct Closing<S: ErrorType, F> {
    turns: TakeTurns<S>,
    close: Option<F>,
}

impl<S: Read + Write, F: AsyncFnOnce(S, bool)> Stream for Closing<S, F> {
    const DUPLEX: bool = false;

    fn split(&mut self) -> (impl Read, impl WriteChunks) {
        self.turns.split()
    }

    async fn close(&mut self, gracefully: bool) {
        // The stream is not held across the wait, which would put another copy of it in the runner's future.
        let closing = match (self.close.take(), self.turns.stream.take()) {
            (Some(close), Some(stream)) => close(stream, gracefully),
            _ => return,
        };
        closing.await;
    }

    fn failure(&self) -> Cause {
        self.turns.failure()
    }
}

struct Turn<'a, S: ErrorType>(&'a TakeTurns<S>);

impl<S: ErrorType> Turn<'_, S> {
    fn stream(&self) -> Result<RefMut<'_, S>, Cause> {
        let stream = self.0.stream.try_borrow_mut().ok();
        stream.and_then(|stream| RefMut::filter_map(stream, Option::as_mut).ok()).ok_or(Cause::Disconnected)
    }

    fn fail(&self, error: S::Error) -> Cause {
        self.0.failure.set((self.0.explain)(error));
        self.0.failure.get()
    }
}

impl<S: ErrorType> ErrorType for Turn<'_, S> {
    type Error = Cause;
}

impl<S: Read> Read for Turn<'_, S> {
    async fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Cause> {
        self.stream()?.read(buffer).await.map_err(|error| self.fail(error))
    }
}

impl<S: Write> Write for Turn<'_, S> {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, Cause> {
        self.stream()?.write(bytes).await.map_err(|error| self.fail(error))
    }

    async fn flush(&mut self) -> Result<(), Cause> {
        self.stream()?.flush().await.map_err(|error| self.fail(error))
    }
}

impl<S: Write> WriteChunks for Turn<'_, S> {}
