//! Deciding when to fetch from which broker, and writing the requests. A [`Download`] reads each reply.

use super::context::Context;
use super::download::Download;
use super::fetch_session::FetchSessions;
use super::followers::Followers;
use super::leases::{Leases, Role};
use super::partition_list::{self, PartitionsReply};
use super::request::{InFlight, Request};
use crate::common::codec::Writer;
use crate::common::storage::{Item, Stack};
use crate::common::time::Span;
use crate::kafka::client::{NO_LEADER, NodeId};
use crate::kafka::consumer::Subscription;
use crate::kafka::consumer::fetch_buffer::FetchBuffer;
use crate::kafka::consumer::partition_state::TopicPartition;
use crate::kafka::wire::consumer::fetch;
use crate::kafka::wire::consumer::topic_list::MAX_ENTRY_LEN;
use crate::kafka::wire::{Decoder, TopicUuid};
use crate::{Cause, Instant};

/// The longest that a fetch may hold up other work: the producer's records, or a fetch from another broker.
pub(in crate::kafka::consumer) const SHORT_WAIT: Span = Span(100);

/// From this many partitions on, a consumer on the heap uses fetch sessions, and its requests grow to hold them all.
const MANY_PARTITIONS: usize = 32;

/// The most that a request's own fields take, or one topic's name.
const MAX_FIELDS_LEN: usize = 600;
const MAX_TOPIC_LEN: usize = 260;

/// Makes what more fetches need, in a memory that can grow.
#[derive(Clone, Copy)]
pub(in crate::kafka::consumer) struct FetchAllocator {
    pub buffer: fn(&Subscription) -> Item<FetchBuffer>,
    pub download: fn() -> Item<Download>,
}

pub(super) struct Fetcher {
    /// It is `None` in static memory. That has one buffer, so the brokers are fetched from one after another.
    allocator: Option<FetchAllocator>,
    idle_downloads: Stack<Download>,
    sessions: FetchSessions,
    pub followers: Followers,
    /// A partition that has caught up rests, so no fetch waits for records.
    pub rests: bool,
    /// The producer has records in this turn.
    is_producing: bool,
    /// When the first of the partitions that are pausing resumes.
    next_resume: Instant,
    /// The broker that is to get the one buffer in this turn.
    next_broker: Option<NodeId>,
    last_broker: NodeId,
    last_reply_at: Instant,
}

impl Fetcher {
    pub fn new(allocator: Option<FetchAllocator>, idle_downloads: Stack<Download>) -> Self {
        Self {
            allocator,
            idle_downloads,
            sessions: FetchSessions::default(),
            followers: Followers::default(),
            rests: false,
            is_producing: false,
            next_resume: Instant::NEVER,
            next_broker: None,
            last_broker: NO_LEADER,
            last_reply_at: Instant::ORIGIN,
        }
    }

    pub fn forget_sessions(&mut self) {
        self.sessions = FetchSessions::default();
    }

    /// Goes on with the replies that are held for want of room, or gives them up. None is kept unless `is_reading`.
    pub fn begin_turn(&mut self, cx: &mut Context<'_>, leases: &mut Leases, is_producing: bool, is_reading: bool) {
        self.is_producing = is_producing;
        self.next_resume = Instant::NEVER;
        for lease in leases.iter_mut() {
            if let Some(InFlight::Fetch(reply, download)) = &mut lease.in_flight
                && download.is_held()
            {
                let has_room = cx.state.lock(|state| state.buffers_from(lease.broker)) == 0;
                if !is_reading
                    || !download.is_wanted(cx)
                    || !lease.is_dedicated && download.holds_up_others(cx, is_producing, has_room)
                {
                    download.give_up(cx, reply.link);
                } else if has_room && let Some(buffer) = self.take_buffer(cx) {
                    download.resume(cx, reply.link, buffer);
                }
            }
        }
    }

    /// Keeps this turn's fetches from waiting past the end of a partition's pause.
    pub fn note_pause(&mut self, resume_at: Instant) {
        self.next_resume = self.next_resume.min(resume_at);
    }

    /// Says that a partition could be fetched from `broker` in this turn. `is_behind` means that its log has more.
    pub fn need_fetch(&mut self, cx: &mut Context<'_>, leases: &mut Leases, broker: NodeId, is_behind: bool) {
        // Fetching ahead only pays while there is more to fetch. Otherwise the fetch would wait, and hold up a seek.
        if cx.state.lock(|state| state.revoking || state.buffers_from(broker) > usize::from(is_behind)) {
            return;
        }
        // While the producer has records, a fetch on its link does not wait, so it must not come too often.
        let is_paced = self.is_producing && !is_behind && leases.shares_link(cx.client, broker, Role::Leader);
        if is_paced && !cx.is_past_or_arm(self.last_reply_at + SHORT_WAIT) {
            return;
        }
        if self.allocator.is_some() {
            leases.reserve(cx, broker, Role::Leader, Request::Fetch);
        } else if cx.client.is_worth_trying(broker) {
            if self.next_broker.is_none_or(|next| comes_sooner(broker, next, self.last_broker)) {
                self.next_broker = Some(broker);
            }
        } else {
            cx.is_stalled = true;
        }
    }

    /// Reserves a link to the broker that is to get the one buffer, if the buffer is free.
    pub fn end_turn(&mut self, cx: &mut Context<'_>, leases: &mut Leases) {
        if let Some(broker) = self.next_broker.take()
            && !self.idle_downloads.is_empty()
            && cx.state.lock(|state| !state.empty_buffers.is_empty())
        {
            leases.reserve(cx, broker, Role::Leader, Request::Fetch);
        }
    }

    /// The room that a request needs for all partitions. One that is left out would wait behind the others' long poll.
    pub fn room_needed(&self, cx: &Context<'_>) -> usize {
        let (topics, partitions) = (cx.state.topics().len(), self.count_if_many(cx));
        partitions.map_or(0, |partitions| MAX_FIELDS_LEN + 2 * topics * MAX_TOPIC_LEN + partitions * MAX_ENTRY_LEN)
    }

    pub fn write(
        &mut self,
        cx: &mut Context<'_>,
        link: usize,
        broker: NodeId,
        is_dedicated: bool,
        out: &mut Writer<'_>,
    ) -> Option<InFlight> {
        let mut download = self.idle_downloads.pop().or_else(|| Some((self.allocator?.download)()))?;
        let is_written = self.take_buffer(cx).is_some_and(|buffer| {
            let request = self.request(cx, link, is_dedicated, buffer.bytes.limit());
            download.begin(broker, buffer, request.api == fetch::V13, self.rests);
            self.write_request(cx, link, broker, request, out)
        });
        if !is_written {
            download.pass_buffer(cx.state);
            self.idle_downloads.push(download);
            return None;
        }
        self.last_broker = broker;
        Some(InFlight::Fetch(PartitionsReply::new(link), download))
    }

    pub fn receive(
        &mut self,
        cx: &mut Context<'_>,
        reply: &mut PartitionsReply,
        download: &mut Download,
        decoder: &mut Decoder<'_>,
    ) -> Result<(), Cause> {
        download.receive(cx, reply, &mut self.sessions, &mut self.followers, decoder)?;
        if decoder.is_finished() {
            self.last_reply_at = cx.now();
        }
        Ok(())
    }

    /// Ends the fetch on `link`, and passes its buffer to the handle. If the link `is_lost`, the whole partitions are kept.
    pub fn end_fetch(&mut self, cx: &Context<'_>, link: usize, mut download: Item<Download>, is_lost: bool) {
        download.end(cx, link, &mut self.sessions, is_lost);
        self.idle_downloads.push(download);
    }

    fn take_buffer(&self, cx: &Context<'_>) -> Option<Item<FetchBuffer>> {
        let spare = cx.state.lock(|state| state.empty_buffers.pop());
        let mut buffer = spare.or_else(|| Some((self.allocator?.buffer)(cx.settings)))?;
        buffer.bytes.truncate(0);
        Some(buffer)
    }

    /// How many partitions the consumer has, if it is on the heap and they are many.
    fn count_if_many(&self, cx: &Context<'_>) -> Option<usize> {
        self.allocator.filter(|_| FetchSessions::IS_ENABLED)?;
        Some(cx.state.lock(|state| state.partitions().len())).filter(|&count| count >= MANY_PARTITIONS)
    }

    /// The fields of a request whose reply goes to a buffer with this `room`.
    fn request<'a>(&self, cx: &mut Context<'a>, link: usize, is_dedicated: bool, room: usize) -> fetch::Request<'a> {
        let settings = cx.settings.heap.fetch();
        let rack = if self.followers.are_avoided(cx.now()) { "" } else { settings.rack() };
        let has_uuids = cx.state.topics().all(|topic| {
            let known = cx.state.topic(topic).0;
            known.uuid != TopicUuid::NONE || !known.has_leaders
        });
        let api = cx.client.links.get(link).versions.consumer.fetch_for(has_uuids, !rack.is_empty());
        let max_bytes = settings.max_bytes().min(room.try_into().unwrap_or(u32::MAX));
        fetch::Request {
            min_bytes: settings.min_bytes(),
            partition_max_bytes: settings.partition_max_bytes().min(max_bytes),
            rack,
            ..fetch::Request::new(api, self.max_wait(cx, is_dedicated), max_bytes, cx.settings.read_committed)
        }
    }

    fn write_request(
        &mut self,
        cx: &mut Context<'_>,
        link: usize,
        broker: NodeId,
        mut request: fetch::Request<'_>,
        out: &mut Writer<'_>,
    ) -> bool {
        let (api, now) = (request.api, cx.now());
        // In a session a reply leaves out the quiet partitions, and so does not show that they have caught up.
        let has_session = self.count_if_many(cx).is_some() && !cx.settings.stops_at_end && !self.rests;
        let mut session = self.sessions.begin_request(broker, api, has_session);
        request.session = session.epoch();
        let first = choose_first(cx, broker);
        cx.write_request(link, api, request.max_wait, out, &mut |cx, out| {
            let mut has_partitions = false;
            request.write_start(out);
            partition_list::write_from(cx, api, first, out, &mut |partition, metadata, out| {
                let is_served = metadata.leader != NO_LEADER && partition.source() == broker;
                let Some(offset) = partition.fetch_offset().filter(|_| is_served) else { return false };
                if !partition.join_request(link, now) {
                    return false;
                }
                has_partitions = true;
                let is_listed = session.add(metadata.tp, offset, partition);
                if is_listed {
                    request.write_partition(out, offset, partition.leader_epoch);
                }
                is_listed
            });
            if has_partitions {
                request.write_end(out, |forgotten, out| session.forget_others(cx, forgotten, out));
            }
            has_partitions
        })
    }

    /// How long the broker may hold a fetch.
    fn max_wait(&self, cx: &Context<'_>, is_dedicated: bool) -> Span {
        let others_need_buffer = self.allocator.is_none() && cx.state.lock(|state| state.partitions().len()) > 1;
        let limit = if self.rests || !is_dedicated && self.is_producing {
            Span(0)
        } else if !is_dedicated || others_need_buffer || cx.settings.stops_at_end {
            // With no wait at all, an empty fetch would be repeated at once.
            SHORT_WAIT
        } else {
            Span::FOREVER
        };
        cx.settings.fetch_wait.min(limit).min(self.next_resume.since(cx.now()))
    }
}

/// Begins a fetch from `broker`, and gives the partition that has waited for the most. A broker fills its reply in the
/// request's order, so a backlog in the first partition leaves no room for the others.
fn choose_first(cx: &Context<'_>, broker: NodeId) -> Option<TopicPartition> {
    let (mut first, mut longest, now) = (None, 0, cx.now());
    for topic in cx.state.topics() {
        cx.state.lock(|state| {
            for (index, partition) in state.partitions_of(topic) {
                if partition.source() == broker && partition.fetch_offset().is_some() && partition.is_free(now) {
                    partition.fetches_waited = partition.fetches_waited.saturating_add(1);
                    if partition.fetches_waited > longest {
                        (first, longest) = (Some(TopicPartition { topic, partition: index }), partition.fetches_waited);
                    }
                }
            }
        });
    }
    cx.state.with_partition(first?, |partition| partition.fetches_waited = 0);
    first
}

/// Whether `broker` gets the one buffer before `other` does. The buffer goes round the brokers by id, from `last` on.
pub(in crate::kafka::consumer) fn comes_sooner(broker: NodeId, other: NodeId, last: NodeId) -> bool {
    let distance = |broker: NodeId| broker.wrapping_sub(last).wrapping_sub(1) as u32;
    distance(broker) < distance(other)
}
