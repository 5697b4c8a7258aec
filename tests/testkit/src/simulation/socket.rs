//! The client's end of the network, as the runner's traits see it.

use super::{Clock, Shared};
use crate::lock;
use batchling::{Cause, Stream, TakeTurns, Transport, WriteChunks};
use embedded_io_async::{ErrorKind, ErrorType, Read, Write};
use std::{future::poll_fn, sync::Arc, time::Duration};

#[derive(Clone)]
pub(super) struct Duplex(pub Clock);

#[derive(Clone)]
pub(super) struct TurnTaking(pub Clock);

impl Transport for Duplex {
    async fn connect(&mut self, host: &str, port: u16) -> Result<impl Stream, Cause> {
        Socket::connect(&self.0, host, port).await
    }
}

impl Transport for TurnTaking {
    async fn connect(&mut self, host: &str, port: u16) -> Result<impl Stream, Cause> {
        Socket::connect(&self.0, host, port).await.map(TakeTurns::new)
    }
}

/// A stream, or one direction of it.
struct Socket(Arc<Open>);

struct Open {
    world: Shared,
    id: usize,
}

impl Socket {
    async fn connect(clock: &Clock, host: &str, port: u16) -> Result<Self, Cause> {
        let address = format!("{host}:{port}");
        let latency = {
            let network = &mut lock(&clock.0).network;
            network.stats.connects += 1;
            network.latency
        };
        clock.sleep(Duration::from_millis(2 * latency)).await;
        let id = poll_fn(|context| lock(&clock.0).network.poll_connect(&address, context.waker())).await?;
        Ok(Self(Arc::new(Open { world: Arc::clone(&clock.0), id })))
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        lock(&self.world).network.drop_socket(self.id);
    }
}

impl Stream for Socket {
    fn split(&mut self) -> (impl Read, impl WriteChunks) {
        (Self(Arc::clone(&self.0)), Self(Arc::clone(&self.0)))
    }
}

impl ErrorType for Socket {
    type Error = ErrorKind;
}

impl Read for Socket {
    async fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ErrorKind> {
        poll_fn(|context| lock(&self.0.world).network.poll_read(self.0.id, buffer, context.waker())).await
    }
}

impl Write for Socket {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        poll_fn(|context| {
            let world = &mut *lock(&self.0.world);
            world.network.poll_write(self.0.id, bytes, world.time.now, context.waker())
        })
        .await
    }

    async fn flush(&mut self) -> Result<(), ErrorKind> {
        Ok(())
    }
}

impl WriteChunks for Socket {}
