//! The handle on one topic.

use core::fmt;
use core::future::poll_fn;
use core::hint::cold_path;
use core::pin::{Pin, pin};
use core::time::Duration;

use super::sending::Sending;
use super::{Producer, Receipt};
use crate::common::admission::{Rank, RoomWait};
use crate::common::enqueue::Enqueue;
use crate::common::gated::Gated;
use crate::common::heap::Arc;
use crate::common::ledger::{Access, Wait};
use crate::common::linked;
use crate::common::storage::TopicString;
use crate::common::time::Span;
use crate::kafka::record::HAS_INTERCEPTORS;
use crate::kafka::topic_registry;
use crate::{Cause, Error, Record};

/// Starts to send `$record`. It is a macro because what the record gains must live in the caller's frame.
macro_rules! begin {
    ($sending:ident, $topic:ident, $record:ident, tracked: $tracked:literal, $rank:expr) => {
        let record = &$record;
        let shared = &*$topic.producer.shared;
        cfg_select! {
            any(feature = "typed", feature = "interceptors") => {
                let (mut extras, completed);
                let record = if super::extras::Extras::are_due(record, shared) {
                    extras = super::extras::Extras::new();
                    completed = extras.complete(*record, shared, $topic.name.get().map_or("", |name| name))?;
                    &completed
                } else {
                    record
                };
            }
            _ => {}
        }
        let mut $sending = Sending::<$tracked>::new(shared, $topic.id, record, $rank);
    };
}

/// Sends records to one topic. Keep it: sending through it looks nothing up by name.
///
/// A record is *accepted* when a send returns `Ok`. It is then in the pool, and will get exactly one
/// [`Outcome`](crate::Outcome). If a send fails, or its future is dropped, nothing was queued.
#[derive(Clone)]
pub struct Topic {
    producer: Producer,
    pub(crate) id: u16,
    /// On the heap, the topic is not forgotten while a handle shares its name.
    _shared_name: Option<Arc<str>>,
    limit: Span,
    /// Interceptors are told it without taking the lock.
    name: Gated<TopicString, { HAS_INTERCEPTORS as usize }>,
}

impl Producer {
    /// The topic of this name. Nothing is asked of the cluster until a record is sent to it.
    ///
    /// A host may forget a topic that has no handle and no records. Its next record then waits for its metadata.
    pub fn topic(&self, name: &str) -> Result<Topic, Error> {
        if !topic_registry::is_topic_name(name) {
            return Err(Error::InvalidTopicName);
        }
        let (id, _shared_name) = topic_registry::open(&self.shared, name)?;
        Ok(Topic {
            producer: self.clone(),
            id,
            _shared_name,
            limit: self.shared.config.send_timeout,
            name: if HAS_INTERCEPTORS { Gated::new(name.try_into().unwrap_or_default()) } else { Gated::default() },
        })
    }
}

impl Topic {
    /// Accepts a record if there is room now, and otherwise fails with [`Error::Full`]. An interrupt may call it.
    #[inline]
    pub fn try_send(&self, record: Record<'_>) -> Result<(), Error> {
        begin!(sending, self, record, tracked: false, Rank::Passing);
        sending.attempt()
    }

    /// Accepts a record, waiting for room in the pool but not for the broker. A topic's waiting sends go in order.
    #[inline]
    #[expect(clippy::manual_async_fn, reason = "an async fn would copy the record once more")]
    pub fn send(&self, record: Record<'_>) -> impl Future<Output = Result<(), Error>> {
        async move {
            begin!(sending, self, record, tracked: false, Rank::Last);
            self.persist(&mut sending).await
        }
    }

    /// As [`send`](Self::send), for a thread that has no executor. If the record has to wait for room, and only then,
    /// `block_on` is called to run that wait.
    #[doc(hidden)]
    #[inline(always)]
    pub fn send_blocking(
        &self,
        record: Record<'_>,
        block_on: impl FnOnce(Pin<&mut dyn Future<Output = Result<(), Error>>>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        begin!(sending, self, record, tracked: false, Rank::Last);
        let Err(error) = sending.attempt() else { return Ok(()) };
        cold_path();
        match error {
            Error::Full => block_on(pin!(self.persist(&mut sending))),
            error => Err(error),
        }
    }

    /// As [`try_send`](Self::try_send), with a receipt for the record's outcome.
    pub fn try_send_tracked(&self, record: Record<'_>) -> Result<Receipt, Error> {
        begin!(sending, self, record, tracked: true, Rank::Passing);
        sending.attempt()?;
        Ok(Receipt::new(&self.producer, self.id, sending.receipt))
    }

    /// As [`send`](Self::send), with a receipt for the record's outcome.
    #[inline]
    #[expect(clippy::manual_async_fn, reason = "an async fn would copy the record once more")]
    pub fn send_tracked(&self, record: Record<'_>) -> impl Future<Output = Result<Receipt, Error>> {
        async move {
            begin!(sending, self, record, tracked: true, Rank::Last);
            self.persist(&mut sending).await?;
            Ok(Receipt::new(&self.producer, self.id, sending.receipt))
        }
    }

    /// The same topic, whose sends wait for room at most `limit`, and then fail with [`Error::TimedOut`].
    #[must_use]
    pub fn within(&self, limit: Duration) -> Self {
        self.with_limit(Span::of(limit))
    }

    #[inline]
    pub(crate) fn with_limit(&self, limit: Span) -> Self {
        linked::TIMED_WAITS.link();
        Self { limit, ..self.clone() }
    }

    /// How many partitions the topic has. If that is not known yet, this asks the cluster and waits up to `limit`.
    pub async fn partitions(&self, limit: Duration) -> Result<u32, Error> {
        let shared = &*self.producer.shared;
        let mut wait = Wait::new(shared, Span::of(limit));
        let mut asked = false;
        loop {
            let known = shared.lock(|state| {
                let (buffer, _) = state.accumulator.topics.row(self.id);
                match (buffer.router.count, buffer.refusal) {
                    (count @ 1.., _) => return Ok(Some(count.into())),
                    (_, Some(cause)) if asked && cause != Cause::Closed => return Err(Error::Unavailable(cause)),
                    _ if !asked => state.accumulator.inquire(self.id),
                    _ => {}
                }
                state.ledger.check_open().map(|()| None)
            })?;
            match known {
                Some(count) => return Ok(count),
                None if core::mem::replace(&mut asked, true) => wait.progress().await?,
                None => shared.wake_runner(),
            }
        }
    }

    /// The producer that this topic belongs to.
    pub fn producer(&self) -> &Producer {
        &self.producer
    }

    #[inline(always)]
    fn persist<const TRACKED: bool>(
        &self,
        sending: &mut Sending<'_, TRACKED>,
    ) -> impl Future<Output = Result<(), Error>> {
        let mut wait = RoomWait::new(&*self.producer.shared, self.id, self.limit);
        poll_fn(move |cx| sending.poll_enqueue(&mut wait, cx))
    }
}

impl fmt::Debug for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Topic").finish_non_exhaustive()
    }
}
