//! Finding what each partition needs in a turn: its leader, its position, a check of that, or its records.

use super::context::Context;
use super::fetcher::{Fetcher, SHORT_WAIT};
use super::leases::{Leases, Role};
use super::request::{InFlight, Request};
use super::{list_offsets, metadata};
use crate::common::heap;
use crate::common::time::Span;
use crate::kafka::client::{NO_LEADER, NodeId};
use crate::kafka::consumer::partition_state::{FetchPosition, PartitionState, TopicPartition};
use crate::kafka::consumer::subscription_state::SubscribedTopic;
use crate::{ErrorCode, Instant};

/// A broker to fetch from, and whether the log there has more.
type Source = (NodeId, bool);

/// The sources that a topic's partitions have asked for in this turn. Any beyond its room are asked for again.
type Sources = heapless::Vec<Source, { if heap::IS_PRESENT { 32 } else { 1 } }>;

/// The rounds of fetches under a command latency. In each round, every partition is fetched until it has caught up.
#[derive(Default)]
pub(super) struct Rounds {
    next_at: Instant,
}

impl Rounds {
    /// Begins a round if one is due. Gives whether the last is over, so that nothing needs to be asked of any broker.
    pub fn poll(&mut self, cx: &mut Context<'_>, latency: Span) -> bool {
        // A sixteenth is left for connecting and fetching.
        let period = if latency == Span::FOREVER { latency } else { Span(latency.0 - latency.0 / 16) };
        let is_due = cx.tick(&mut self.next_at, period);
        cx.state.lock(|state| {
            let (mut has_resting, mut has_active) = (false, !state.assigned);
            for partition in state.partitions() {
                partition.is_resting &= !is_due;
                has_resting |= partition.is_resting;
                has_active |=
                    !partition.is_resting && !partition.is_held() && partition.position != FetchPosition::Unassigned;
            }
            has_resting && !has_active
        })
    }
}

/// Reserves the next requests for the partitions' brokers. Gives whether the consumer is stalled.
pub(super) fn poll(cx: &mut Context<'_>, leases: &mut Leases, fetcher: &mut Fetcher) -> bool {
    let (mut knows_all_topics, now) = (true, cx.now());
    fetcher.followers.poll(cx);
    for topic in cx.state.topics() {
        let (known, mut from, mut sources) = (cx.state.topic(topic).0, 0, Sources::new());
        knows_all_topics &= known.count > 0 || known.is_dropped;
        // Thousands of partitions may be quiet, so those are passed over under one hold of the lock.
        while known.count > 0
            && let Some((skipped, index, partition)) = cx.state.lock(|state| {
                let mut rest = state.partitions_of(topic).skip(from).enumerate();
                let (skipped, (index, partition)) =
                    rest.find(|(_, (index, it))| *index >= known.count || !needs_nothing_new(it, &sources, now))?;
                Some((skipped, index, *partition))
            })
        {
            from += skipped + 1;
            if let Some(source) =
                poll_partition(cx, leases, fetcher, TopicPartition { topic, partition: index }, known, partition)
            {
                fetcher.need_fetch(cx, leases, source.0, source.1);
                _ = sources.push(source);
            }
        }
    }
    fetcher.end_turn(cx, leases);
    if !cx.settings.joins {
        cx.state.lock(|state| state.assigned |= knows_all_topics);
    }
    cx.is_stalled || !knows_all_topics
}

/// Whether a partition has no trouble, and needs either no request or a fetch from one of these `sources`.
fn needs_nothing_new(partition: &PartitionState, sources: &[Source], now: Instant) -> bool {
    let is_well = partition.failures == 0 && !partition.was_interrupted && partition.last_error == ErrorCode::NONE;
    let is_asked = |offset| sources.contains(&(partition.source(), offset < partition.log_end));
    partition.position == FetchPosition::Unassigned
        || is_well
            && !partition.is_held()
            && (partition.in_flight_on.is_some()
                || partition.resume_at <= now
                    && partition.leader != NO_LEADER
                    && partition.fetch_offset().is_some_and(is_asked))
}

/// Asks for a partition's leader or position if it needs that. Otherwise this gives where to fetch it from, if anywhere.
fn poll_partition(
    cx: &mut Context<'_>,
    leases: &mut Leases,
    fetcher: &mut Fetcher,
    tp: TopicPartition,
    topic: SubscribedTopic,
    mut partition: PartitionState,
) -> Option<Source> {
    if partition.position == FetchPosition::Start && tp.partition < topic.count {
        // The rest of an OffsetFetch reply may yet show that the partition is new.
        if leases.any(|lease| matches!(lease.in_flight, Some(InFlight::OffsetFetch(..)))) {
            return None;
        }
        partition = list_offsets::choose_start(cx, tp, topic.original_count)?;
    }
    if partition.is_held() {
        // A resume must not wait long behind a fetch for the leader's other partitions.
        if partition.finished < partition.log_end {
            // A pause that has only just begun may end as soon.
            let paused_for = cx.now().millis_since(partition.resume_at);
            fetcher.note_pause(cx.now() + Span((paused_for / 2).clamp(2, SHORT_WAIT.0.into()) as u32));
        }
        return None;
    }
    cx.is_stalled |= partition.failures > 0 || partition.was_interrupted;
    if partition.last_error != ErrorCode::NONE {
        metadata::report_trouble(cx, tp.topic, partition.last_error);
    }
    let needs_leader = !matches!(partition.position, FetchPosition::Unassigned | FetchPosition::Committed);
    if !needs_leader || partition.is_going() || partition.is_resting || partition.in_flight_on.is_some() {
        return None;
    }
    if !cx.is_past_or_arm(partition.resume_at) {
        fetcher.note_pause(partition.resume_at);
        return None;
    }
    let leader = metadata::need_leader(cx, tp, topic, &partition)?;
    let Some(offset) = partition.fetch_offset() else {
        let has_position = matches!(partition.position, FetchPosition::At(_));
        let request = if has_position { Request::OffsetForLeaderEpoch } else { Request::ListOffsets };
        leases.reserve(cx, leader, Role::Leader, request);
        return None;
    };
    if partition.follower != NO_LEADER && !cx.client.is_worth_trying(partition.follower) {
        fetcher.followers.leave(cx, tp);
        partition.follower = NO_LEADER;
    }
    Some((partition.source(), offset < partition.log_end))
}
