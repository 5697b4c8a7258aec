//! Answering requests.

use embassy_futures::select::{Either, select};

use super::settings::HeaderNames;
use super::{Headers, ReplyHeaders, flush_in_background};
use crate::common::ledger::Wait;
use crate::common::time::Span;
use crate::kafka::consumer::{Received, refusal_of};
use crate::{Cause, Error, Header, Producer, Record, Text, Topic};

/// Answers requests that a [`Consumer`](crate::consumer::Consumer) or a [`Listener`](crate::consumer::Listener) has
/// read, as Spring Kafka's `@SendTo` does.
#[derive(Clone, Debug)]
pub struct Responder {
    producer: Producer,
    headers: HeaderNames,
}

impl Responder {
    /// A responder that sends through `producer`. Each topic that it replies to is one of that producer's topics.
    pub fn new(producer: &Producer) -> Self {
        Self { producer: producer.clone(), headers: HeaderNames::new(ReplyHeaders::default()) }
    }

    /// Uses other names for the headers.
    #[must_use]
    pub fn headers(self, headers: ReplyHeaders<impl Into<Text>>) -> Self {
        Self { headers: HeaderNames::new(headers), ..self }
    }

    /// Sends `reply` to the topic and partition that `request` asks for, with its correlation id. A reply that has no
    /// key gets the request's.
    ///
    /// Like [`Topic::send`](crate::Topic::send), it waits for room but not for the broker. It fails with
    /// [`Error::NotARequest`] if the request does not say where to reply, and with [`Error::Unavailable`] if there is
    /// no room while the cluster refuses the reply's topic.
    pub async fn reply(&self, request: Received<'_>, reply: Record<'_>) -> Result<(), Error> {
        let names = self.headers.get();
        let topic = request.header(names.reply_topic).and_then(|name| str::from_utf8(name).ok());
        let topic = self.producer.topic(topic.ok_or(Error::NotARequest)?)?;
        let partition = match request.header(names.reply_partition) {
            Some(bytes) => Some(u32::from_be_bytes(bytes.try_into().map_err(|_| Error::NotARequest)?)),
            None => reply.partition,
        };
        let id = request.header(names.correlation_id).map(|id| Header::new(names.correlation_id, id));
        let own = reply.headers.iter().copied().filter(|header| id.is_none() || header.name != names.correlation_id);
        let headers = Headers::collect(own.chain(id))?;
        let reply = Record { key: reply.key.or(request.key()), partition, headers: headers.as_slice(), ..reply };
        match select(topic.send(reply), until_refused(&topic)).await {
            Either::First(sent) => sent?,
            Either::Second(cause) => return Err(Error::Unavailable(cause)),
        }
        flush_in_background(&self.producer);
        Ok(())
    }
}

/// Finishes once the cluster refuses `topic`. A requester chooses the topic, so its mistake must not stall the service.
async fn until_refused(topic: &Topic) -> Cause {
    let mut wait = Wait::new(&*topic.producer().shared, Span::FOREVER);
    loop {
        if let Some(cause) = refusal_of(topic) {
            return cause;
        } else if wait.progress().await.is_err() {
            // The table of waiters is full, so the send waits as any other does.
            return core::future::pending().await;
        }
    }
}
