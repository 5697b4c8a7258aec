//! A search's ListOffsets and Fetch requests, and their replies. Of each batch only the header is read.

use super::rules;
use crate::common::codec::Writer;
use crate::common::logging::emit;
use crate::common::time::Span;
use crate::kafka::client::{Client, Owner, Request};
use crate::kafka::sender::partition::Partition;
use crate::kafka::sender::search::{Exchange, Query, Sought};
use crate::kafka::wire::batch::HEADER_LEN;
use crate::kafka::wire::consumer::stored::{Header, Preamble};
use crate::kafka::wire::consumer::topic_list::{Event, TopicList};
use crate::kafka::wire::consumer::{fetch, list_offsets};
use crate::kafka::wire::{self, Decoder};
use crate::{Cause, ErrorCode};

/// The only format of batches that names their producer.
const MAGIC: u8 = 2;

/// Writes the request for `query`. Gives `false` if the broker does not offer it, or the buffer is too small.
pub fn write(
    partition: &mut Partition,
    query: Query,
    max_bytes: u32,
    client: &mut Client,
    link: usize,
    out: &mut Writer<'_>,
) -> bool {
    let connection = client.links.get(link);
    let (versions, correlation) = (connection.versions.consumer, connection.next_correlation());
    let fetch = fetch::Request::new(versions.fetch(), Span(0), max_bytes, false);
    let api = if matches!(query, Query::Fetch { .. }) { fetch.api } else { list_offsets::API };
    let start = client.begin_request(link, api, out);
    match query {
        Query::ListOffsets { .. } => list_offsets::write_start(out, false),
        Query::Fetch { .. } => fetch.write_start(out),
    }
    let mut topics = TopicList::begin(out, api);
    let mut partitions = topics.begin_topic(out, client.metadata.name(partition.tp.topic()));
    partitions.add(out, partition.tp.index(), |out| {
        match query {
            Query::ListOffsets { timestamp } => list_offsets::write_partition(out, timestamp),
            Query::Fetch { offset } => fetch.write_partition(out, offset, wire::NO_EPOCH),
        }
        true
    });
    topics.end_topic(out, partitions);
    topics.end(out);
    if api == fetch.api {
        fetch.write_end(out, |_, _| {});
    }
    if !versions.can_read_log() || out.room() == 0 {
        out.truncate(start);
        return false;
    }
    wire::end_request(out, start, 0);
    // The request counts towards the link's lease, but says nothing of how fast the link carries records.
    client.sent_records(link, Request::new(api, Owner::Sender), 0);
    let sent_at = client.now();
    partition.search.exchange =
        Some(Exchange { link, correlation, query, sent_at, is_answered: false, records_left: 0, batch_left: 0 });
    true
}

/// Reads one reply for a partition.
pub struct ReplyReader<'a> {
    pub partition: &'a mut Partition,
    pub exchange: Exchange,
    pub client: &'a mut Client,
}

impl ReplyReader<'_> {
    /// Takes in what has arrived.
    pub fn receive(mut self, reply: &mut Decoder<'_>) {
        while self.step(reply).is_some() {}
        let (search, context) = (&mut self.partition.search, &mut self.client.context);
        search.exchange = Some(self.exchange).filter(|_| !reply.is_finished());
        if search.exchange.is_some() {
            return;
        }
        let elapsed = search.budget.spend_time(self.exchange.sent_at, context);
        match (self.exchange.is_answered, self.exchange.query) {
            (false, _) => search.budget.note_failure(context),
            (true, Query::Fetch { .. }) => {
                search.budget.note_fetched(elapsed);
                search.scan.end_fetch();
            }
            (true, Query::ListOffsets { .. }) => {}
        }
    }

    /// Gives `None` if more bytes are needed, or the reply is over.
    fn step(&mut self, reply: &mut Decoder<'_>) -> Option<()> {
        let Some(sought) = rules::sought(self.partition) else {
            reply.skip_reply();
            return None;
        };
        match self.exchange.query {
            query @ Query::ListOffsets { .. } => {
                let Some(answer) = self.of_partition(list_offsets::read(reply)?) else { return Some(()) };
                if self.is_success(answer.index, answer.code, reply) {
                    self.exchange.is_answered |= self.partition.search.scan.take_offset(query, answer.offset, &sought);
                }
            }
            Query::Fetch { .. } if self.exchange.records_left > 0 => {
                reply.take_bytes(|bytes| self.take_records(bytes, &sought))?;
            }
            Query::Fetch { .. } => match self.of_partition(fetch::read(reply)?) {
                Some(fetch::Partition::Start { code: ErrorCode::OFFSET_OUT_OF_RANGE, .. })
                    if self.partition.search.scan.take_out_of_range(&sought) =>
                {
                    self.exchange.is_answered = true;
                    reply.skip_reply();
                }
                Some(fetch::Partition::Start { index, code, .. }) if !self.is_success(index, code, reply) => {
                    reply.skip_reply();
                }
                Some(fetch::Partition::Records { len, .. }) => {
                    self.exchange.is_answered = true;
                    self.exchange.records_left = len;
                    self.partition.search.budget.spend_bytes(len);
                    // A broker sends a first batch whole, however large it is.
                    if len < HEADER_LEN as u32 {
                        self.partition.search.scan.skip_range();
                    }
                }
                _ => {}
            },
        }
        Some(())
    }

    /// Acts on an event of the whole reply, or gives what it says of the partition.
    fn of_partition<P>(&mut self, event: Event<'_, P>) -> Option<P> {
        match event {
            Event::Throttle(pause) => self.client.throttle(self.exchange.link, pause),
            Event::Partition(answer) => return Some(answer),
            Event::Status(_) | Event::Topic { .. } | Event::TopicUuid(_) => {}
        }
        None
    }

    /// An error is no trouble for any wait, because the batch can go without a search.
    fn is_success(&mut self, index: i32, code: ErrorCode, reply: &mut Decoder<'_>) -> bool {
        let topic = self.partition.tp.topic();
        if index != i32::from(self.partition.tp.index()) {
            reply.fail(Cause::Malformed);
            return false;
        } else if code.outdates_metadata() {
            self.client.metadata.outdate(topic);
        } else if code != ErrorCode::NONE && !code.is_retriable() {
            emit!(info, "cannot search the log of {}: {}", self.client.metadata.name(topic), code);
            self.partition.search.budget.give_up();
        }
        code == ErrorCode::NONE
    }

    /// Reads a batch's header, or passes over its records. Gives how many `bytes` that took, unless it needs more.
    fn take_records(&mut self, bytes: &[u8], sought: &Sought) -> Option<usize> {
        let Exchange { records_left, batch_left, .. } = &mut self.exchange;
        if *batch_left == 0 {
            // A reply is cut at a count of bytes, so it may end within a header.
            *batch_left = *records_left;
            if *records_left >= HEADER_LEN as u32 {
                let Some(bytes) = bytes.get(..HEADER_LEN) else {
                    *batch_left = 0;
                    return None;
                };
                match Preamble::read(bytes).zip(Header::read(bytes)) {
                    Some((Preamble { magic: MAGIC, len, .. }, header)) => {
                        *batch_left = len.min(*records_left);
                        if self.partition.search.scan.take_batch(&header, sought) {
                            rules::deliver(self.partition, header.base_offset);
                        }
                    }
                    _ => self.partition.search.budget.give_up(),
                }
            }
        }
        let taken = bytes.len().min(*batch_left as usize);
        *batch_left -= taken as u32;
        *records_left -= taken as u32;
        (taken > 0).then_some(taken)
    }
}
