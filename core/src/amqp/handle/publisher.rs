//! The handle that callers share.

use core::fmt;
use core::ops::Deref;
use core::time::Duration;

use super::queueing::Queueing;
use super::{Receipt, Transaction, Undelivered};
use crate::amqp::entry::Kind;
use crate::amqp::last_reply::ReplyText;
use crate::amqp::shared::Shared;
use crate::amqp::wire::Content;
use crate::amqp::{Declaration, Message, Reason};
use crate::common::ledger::{Access, calls};
use crate::common::storage::Ref;
use crate::common::time::Span;
use crate::{Error, LinkState, PoolUsage, Trouble};

/// The handle that tasks, threads and interrupts share. A clone is one more pointer to the same publisher.
///
/// A message is *accepted* when a publish returns `Ok`. It is then in the pool, and will get exactly one
/// [`Outcome`](crate::amqp::Outcome). If a publish fails, or its future is dropped, nothing was queued.
///
/// Waits are woken and timed by the [`Runner`](crate::amqp::Runner), so they work on any executor, but only while that
/// runs.
#[derive(Clone)]
pub struct Publisher {
    pub(in crate::amqp) shared: Ref<Shared>,
    pub(in crate::amqp) limit: Span,
}

impl Publisher {
    /// Accepts a message, waiting for room in the pool but not for the broker. The exchange with the empty name routes
    /// to the queue that `routing_key` names.
    pub async fn publish(&self, exchange: &str, routing_key: &str, message: Message<'_>) -> Result<(), Error> {
        self.queueing([exchange, routing_key], &message, false)?.enqueue(self.limit).await.map(drop)
    }

    /// Accepts a message if there is room now, and otherwise fails with [`Error::Full`]. An interrupt may call it.
    pub fn try_publish(&self, exchange: &str, routing_key: &str, message: Message<'_>) -> Result<(), Error> {
        self.queueing([exchange, routing_key], &message, false)?.try_once().map(drop)
    }

    /// As [`publish`](Self::publish), with a receipt for the message's outcome.
    pub async fn publish_tracked(
        &self,
        exchange: &str,
        routing_key: &str,
        message: Message<'_>,
    ) -> Result<Receipt, Error> {
        Ok(Receipt::new(
            &self.shared,
            self.queueing([exchange, routing_key], &message, true)?.enqueue(self.limit).await?,
        ))
    }

    /// As [`try_publish`](Self::try_publish), with a receipt for the message's outcome.
    pub fn try_publish_tracked(
        &self,
        exchange: &str,
        routing_key: &str,
        message: Message<'_>,
    ) -> Result<Receipt, Error> {
        Ok(Receipt::new(&self.shared, self.queueing([exchange, routing_key], &message, true)?.try_once()?))
    }

    /// Makes an exchange, a queue or a binding unless it exists, and waits for the broker's answer. A refusal is
    /// [`Error::Unavailable`]. A refused connection is [`Error::Kept`], and the declaration stays queued.
    ///
    /// It takes its turn among the messages, and passes those that are kept after a refusal.
    /// Once it has found room in the pool it goes on, even if the wait times out
    /// or this future is dropped.
    pub async fn declare(&self, declaration: Declaration<'_>) -> Result<(), Error> {
        let mut queueing = Queueing::new(&self.shared, Content::Declaration(&declaration), Kind::Declaration, true)?;
        Receipt::new(&self.shared, queueing.enqueue(self.limit).await?).wait(self.limit).await.map_err(|error| {
            match error {
                Error::NotWritten(cause) | Error::Unknown(cause) => Error::Unavailable(cause),
                error => error,
            }
        })
    }

    /// Begins a transaction. A publisher has one at a time, so this waits until the last has ended.
    /// With a spool it fails with [`Error::Config`].
    pub fn begin(&self) -> impl Future<Output = Result<Transaction, Error>> {
        Transaction::begin(&self.shared, self.limit)
    }

    /// The same publisher, whose calls wait at most `limit` for room, and as long for the answer to a declaration or a
    /// commit. They then fail with [`Error::TimedOut`].
    #[must_use]
    pub fn within(&self, limit: Duration) -> Self {
        Self { limit: Span::of(limit), ..self.clone() }
    }

    /// Waits until each message accepted so far has its outcome.
    ///
    /// Fails with [`Error::Undelivered`] if any message has not been confirmed since the last flush that finished. At
    /// `limit` it fails with [`Error::TimedOut`], and the messages are kept. It ends sooner, with [`Error::Kept`], once
    /// the broker has refused all that it still waits for.
    pub fn flush(&self, limit: Duration) -> impl Future<Output = Result<(), Error>> {
        calls::flush(&*self.shared, limit)
    }

    /// Takes no more messages, delivers what it can within `limit`, closes the connection and ends the runner. An open
    /// transaction is rolled back.
    ///
    /// Messages that are left fail with [`Cause::Closed`](crate::Cause::Closed) and are handed back, with any failures
    /// that no flush has reported. Once polled, the close goes on even if this future is dropped.
    ///
    /// With a spool, the messages that are left are stored, and do not fail.
    pub async fn close(&self, limit: Duration) -> Result<(), Undelivered> {
        let flush = calls::begin_close(&*self.shared, limit);
        calls::closed(&*self.shared).await;
        let left = self
            .shared
            .lock(|state| Some((state.end_flush(&flush, true).err()?, state.ledger.obstacle(), state.take_open())));
        left.map_or(Ok(()), |(failures, trouble, batch)| {
            Err(Undelivered { failures, trouble, len: batch.len, messages: batch.draft.finish() })
        })
    }

    /// Closes the connection, and opens none until [`resume`](Self::resume). Messages are still accepted.
    ///
    /// Those in flight get `limit` to be confirmed, and otherwise go again later. When this finishes, the radio can be
    /// turned off. To deliver waiting messages first, [`flush`](Self::flush).
    pub fn suspend(&self, limit: Duration) -> impl Future<Output = ()> {
        calls::suspend(&*self.shared, limit)
    }

    /// Ends a suspension, and any pause before reconnecting: call it whenever the network comes back.
    pub fn resume(&self) {
        calls::resume(&*self.shared);
    }

    /// The state of the connection.
    pub fn link_state(&self) -> LinkState {
        self.shared.ledger(|ledger| ledger.link)
    }

    /// What last kept messages from being delivered, unless it is known to be over. A fault that keeps recurring stays
    /// until it has been quiet for 90 s.
    pub fn trouble(&self) -> Option<Trouble> {
        let now = self.shared.now();
        self.shared
            .ledger(|ledger| ledger.trouble_at(now))
            .filter(|trouble| trouble.cause() != Reason::StillConnecting.into())
    }

    /// The broker's own words when it last closed a channel or the connection, or blocked it. They name what a
    /// [`Reason`] cannot, such as the setting that differs. A static [`Memory`](struct@crate::amqp::Memory), or a heap
    /// with a device's sizes, keeps 95 bytes.
    pub fn last_reply(&self) -> Option<impl Deref<Target = str> + use<>> {
        ReplyText::from_utf8(self.shared.lock(|state| state.last_reply.to_bytes())).ok().filter(|text| !text.is_empty())
    }

    /// How much of the pool is in use.
    pub fn pool_usage(&self) -> PoolUsage {
        self.shared.lock(|state| state.supply.usage())
    }

    #[inline]
    fn queueing<'a>(
        &'a self,
        address: [&'a str; 2],
        message: &'a Message<'a>,
        tracked: bool,
    ) -> Result<Queueing<'a>, Error> {
        Queueing::new(&self.shared, Content::Message { address, message }, Kind::Confirmed, tracked)
    }
}

#[cfg(feature = "spool")]
impl Publisher {
    /// Waits until each message accepted so far is durable in the spool, or has its outcome. It needs no broker.
    ///
    /// At `limit` it fails with [`Error::TimedOut`], which says if the spool is full or cannot be written.
    /// Without a spool it fails with [`Error::Config`].
    pub fn sync(&self, limit: Duration) -> impl Future<Output = Result<(), Error>> {
        crate::common::spool::sync(&*self.shared, limit)
    }

    /// What the spool holds, if there is one. Its records are messages and declarations. After a
    /// [`close`](Self::close), this counts those that were left.
    pub fn spool_status(&self) -> Option<crate::spool::Status> {
        let now = self.shared.now();
        self.shared.lock(|state| Some(state.mailbox.get()?.status(now)))
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publisher").field("link", &self.link_state()).field("pool", &self.pool_usage()).finish()
    }
}
