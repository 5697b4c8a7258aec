//! What the test kit gives a client in place of a thread, a clock and sockets. It is no part of the public API.

use std::pin::{Pin, pin};
use std::sync::Arc;

use batchling::{Platform, Transport};

/// A virtual machine and network, with an executor that runs only while its thread waits.
pub trait Simulator {
    /// A machine for one runner.
    fn platform(&self) -> Arc<impl Platform + 'static>;

    /// Clone it for each socket.
    fn transport(&self) -> impl Transport + Clone + 'static;

    /// Adds a task.
    fn spawn(&self, task: impl Future<Output = ()> + 'static);

    /// What a blocking call runs the simulation by.
    fn driver(&self) -> Driver;
}

/// Runs a simulation, from its own thread. Handles and receipts copy it, and go to any thread.
#[derive(Clone, Copy)]
pub struct Driver {
    /// Tells the simulation from others of its thread.
    pub id: usize,
    /// Runs the simulation `id` until the future is ready. It does nothing if the simulation cannot run now.
    pub block_on: fn(usize, Pin<&mut dyn Future<Output = ()>>),
}

impl Driver {
    #[cold]
    pub(crate) fn run<T>(self, future: Pin<&mut dyn Future<Output = T>>) -> Option<T> {
        let mut output = None;
        (self.block_on)(self.id, pin!(async { output = Some(future.await) }));
        output
    }
}
