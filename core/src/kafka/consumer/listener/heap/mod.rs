//! The parts of a listener that need a heap.

mod copies;
mod workers;

use alloc::sync::Arc;

pub(super) use copies::{Fifo, RecordCopy, copy, push};
use embassy_sync::blocking_mutex::raw::RawMutex;
pub use workers::Workers;

use super::dispatcher::Dispatcher;
use super::{HandlerError, Listener, Retries};
use crate::Error;
use crate::common::storage::{Ref, Table};
use crate::kafka::consumer::{Consumer, Received, Subscription};

impl Listener {
    /// Makes a listener of `consumer`, on the heap. The consumer's producer sends the dead letters.
    pub fn with_heap(consumer: Consumer, retries: Retries) -> Result<Self, Error> {
        Dispatcher::new(consumer, retries, Table::heap(0, usize::MAX), Table::heap(0, usize::MAX)).map(Self)
    }

    /// Begins a run in which several partitions are handled at once. The workers share a lock of kind `M`. They
    /// decompress and copy records under it, so it should not be a critical section.
    ///
    /// Fails with [`Error::Config`] if the listener is in static memory, or transactional.
    pub fn workers<M: RawMutex>(&mut self) -> Result<Workers<'_, M>, Error> {
        if !self.0.queues.grows() {
            return Err(Error::Config("workers copy their records to the heap; use Listener::with_heap"));
        } else if self.0.consumer.settings.is_transactional() {
            return Err(Error::Config("a producer has one transaction at a time; run a listener for each worker"));
        }
        Ok(Workers::new(&mut self.0))
    }
}

impl Retries {
    /// Has `hook` called with each record whose attempts are over, and its last error. The call comes before the dead
    /// letter is sent, on the handler's thread or task. It also comes under [`then_skip`](Self::then_skip).
    pub fn on_dead_letter(mut self, hook: impl Fn(Received<'_>, &HandlerError) + Send + Sync + 'static) -> Self {
        self.hook = Some(Ref::Heap(Arc::new(hook)));
        self
    }

    /// Keeps a [pattern](Subscription::matching) from matching the topics that these dead letters go
    /// to, so that a listener does not read its own. `batchling-std` and the test kit do this for each listener.
    pub fn exclude_dead_letters(&self, mut subscription: Subscription) -> Subscription {
        if let Some(matches) = subscription.heap.pattern.take() {
            let retries = self.clone();
            let narrower = move |name: &str| matches(name) && !retries.is_destination(name, &*matches);
            subscription.heap.pattern = Some(Arc::new(narrower));
        }
        subscription
    }
}
