//! Request and reply.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::{Received, Replies, Reply, ReplyHeaders, core, decompress};
use crate::lock::HostLock;
use crate::{Error, Producer, Record, Topic};

/// Sends requests to one topic, and gives each its own reply. Threads and tasks share it by reference, or in an `Arc`.
///
/// ```no_run
/// use batchling_std::consumer::{Replies, Requester};
/// use batchling_std::{Producer, Record};
///
/// let producer = Producer::connect("localhost:9092")?;
/// let prices = Requester::new(&producer.topic("price-requests")?, Replies::on("price-replies"))?;
/// let reply = prices.request(Record::new("apples"), None)?;
/// println!("{:?}", reply.value());
/// # Ok::<(), batchling_std::Error>(())
/// ```
pub struct Requester {
    core: core::Requester,
    producer: Producer,
}

impl Requester {
    /// Starts a requester that is attached to the producer of `requests`. Unless [`Replies::correlation_ids`] says
    /// otherwise, its ids are 16 random bytes.
    pub fn new(requests: &Topic, replies: Replies) -> Result<Self, Error> {
        let replies = if replies.has_own_ids() { replies } else { replies.correlation_ids(random_id) };
        let replies = replies.decompress_with(decompress::decompress);
        let core = core::Requester::with_heap::<HostLock>(&requests.core, replies)?;
        Ok(Self { core, producer: requests.producer().clone() })
    }

    /// Sends `record` and blocks until its reply, for `timeout` in all or, given `None`, for [`Replies::timeout`].
    ///
    /// If the record cannot be delivered, this fails at once with the reason. After [`Error::Kept`] the record stays
    /// with the producer, and is sent if the refusal ends.
    /// A timeout does not withdraw a record that has been accepted either.
    pub fn request(&self, record: Record<'_>, timeout: impl Into<Option<Duration>>) -> Result<Reply, Error> {
        self.send(record, timeout)?.wait()
    }

    /// As [`request`](Self::request), to be awaited. Dropping the future gives up on the reply.
    pub fn request_async(
        &self,
        record: Record<'_>,
        timeout: impl Into<Option<Duration>>,
    ) -> impl Future<Output = Result<Reply, Error>> + Send {
        self.core.request(record, timeout.into())
    }

    /// The first half of [`request`](Self::request): it blocks until the record is accepted, but not for the reply. So
    /// one thread can have many requests pending.
    pub fn send(&self, record: Record<'_>, timeout: impl Into<Option<Duration>>) -> Result<PendingReply, Error> {
        self.producer.blocker().block_on(self.send_async(record, timeout))
    }

    /// As [`send`](Self::send), to be awaited.
    pub fn send_async(
        &self,
        record: Record<'_>,
        timeout: impl Into<Option<Duration>>,
    ) -> impl Future<Output = Result<PendingReply, Error>> + Send {
        let sent = self.core.send(record, timeout.into());
        async { Ok(PendingReply { core: sent.await?, producer: self.producer.clone() }) }
    }

    /// How many replies have been dropped: late and repeated ones, those for other requesters, and unreadable ones.
    pub fn dropped_replies(&self) -> u64 {
        self.core.dropped_replies()
    }
}

impl fmt::Debug for Requester {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.core.fmt(f)
    }
}

fn random_id(id: &mut [u8; Replies::MAX_ID_LEN]) -> usize {
    // If the system gives no random bytes, the id is empty, which fails the request.
    getrandom::fill(&mut id[..16]).map_or(0, |()| 16)
}

/// A request that has been accepted: [`wait`](Self::wait) for its reply, or await it.
#[must_use = "the reply is dropped unless this is waited for"]
pub struct PendingReply {
    core: core::PendingReply,
    producer: Producer,
}

impl PendingReply {
    /// Blocks until the reply has come, or the request has failed or timed out.
    pub fn wait(self) -> Result<Reply, Error> {
        self.producer.blocker().block_on(self.core)
    }
}

impl Future for PendingReply {
    type Output = Result<Reply, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.core).poll(cx)
    }
}

impl fmt::Debug for PendingReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.core.fmt(f)
    }
}

/// Answers requests that a [`Consumer`](super::Consumer) or a [`Listener`](super::Listener) has read, as Spring
/// Kafka's `@SendTo` does.
#[derive(Clone, Debug)]
pub struct Responder {
    core: core::Responder,
    producer: Producer,
}

impl Responder {
    /// A responder that sends through `producer`.
    pub fn new(producer: &Producer) -> Self {
        Self { core: core::Responder::new(producer.core()), producer: producer.clone() }
    }

    /// Uses other names for the headers.
    #[must_use]
    pub fn headers(self, headers: ReplyHeaders<impl Into<batchling::Text>>) -> Self {
        Self { core: self.core.headers(headers), ..self }
    }

    /// Sends `reply` to the topic and partition that `request` asks for, with its correlation id. A reply that has no
    /// key gets the request's.
    ///
    /// Like [`Topic::send`], it blocks for room but not for the broker. It fails with [`Error::NotARequest`] if the
    /// request does not say where to reply, and with [`Error::Unavailable`] if there is no room while the cluster
    /// refuses the reply's topic.
    pub fn reply(&self, request: Received<'_>, reply: Record<'_>) -> Result<(), Error> {
        self.producer.blocker().block_on(self.core.reply(request, reply))
    }

    /// As [`reply`](Self::reply), to be awaited.
    pub async fn reply_async(&self, request: Received<'_>, reply: Record<'_>) -> Result<(), Error> {
        self.core.reply(request, reply).await
    }
}
