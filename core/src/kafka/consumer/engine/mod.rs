//! The runner's side of a consumer. Like the producer's, it does no I/O and reads no clock: it is a [`RequestManager`] that says
//! in each turn what it needs, and is given links to write to and replies to read.

#[cfg(heap)]
mod assignor;
mod coordinator;
mod fetching;
#[cfg(heap)]
mod leadership;
mod leases;
#[cfg(heap)]
mod membership;
mod planning;
mod unpacker;

use coordinator::Coordinator;
pub(super) use leases::ConnectionLease;
use leases::{Call, Role};
pub(super) use unpacker::{Aborted, Unpacker};

use super::Subscription;
use super::subscription_state::{Next, SharedState, Slot, TopicPartition, TopicRow};
use crate::common::codec::{Reader, Writer};
use crate::common::storage::Table;
use crate::common::time::Span;
use crate::kafka::client::{Client, NO_LEADER, NodeId};
use crate::kafka::request_manager::{PollContext, RequestManager, RequestManagers};
use crate::kafka::wire::partitions::{self, Event};
use crate::kafka::wire::{self, Api};
use crate::{Cause, Error, ErrorCode, Instant, Producer, Topic};

pub(super) struct Engine {
    rest: RequestManagers,
    producer: Producer,
    /// The subscription's topics, in its order. These handles keep the producer from forgetting them.
    topics: Table<Topic>,
    settings: Subscription,
    shared: SharedState,
    leases: Table<ConnectionLease>,
    coordinator: Coordinator,
    #[cfg(heap)]
    membership: membership::Membership,
    /// Nothing is asked for any partition.
    pub paused: bool,
    /// Something has happened that the consumer may be waiting for.
    news: bool,
    /// Whether the producer had records in this turn.
    producing: bool,
    /// When the first partition that is pausing is to go on.
    next_resume: Instant,
    /// The broker that was last fetched from, and when its answer came.
    last_fetch: (NodeId, Instant),
    /// A fault that lasts is not reported again before this.
    report_at: Instant,
}

/// Decides on one partition of a request, under the lock. It writes what follows the partition's number, if anything,
/// and gives whether the partition is included.
type Entry<'a> = dyn FnMut(&mut Slot, Layout, &mut Writer<'_>) -> bool + 'a;

/// What an [`Entry`] is told of its partition's place in the cluster.
#[derive(Clone, Copy)]
struct Layout {
    leader: NodeId,
    /// The topic's [`original_count`](super::subscription_state::TopicRow::original_count).
    original_count: u16,
}

impl Engine {
    pub fn new(
        producer: &Producer,
        topics: Table<Topic>,
        settings: Subscription,
        shared: SharedState,
        leases: Table<ConnectionLease>,
    ) -> Self {
        Self {
            rest: RequestManagers::default(),
            producer: producer.clone(),
            topics,
            settings,
            shared,
            leases,
            coordinator: Coordinator::default(),
            #[cfg(heap)]
            membership: Default::default(),
            paused: false,
            news: false,
            producing: false,
            next_resume: Instant::NEVER,
            last_fetch: (NO_LEADER, Instant::ORIGIN),
            report_at: Instant::ORIGIN,
        }
    }

    /// The client's number for one of the subscription's topics.
    pub fn topic_id(&self, topic: u16) -> u16 {
        self.topics[usize::from(topic)].id
    }

    /// Has the consumer report `fault`, unless it has another to report first.
    fn report(&mut self, fault: Error) {
        self.shared.lock(|state| _ = state.fault.get_or_insert(fault));
        self.news = true;
    }

    /// As [`Self::report`], for a fault that is found again in every turn.
    fn report_lasting(&mut self, client: &mut Client, fault: Error) {
        if client.timer.is_past_or_arm(self.report_at) {
            self.report_at = client.now() + client.config.retry_backoff.max;
            client.timer.is_past_or_arm(self.report_at);
            self.report(fault);
        }
    }

    /// Lists by topic the partitions that `entry` takes, as far as they fit, and gives whether there were any.
    fn write_partitions(&self, client: &mut Client, out: &mut Writer<'_>, entry: &mut Entry<'_>) -> bool {
        let (topics_at, mut topics) = (out.later_i32(), 0);
        // Starting at random keeps the limits on a request and its reply from always leaving out the same ones.
        for topic in rotated(self.shared.topics(), client) {
            let (TopicRow { count: known, original_count, .. }, slots) = self.shared.topic(topic);
            let (id, start) = (self.topic_id(topic), out.len());
            let listed = if client.topics.is_listed(id) { known } else { 0 };
            let (count_at, mut count) = (partitions::write_topic(out, client.topics.name(id)), 0);
            for partition in rotated(slots, client) {
                // One is always written, so that a buffer that is too small is reported.
                if topics + count > 0 && out.room() < partitions::MAX_ENTRY_LEN {
                    break;
                }
                let before = out.len();
                out.i32(partition.into());
                match self.shared.with_slot(TopicPartition { topic, partition }, |slot| {
                    let leader = if partition < listed { slot.leader } else { NO_LEADER };
                    entry(slot, Layout { leader, original_count }, out)
                }) {
                    Some(true) => count += 1,
                    _ => out.truncate(before),
                }
            }
            if count == 0 {
                out.truncate(start);
            } else {
                out.patch_i32(count_at, count);
                topics += 1;
            }
        }
        out.patch_i32(topics_at, topics);
        topics > 0
    }

    fn partitions_call(&self, api: Api) -> Call {
        Call::Partitions {
            api,
            parser: partitions::Parser::new(api, self.settings.read_committed),
            topic: None,
            buffer: None,
        }
    }

    /// Takes one step through the reply to `call`, of which `remaining` bytes are left. Gives whether it was the last.
    fn step(
        &mut self,
        client: &mut Client,
        (link, call): (usize, &mut Call),
        reader: &mut Reader<'_>,
        #[cfg_attr(not(heap), expect(unused_variables))] remaining: u32,
    ) -> Option<Result<bool, Cause>> {
        let (api, parser, topic, buffer) = match call {
            Call::Partitions { api, parser, topic, buffer } => (*api, parser, topic, buffer.as_deref_mut()),
            Call::Coordinator(parser) => {
                let Some(reply) = parser.step(reader)? else { return Some(Ok(false)) };
                return Some(self.take_coordinator(client, reply).map(|()| true));
            }
            #[cfg(heap)]
            Call::Group(api, body) => return self.gather(client, *api, body, reader, remaining),
        };
        let buffer = match buffer {
            Some(buffer) if buffer.unpacker.is_busy() => {
                buffer.unpacker.step(reader, &mut buffer.bytes, &*self.producer.shared.platform)?;
                self.end_records(client, buffer);
                return Some(Ok(false));
            }
            buffer => buffer,
        };
        match (parser.step(reader)?, buffer) {
            (Some(Event::Throttle(pause)), buffer) => {
                client.throttle(link, pause);
                if buffer.is_some() {
                    self.note_fetch(link, pause > Span(0));
                }
            }
            (Some(Event::Status(ErrorCode::NONE)), _) => {}
            (Some(Event::Status(code)), None) => self.coordinator_refused(client, code),
            (Some(Event::Status(code)), Some(_)) => return Some(Err(Cause::Broker(code))),
            (Some(Event::Topic(name)), _) => *topic = self.settings.find(name),
            (Some(Event::OriginalCount(count)), _) => {
                if let Some(topic) = *topic {
                    self.shared.lock(|state| state.lower_original_count(topic, count));
                }
            }
            (Some(Event::Partition { index, code, offset }), buffer) => {
                let (Some(topic), Ok(partition)) = (*topic, index.try_into()) else {
                    return Some(Err(Cause::Malformed));
                };
                let answer = Answer { link: link as u16, place: TopicPartition { topic, partition }, code, offset };
                match (buffer, api) {
                    (Some(buffer), _) => self.take_fetched(client, answer, buffer),
                    (_, partitions::LIST_OFFSETS) => self.take_offset(client, answer),
                    (_, partitions::OFFSET_FETCH) => self.take_committed(client, answer),
                    _ => self.take_commit(client, answer),
                }
            }
            (Some(Event::Aborted { producer, first_offset }), Some(buffer)) if self.settings.read_committed => {
                buffer.unpacker.note_aborted(producer, first_offset);
            }
            (Some(Event::Records(len)), Some(buffer)) => {
                buffer.unpacker.expect(len);
                self.end_records(client, buffer);
            }
            _ => {}
        }
        Some(Ok(parser.is_done()))
    }

    /// Tidies up after a call that has been answered, or never will be. Partitions that it has left without an answer
    /// are asked for again at `retry_at`.
    fn end_call(&mut self, link: usize, call: Call, retry_at: Instant) {
        let Call::Partitions { mut buffer, .. } = call else { return };
        if let Some(buffer) = buffer.as_deref_mut() {
            buffer.unpacker.abandon(&mut buffer.bytes);
        }
        let fetched = buffer.is_some();
        self.news |= !fetched || self.settings.stops_at_end;
        self.shared.lock(|state| {
            for slot in state.slots().iter_mut().filter(|slot| slot.asked_on == Some(link as u16)) {
                slot.asked_on = None;
                if !fetched {
                    slot.resume_at = slot.resume_at.max(retry_at);
                }
            }
            match buffer {
                Some(buffer) if buffer.bytes.is_empty() => state.empty.push(buffer),
                Some(buffer) => {
                    state.full.push_bottom(buffer);
                    self.news = true;
                }
                None => {}
            }
        });
    }

    /// Ends what need not be waited for, and gives whether the consumer has left for good.
    fn wind_down(&mut self, context: &mut PollContext<'_>, deadline: Instant) -> bool {
        let closed = self.shared.lock(|state| state.closed)
            || context.client.timer.is_past_or_arm(deadline)
            || self.has_taken_leave();
        if closed && !self.shared.lock(|state| state.closed) {
            let failed_to_leave = self.may_be_member();
            self.shared.lock(|state| (state.closed, state.failed_to_leave) = (true, failed_to_leave));
            self.news = true;
        }
        // Only the answer to a first join gives the id to leave under.
        let needs_answer = !closed && self.awaits_member_id();
        for lease in self.leases.iter() {
            if lease.aside && (closed || lease.role == Role::Leader)
                || !needs_answer && lease.call.as_ref().is_some_and(Call::may_take_long)
            {
                context.client.hang_up(lease.link);
            }
        }
        closed
    }
}

/// What a reply says of one partition.
#[derive(Clone, Copy)]
struct Answer {
    link: u16,
    place: TopicPartition,
    code: ErrorCode,
    offset: i64,
}

impl Call {
    fn looks_up_offsets(&self) -> bool {
        matches!(self, Self::Partitions { api: partitions::OFFSET_FETCH, .. })
    }

    fn may_take_long(&self) -> bool {
        #[cfg(heap)]
        return matches!(*self, Self::Group(wire::group::JOIN | wire::group::SYNC, _));
        #[cfg(not(heap))]
        false
    }
}

fn rotated(range: core::ops::Range<u16>, client: &mut Client) -> impl Iterator<Item = u16> + use<> {
    let first = range.start + client.random.below(range.len() as u32) as u16;
    (first..range.end).chain(range.start..first)
}

impl RequestManager for Engine {
    fn rest(&mut self) -> &mut RequestManagers {
        &mut self.rest
    }

    fn advance(&mut self, context: &mut PollContext<'_>) -> bool {
        self.clear_reservations();
        self.producing = context.producing;
        let others_stalled = core::mem::take(&mut context.result.stalled);
        if let Some(cause) = context.refusal {
            self.report(Error::Unavailable(cause));
        }
        let close_by = self.shared.lock(|state| state.close_by);
        let is_reading = close_by.is_none() && !self.paused;
        if is_reading {
            self.tend_topics(context);
        }
        if self.settings.group.is_some() && !self.shared.lock(|state| state.closed) {
            self.tend_group(context, close_by.is_some());
        }
        let closed = close_by.is_some_and(|deadline| self.wind_down(context, deadline));
        if is_reading {
            self.tend_partitions(context);
        }
        self.shared.lock(|state| state.stalled = context.result.stalled || context.offline);
        context.result.stalled |= others_stalled;
        context.result.progress |= core::mem::take(&mut self.news);
        !closed || self.leases.iter().any(|lease| lease.aside || lease.call.is_some())
    }

    fn write(&mut self, client: &mut Client, link: usize, out: &mut Writer<'_>) -> bool {
        self.reserve_for_find_coordinator(client, link);
        let Some(index) = self.leases.iter().position(|lease| lease.link == link) else { return false };
        let ConnectionLease { due, broker, aside, .. } = &mut self.leases[index];
        let Some(api) = due.take().filter(|_| client.takes_managed_request(link)) else { return false };
        let (broker, aside) = (*broker, *aside);
        self.leases[index].call = match api {
            partitions::FETCH => self.write_fetch(client, link, broker, aside, out),
            partitions::LIST_OFFSETS => self.write_list_offsets(client, link, broker, out),
            _ => self.write_to_coordinator(client, link, api, out),
        };
        self.leases[index].call.is_some()
    }

    fn receive(&mut self, client: &mut Client, link: usize, reply: &mut wire::Decoder<'_>) -> Result<bool, Cause> {
        let Some(index) = self.leases.iter().position(|lease| lease.link == link) else { return Ok(false) };
        let Some(mut call) = self.leases[index].call.take() else { return Ok(false) };
        let stepped = reply.with_reader(|reader, remaining| self.step(client, (link, &mut call), reader, remaining));
        client.note_managed_reply(link);
        let done = stepped.transpose();
        if done == Ok(Some(true)) {
            reply.finish_now();
            if matches!(call, Call::Partitions { buffer: Some(_), .. }) {
                self.last_fetch.1 = client.now();
            }
            self.end_call(link, call, client.now() + client.config.retry_backoff.first);
        } else {
            self.leases[index].call = Some(call);
        }
        done.map(|done| done.is_some())
    }

    fn partition_leader(&mut self, client: &mut Client, topic: u16, partition: u16, leader: NodeId) {
        let Some(index) = self.topics.iter().position(|own| own.id == topic) else { return };
        if !client.topics.is_listed(topic) {
            return;
        }
        let (count, topic) = (client.topics.state(topic).count, index as u16);
        self.shared.lock(|state| {
            // A table that is too small is reported in the next turn.
            _ = state.set_count(topic, count, &self.settings);
            state.row(topic).has_leaders = true;
            if let Some(slot) = state.slot(TopicPartition { topic, partition }) {
                slot.leader = leader;
            }
        });
    }

    fn broker_gone(&mut self, broker: NodeId) {
        self.shared.lock(|state| {
            state.slots().iter_mut().filter(|slot| slot.leader == broker).for_each(|slot| slot.leader = NO_LEADER);
        });
    }

    fn closed(&mut self, link: usize) {
        let index = self.leases.iter().position(|lease| lease.link == link);
        if let Some(call) = index.and_then(|index| self.leases.swap_remove(index)?.call) {
            #[cfg(heap)]
            if let Call::Group(api, _) = call {
                self.membership.lost(api);
            }
            if matches!(call, Call::Partitions { buffer: Some(_), .. }) {
                self.note_fetch(link, true);
            } else if call.looks_up_offsets() {
                // The rest of the reply might have shown these partitions to be new.
                self.shared.lock(|state| {
                    let undecided = state.slots().iter_mut().filter(|slot| slot.next == Next::Start);
                    undecided.for_each(|slot| slot.seek(Next::Committed));
                });
            }
            self.end_call(link, call, Instant::ORIGIN);
        }
    }
}
