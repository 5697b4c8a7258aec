//! A handler for each record.

use std::fmt;
use std::time::Duration;

use super::{
    CLOSE_ON_DROP, HandlerError, Received, Retries, Stopper, Subscription, Unreadable, attach, close_on_drop, core,
};
use crate::{Error, Producer};

/// Calls a handler for each record of a subscription, at least once.
///
/// A record that fails is retried with back-off, counted for its own partition and offset, while other partitions keep
/// flowing. Then it goes to a dead-letter topic. Nothing at or after it is committed until the broker has acknowledged
/// the dead letter. Heartbeats come from another thread, so a handler may take as long as it needs.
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
        let consumer = attach(producer, producer.consumer_defaults().for_listener(subscription)?)?;
        let stopper = consumer.stopper();
        Ok(Self { core: core::Listener::with_heap(consumer, retries)?, stopper, producer: producer.clone() })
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

    /// Gives up on records that cannot be read, and so can have no dead letter, and goes on after them.
    pub fn skip(&mut self, unreadable: &Unreadable) -> Result<(), Error> {
        self.core.consumer().skip(unreadable)
    }

    /// Commits the records that have been handled or have their dead letter, and leaves the group, all within `limit`.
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

    /// The producer that this listener is attached to.
    pub fn producer(&self) -> &Producer {
        &self.producer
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
