//! Transports that users write: one that wraps another, as TLS does.

use crate::rig::*;
use batchling::{Cause, Error, Joined, Memory, Stream, TakeTurns, TlsFailure, Transport};
use batchling_testkit::Fault;
use embedded_io_async::{ErrorType, Read, Write};
use std::{cell::RefCell, mem, rc::Rc};

/// What a test sees of the layers, and does to them.
#[derive(Default)]
struct Script {
    closes: Vec<(&'static str, bool)>,
    inner_read_fails_with: Option<Cause>,
}

/// Like a TLS library, it owns the stream below, borrows a buffer, and writes only when that is full or flushed.
struct Session<'a, S> {
    name: &'static str,
    stream: S,
    buffer: &'a mut [u8],
    filled: usize,
    script: &'a RefCell<Script>,
}

impl<S: ErrorType> ErrorType for Session<'_, S> {
    type Error = S::Error;
}

impl<S: Read<Error = Cause>> Read for Session<'_, S> {
    async fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Cause> {
        let failure = self.script.borrow().inner_read_fails_with.filter(|_| self.name == "inner");
        failure.map_or(Ok(()), Err)?;
        self.stream.read(buffer).await
    }
}

impl<S: Write> Write for Session<'_, S> {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, S::Error> {
        if self.filled == self.buffer.len() {
            self.flush().await?;
        }
        let len = bytes.len().min(self.buffer.len() - self.filled);
        self.buffer[self.filled..][..len].copy_from_slice(&bytes[..len]);
        self.filled += len;
        Ok(len)
    }

    async fn flush(&mut self) -> Result<(), S::Error> {
        self.stream.write_all(&self.buffer[..mem::take(&mut self.filled)]).await?;
        self.stream.flush().await
    }
}

struct Layer<T> {
    name: &'static str,
    below: T,
    buffer: [u8; 100],
    script: Rc<RefCell<Script>>,
}

impl<T: Transport> Transport for Layer<T> {
    async fn connect(&mut self, host: &str, port: u16) -> Result<impl Stream, Cause> {
        let stream = Joined::new(self.below.connect(host, port).await?);
        let session = Session { name: self.name, stream, buffer: &mut self.buffer, filled: 0, script: &self.script };
        Ok(TakeTurns::new(session).on_error(|cause| cause).on_close(async |mut session, gracefully| {
            session.script.borrow_mut().closes.push((session.name, gracefully));
            session.stream.close(gracefully).await;
        }))
    }
}

fn under_two_layers() -> (Rig, Rc<RefCell<Script>>) {
    let script = Rc::<RefCell<Script>>::default();
    let rig = Rig::with(cluster(1, 2), defaults(), |simulation, config| {
        let (memory, platform) = (Box::new(Memory::<16, 2>::new()), Box::new(simulation.platform()));
        let (producer, mut runner) = batchling::new(config, Box::leak(memory), Box::leak(platform)).unwrap();
        let (below, script) = (simulation.transport(), Rc::clone(&script));
        simulation.spawn(async move {
            let mut inner = Layer { name: "inner", below, buffer: [0; _], script: Rc::clone(&script) };
            runner.run(Layer { name: "outer", below: &mut inner, buffer: [0; _], script }).await;
        });
        producer
    });
    (rig, script)
}

#[test]
fn records_cross_two_layers_and_each_layer_learns_how_a_connection_ends() {
    let ((rig, script), values) = (under_two_layers(), numbered(200, 150));
    rig.cluster.inject(Fault::disconnect().after_append());
    rig.send_all(&values);
    rig.flush().unwrap();
    rig.assert_stored_once(&values);
    assert!(script.take().closes.ends_with(&[("outer", false), ("inner", false)]));

    rig.simulation.block_on(rig.producer.close(HOUR)).unwrap();
    rig.pass(secs(1));
    assert_eq!(script.take().closes, [("outer", true), ("inner", true)]);
}

#[test]
fn a_layers_refusal_reaches_the_application_through_the_layer_above_and_keeps_the_records() {
    let (rig, script) = under_two_layers();
    let refusal = Cause::Tls(TlsFailure::ClientCertificate);
    script.borrow_mut().inner_read_fails_with = Some(refusal);
    rig.send("kept");
    let flushed = rig.flush();
    assert!(matches!(flushed, Err(Error::Kept(trouble)) if trouble.cause() == refusal), "{flushed:?}");

    script.borrow_mut().inner_read_fails_with = None;
    rig.pass_until(|| rig.values() == ["kept"]);
}
