//! Sending requests, and awaiting their replies.

use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;
use core::{fmt, mem};

use super::pending::{Id, SharedRequests};
use super::{Headers, Replies, flush_in_background};
use crate::common::ledger::{Access, Wait};
use crate::common::storage::Table;
use crate::common::time::Span;
use crate::kafka::consumer::Received;
use crate::kafka::consumer::received::Origin;
use crate::kafka::consumer::topic_names::TopicNames;

use crate::{Error, Header, Receipt, Record, Topic};

/// Sends requests to one topic, and gives each its own reply. Tasks share it by reference.
///
/// The runner reads the replies and keeps the deadlines, so requests work on any executor, and in any order.
pub struct Requester {
    pub(super) topic: Topic,
    pub(super) settings: Replies,
    pub(super) pending_requests: SharedRequests,
}

impl Requester {
    /// Sends `record` and waits for its reply, for `timeout` in all or, given `None`, for [`Replies::timeout`].
    ///
    /// If the record cannot be delivered, this fails at once with the reason. After [`Error::Kept`] the record stays
    /// with the producer, and is sent if the refusal ends.
    /// A timeout, or dropping the future, does not withdraw a record that has been accepted either.
    pub async fn request(&self, record: Record<'_>, timeout: impl Into<Option<Duration>>) -> Result<Reply, Error> {
        self.send(record, timeout).await?.await
    }

    /// The first half of [`request`](Self::request): it waits until the record is accepted, but not for the reply.
    ///
    /// It adds the three [headers](super::ReplyHeaders), except for any that `record` has already.
    pub async fn send(&self, record: Record<'_>, timeout: impl Into<Option<Duration>>) -> Result<PendingReply, Error> {
        let shared = &*self.topic.producer().shared;
        let deadline = shared.now() + timeout.into().map_or(self.settings.timeout, Span::of);
        let number = self.pending_requests.lock(|pending| pending.add(deadline))?;
        let mut pending = PendingReply {
            topic: TopicNames::List(self.settings.topic.clone()),
            pending_requests: self.pending_requests.clone(),
            number: Some(number),
            receipt: None,
        };
        // A runner that ends later fails the request, and one that has ended cannot.
        shared.ledger(|ledger| ledger.check_open())?;
        shared.wake_runner();
        let id = self.identify(number, self.until_ready(number).await?, &record)?;

        let (names, partition) = (self.settings.headers.get(), self.settings.partition.to_be_bytes());
        let added = [
            Header::new(names.correlation_id, &id),
            Header::new(names.reply_topic, self.settings.topic.as_str()),
            Header::new(names.reply_partition, &partition),
        ];
        let added = added.into_iter().filter(|header| last_header(&record, header.name).is_none());
        let headers = Headers::collect(record.headers.iter().copied().chain(added))?;
        let topic = self.topic.with_limit(deadline.since(shared.now()));
        pending.receipt = Some(topic.send_tracked(record.headers(headers.as_slice())).await?.quieten());
        flush_in_background(topic.producer());
        Ok(pending)
    }

    /// How many replies have been dropped: late and repeated ones, those for other requesters, and unreadable ones.
    pub fn dropped_replies(&self) -> u64 {
        self.pending_requests.lock(|pending| pending.dropped)
    }

    /// The topic that requests go to.
    pub fn topic(&self) -> &Topic {
        &self.topic
    }

    /// Waits until a reply cannot be missed, and gives a default id. The runner keeps the deadline.
    async fn until_ready(&self, number: u32) -> Result<[u8; 16], Error> {
        let mut wait = Wait::new(&*self.topic.producer().shared, Span::FOREVER);
        loop {
            let id = self.pending_requests.lock(|pending| {
                if let Some(Err(error)) = pending.get_mut(number).and_then(|request| request.outcome) {
                    return Err(error);
                }
                Ok(pending.ready.map(|(producer_id, salt)| {
                    pending.count = pending.count.wrapping_add(1);
                    let mut id = [0; 16];
                    id[..8].copy_from_slice(&producer_id.to_be_bytes());
                    id[8..12].copy_from_slice(&salt.to_be_bytes());
                    id[12..].copy_from_slice(&pending.count.to_be_bytes());
                    id
                }))
            });
            match id? {
                Some(id) => return Ok(id),
                None => wait.progress().await?,
            }
        }
    }

    /// Chooses the request's id, and notes it so that the runner can match the reply.
    fn identify(&self, number: u32, default: [u8; 16], record: &Record<'_>) -> Result<Id, Error> {
        let mut made = [0; Replies::MAX_ID_LEN];
        let (id, may_repeat) =
            match (last_header(record, self.settings.headers.get().correlation_id), self.settings.ids) {
                (Some(own), _) => (own.value, true),
                (None, Some(make)) => {
                    let len = make(&mut made);
                    (made.get(..len), true)
                }
                (None, None) => (Some(&default[..]), false),
            };
        let id = id.and_then(|id| Id::from_slice(id).ok()).filter(|id| !id.is_empty());
        let id = id.ok_or(Error::Config("a correlation id must be 1 to 48 bytes"))?;
        self.pending_requests.lock(|pending| {
            if may_repeat && pending.find(&id).is_some() {
                return Err(Error::Config("a request with this correlation id is still pending"));
            }
            pending.identify(number, &id);
            Ok(id)
        })
    }
}

fn last_header<'a>(record: &Record<'a>, name: &str) -> Option<&'a Header<'a>> {
    record.headers.iter().rfind(|header| header.name == name)
}

impl Drop for Requester {
    fn drop(&mut self) {
        self.pending_requests.lock(|pending| pending.closed = true);
        self.topic.producer().shared.wake_runner();
    }
}

impl fmt::Debug for Requester {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Requester").field(&self.settings).finish()
    }
}

/// A request that has been accepted. Await it for the reply. Dropping it makes room for another request,
/// and its reply is dropped.
#[must_use = "the reply is dropped unless this is awaited"]
pub struct PendingReply {
    topic: TopicNames,
    pending_requests: SharedRequests,
    /// Its number among the pending requests, until it has given its outcome.
    number: Option<u32>,
    receipt: Option<Receipt>,
}

impl Future for PendingReply {
    type Output = Result<Reply, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        let Some(number) = this.number else { return Poll::Ready(Err(Error::Closed)) };
        let mut failure = None;
        if let Some(Poll::Ready(sent)) = this.receipt.as_mut().map(|receipt| Pin::new(receipt).poll(cx)) {
            this.receipt = None;
            failure = sent.err();
        }
        let mut waker = Some(cx.waker().clone());
        let ended = this.pending_requests.lock(|pending| {
            let request = pending.get_mut(number)?;
            mem::swap(&mut request.waker, &mut waker);
            // A reply proves that the request arrived, whatever became of its acknowledgement.
            let outcome = request.outcome.filter(Result::is_ok).or(failure.map(Err)).or(request.outcome)?;
            Some((outcome, pending.remove(number)?))
        });
        let Some((outcome, request)) = ended else { return Poll::Pending };
        this.number = None;
        this.receipt = None;
        let (topic, pending_requests) = (this.topic.clone(), this.pending_requests.clone());
        let reply = Reply { topic, pending_requests, origin: outcome.unwrap_or_default(), body: Some(request.body) };
        Poll::Ready(outcome.map(|_| reply))
    }
}

impl Drop for PendingReply {
    fn drop(&mut self) {
        if let Some(request) =
            self.number.and_then(|number| self.pending_requests.lock(|pending| pending.remove(number)))
        {
            let mut buffer = Some(request.body);
            self.pending_requests.lock(|pending| pending.buffers.give_back(&mut buffer));
        }
    }
}

impl fmt::Debug for PendingReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingReply").finish_non_exhaustive()
    }
}

/// The answer to a request. In static memory it counts towards the requester's `PENDING` until it is dropped.
pub struct Reply {
    topic: TopicNames,
    pending_requests: SharedRequests,
    origin: Origin,
    body: Option<Table<u8>>,
}

impl Reply {
    /// Its value, or `None` if that is null.
    pub fn value(&self) -> Option<&[u8]> {
        self.record().value()
    }

    /// The whole record, with its key and headers.
    pub fn record(&self) -> Received<'_> {
        Received { topics: &self.topic, origin: self.origin, body: self.body.as_deref().unwrap_or_default() }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        self.pending_requests.lock(|pending| pending.buffers.give_back(&mut self.body));
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reply").field(&self.record()).finish()
    }
}
