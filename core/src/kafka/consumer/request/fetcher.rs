//! Reads the replies of a requester in static memory, while a request is pending.
//!
//! It makes one request at a time, on the producer's links. It starts at the end of the log, and a reply that it misses
//! shows as a timeout. So it needs none of a consumer's groups, seeks, epochs or topic ids. It also asks for its own
//! metadata, so that the reply topic takes no room in the producer.

use super::Replies;
use super::dispatcher::{Demand, Dispatcher};
use crate::common::codec::Writer;
use crate::common::link::{Hangup, Outgoing};
use crate::common::linked;
use crate::common::storage::{Item, Table};
use crate::common::time::Span;
use crate::kafka::client::{Client, ClosedLink, MetadataUpdate, NO_LEADER, NodeId, Refusal};
use crate::kafka::consumer::batch_filter::{BatchFilter, Filtered};
use crate::kafka::consumer::cursor::{Cursor, Step};
use crate::kafka::consumer::fetch_buffer::FetchBuffer;
use crate::kafka::consumer::manager::{SHORT_WAIT, comes_sooner};
use crate::kafka::consumer::partition_state::{TopicPartition, UNKNOWN, VersionedPartition};
use crate::kafka::consumer::position_epoch::PositionEpoch;
use crate::kafka::consumer::{Received, Unreadable};
use crate::kafka::request_manager::{Attached, PollContext, RequestManager, RequestManagers};
use crate::kafka::wire::consumer::topic_list::{Event, TopicList};
use crate::kafka::wire::consumer::{fetch, list_offsets};
use crate::kafka::wire::{Decoder, NO_EPOCH, metadata};
use crate::{Cause, Error, ErrorCode, Instant, Size};

/// After so long without a request, finding the log's end again is cheaper than reading others' replies up to it.
const POSITION_KEPT: Span = Span::seconds(1);

/// How many failures it takes before the reply partition counts as missing. It may be newer than the first answer.
const FAILURES_TO_CONFIRM: u16 = 3;

pub(super) struct ReplyPartition {
    leader: NodeId,
    /// It is [`UNKNOWN`] until ListOffsets has given the end of the log.
    offset: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Request {
    Metadata,
    ListOffsets,
    Fetch,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Idle,
    /// The request is to be written in this turn, to `link` or, for Metadata, to any broker.
    Due,
    InFlight,
}

#[repr(C)] // The small fields come first, where a device reaches them with its shortest instructions.
pub(super) struct ReplyFetcher {
    request: Request,
    progress: Progress,
    is_producing: bool,
    failures: u16,
    /// The index of the first of the `partitions`.
    first_partition: u16,
    link: usize,
    /// The broker that the request is for, and the one that the last was for.
    broker: NodeId,
    last_broker: NodeId,
    partitions: Table<ReplyPartition>,
    /// It is with the `cursor` while replies are dispatched.
    buffer: Option<Item<FetchBuffer>>,
    rest: RequestManagers,
    /// When the metadata is to be asked for again.
    listed_until: Instant,
    retry_at: Instant,
    last_reply_at: Instant,
    /// When the positions are given up. That is never, while a request is pending.
    positions_until: Instant,
    dispatcher: Dispatcher,
    settings: Replies,
    filter: BatchFilter,
    cursor: Cursor,
}

impl ReplyFetcher {
    pub fn new(
        dispatcher: Dispatcher,
        settings: Replies,
        partitions: Table<ReplyPartition>,
        (buffer, filter): (Item<FetchBuffer>, BatchFilter),
    ) -> Self {
        Self {
            request: Request::Metadata,
            progress: Progress::Idle,
            is_producing: false,
            failures: 0,
            first_partition: if settings.reads_all { 0 } else { settings.partition as u16 },
            link: 0,
            broker: NO_LEADER,
            last_broker: NO_LEADER,
            partitions,
            buffer: Some(buffer),
            rest: RequestManagers::default(),
            listed_until: Instant::ORIGIN,
            retry_at: Instant::ORIGIN,
            last_reply_at: Instant::ORIGIN,
            positions_until: Instant::NEVER,
            dispatcher,
            settings,
            filter,
            cursor: Cursor::default(),
        }
    }

    /// Chooses the next request, and asks the client for its link. Gives `None` if it cannot be written in this turn.
    fn choose_request(&mut self, client: &mut Client, has_position: bool) -> Option<Request> {
        let timer = &mut client.context.timer;
        timer.is_past_or_arm(self.retry_at).then_some(())?;
        if timer.is_past(self.listed_until) {
            client.links.need_any_broker();
            return Some(Request::Metadata);
        }
        // While the producer has records, a fetch does not wait, so it must not come too often.
        (!has_position || !self.is_producing || timer.is_past_or_arm(self.last_reply_at + SHORT_WAIT)).then_some(())?;
        self.broker = NO_LEADER;
        for &ReplyPartition { leader, offset } in self.partitions.iter() {
            let is_next = self.broker == NO_LEADER || comes_sooner(leader, self.broker, self.last_broker);
            if is_next && (offset >= 0) == has_position && client.is_worth_trying(leader) {
                self.broker = leader;
            }
        }
        self.link = (self.broker != NO_LEADER).then(|| client.share_link(self.broker))??;
        Some(if has_position { Request::Fetch } else { Request::ListOffsets })
    }

    fn write_body(&self, client: &mut Client, fetch: &fetch::Request<'_>, out: &mut Writer<'_>) {
        let (topic, is_fetch) = (self.settings.topic.as_str(), self.request == Request::Fetch);
        match self.request {
            Request::Metadata => {
                let mut request = metadata::Request::begin(out, metadata::API);
                request.add_topic(out, topic);
                // No request leaves before the reply topic exists, so no responder would ever create it.
                return request.end(out, client.context.config.auto_create_topics);
            }
            Request::ListOffsets => list_offsets::write_start(out, true),
            Request::Fetch => fetch.write_start(out),
        }
        let mut topics = TopicList::begin(out, fetch.api);
        let mut list = topics.begin_topic(out, topic);
        // A random start keeps the size limits of requests and replies from always leaving out the same partitions.
        let (count, start) = (self.partitions.len(), client.context.random.next() as u16);
        for index in (0..count).map(|turn| (turn + usize::from(start)) % count) {
            let ReplyPartition { leader, offset } = self.partitions[index];
            if leader == self.broker && (offset >= 0) == is_fetch && topics.has_room(out, &list) {
                list.add(out, self.first_partition + index as u16, |out| {
                    if is_fetch {
                        fetch.write_partition(out, offset, NO_EPOCH)
                    } else {
                        list_offsets::write_partition(out, list_offsets::LATEST)
                    }
                    true
                });
            }
        }
        topics.end_topic(out, list);
        topics.end(out);
        if is_fetch {
            fetch.write_end(out, |_, _| {});
        }
    }

    /// Takes one step through the reply. Gives `None` if more bytes are needed, or the reply is over.
    fn read(&mut self, client: &mut Client, reply: &mut Decoder<'_>) -> Option<()> {
        match self.request {
            Request::Metadata => match metadata::read(reply)? {
                metadata::Event::Broker { id, host, port } => {
                    let taken = client.links.take_broker(self.link, id, host, port, &client.context);
                    taken.unwrap_or_else(|cause| reply.fail(cause));
                }
                metadata::Event::Topic { code, partitions, .. } => self.take_topic(client, code, partitions),
                metadata::Event::Partition { index, leader, .. } => {
                    self.partition(index).into_iter().for_each(|partition| partition.leader = leader);
                }
                metadata::Event::Cluster { .. } => {}
            },
            Request::ListOffsets => match list_offsets::read(reply)? {
                Event::Throttle(pause) => client.throttle(self.link, pause),
                Event::Partition(list_offsets::Partition { index, code, offset, .. }) => match self.partition(index) {
                    Some(partition) if code == ErrorCode::NONE && offset >= 0 => partition.offset = offset,
                    _ => self.fail(client, code),
                },
                _ => {}
            },
            Request::Fetch => return self.read_fetch(client, reply),
        }
        Some(())
    }

    fn take_topic(&mut self, client: &mut Client, code: ErrorCode, count: u32) {
        let needed = if self.settings.reads_all { count as usize } else { 1 };
        if code != ErrorCode::NONE {
            return self.fail(client, code);
        } else if count > 0 && needed > self.partitions.limit() {
            self.dispatcher.fail_all(Error::TooSmall { size: Size::Partitions, needed });
        } else if count > self.first_partition.into() {
            self.partitions.truncate(needed);
            while self.partitions.len() < needed {
                self.partitions.push(ReplyPartition { leader: NO_LEADER, offset: UNKNOWN });
            }
            self.listed_until = client.now() + client.context.config.metadata_max_age;
            return;
        } else if self.failures >= FAILURES_TO_CONFIRM {
            self.dispatcher.fail_all(Error::NoSuchPartition { partition: self.settings.partition, count });
        }
        self.fail(client, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    }

    fn read_fetch(&mut self, client: &mut Client, reply: &mut Decoder<'_>) -> Option<()> {
        if self.filter.expects_bytes() {
            let (buffer, platform) = (&mut self.buffer.as_mut()?.bytes, &*self.dispatcher.producer.shared.platform);
            reply.take_bytes(|bytes| self.filter.step(bytes, buffer, platform))?;
            return self.after_bytes(client);
        }
        match fetch::read(reply)? {
            Event::Throttle(pause) => client.throttle(self.link, pause),
            Event::Status(code) if code != ErrorCode::NONE => reply.fail(Cause::Broker(code)),
            Event::Partition(fetch::Partition::Start { index, code, .. }) => {
                let mut wanted = None;
                match self.partition(index) {
                    Some(partition) if code == ErrorCode::OFFSET_OUT_OF_RANGE => partition.offset = UNKNOWN,
                    Some(&mut ReplyPartition { offset: offset @ 0.., .. }) if code == ErrorCode::NONE => {
                        let tp = TopicPartition { topic: 0, partition: index as u16 };
                        wanted = Some((VersionedPartition { tp, version: 0 }, offset));
                    }
                    _ => self.fail(client, code),
                }
                self.filter.history.epoch = PositionEpoch::NONE;
                self.filter.begin(&mut self.buffer.as_mut()?.bytes, wanted);
            }
            Event::Partition(fetch::Partition::AbortedTransaction { producer_id, first_offset }) => {
                self.filter.note_aborted(producer_id, first_offset);
            }
            Event::Partition(fetch::Partition::Records { len, .. }) => {
                self.filter.expect(len);
                return self.after_bytes(client);
            }
            _ => {}
        }
        Some(())
    }

    /// Dispatches the replies in the buffer and empties it, if all of the partition's have come or the buffer is full.
    fn after_bytes(&mut self, client: &mut Client) -> Option<()> {
        if self.filter.expects_bytes() && !self.filter.is_full() {
            return Some(());
        }
        let Some(Filtered { fetch, mut flaw }) = self.filter.end(&mut self.buffer.as_mut()?.bytes) else {
            return Some(());
        };
        let mut offset = fetch.from;
        self.cursor.swap(self.buffer.take());
        loop {
            match self.cursor.step(&self.settings.subscription) {
                Step::FetchStart(_) => continue,
                Step::Record(_, at) => {
                    let (origin, body) = self.cursor.record();
                    self.dispatcher.dispatch(Received { topics: &self.settings.subscription.topics, origin, body });
                    self.cursor.pass_record();
                    offset = at + 1;
                    continue;
                }
                Step::Flawed(_, found, end) => flaw = Some((found, end)),
                Step::FetchEnd(..) | Step::End => offset = fetch.until,
            }
            break;
        }
        self.buffer = self.cursor.swap(None);
        if let Some((flaw, end)) = flaw {
            let end = end.max(offset.saturating_add(1));
            if self.dispatcher.take_unreadable(Unreadable { tp: fetch.source.tp, offset, end, flaw }) {
                offset = end;
            } else {
                self.retry_at = client.context.retry_at(&mut self.failures);
            }
        } else {
            self.failures = 0;
        }
        let buffer = &mut self.buffer.as_mut()?.bytes;
        buffer.truncate(0);
        if self.filter.is_full() {
            self.filter.resume(buffer);
        }
        self.partition(fetch.source.tp.partition.into())?.offset = offset;
        Some(())
    }

    fn partition(&mut self, index: i32) -> Option<&mut ReplyPartition> {
        self.partitions.get_mut(index.wrapping_sub(self.first_partition.into()) as usize)
    }

    /// Pauses, and then starts again from the metadata.
    fn fail(&mut self, client: &mut Client, code: ErrorCode) {
        let code = code.or_leader_not_available();
        self.listed_until = Instant::ORIGIN;
        self.retry_at = client.context.retry_at(&mut self.failures);
        client.report(Cause::Broker(code));
        if !code.is_retriable() {
            self.dispatcher.fail_all(Error::Unavailable(Cause::Broker(code)));
        }
    }
}

impl RequestManager for ReplyFetcher {
    fn advance(&mut self, poll: &mut PollContext<'_>) -> bool {
        if let Some(cause) = poll.refusal.and_then(Refusal::general_cause) {
            self.dispatcher.fail_all(Error::Unavailable(cause));
        }
        let is_stale = poll.client.context.timer.is_past(self.positions_until);
        let mut has_position = !self.partitions.is_empty();
        for partition in self.partitions.iter_mut() {
            partition.offset = if is_stale { UNKNOWN } else { partition.offset };
            has_position &= partition.offset >= 0;
        }
        let demand = self.dispatcher.poll(poll, has_position, true);
        if demand == Demand::Replies {
            self.positions_until = Instant::NEVER;
            poll.result.stalled |= self.failures > 0;
        } else if self.positions_until == Instant::NEVER {
            self.positions_until = poll.client.now() + POSITION_KEPT;
        }
        self.is_producing = poll.producing;
        if self.progress == Progress::InFlight {
            return true;
        }
        self.progress = Progress::Idle;
        if demand == Demand::Replies
            && !poll.offline
            && let Some(request) = self.choose_request(poll.client, has_position)
        {
            (self.request, self.progress) = (request, Progress::Due);
        }
        demand != Demand::Closed
    }

    fn write(&mut self, client: &mut Client, link: usize, out: &mut Outgoing) -> bool {
        let is_chosen =
            if self.request == Request::Metadata { client.links.is_least_loaded(link) } else { link == self.link };
        if self.progress != Progress::Due || !is_chosen || !client.takes_managed_request(link) {
            return false;
        }
        let wait = if self.request != Request::Fetch || self.is_producing { Span(0) } else { SHORT_WAIT };
        let room = self.buffer.as_ref().map_or(0, |buffer| buffer.bytes.limit());
        let fetch = fetch::Request::new(client.links.get(link).versions.consumer.fetch(), wait, room as u32, true);
        let api = match self.request {
            Request::Metadata => metadata::API,
            Request::ListOffsets => list_offsets::API,
            Request::Fetch => fetch.api,
        };
        (self.progress, self.link, self.last_broker) = (Progress::InFlight, link, self.broker);
        client.write_managed_request(link, (api, wait), &mut out.split().0, &mut |client, out| {
            self.write_body(client, &fetch, out);
            true
        })
    }

    fn receive(&mut self, client: &mut Client, link: usize, reply: &mut Decoder<'_>) -> bool {
        if self.progress != Progress::InFlight || link != self.link {
            return false;
        }
        while self.read(client, reply).is_some() {}
        if reply.is_finished() {
            (self.progress, self.last_reply_at) = (Progress::Idle, client.now());
            let is_led = self.listed_until != Instant::ORIGIN && self.partitions.iter().all(|it| it.leader >= 0);
            if self.request == Request::Metadata && !is_led && client.context.timer.is_past(self.retry_at) {
                self.fail(client, ErrorCode::LEADER_NOT_AVAILABLE);
            }
        }
        true
    }

    fn update_metadata(&mut self, client: &mut Client, update: MetadataUpdate) {
        if matches!(update, MetadataUpdate::BrokerGone(broker) if broker == self.broker) {
            self.fail(client, ErrorCode::LEADER_NOT_AVAILABLE);
        } else if linked::tracks_cluster() && matches!(update, MetadataUpdate::NewCluster) {
            self.partitions.truncate(0);
            self.listed_until = Instant::ORIGIN;
            if self.progress == Progress::Due {
                self.progress = Progress::Idle;
            }
            self.dispatcher.fail_all(Error::Unavailable(Cause::OtherCluster));
        }
    }

    fn closed(&mut self, _: &mut Client, closed: &ClosedLink) {
        let is_cut = self.progress == Progress::InFlight && closed.link == self.link;
        if is_cut {
            self.progress = Progress::Idle;
            self.filter.abandon();
            self.buffer.iter_mut().for_each(|buffer| buffer.bytes.truncate(0));
        }
        if is_cut || matches!(closed.how, Hangup::Failed(_)) {
            self.listed_until = Instant::ORIGIN;
        }
    }
}

impl Attached for ReplyFetcher {
    fn rest(&mut self) -> &mut RequestManagers {
        &mut self.rest
    }

    fn end(&mut self) {
        self.dispatcher.end();
    }
}
