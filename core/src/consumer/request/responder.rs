//! Answering requests.

use super::{Headers, ReplyHeaders, hurry};
use crate::consumer::Received;
use crate::{Error, Header, Producer, Record};

/// Answers requests that a [`Consumer`](crate::consumer::Consumer) or a [`Listener`](crate::consumer::Listener) has
/// read, as Spring Kafka's `@SendTo` does.
#[derive(Clone, Debug)]
pub struct Responder {
    producer: Producer,
    headers: ReplyHeaders,
}

impl Responder {
    /// A responder that sends through `producer`. Each topic that it replies to is one of that producer's topics.
    pub fn new(producer: &Producer) -> Self {
        Self { producer: producer.clone(), headers: ReplyHeaders::default() }
    }

    /// Uses other names for the headers.
    #[must_use]
    pub fn headers(self, headers: ReplyHeaders) -> Self {
        Self { headers, ..self }
    }

    /// Sends `reply` to the topic and partition that `request` asks for, with its correlation id. A reply that has no
    /// key gets the request's.
    ///
    /// Like [`Topic::send`](crate::Topic::send), it waits for room but not for the broker. It fails with
    /// [`Error::NotARequest`] if the request does not say where to reply.
    pub async fn reply(&self, request: Received<'_>, reply: Record<'_>) -> Result<(), Error> {
        let names = self.headers;
        let topic = request.header(names.reply_topic).and_then(|name| str::from_utf8(name).ok());
        let topic = self.producer.topic(topic.ok_or(Error::NotARequest)?)?;
        let partition = match request.header(names.reply_partition) {
            Some(bytes) => Some(u32::from_be_bytes(bytes.try_into().map_err(|_| Error::NotARequest)?)),
            None => reply.partition,
        };
        let id = request.header(names.correlation_id).map(|id| Header::new(names.correlation_id, id));
        let own = reply.headers.iter().copied().filter(|header| id.is_none() || header.name != names.correlation_id);
        let headers = Headers::collect(own.chain(id))?;
        topic
            .send(Record { key: reply.key.or(request.key()), partition, headers: headers.as_slice(), ..reply })
            .await?;
        hurry(&self.producer);
        Ok(())
    }
}
