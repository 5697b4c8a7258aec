//! Choosing among a name's addresses, so that one that fails does not keep the others from being tried.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use batchling::{Cause, Stream, WriteChunks};
use embedded_io_async::{ErrorType, Read};

/// Peers choose the addresses, so their number needs a bound.
const REMEMBERED: usize = 1024;

/// The addresses whose last connection failed, with the latest failure last. All sockets of a client share them.
#[derive(Clone, Debug, Default)]
pub(crate) struct FailedAddresses(Arc<Mutex<VecDeque<SocketAddr>>>);

impl FailedAddresses {
    /// Moves the addresses that have failed to the end, and otherwise keeps the resolver's order.
    pub fn sort(&self, addresses: &mut [SocketAddr]) {
        let failed = self.lock();
        addresses.sort_by_cached_key(|address| failed.iter().position(|other| other == address));
    }

    pub fn attempt(&self, address: SocketAddr) -> Attempt {
        Attempt { failed: self.clone(), address, has_answered: false, ended_normally: false }
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<SocketAddr>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One use of an address. Its result is noted when it is dropped, because that is how a timeout ends it.
pub(crate) struct Attempt {
    failed: FailedAddresses,
    address: SocketAddr,
    has_answered: bool,
    /// The peer closed the connection, or the client closed it in good order. After a timeout, this stays false.
    ended_normally: bool,
}

impl Attempt {
    pub fn observe<S: Stream>(self, stream: S) -> Observed<S> {
        Observed { stream, attempt: self }
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        let mut failed = self.failed.lock();
        failed.retain(|&address| address != self.address);
        if !(self.has_answered && self.ended_normally) {
            failed.push_back(self.address);
        }
        if failed.len() > REMEMBERED {
            failed.pop_front();
        }
    }
}

/// A stream that tells its [`Attempt`] how it went.
pub(crate) struct Observed<S> {
    stream: S,
    attempt: Attempt,
}

impl<S: Stream> Stream for Observed<S> {
    const DUPLEX: bool = S::DUPLEX;

    fn split(&mut self) -> (impl Read, impl WriteChunks) {
        let (reader, writer) = self.stream.split();
        (Reader { reader, attempt: &mut self.attempt }, writer)
    }

    async fn close(&mut self, gracefully: bool) {
        self.attempt.ended_normally |= gracefully;
        self.stream.close(gracefully).await;
    }

    fn failure(&self) -> Cause {
        self.stream.failure()
    }
}

struct Reader<'a, R> {
    reader: R,
    attempt: &'a mut Attempt,
}

impl<R: ErrorType> ErrorType for Reader<'_, R> {
    type Error = R::Error;
}

impl<R: Read> Read for Reader<'_, R> {
    async fn read(&mut self, buffer: &mut [u8]) -> Result<usize, R::Error> {
        let read = self.reader.read(buffer).await;
        match read {
            Ok(1..) => self.attempt.has_answered = true,
            _ => self.attempt.ended_normally = true,
        }
        read
    }
}
