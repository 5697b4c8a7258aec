//! The step from *numbered* to *in flight*: putting batches in Produce requests.

use core::mem;

use super::encoder::Encoder;
use super::partition::Partition;
use crate::Acks;
use crate::common::codec::Writer;
use crate::common::gated::Gated;
use crate::common::link::Loans;
use crate::common::linked;
use crate::kafka::client::{Client, Connection, NodeId, Owner, Request};
use crate::kafka::shared::Shared;
use crate::kafka::wire::batch::HEADER_LEN;
use crate::kafka::wire::{self, Api, Encoding, OpenArray, produce};

/// One write to a link, which holds one Produce request or several.
#[repr(C)]
pub(super) struct ProduceWrite<'a, 'w> {
    /// The low byte of the request's correlation id.
    request_id: u8,
    /// Whether open batches go along, due or not. That saves requests later.
    pub takes_open: bool,
    pub is_request_full: bool,
    is_write_full: bool,
    /// How many topics and partitions the request has.
    topics: u16,
    partitions: u16,
    /// The version of Produce, if a transaction needs a particular one.
    api: Gated<Option<Api>, { linked::HAS_TRANSACTIONS as usize }>,
    link: usize,
    pub broker: NodeId,
    /// The bytes of batches in the write and in the request, before compression.
    write_len: u32,
    request_len: u32,
    /// The most bytes of batches that the link should get in one request.
    pub request_limit: u32,
    /// Where the request begins in `out`.
    start: usize,
    /// The bytes of records that the request sends from the pool.
    lent: usize,
    out: &'a mut Writer<'w>,
    loans: &'a mut Loans,
}

/// A topic's entry in a request, while partitions are added to it.
pub(super) struct OpenTopic {
    start: usize,
    partitions_before: u16,
    partitions: OpenArray,
}

impl<'a, 'w> ProduceWrite<'a, 'w> {
    pub fn new(link: usize, broker: NodeId, api: Option<Api>, out: &'a mut Writer<'w>, loans: &'a mut Loans) -> Self {
        Self {
            request_id: 0,
            takes_open: true,
            is_request_full: false,
            is_write_full: false,
            topics: 0,
            partitions: 0,
            api: Gated::new(api),
            link,
            broker,
            write_len: 0,
            request_len: 0,
            request_limit: 0,
            start: 0,
            lent: 0,
            out,
            loans,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.write_len == 0
    }

    #[inline(always)]
    fn api(&self, connection: &Connection) -> Api {
        self.api.as_ref().copied().unwrap_or(produce::api(connection.versions.produce))
    }

    #[inline(always)]
    fn encoding(&self) -> Encoding {
        self.api.as_ref().map_or(Encoding::Classic, |api| api.encoding)
    }

    /// Begins another request, if the write and the link can take one. Gives its array of topics.
    pub fn begin_request(&mut self, client: &mut Client) -> Option<OpenArray> {
        let acks = client.context.config.required_acks();
        self.request_limit = client.room_for_records(self.link, acks != Acks::None).filter(|_| !self.is_write_full)?;
        self.is_request_full = false;
        self.topics = 0;
        self.partitions = 0;
        self.request_len = 0;
        self.lent = 0;

        let (connection, config) = (client.links.get(self.link), &client.context.config);
        self.request_id = connection.next_correlation() as u8;
        let correlation = if acks == Acks::None { wire::UNANSWERED } else { connection.next_correlation().into() };
        let api = self.api(connection);
        self.start = wire::begin_request(self.out, api, correlation, config.active_client_id());
        let (transactional_id, timeout) = (config.transactional_name(), config.request_timeout);
        Some(produce::Request { transactional_id, acks: acks as i16, timeout }.begin(self.out, self.encoding()))
    }

    /// Ends the request. One that has no batch is taken out again, and ends the write.
    pub fn end_request(&mut self, topics: OpenArray, client: &mut Client) {
        if self.topics == 0 {
            self.out.truncate(self.start);
            self.is_write_full = true;
            return;
        }
        topics.end_in_place(self.out, self.topics.into());
        wire::end_request(self.out, self.start, self.lent);
        let api = self.api(client.links.get(self.link));
        let len = self.request_len.max((self.out.len() - self.start + self.lent) as u32);
        let request = match client.context.config.required_acks() {
            Acks::None => Request::default(),
            _ => Request::new(api, Owner::Sender).with_partitions(self.partitions),
        };
        client.sent_records(self.link, request, len);
        self.takes_open &= self.is_request_full;
    }

    pub fn begin_topic(&mut self, name: &str) -> OpenTopic {
        let start = self.out.len();
        let partitions = produce::begin_topic(self.out, self.encoding(), name);
        OpenTopic { start, partitions_before: self.partitions, partitions }
    }

    /// Ends a topic's entry. One that has no batch is taken out again.
    pub fn end_topic(&mut self, topic: OpenTopic) {
        match self.partitions - topic.partitions_before {
            0 => self.out.truncate(topic.start),
            added => {
                topic.partitions.end_in_place(self.out, added.into());
                self.topics += 1;
            }
        }
    }

    /// Whether the request has room for a batch with `records_len` bytes of records. Its first batch may be of any size.
    pub fn has_room(&mut self, records_len: u32, encoder: &Encoder, client: &Client) -> bool {
        let (len, config) = (HEADER_LEN as u32 + records_len, &*client.context.config);
        let is_too_long = self.write_len + len > config.max_request_size || !encoder.compressor.has_room(len, self.out);
        self.is_write_full = !self.is_empty() && is_too_long
            || self.loans.is_full()
            || self.out.room() < produce::PARTITION_LEN + produce::trailer_len(self.encoding());
        let framed = (self.out.len() - self.start + self.lent + produce::PARTITION_LEN - HEADER_LEN) as u32;
        let is_over = self.request_len + len > self.request_limit
            || linked::LARGE_POOL.is_linked() && framed + len > config.max_framed_request();
        self.is_request_full = self.is_write_full || self.partitions > 0 && is_over;
        !self.is_request_full
    }

    /// Adds the oldest numbered batch of `partition` to the request. The batch lends its pages to the write.
    pub fn add_batch(&mut self, partition: &mut Partition, encoder: &mut Encoder, shared: &Shared) -> Option<()> {
        let mut attempt = partition.begin_attempt(self.broker, self.request_id)?;
        let written = encoder.write(&mut attempt, self.encoding(), self.out, shared);
        self.loans.borrow(self.out.len(), attempt.batch.tp.0, mem::take(&mut attempt.batch.chain), written.lent);
        produce::end_partition(self.out, self.encoding());
        self.lent += written.lent as usize;
        self.write_len += HEADER_LEN as u32 + written.len;
        self.request_len += HEADER_LEN as u32 + written.len;
        self.partitions += 1;
        Some(())
    }
}
