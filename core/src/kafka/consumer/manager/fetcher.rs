//! Fetching records from the partitions' leaders into fetch buffers.

use super::context::Context;
use super::leases::{Leases, Role};
use super::partition_list::{self, PartitionsReply};
use super::request::{InFlight, Request};
use crate::common::codec::Writer;
use crate::common::logging::emit;
use crate::common::storage::Item;
use crate::common::time::Span;
use crate::kafka::client::{NO_LEADER, NodeId};
use crate::kafka::consumer::batch_filter::Filtered;
use crate::kafka::consumer::fetch_buffer::FetchBuffer;
use crate::kafka::consumer::partition_state::{FetchPosition, TopicPartition, UNKNOWN, VersionedPartition};
use crate::kafka::consumer::subscription_state::SharedState;
use crate::kafka::consumer::{Subscription, Unreadable};
use crate::kafka::wire::Decoder;
use crate::kafka::wire::consumer::fetch::{self, Partition};
use crate::kafka::wire::consumer::topic_list::Event;
use crate::{Cause, Error, ErrorCode, Instant};

/// The most that one fetch asks for. A broker sends the first batch even if that is larger.
const FETCH_BYTES: usize = 1 << 20;

/// The longest that a fetch may hold up other work: the producer's records, or a fetch from another broker.
const SHORT_WAIT: Span = Span(100);

/// Makes one more fetch buffer.
pub(super) type NewBuffer = fn(&Subscription) -> Item<FetchBuffer>;

pub(super) struct Fetcher {
    /// It is `None` in static memory. That has one buffer, so the brokers are fetched from one after another.
    new_buffer: Option<NewBuffer>,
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
    pub fn new(new_buffer: Option<NewBuffer>) -> Self {
        Self {
            new_buffer,
            is_producing: false,
            next_resume: Instant::NEVER,
            next_broker: None,
            last_broker: NO_LEADER,
            last_reply_at: Instant::ORIGIN,
        }
    }

    pub fn begin_turn(&mut self, is_producing: bool) {
        self.is_producing = is_producing;
        self.next_resume = Instant::NEVER;
    }

    /// Keeps this turn's fetches from waiting past the end of a partition's pause.
    pub fn note_pause(&mut self, resume_at: Instant) {
        self.next_resume = self.next_resume.min(resume_at);
    }

    /// Says that a partition could be fetched from `leader` in this turn. `is_behind` means that its log has more.
    pub fn need_fetch(&mut self, cx: &mut Context<'_>, leases: &mut Leases, leader: NodeId, is_behind: bool) {
        // Fetching ahead only pays while there is more to fetch. Otherwise the fetch would wait, and hold up a seek.
        if cx.state.lock(|state| state.revoking || state.buffers_from(leader) > usize::from(is_behind)) {
            return;
        }
        // While the producer has records, a fetch on its link does not wait, so it must not come too often.
        let is_paced = self.is_producing && !is_behind && leases.shares_link(cx.client, leader, Role::Leader);
        if is_paced && !cx.is_past_or_arm(self.last_reply_at + SHORT_WAIT) {
            return;
        }
        if self.new_buffer.is_some() {
            leases.reserve(cx, leader, Role::Leader, Request::Fetch);
        } else if cx.client.is_worth_trying(leader) {
            // The one buffer goes round the brokers in the order of their ids.
            let distance = |broker: NodeId| broker.wrapping_sub(self.last_broker).wrapping_sub(1) as u32;
            if self.next_broker.is_none_or(|next| distance(leader) < distance(next)) {
                self.next_broker = Some(leader);
            }
        } else {
            cx.is_stalled = true;
        }
    }

    /// Reserves a link to the broker that is to get the one buffer, if the buffer is free.
    pub fn end_turn(&mut self, cx: &mut Context<'_>, leases: &mut Leases) {
        if let Some(broker) = self.next_broker.take()
            && cx.state.lock(|state| !state.empty_buffers.is_empty())
        {
            leases.reserve(cx, broker, Role::Leader, Request::Fetch);
        }
    }

    pub fn write(
        &mut self,
        cx: &mut Context<'_>,
        link: usize,
        broker: NodeId,
        is_dedicated: bool,
        out: &mut Writer<'_>,
    ) -> Option<InFlight> {
        let spare = cx.state.lock(|state| state.empty_buffers.pop());
        let mut buffer = spare.or_else(|| Some(self.new_buffer?(cx.settings)))?;
        buffer.bytes.truncate(0);
        let api = cx.client.links.get(link).versions.consumer.fetch();
        let max_bytes = buffer.bytes.limit().min(FETCH_BYTES) as u32;
        let wait = self.max_wait(cx, is_dedicated);
        let request = fetch::Request::new(api, wait, max_bytes, cx.settings.read_committed);
        let now = cx.now();
        let is_written = cx.write_request(link, api, wait, out, &mut |cx, out| {
            request.write_start(out);
            let has_partitions = partition_list::write(cx, api, out, &mut |partition, metadata, out| {
                let FetchPosition::At(offset) = partition.position else { return false };
                request.write_partition(out, offset, -1);
                metadata.leader == broker && partition.join_request(link, now)
            });
            request.write_end(out, |_, _| {});
            has_partitions
        });
        if !is_written {
            cx.state.lock(|state| state.empty_buffers.push(buffer));
            return None;
        }
        buffer.broker = broker;
        self.last_broker = broker;
        Some(InFlight::Fetch(PartitionsReply::new(link), buffer))
    }

    pub fn receive(
        &mut self,
        cx: &mut Context<'_>,
        reply: &mut PartitionsReply,
        buffer: &mut FetchBuffer,
        decoder: &mut Decoder<'_>,
    ) -> Result<(), Cause> {
        loop {
            if buffer.filter.expects_bytes() {
                let platform = &*cx.producer().shared.platform;
                if decoder.take_bytes(|bytes| buffer.filter.step(bytes, &mut buffer.bytes, platform)).is_none() {
                    return Ok(());
                }
                end_partition(cx, buffer);
                continue;
            }
            let Some(event) = reply.next(cx, decoder, fetch::read) else { break };
            match event {
                // A throttled reply lists no partitions.
                Event::Throttle(pause) => set_interrupted(cx.state, reply.link, pause > Span(0)),
                Event::Status(code) if code != ErrorCode::NONE => return Err(Cause::Broker(code)),
                Event::Partition(Partition::Start { index, code, high_watermark, last_stable_offset }) => {
                    let stops_at_stable = cx.settings.read_committed && last_stable_offset >= 0;
                    let log_end = if stops_at_stable { last_stable_offset } else { high_watermark };
                    begin_partition(cx, reply.link, reply.partition(index)?, code, log_end, buffer);
                }
                Event::Partition(Partition::AbortedTransaction { producer_id, first_offset })
                    if cx.settings.read_committed =>
                {
                    buffer.filter.note_aborted(producer_id, first_offset);
                }
                Event::Partition(Partition::Records { len, .. }) => {
                    buffer.filter.expect(len);
                    end_partition(cx, buffer);
                }
                _ => {}
            }
        }
        if decoder.is_finished() {
            self.last_reply_at = cx.now();
        }
        Ok(())
    }

    /// How long the broker may hold a fetch.
    fn max_wait(&self, cx: &Context<'_>, is_dedicated: bool) -> Span {
        let others_need_buffer = self.new_buffer.is_none() && cx.state.lock(|state| state.partitions().len()) > 1;
        let limit = if !is_dedicated && self.is_producing {
            Span(0)
        } else if !is_dedicated || others_need_buffer || cx.settings.stops_at_end {
            // With no wait at all, an empty fetch would be repeated at once.
            SHORT_WAIT
        } else {
            Span::FOREVER
        };
        let until_resume = self.next_resume.as_millis().saturating_sub(cx.now().as_millis());
        cx.settings.fetch_wait.min(limit).min(Span(until_resume.try_into().unwrap_or(u32::MAX)))
    }
}

/// Ends the fetch on `link`, and passes its buffer to the handle. If the link `is_lost`, the whole partitions are kept.
pub(super) fn end_fetch(
    state: &SharedState,
    settings: &Subscription,
    link: usize,
    mut buffer: Item<FetchBuffer>,
    is_lost: bool,
) {
    if is_lost {
        set_interrupted(state, link, true);
    }
    let FetchBuffer { filter, bytes, .. } = &mut *buffer;
    filter.abandon(bytes);
    state.count_fetch(bytes);
    state.lock(|state| {
        state.end_request(link, Instant::ORIGIN);
        state.wakes_handle |= settings.stops_at_end || !buffer.bytes.is_empty();
        if buffer.bytes.is_empty() { state.empty_buffers.push(buffer) } else { state.full_buffers.push_bottom(buffer) }
    });
}

fn set_interrupted(state: &SharedState, link: usize, was_interrupted: bool) {
    state.lock(|state| {
        for partition in state.partitions().iter_mut().filter(|partition| partition.is_in_flight_on(link)) {
            partition.was_interrupted = was_interrupted;
        }
    });
}

/// Takes in the fields that come before a partition's records.
fn begin_partition(
    cx: &mut Context<'_>,
    link: usize,
    tp: TopicPartition,
    code: ErrorCode,
    log_end: i64,
    buffer: &mut FetchBuffer,
) {
    let wanted = cx.state.with_partition(tp, |partition| match partition.position {
        FetchPosition::At(offset) if partition.is_in_flight_on(link) => {
            partition.log_end = if code == ErrorCode::NONE { log_end } else { UNKNOWN };
            partition.last_error = ErrorCode::NONE;
            Some((VersionedPartition { tp, version: partition.version }, offset))
        }
        _ => None,
    });
    buffer.filter.begin(&mut buffer.bytes, wanted.flatten().filter(|_| code == ErrorCode::NONE));
    match (code, wanted.flatten()) {
        (ErrorCode::NONE, _) | (_, None) => {}
        (ErrorCode::OFFSET_OUT_OF_RANGE, Some((source, offset))) => {
            let error = Error::OutOfRange { partition: tp.partition.into(), offset: offset as u64 };
            report_in_order(cx, source, error, Some(FetchPosition::OutOfRange(offset)));
        }
        _ => cx.leader_refused(tp, code),
    }
}

/// Moves the partition's position on, if all of its records have come.
fn end_partition(cx: &mut Context<'_>, buffer: &mut FetchBuffer) {
    if buffer.filter.expects_bytes() {
        return;
    }
    let Some(Filtered { fetch, flaw }) = buffer.filter.end(&mut buffer.bytes) else { return };
    // A flaw that follows good records is left for the next fetch, which will meet it first.
    if let Some((flaw, end)) = flaw.filter(|_| fetch.until == fetch.from) {
        let end = end.max(fetch.from.saturating_add(1));
        let error = Error::Unreadable(Unreadable { tp: fetch.source.tp, offset: fetch.from, end, flaw });
        return report_in_order(cx, fetch.source, error, None);
    }
    cx.state.lock(|state| {
        if let Some(partition) = state.unless_stale(fetch.source) {
            partition.position = FetchPosition::At(fetch.until);
            partition.failures = 0;
        }
    });
}

/// Reports an error at a partition's position, and then moves the partition to `seek_to`.
///
/// It does neither while earlier records are unfinished or another error is waiting. A later fetch finds it again.
fn report_in_order(cx: &mut Context<'_>, source: VersionedPartition, error: Error, seek_to: Option<FetchPosition>) {
    let is_reported = cx.state.lock(|state| {
        let is_next = state.error.is_none();
        let partition = state.unless_stale(source)?;
        if !is_next || !partition.is_drained() {
            return Some(false);
        }
        if let Some(position) = seek_to {
            partition.seek(position);
        }
        state.report(error);
        Some(true)
    });
    let Some(is_reported) = is_reported else { return };
    cx.back_off(source.tp, ErrorCode::NONE);
    if is_reported {
        emit!(warn, "{}: {}", cx.topic_name(source.tp.topic), error);
    }
}
