//! Carries bytes between one stream and rustls, which does no I/O of its own.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use embedded_io_async::{ErrorType, Read, Write};
use rustls::client::UnbufferedClientConnection;
use rustls::unbuffered::{ConnectionState, EncodeError, UnbufferedStatus};

use crate::{Cause, Joined, Stream, TlsFailure};

/// Writes are gathered into records of this size, which add 2% to them.
const RECORD_LEN: usize = 1024;
/// More than a record's header and tag, and a key update before it.
const RECORD_OVERHEAD: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    Handshake,
    Read,
    Write,
    Close,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Again,
    NeedsInput,
    Done,
}

pub(super) struct Session<'a, S> {
    stream: Joined<S>,
    tls: UnbufferedClientConnection,
    incoming: &'a mut [u8],
    filled: usize,
    outgoing: Vec<u8>,
    /// Plain text on its way in. More is read only once this is empty.
    unread: VecDeque<u8>,
    /// Plain text on its way out.
    unsent: Vec<u8>,
}

impl<'a, S: Stream> Session<'a, S> {
    pub fn new(stream: Joined<S>, tls: UnbufferedClientConnection, incoming: &'a mut [u8]) -> Self {
        let (outgoing, unread, unsent) = Default::default();
        Self { stream, tls, incoming, filled: 0, outgoing, unread, unsent }
    }

    pub async fn handshake(&mut self) -> Result<(), Cause> {
        let Err(cause) = self.pursue(Goal::Handshake).await else { return Ok(()) };
        self.stream.close(false).await;
        Err(if cause == Cause::Disconnected { Cause::Tls(TlsFailure::NotTls) } else { cause })
    }

    pub async fn close(&mut self, gracefully: bool) {
        let gracefully = gracefully && self.pursue(Goal::Close).await.is_ok();
        self.stream.close(gracefully).await;
    }

    async fn pursue(&mut self, goal: Goal) -> Result<(), Cause> {
        while self.advance(goal).await? != Step::Done {}
        Ok(())
    }

    async fn advance(&mut self, goal: Goal) -> Result<Step, Cause> {
        let step = self.step(goal)?;
        if step != Step::Again && !self.outgoing.is_empty() {
            self.stream.write_all(&self.outgoing).await?;
            // A flush can cost a round trip, so a long write gets only the one at its end.
            if goal != Goal::Write {
                self.stream.flush().await?;
            }
            self.outgoing.clear();
        }
        if step == Step::NeedsInput {
            let room = self.incoming.get_mut(self.filled..).filter(|room| !room.is_empty());
            let room = room.ok_or(Cause::Tls(TlsFailure::BufferTooSmall))?;
            let len @ 1.. = self.stream.read(room).await? else { return Err(Cause::Disconnected) };
            self.filled += len;
        }
        Ok(step)
    }

    fn step(&mut self, goal: Goal) -> Result<Step, Cause> {
        let UnbufferedStatus { mut discard, state } = self.tls.process_tls_records(&mut self.incoming[..self.filled]);
        let step = match (state.map_err(|error| Cause::from(&error))?, goal) {
            (ConnectionState::ReadTraffic(mut traffic), _) => {
                while let Some(record) = traffic.next_record() {
                    let record = record.map_err(|error| Cause::from(&error))?;
                    self.unread.extend(record.payload);
                    discard += record.discard;
                }
                if goal == Goal::Read && !self.unread.is_empty() { Step::Done } else { Step::Again }
            }
            (ConnectionState::EncodeTlsData(mut data), _) => {
                if let Err(EncodeError::InsufficientSize(size)) = data.encode(&mut []) {
                    append(&mut self.outgoing, size.required_size, |room| data.encode(room).ok())?;
                }
                Step::Again
            }
            // It is sent before anything is awaited.
            (ConnectionState::TransmitTlsData(data), _) => {
                data.done();
                Step::Again
            }
            (ConnectionState::BlockedHandshake, _) | (ConnectionState::WriteTraffic(_), Goal::Read) => Step::NeedsInput,
            (ConnectionState::WriteTraffic(_), Goal::Handshake) => Step::Done,
            (ConnectionState::WriteTraffic(mut traffic), Goal::Write) => {
                let len = self.unsent.len() + RECORD_OVERHEAD;
                append(&mut self.outgoing, len, |room| traffic.encrypt(&self.unsent, room).ok())?;
                self.unsent.clear();
                Step::Done
            }
            (ConnectionState::WriteTraffic(mut traffic), Goal::Close) => {
                append(&mut self.outgoing, RECORD_OVERHEAD, |room| traffic.queue_close_notify(room).ok())?;
                Step::Done
            }
            _ => return Err(Cause::Disconnected),
        };
        self.incoming.copy_within(discard..self.filled, 0);
        self.filled -= discard;
        Ok(step)
    }
}

impl<S> ErrorType for Session<'_, S> {
    type Error = Cause;
}

impl<S: Stream> Read for Session<'_, S> {
    async fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Cause> {
        if self.unread.is_empty() {
            self.pursue(Goal::Read).await?;
        }
        let len = buffer.len().min(self.unread.len());
        buffer.iter_mut().zip(self.unread.drain(..len)).for_each(|(place, byte)| *place = byte);
        Ok(len)
    }
}

impl<S: Stream> Write for Session<'_, S> {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, Cause> {
        if self.unsent.len() == RECORD_LEN {
            self.pursue(Goal::Write).await?;
        }
        let room = RECORD_LEN - self.unsent.len();
        let taken = bytes.get(..room).unwrap_or(bytes);
        self.unsent.reserve_exact(room);
        self.unsent.extend_from_slice(taken);
        Ok(taken.len())
    }

    async fn flush(&mut self) -> Result<(), Cause> {
        self.pursue(Goal::Write).await?;
        self.stream.flush().await
    }
}

/// Gives `fill` room for `len` bytes at the end of `buffer`, and keeps as many as it says that it wrote.
fn append(buffer: &mut Vec<u8>, len: usize, fill: impl FnOnce(&mut [u8]) -> Option<usize>) -> Result<(), Cause> {
    let start = buffer.len();
    buffer.reserve_exact(len);
    buffer.resize(start + len, 0);
    let written = fill(&mut buffer[start..]).ok_or(Cause::Disconnected)?;
    buffer.truncate(start + written);
    Ok(())
}
