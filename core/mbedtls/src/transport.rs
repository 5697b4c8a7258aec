//! Carries bytes between a session and a stream.

use core::mem;

use batchling::stacks::Uptime;
use batchling::{Cause, Stream, TlsFailure, Transport, WriteChunks};
use embassy_futures::yield_now;
use embedded_io_async::{ErrorKind, ErrorType, Read, Write};

use crate::Tls;
use crate::boxed::Boxed;
use crate::session::{Progress, Session};

/// Writes are gathered into records of this size, which add 2% to them.
const RECORD_LEN: usize = 1024;

pub struct Secured<'t, T> {
    pub tls: &'t Tls<'t>,
    pub transport: T,
}

impl<T: Transport> Transport for Secured<'_, T> {
    async fn connect(&mut self, host: &str, port: u16) -> Result<impl Stream, Cause> {
        // This comes first, so that a missing clock or a small heap costs no traffic.
        let session = Session::new(self.tls)?;
        let mut stream = self.transport.connect(host, port).await?;
        let result = handshake(&session, host, stream.split()).await;
        // The handshake has just freed more than this takes.
        match result.and_then(|()| session.allocate()) {
            Ok(bytes) => Ok(Connection { stream, unsent: Unsent { bytes, len: 0 }, session }),
            Err(cause) => {
                stream.close(false).await;
                Err(cause)
            }
        }
    }
}

/// The last flight is not flushed, so that it can share a packet with the first request.
async fn handshake(session: &Session<'_>, host: &str, mut stream: (impl Read, impl WriteChunks)) -> Result<(), Cause> {
    let (mut lost, mut has_written) = (Cause::Tls(TlsFailure::NotTls), false);
    while session.is_handshaking() {
        // SAFETY: each `Progress` ends with its turn of the loop.
        match unsafe { session.handshake_step(host) }? {
            // A step can compute for a second, so other tasks get a turn, unless that would split a flight.
            Progress::Done(_) if !has_written => {
                // A super-loop has no waker that could be woken.
                Uptime::wake();
                yield_now().await;
            }
            Progress::Done(_) => {}
            Progress::HasOutput(bytes) => {
                send(session, &mut stream.1, bytes).await.map_err(|_| lost)?;
                has_written = true;
            }
            Progress::NeedsInput(room) => {
                if mem::take(&mut has_written) {
                    stream.1.flush().await.map_err(|_| lost)?;
                }
                receive(session, &mut stream.0, room).await.map_err(|_| lost)?;
                lost = Cause::Disconnected;
            }
        }
    }
    Ok(())
}

async fn send(session: &Session<'_>, writer: &mut impl WriteChunks, bytes: &[u8]) -> Result<(), ErrorKind> {
    writer.write_chunks([bytes].into_iter()).await.map_err(aborted)?;
    session.sent(bytes.len());
    Ok(())
}

async fn receive(session: &Session<'_>, reader: &mut impl Read, room: &mut [u8]) -> Result<(), ErrorKind> {
    let Ok(len @ 1..) = reader.read(room).await else { return Err(aborted(())) };
    session.received(len);
    Ok(())
}

/// `Stream::failure` tells the cause.
fn aborted<E>(_: E) -> ErrorKind {
    ErrorKind::ConnectionAborted
}

struct Connection<'t, S> {
    stream: S,
    unsent: Unsent,
    session: Session<'t>,
}

/// Plain text that waits to fill a record.
struct Unsent {
    bytes: Boxed<[u8; RECORD_LEN]>,
    len: usize,
}

impl<S: Stream> Stream for Connection<'_, S> {
    const DUPLEX: bool = S::DUPLEX;

    fn split(&mut self) -> (impl Read, impl WriteChunks) {
        let (session, (reader, writer)) = (&self.session, self.stream.split());
        (Reader { session, reader }, Writer { session, writer, unsent: &mut self.unsent })
    }

    async fn close(&mut self, gracefully: bool) {
        if gracefully
            && !self.session.is_sending()
            // SAFETY: the handshake is over, and `self` is not split.
            && let Ok(Progress::HasOutput(alert)) = unsafe { self.session.close() }
        {
            // The stream is closed next, whatever comes of this.
            _ = send(&self.session, &mut self.stream.split().1, alert).await;
        }
        self.stream.close(gracefully).await;
    }

    fn failure(&self) -> Cause {
        self.session.failure().unwrap_or_else(|| self.stream.failure())
    }
}

struct Reader<'s, R> {
    session: &'s Session<'s>,
    reader: R,
}

impl<R> ErrorType for Reader<'_, R> {
    type Error = ErrorKind;
}

impl<R: Read> Read for Reader<'_, R> {
    async fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ErrorKind> {
        loop {
            // SAFETY: this is the only reader, and each `Progress` ends with its turn of the loop.
            match unsafe { self.session.read(buffer) } {
                Ok(Progress::Done(len)) => return Ok(len),
                Ok(Progress::NeedsInput(room)) => receive(self.session, &mut self.reader, room).await?,
                other => return Err(aborted(other)),
            }
        }
    }
}

struct Writer<'s, W> {
    session: &'s Session<'s>,
    writer: W,
    unsent: &'s mut Unsent,
}

impl<W: WriteChunks> Writer<'_, W> {
    async fn send_record(&mut self) -> Result<(), ErrorKind> {
        while let Some(plain @ [_, ..]) = self.unsent.bytes.get(..self.unsent.len) {
            // SAFETY: the handshake is over, this is the only writer, and each `Progress` ends with its turn of the loop.
            match unsafe { self.session.write(plain) } {
                Ok(Progress::Done(len)) if len == plain.len() => self.unsent.len = 0,
                Ok(Progress::HasOutput(record)) => send(self.session, &mut self.writer, record).await?,
                other => return Err(aborted(other)),
            }
        }
        Ok(())
    }
}

impl<W> ErrorType for Writer<'_, W> {
    type Error = ErrorKind;
}

impl<W: WriteChunks> Write for Writer<'_, W> {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        if self.unsent.len == RECORD_LEN {
            self.send_record().await?;
        }
        let room = self.unsent.bytes.get_mut(self.unsent.len..).unwrap_or_default();
        let len = room.len().min(bytes.len());
        room[..len].copy_from_slice(&bytes[..len]);
        self.unsent.len += len;
        Ok(len)
    }

    async fn flush(&mut self) -> Result<(), ErrorKind> {
        self.send_record().await?;
        self.writer.flush().await.map_err(aborted)
    }
}

impl<W: WriteChunks> WriteChunks for Writer<'_, W> {}
