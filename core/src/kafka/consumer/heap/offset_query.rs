//! Asking a broker for one offset of any partition, for a caller that waits.
//!
//! A query is a request manager of its own on the producer's links, so it waits behind no fetch that has a link to
//! itself.

use alloc::boxed::Box;
use alloc::sync::Weak;

use crate::common::codec::Writer;
use crate::common::link::Outgoing;
use crate::common::time::Span;
use crate::kafka::client::{Client, ClosedLink, MetadataUpdate, NO_LEADER, NodeId, Refusal};
use crate::kafka::consumer::subscription_state::SharedState;
use crate::kafka::request_manager::{Attached, PollContext, RequestManager, RequestManagers};
use crate::kafka::wire::consumer::topic_list::{Event, TopicList};
use crate::kafka::wire::consumer::{find_coordinator, list_offsets, offset_fetch};
use crate::kafka::wire::{Api, Decoder};
use crate::{Cause, Error, ErrorCode, Instant, Text, Topic};

pub(super) enum Question {
    /// The group's offset, from its coordinator.
    Committed { group: Text },
    /// The offset for one of ListOffsets' timestamps, from the partition's leader.
    Listed { timestamp: i64, read_committed: bool },
}

/// The caller of a query. It withdraws the query by dropping the other end of `is_waiting`.
pub(super) struct Caller {
    pub shared: SharedState,
    pub is_waiting: Weak<()>,
}

#[derive(Clone, Copy, PartialEq)]
enum Request {
    FindCoordinator,
    Offset,
}

pub(super) struct OffsetQuery {
    rest: RequestManagers,
    caller: Caller,
    topic: Topic,
    partition: u16,
    question: Question,
    /// The leader or the coordinator, once it is known.
    broker: NodeId,
    /// The request that is to be written in this turn, and the link for it unless any will do.
    due: Option<(Request, Option<usize>)>,
    in_flight: Option<(Request, usize)>,
    /// The offset in the reply so far. It is negative if there is none.
    offset: i64,
    answer: Option<Result<i64, Error>>,
    failures: u16,
    retry_at: Instant,
}

impl OffsetQuery {
    pub fn new(caller: Caller, topic: Topic, partition: u16, question: Question) -> Self {
        Self {
            rest: RequestManagers::default(),
            caller,
            topic,
            partition,
            question,
            broker: NO_LEADER,
            due: None,
            in_flight: None,
            offset: -1,
            answer: None,
            failures: 0,
            retry_at: Instant::ORIGIN,
        }
    }

    /// Tells the client what the query needs in this turn.
    fn reserve(&mut self, client: &mut Client) {
        let needs_coordinator = matches!(self.question, Question::Committed { .. });
        if self.broker != NO_LEADER
            && (!client.is_worth_trying(self.broker) || needs_coordinator && !client.knows(self.broker))
        {
            self.start_again(client);
        }
        if !client.context.timer.is_past_or_arm(self.retry_at) {
            return;
        }
        if self.broker != NO_LEADER {
            let link = client.share_link(self.broker).filter(|&link| client.takes_managed_request(link));
            self.due = link.map(|link| (Request::Offset, Some(link)));
        } else if needs_coordinator {
            client.links.need_any_broker();
            self.due = Some((Request::FindCoordinator, None));
        } else if client.metadata.get(self.topic.id).is_some() {
            // The client keeps no leaders, so the query needs a reply of its own.
            client.metadata.outdate(self.topic.id);
            client.follow_topic(self.topic.id);
        }
    }

    fn start_again(&mut self, client: &mut Client) {
        self.broker = NO_LEADER;
        self.retry_at = client.context.retry_at(&mut self.failures);
    }

    fn write_partition(&self, client: &Client, api: Api, out: &mut Writer<'_>, fields: impl FnOnce(&mut Writer<'_>)) {
        let mut topics = TopicList::begin(out, api);
        let mut partitions = topics.begin_topic(out, client.metadata.name(self.topic.id));
        partitions.add(out, self.partition, |out| {
            fields(out);
            true
        });
        topics.end_topic(out, partitions);
        topics.end(out);
    }

    fn read_coordinator(&mut self, client: &mut Client, reply: &mut Decoder<'_>) {
        match find_coordinator::read(reply) {
            Some(find_coordinator::Reply::Coordinator { id, host, port }) => match client.learn_address(id, host, port)
            {
                Ok(()) => self.broker = id,
                Err(cause) => reply.fail(cause),
            },
            Some(find_coordinator::Reply::Error(code)) => self.take_status(client, code),
            None => {}
        }
    }

    fn read_committed(&mut self, client: &mut Client, reply: &mut Decoder<'_>) {
        while let Some(event) = offset_fetch::read(reply) {
            match event {
                Event::Partition(offset_fetch::Partition::Committed(committed)) => self.offset = committed.offset,
                Event::Partition(offset_fetch::Partition::Status(code)) => self.take_status(client, code),
                Event::Status(code) if code != ErrorCode::NONE => self.take_status(client, code),
                _ => {}
            }
        }
    }

    fn read_listed(&mut self, client: &mut Client, timestamp: i64, reply: &mut Decoder<'_>) {
        while let Some(event) = list_offsets::read(reply) {
            let Event::Partition(list_offsets::Partition { code, offset, .. }) = event else { continue };
            self.offset = offset;
            // A time may have no offset, but a log always has a start and an end.
            let is_answer = code == ErrorCode::NONE && (offset >= 0 || timestamp >= 0);
            self.take_status(client, if is_answer { code } else { code.or_leader_not_available() });
        }
    }

    fn take_status(&mut self, client: &mut Client, code: ErrorCode) {
        self.answer = match code {
            ErrorCode::NONE => Some(Ok(self.offset)),
            _ if code.is_retriable() => {
                client.report(Cause::Broker(code));
                None
            }
            _ => Some(Err(Error::Unavailable(Cause::Broker(code)))),
        };
    }
}

impl RequestManager for OffsetQuery {
    fn advance(&mut self, poll: &mut PollContext<'_>) -> bool {
        self.due = None;
        // The reply has to be read, whether or not the caller still waits.
        if self.in_flight.is_some() {
            return true;
        }
        let refusal = poll.refusal.and_then(Refusal::general_cause).map(|cause| Err(Error::Unavailable(cause)));
        let Caller { shared, is_waiting } = &self.caller;
        if let Some(answer) = self.answer.or(refusal) {
            let mut answer = Some(Box::new(answer));
            // Under the lock, so that a query which has been withdrawn cannot answer the caller's next one.
            shared.lock(|state| (is_waiting.strong_count() > 0).then(|| state.answer = answer.take()));
            poll.result.progress = true;
            return false;
        } else if is_waiting.strong_count() == 0 {
            return false;
        }
        poll.result.stalled = true;
        if !poll.offline {
            self.reserve(poll.client);
        }
        true
    }

    fn write(&mut self, client: &mut Client, link: usize, out: &mut Outgoing) -> bool {
        let Some((request, chosen)) = self.due else { return false };
        let is_chosen = chosen.map_or_else(|| client.links.is_least_loaded(link), |chosen| chosen == link);
        if !is_chosen || !client.takes_managed_request(link) {
            return false;
        }
        (self.due, self.in_flight) = (None, Some((request, link)));
        let api = match (&self.question, request) {
            (_, Request::FindCoordinator) => find_coordinator::API,
            (Question::Committed { .. }, _) => client.links.get(link).versions.consumer.offset_fetch(),
            (Question::Listed { .. }, _) => list_offsets::API,
        };
        client.write_managed_request(link, (api, Span(0)), &mut out.split().0, &mut |client, out| {
            match (&self.question, request) {
                (Question::Committed { group }, Request::FindCoordinator) => {
                    find_coordinator::write(out, group.as_str())
                }
                (Question::Committed { group }, Request::Offset) => {
                    let request = offset_fetch::Request { api, group_id: group.as_str() };
                    request.write_start(out);
                    self.write_partition(client, api, out, |_| {});
                    request.write_end(out);
                }
                (&Question::Listed { timestamp, read_committed }, _) => {
                    list_offsets::write_start(out, read_committed);
                    self.write_partition(client, api, out, |out| list_offsets::write_partition(out, timestamp));
                }
            }
            true
        })
    }

    fn receive(&mut self, client: &mut Client, link: usize, reply: &mut Decoder<'_>) -> bool {
        let Some((request, _)) = self.in_flight.filter(|&(_, own)| own == link) else { return false };
        match (&self.question, request) {
            (_, Request::FindCoordinator) => self.read_coordinator(client, reply),
            (Question::Committed { .. }, _) => self.read_committed(client, reply),
            (&Question::Listed { timestamp, .. }, _) => self.read_listed(client, timestamp, reply),
        }
        client.note_managed_reply(link);
        if reply.is_finished() {
            self.in_flight = None;
            if self.answer.is_none() && (request == Request::Offset || self.broker == NO_LEADER) {
                self.start_again(client);
            }
        }
        true
    }

    fn update_metadata(&mut self, client: &mut Client, update: MetadataUpdate) {
        if let MetadataUpdate::NewCluster = update {
            self.broker = NO_LEADER;
        }
        let (Question::Listed { .. }, None) = (&self.question, self.in_flight) else { return };
        match update {
            MetadataUpdate::Topic { topic, partitions, .. } if topic == self.topic.id => {
                let refusal = client.metadata.state(topic).refusal().map(Error::Unavailable);
                let missing = Error::NoSuchPartition { partition: self.partition.into(), count: partitions.into() };
                let error = refusal.or((1..=self.partition).contains(&partitions).then_some(missing));
                self.answer = self.answer.or(error.map(Err));
            }
            MetadataUpdate::Leader { topic, partition, leader, .. }
                if (topic, partition) == (self.topic.id, self.partition) =>
            {
                self.broker = leader;
                if leader == NO_LEADER {
                    client.report(Cause::Broker(ErrorCode::LEADER_NOT_AVAILABLE));
                }
            }
            _ => {}
        }
    }

    fn closed(&mut self, client: &mut Client, closed: &ClosedLink) {
        if self.in_flight.take_if(|&mut (_, link)| link == closed.link).is_some() {
            self.answer = None;
            self.start_again(client);
        }
    }
}

impl Attached for OffsetQuery {
    fn rest(&mut self) -> &mut RequestManagers {
        &mut self.rest
    }
}
