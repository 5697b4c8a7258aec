//! A handler for each record.

use std::future::{pending, poll_fn};
use std::panic::resume_unwind;
use std::task::Poll;
use std::time::Duration;
use std::{fmt, thread};

use futures_lite::future::zip;
use tokio::task::JoinSet;

use super::{
    CLOSE_ON_DROP, HandlerError, Monitor, OwnedRecord, Received, Retries, Stopper, Subscription, Unreadable, attach,
    close_on_drop, core,
};
use crate::lock::HostLock;
use crate::reactor::no_resources;
use crate::{Error, Producer};

/// Calls a handler for each record of a subscription, at least once.
///
/// A record that fails is retried with back-off, counted for its own partition and offset, while other partitions keep
/// flowing. Then it goes to a dead-letter topic. Nothing at or after it is committed until the broker has acknowledged
/// the dead letter.
///
/// Under a [transactional](Subscription::transactional) subscription, the handler runs inside transactions. What it sends
/// through the listener's producer, the dead letters and the offsets are then committed together, exactly once.
///
/// ```no_run
/// use batchling_std::consumer::{Listener, Subscription};
///
/// let mut listener = Listener::connect("localhost:9092", Subscription::new("orders").group("billing"))?;
/// while let Err(error) = listener.run(|record| {
///     let cents: u64 = str::from_utf8(record.value().unwrap_or_default())?.parse()?;
///     println!("billing {cents}");
///     Ok(())
/// }) {
///     eprintln!("{error}");
/// }
/// # Ok::<(), batchling_std::Error>(())
/// ```
pub struct Listener {
    core: core::Listener,
    stopper: Stopper,
    monitor: Monitor,
    producer: Producer,
}

impl Listener {
    /// Starts a listener with the default connection settings and [`Retries`], without waiting for a broker.
    pub fn connect(bootstrap: impl AsRef<str>, subscription: Subscription) -> Result<Self, Error> {
        Self::new(&Producer::connect(bootstrap)?, subscription, Retries::new())
    }

    /// Starts a listener that is attached to `producer`, which also sends its dead letters.
    ///
    /// It takes the producer's properties as [`Consumer::new`](super::Consumer::new) does. Like Spring's container, it
    /// commits the records that it has handled under `enable.auto.commit=false` too.
    pub fn new(producer: &Producer, subscription: Subscription, retries: Retries) -> Result<Self, Error> {
        let subscription = producer.consumer_defaults().for_listener(subscription)?;
        let consumer = attach(producer, retries.exclude_dead_letters(subscription))?;
        let (stopper, monitor) = (consumer.stopper(), consumer.monitor());
        Ok(Self { core: core::Listener::with_heap(consumer, retries)?, stopper, monitor, producer: producer.clone() })
    }

    /// Calls `handler` for one record after another, until it is [stopped](Self::stopper) or has caught up under
    /// [`Subscription::stop_at_end`].
    ///
    /// It fails when there is something that the application should know, such as [`Error::DeadLetter`]. Nothing is
    /// lost by that, and no count is forgotten: report the error and run it again. A panic in the handler passes
    /// through, and leaves its record uncommitted.
    pub fn run(&mut self, mut handler: impl FnMut(Received<'_>) -> Result<(), HandlerError>) -> Result<(), Error> {
        self.producer.blocker().block_on(self.core.run(async |record| handler(record)))
    }

    /// As [`run`](Self::run), to be awaited, with an `async` handler. If the future is dropped, a record that the
    /// handler was working on is handed over again.
    pub fn run_async(
        &mut self,
        handler: impl AsyncFnMut(Received<'_>) -> Result<(), HandlerError>,
    ) -> impl Future<Output = Result<(), Error>> {
        self.core.run(handler)
    }

    /// As [`run`](Self::run), on so many threads. Each partition's records are handled in order, one at a time.
    ///
    /// It returns once the handlers that are running have returned. It fails with [`Error::NoResources`] if a thread
    /// cannot be started.
    pub fn run_on_threads(
        &mut self,
        threads: usize,
        handler: impl Fn(Received<'_>) -> Result<(), HandlerError> + Sync,
    ) -> Result<(), Error> {
        check_workers(threads)?;
        let blocker = self.producer.blocker();
        if blocker.is_simulated() {
            // Virtual time would not wait for other threads.
            return blocker.block_on(self.run_concurrently(threads, async |record| handler(record)));
        } else if !blocker.may_block() {
            return Err(Error::WouldDeadlock);
        }
        let workers = self.core.workers::<HostLock>()?;
        let work = || blocker.try_block_on(workers.work(&async |record| handler(record)));
        thread::scope(|scope| {
            let supervisor = workers.supervise();
            let spawn = |_| thread::Builder::new().name("batchling-worker".into()).spawn_scoped(scope, work);
            let threads = (0..threads).map(spawn).collect::<Result<Vec<_>, _>>().map_err(no_resources)?;
            let result = blocker.block_on(supervisor);
            for thread in threads {
                thread.join().unwrap_or_else(|panic| resume_unwind(panic));
            }
            result
        })
    }

    /// As [`run_async`](Self::run_async), with up to `limit` calls of the handler under way in this one future. Each
    /// partition's records are handled in order, one at a time. It runs on any executor, and suits handlers that
    /// mostly wait.
    ///
    /// It ends once the handlers that are running have returned.
    pub async fn run_concurrently(
        &mut self,
        limit: usize,
        handler: impl AsyncFn(Received<'_>) -> Result<(), HandlerError>,
    ) -> Result<(), Error> {
        check_workers(limit)?;
        let workers = self.core.workers::<HostLock>()?;
        let mut working = Vec::from_iter((0..limit).map(|_| Box::pin(workers.work(&handler))));
        let all_work = poll_fn(|cx| {
            working.retain_mut(|worker| worker.as_mut().poll(cx).is_pending());
            if working.is_empty() { Poll::Ready(()) } else { Poll::Pending }
        });
        zip(workers.supervise(), all_work).await.0
    }

    /// As [`run_concurrently`](Self::run_concurrently), but each call of the handler is a Tokio task, so the calls can
    /// use several cores. Dropping the future aborts the tasks. It panics outside a Tokio runtime.
    pub fn run_on_tasks<F>(
        &mut self,
        limit: usize,
        handler: impl Fn(OwnedRecord) -> F,
    ) -> impl Future<Output = Result<(), Error>>
    where
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        self.run_concurrently(limit, move |record: Received<'_>| in_task(handler(record.detach())))
    }

    /// Gives up on records that cannot be read, and so can have no dead letter, and goes on after them.
    pub fn skip(&mut self, unreadable: &Unreadable) -> Result<(), Error> {
        self.core.consumer().skip(unreadable)
    }

    /// Waits for the dead letters that are on their way, commits the records that have been handled or have their dead
    /// letter, and leaves the group, all within `limit`.
    pub fn close(&mut self, limit: Duration) -> Result<(), Error> {
        self.producer.blocker().block_on(self.core.close(limit))
    }

    /// As [`close`](Self::close), to be awaited.
    pub async fn close_async(&mut self, limit: Duration) -> Result<(), Error> {
        self.core.close(limit).await
    }

    /// A handle with which another thread, or the handler, can end the run.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// A handle that shows this listener's partitions and metrics to any task or thread, during a run too.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// The producer that this listener is attached to.
    pub fn producer(&self) -> &Producer {
        &self.producer
    }
}

fn check_workers(count: usize) -> Result<(), Error> {
    if count == 0 { Err(Error::Config("a listener needs at least one thread or task")) } else { Ok(()) }
}

/// Runs `future` as a Tokio task, and passes on its panic.
async fn in_task<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    match JoinSet::from_iter([future]).join_next().await {
        Some(Ok(output)) => output,
        Some(Err(error)) if error.is_panic() => resume_unwind(error.into_panic()),
        // The runtime is shutting down. That is no failure of the record.
        _ => pending().await,
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // A plain close is safe here: a listener commits only records that the handler has finished with.
        close_on_drop(&self.producer, self.core.close(CLOSE_ON_DROP));
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.core.fmt(f)
    }
}
