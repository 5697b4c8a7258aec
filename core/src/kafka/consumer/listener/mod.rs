//! A handler for each record, with bounded retries and dead letters.
//!
//! The [`Dispatcher`] holds all the rules, and [`Listener::run`] and the workers only call handlers for it. A record
//! that has to wait pauses its partition, so other partitions keep flowing. A partition whose records are with workers,
//! or whose dead letters are unacknowledged, is *held*: neither a commit nor a rebalance passes the oldest of them.

mod dead_letter;
mod destinations;
mod dispatcher;
mod handler_error;
#[cfg_attr(not(heap), path = "no_heap.rs")]
pub(super) mod heap;
mod hold;
mod memory;
mod queue;
mod retries;
#[cfg_attr(not(feature = "transactions"), path = "no_transactions.rs")]
mod transactions;
mod wait;

use core::fmt;
use core::time::Duration;

use dispatcher::{Caller, Dispatcher, Job, Next};
pub use handler_error::HandlerError;
pub use memory::ListenerMemory;
use queue::PartitionQueue;
pub use retries::Retries;
use wait::until_ready;

use super::{Consumer, Received};
use crate::Error;
use crate::common::logging::emit;
use crate::common::time::Span;

/// Calls a handler for each record of a subscription, at least once.
///
/// A record that fails is retried with back-off, counted for its own partition and offset, while other partitions keep
/// flowing. Then it goes to a dead-letter topic. Nothing at or after it is committed until the broker has acknowledged
/// the dead letter.
///
/// Under a [transactional](super::Subscription::transactional) subscription, the handler runs inside transactions. What it sends
/// through the listener's producer, the dead letters and the offsets are then committed together, exactly once.
pub struct Listener(Dispatcher);

impl Listener {
    /// Calls `handler` for one record after another, until the consumer's records end.
    ///
    /// It fails when there is something that the application should know, such as [`Error::DeadLetter`]. Nothing is
    /// lost by that, and no count is forgotten: report the error and run it again. If the future is dropped, a record
    /// that the handler was working on is handed over again.
    pub async fn run(
        &mut self,
        mut handler: impl AsyncFnMut(Received<'_>) -> Result<(), HandlerError>,
    ) -> Result<(), Error> {
        if self.0.consumer.settings.is_transactional() {
            return transactions::run(&mut self.0, &mut handler).await;
        }
        while let Some(job) = self.next_job().await? {
            let record = self.0.record(&job);
            let result = handler(record).await.map_err(|error| self.0.retries.review(record, error));
            self.0.finish_job(job, result)?;
        }
        Ok(())
    }

    /// Waits for the dead letters that are on their way, for half of `limit` at most, and goes on as
    /// [`Consumer::close`]. Only records that have been handled, or have their dead letter, are committed.
    pub async fn close(&mut self, limit: Duration) -> Result<(), Error> {
        let (producer, start) = (self.0.consumer.producer.clone(), self.0.now());
        let deadline = start + Span::of(limit / 2);
        let waited = until_ready(&producer, |task, now| {
            // Each error has made a letter stuck, and keeps the queues after that letter's from being polled.
            while let Err(error) = self.0.poll_queues(task, now) {
                emit!(warn, "a listener closes while {}", error);
            }
            let waits = now < deadline && self.0.queues.iter().any(PartitionQueue::awaits_letters);
            Ok(if waits { Next::Wait(self.0.next_deadline(now).min(deadline)) } else { Next::Ready(now) })
        });
        let elapsed = waited.await.unwrap_or(start).millis_since(start);
        self.0.consumer.close(limit.saturating_sub(Duration::from_millis(elapsed))).await
    }

    /// The consumer underneath: to stop it, to commit, to seek, or to skip what cannot be read.
    pub fn consumer(&mut self) -> &mut Consumer {
        &mut self.0.consumer
    }

    /// Gives `None` once the consumer's records have ended.
    #[inline]
    async fn next_job(&mut self) -> Result<Option<Job>, Error> {
        // While records flow, the queues are polled once in each millisecond. With no queue, the time does not matter.
        let now = if self.0.queues.is_empty() { self.0.polled_at } else { self.0.now() };
        if now == self.0.polled_at
            && let Next::Ready(job) = self.0.find_job(Caller::Listener, now)?
        {
            return Ok(job);
        }
        until_ready(&self.0.consumer.producer.clone(), |task, now| {
            self.0.poll_queues(task, now)?;
            self.0.find_job(Caller::Listener, now)
        })
        .await
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").field("consumer", &self.0.consumer).field("retries", &self.0.retries).finish()
    }
}
