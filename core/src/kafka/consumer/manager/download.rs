//! Reading one Fetch reply into fetch buffers.
//!
//! A reply usually fills one buffer. A batch that is larger fills one after another, and the link is *held* meanwhile:
//! it reads nothing until the application has finished with the last buffer.

use super::context::Context;
use super::fetch_session::FetchSessions;
use super::followers::Followers;
use super::partition_list::PartitionsReply;
use crate::common::ledger::Access;
use crate::common::storage::Item;
use crate::common::time::Span;
use crate::kafka::client::{NO_LEADER, NodeId};
use crate::kafka::consumer::Unreadable;
use crate::kafka::consumer::batch_filter::{BatchFilter, Filtered};
use crate::kafka::consumer::fetch_buffer::FetchBuffer;
use crate::kafka::consumer::partition_state::{FetchPosition, RangeDoubt, TopicPartition, UNKNOWN, VersionedPartition};
use crate::kafka::consumer::position_epoch::Check;
use crate::kafka::consumer::subscription_state::SharedState;
use crate::kafka::wire::Decoder;
use crate::kafka::wire::consumer::fetch::{self, Partition};
use crate::kafka::wire::consumer::topic_list::Event;
use crate::{Cause, Error, ErrorCode, Instant};

/// How long a shared link is held for one buffer while some call waits. That call may need the link, and may be what
/// keeps the buffer from coming back.
const HOLD_BESIDE_WAITER: Span = Span::seconds(1);

pub(in crate::kafka::consumer) struct Download {
    filter: BatchFilter,
    /// It is `None` while the link is held, and once the rest of the reply has been given up.
    buffer: Option<Item<FetchBuffer>>,
    broker: NodeId,
    is_by_uuid: bool,
    /// A partition that has caught up is to rest.
    rests: bool,
    /// When the link was held for the last buffer.
    held_at: Instant,
    /// Since when other work has waited for the link.
    blocks_since: Instant,
}

impl Download {
    pub fn new(filter: BatchFilter) -> Self {
        let (held_at, blocks_since) = (Instant::NEVER, Instant::NEVER);
        Self { filter, buffer: None, broker: NO_LEADER, is_by_uuid: false, rests: false, held_at, blocks_since }
    }

    pub(super) fn begin(&mut self, broker: NodeId, buffer: Item<FetchBuffer>, is_by_uuid: bool, rests: bool) {
        (self.broker, self.buffer, self.is_by_uuid, self.rests) = (broker, Some(buffer), is_by_uuid, rests);
        self.blocks_since = Instant::NEVER;
    }

    pub(super) fn receive(
        &mut self,
        cx: &mut Context<'_>,
        reply: &mut PartitionsReply,
        sessions: &mut FetchSessions,
        followers: &mut Followers,
        decoder: &mut Decoder<'_>,
    ) -> Result<(), Cause> {
        while let Some(buffer) = &mut self.buffer {
            if self.filter.expects_bytes() {
                let platform = &*cx.producer().shared.platform;
                if decoder.take_bytes(|bytes| self.filter.step(bytes, &mut buffer.bytes, platform)).is_none() {
                    return Ok(());
                }
                self.after_bytes(cx, reply.link);
                continue;
            }
            let Some(event) = reply.next(cx, decoder, fetch::read) else { return Ok(()) };
            match event {
                // A throttled reply lists no partitions.
                Event::Throttle(pause) => set_interrupted(cx.state, reply.link, pause > Span(0)),
                Event::Status(code) if code != ErrorCode::NONE => {
                    if !(ends_session(code) && sessions.restart(self.broker)) {
                        return Err(Cause::Broker(code));
                    }
                    decoder.skip_reply();
                }
                Event::Partition(Partition::Session { id }) => sessions.take_id(self.broker, id),
                // The topic has been made again since the request, or since the session began.
                Event::Partition(Partition::Start { .. }) if self.is_by_uuid && reply.topic.is_none() => {
                    sessions.restart(self.broker);
                    self.filter.begin(&mut buffer.bytes, None);
                }
                Event::Partition(Partition::Start { index, code, high_watermark, last_stable_offset }) => {
                    let stops_at_stable = cx.settings.read_committed && last_stable_offset >= 0;
                    let log_end = if stops_at_stable { last_stable_offset } else { high_watermark };
                    let (tp, log_end) =
                        (reply.partition(index)?, if code == ErrorCode::NONE { log_end } else { UNKNOWN });
                    sessions.take_log_end(self.broker, tp, log_end);
                    if refuses_uuid(code) {
                        sessions.restart(self.broker);
                    }
                    self.begin_partition(cx, followers, reply.link, tp, code, log_end);
                }
                Event::Partition(Partition::AbortedTransaction { producer_id, first_offset })
                    if cx.settings.read_committed =>
                {
                    self.filter.note_aborted(producer_id, first_offset);
                }
                Event::Partition(Partition::Records { len, preferred_replica }) => {
                    if preferred_replica >= 0 && preferred_replica != self.broker {
                        self.redirect(cx, preferred_replica);
                    }
                    self.filter.expect(len);
                    self.after_bytes(cx, reply.link);
                }
                _ => {}
            }
        }
        if !self.is_held() {
            sessions.restart(self.broker);
            decoder.skip_reply();
        }
        Ok(())
    }

    pub(super) fn is_held(&self) -> bool {
        self.filter.is_full()
    }

    /// Whether the held batch is still to be read.
    pub(super) fn is_wanted(&self, cx: &Context<'_>) -> bool {
        cx.state
            .lock(|state| state.unless_stale(self.filter.source()).is_some_and(|it| !it.is_held() && !it.is_going()))
    }

    /// Whether the held batch has kept other work off a shared link for too long. With `has_room` it can go on now.
    pub(super) fn holds_up_others(&mut self, cx: &mut Context<'_>, is_producing: bool, has_room: bool) -> bool {
        if is_producing || cx.settings.joins {
            self.blocks_since = self.blocks_since.min(cx.now());
        }
        // A member's heartbeats cannot wait as long as records can.
        let limit = if cx.settings.joins { HOLD_BESIDE_WAITER } else { cx.client.context.config.request_timeout };
        cx.is_past_or_arm(self.held_at.min(self.blocks_since) + limit)
            || !has_room
                && cx.is_past_or_arm(self.held_at + HOLD_BESIDE_WAITER)
                && cx.producer().shared.ledger(|ledger| ledger.is_awaited())
    }

    /// Passes over the rest of a held reply. A later fetch brings its records again.
    pub(super) fn give_up(&mut self, cx: &mut Context<'_>, link: usize) {
        self.filter.abandon();
        cx.client.resume_reply(link);
    }

    /// Goes on with a held reply, in an empty buffer.
    pub(super) fn resume(&mut self, cx: &mut Context<'_>, link: usize, buffer: Item<FetchBuffer>) {
        self.filter.resume(&mut self.buffer.insert(buffer).bytes);
        cx.client.resume_reply(link);
    }

    pub(super) fn end(&mut self, cx: &Context<'_>, link: usize, sessions: &mut FetchSessions, is_lost: bool) {
        if is_lost {
            set_interrupted(cx.state, link, true);
            sessions.restart(self.broker);
        }
        self.abandon_partition();
        if let Some(buffer) = &self.buffer {
            cx.state.count_fetch(&buffer.bytes);
        }
        cx.state.lock(|state| {
            state.end_request(link, Instant::ORIGIN);
            state.wakes_handle |= cx.settings.stops_at_end;
        });
        self.pass_buffer(cx.state);
    }

    /// Passes the buffer to the handle or, if it is empty, back to the spare ones.
    pub(super) fn pass_buffer(&mut self, state: &SharedState) {
        let Some(mut buffer) = self.buffer.take() else { return };
        buffer.broker = self.broker;
        state.lock(|state| {
            state.wakes_handle |= !buffer.bytes.is_empty();
            if buffer.bytes.is_empty() {
                state.empty_buffers.push(buffer)
            } else {
                state.full_buffers.push_bottom(buffer)
            }
        });
    }

    /// Takes in the fields that come before a partition's records.
    fn begin_partition(
        &mut self,
        cx: &mut Context<'_>,
        followers: &mut Followers,
        link: usize,
        tp: TopicPartition,
        code: ErrorCode,
        log_end: i64,
    ) {
        let mut is_follower = false;
        let wanted = cx.state.lock(|state| {
            if code == ErrorCode::NONE || refuses_uuid(code) {
                state.topic(tp.topic).is_uuid_confirmed = self.is_by_uuid && code == ErrorCode::NONE;
            }
            let partition = state.partition(tp).filter(|partition| partition.is_in_flight_on(link))?;
            let FetchPosition::At(offset) = partition.position else { return None };
            (partition.log_end, partition.last_error) = (log_end, ErrorCode::NONE);
            self.filter.history = partition.history;
            is_follower = partition.leader != self.broker && partition.follower == self.broker;
            Some((VersionedPartition { tp, version: partition.version }, offset))
        });
        if let Some(buffer) = &mut self.buffer {
            self.filter.begin(&mut buffer.bytes, wanted.filter(|_| code == ErrorCode::NONE));
        }
        match (code, wanted) {
            (ErrorCode::NONE, _) | (_, None) => {}
            _ if is_follower => followers.leave(cx, tp),
            (ErrorCode::OFFSET_OUT_OF_RANGE, Some((source, offset))) => take_out_of_range(cx, source, offset),
            _ => cx.leader_refused(tp, code),
        }
    }

    /// Has the current partition fetched from `follower`. The leader has sent none of its records.
    fn redirect(&mut self, cx: &Context<'_>, follower: NodeId) {
        if self.abandon_partition() {
            cx.state.lock(|state| state.unless_stale(self.filter.source()).map(|it| it.follower = follower));
        }
    }

    /// Removes from the buffer a partition whose bytes have not all come, and gives whether there was one.
    fn abandon_partition(&mut self) -> bool {
        self.filter.abandon().zip(self.buffer.as_mut()).map(|(at, buffer)| buffer.bytes.truncate(at)).is_some()
    }

    /// Moves the partition's position on, if all of its records have come or the buffer is full.
    fn after_bytes(&mut self, cx: &mut Context<'_>, link: usize) {
        let Some(buffer) = self.buffer.as_mut().filter(|_| self.filter.is_full() || !self.filter.expects_bytes())
        else {
            return;
        };
        let Some(Filtered { fetch, flaw }) = self.filter.end(&mut buffer.bytes) else { return };
        // A flaw that follows good records is left for the next fetch, which will meet it first.
        let flaw = flaw.filter(|_| fetch.until == fetch.from);
        let (history, is_quiet) = (self.filter.history, buffer.bytes.is_empty());
        cx.state.lock(|state| {
            let partition = state.unless_stale(fetch.source)?;
            // A Metadata reply may have told of an election while the records were on their way.
            let is_doubted = core::mem::replace(&mut partition.history, history).epoch.check != Check::None;
            if is_doubted && history.epoch.check == Check::None {
                partition.history.epoch.doubt();
            }
            // The records in the buffer are handed over even then, so the check must be for the position after them.
            partition.position = FetchPosition::At(fetch.until);
            partition.range_doubt = RangeDoubt::None;
            if fetch.until > fetch.from || fetch.until >= partition.log_end {
                partition.fetches_waited = 0;
            }
            if flaw.is_none() && partition.history.epoch.check == Check::None {
                partition.failures = 0;
                partition.is_resting = self.rests && (is_quiet || fetch.until >= partition.log_end);
            }
            Some(())
        });
        if let Some((flaw, end)) = flaw {
            let end = end.max(fetch.from.saturating_add(1));
            let error = Error::Unreadable(Unreadable { tp: fetch.source.tp, offset: fetch.from, end, flaw });
            cx.report_in_order(fetch.source, error, &|_| {});
        } else if self.filter.is_full() {
            cx.state.count_fetch(&buffer.bytes);
            self.held_at = cx.now();
            self.pass_buffer(cx.state);
            cx.client.hold_reply(link);
        }
    }
}

/// Whether `code` says that the broker does not have the topic with the id that was asked for.
fn refuses_uuid(code: ErrorCode) -> bool {
    matches!(code, ErrorCode::UNKNOWN_TOPIC_ID | ErrorCode::INCONSISTENT_TOPIC_ID)
}

fn ends_session(code: ErrorCode) -> bool {
    use ErrorCode as Code;
    matches!(
        code,
        Code::FETCH_SESSION_ID_NOT_FOUND | Code::INVALID_FETCH_SESSION_EPOCH | Code::FETCH_SESSION_TOPIC_ID_ERROR
    )
}

fn set_interrupted(state: &SharedState, link: usize, was_interrupted: bool) {
    state.lock(|state| {
        for partition in state.partitions().iter_mut().filter(|partition| partition.is_in_flight_on(link)) {
            partition.was_interrupted = was_interrupted;
        }
    });
}

/// Acts on a broker's word that `offset` is outside the log. Only a leader that fresh metadata has confirmed is believed.
fn take_out_of_range(cx: &mut Context<'_>, source: VersionedPartition, offset: i64) {
    let is_believed = cx.state.with_partition(source.tp, |partition| {
        if partition.range_doubt != RangeDoubt::LeaderConfirmed {
            partition.range_doubt = RangeDoubt::AwaitsMetadata;
            partition.history.epoch.doubt();
        }
        partition.range_doubt == RangeDoubt::LeaderConfirmed
    });
    if is_believed == Some(true) && !cx.settings.resets() {
        cx.report_in_order(source, cx.no_offset(source.tp), &|partition| partition.seek(FetchPosition::Start));
    } else if is_believed == Some(true) {
        let error = Error::OutOfRange { partition: source.tp.partition.into(), offset: offset as u64 };
        cx.report_in_order(source, error, &|partition| partition.seek(FetchPosition::OutOfRange(offset)));
    }
}
