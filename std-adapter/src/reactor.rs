//! The thread that a runner runs on, and waiting for it from other threads.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::Poll;
use std::thread::{self, JoinHandle, ThreadId};
use std::time::Duration;

use batchling::Error;

use crate::logging::emit;
use crate::simulator::Driver;

/// A name lookup cannot be cancelled. One that takes longer than this to end is left to end by itself.
const LOOKUP_GRACE: Duration = Duration::from_millis(100);

/// A thread with a Tokio runtime of its own. Dropping it waits for the thread, so end its task first.
pub(crate) struct Reactor {
    thread: Option<JoinHandle<()>>,
    pub blocker: Blocker,
}

impl Reactor {
    pub fn spawn(task: impl AsyncFnOnce() + Send + 'static) -> Result<Self, Error> {
        // The new thread makes the runtime. If the caller made it and the thread failed to start, the caller would have
        // to drop it, which Tokio forbids in async code.
        let (report, started) = std::sync::mpsc::sync_channel(1);
        let run = move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                _ = report.send(Ok(()));
                runtime.block_on(task());
                runtime.shutdown_timeout(LOOKUP_GRACE);
            }
            Err(error) => _ = report.send(Err(error)),
        };
        let thread = thread::Builder::new().name("batchling".into()).spawn(run).map_err(no_resources)?;
        let reactor = Self { blocker: Blocker { thread: thread.thread().id(), driver: None }, thread: Some(thread) };
        started.recv().map_err(io::Error::other).flatten().map_err(no_resources)?;
        Ok(reactor)
    }

    /// Stands for a simulation on this thread, which `driver` runs.
    pub fn simulated(driver: Driver) -> Self {
        Self { thread: None, blocker: Blocker { thread: thread::current().id(), driver: Some(driver) } }
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take().filter(|_| self.blocker.may_block()) {
            _ = thread.join();
        }
    }
}

pub(crate) fn no_resources(error: io::Error) -> Error {
    emit!(error, "cannot start: {error}");
    Error::NoResources
}

/// Blocks on futures that a reactor's task completes.
#[derive(Clone, Copy)]
pub(crate) struct Blocker {
    /// The thread that runs the task.
    thread: ThreadId,
    driver: Option<Driver>,
}

impl Blocker {
    /// False on the reactor's own thread, where callbacks run. Waiting for the reactor there would never end.
    pub fn may_block(self) -> bool {
        thread::current().id() != self.thread
    }

    /// Whether the task runs only while this thread waits for it.
    #[cfg(feature = "consumer")]
    pub fn is_simulated(self) -> bool {
        self.driver.is_some() && !self.may_block()
    }

    /// Blocks until `future` is ready. In a callback it polls once, and gives `None` if that was not enough.
    #[inline(always)]
    pub fn try_block_on<T>(self, future: impl Future<Output = T>) -> Option<T> {
        let mut future = pin!(future);
        futures_lite::future::block_on(poll_fn(|cx| match future.as_mut().poll(cx) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending if self.may_block() => Poll::Pending,
            Poll::Pending => Poll::Ready(self.driver.and_then(|driver| driver.run(future.as_mut()))),
        }))
    }

    #[inline(always)]
    pub fn block_on<T>(self, future: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        // An `Error` is large, and a `Result` would be copied at each layer even on success. So it is stored apart.
        let (mut future, mut failure) = (pin!(future), None);
        let without_error = poll_fn(|cx| match future.as_mut().poll(cx) {
            Poll::Ready(Ok(output)) => Poll::Ready(Some(output)),
            Poll::Ready(Err(error)) => {
                failure = Some(error);
                Poll::Ready(None)
            }
            Poll::Pending => Poll::Pending,
        });
        self.try_block_on(without_error).flatten().ok_or_else(|| failure_or_deadlock(&failure))
    }
}

#[cold]
#[inline(never)]
fn failure_or_deadlock(failure: &Option<Error>) -> Error {
    failure.unwrap_or(Error::WouldDeadlock)
}
