//! Keeping the ids, the counts and the leaders of the subscription's partitions up to date.

use super::context::Context;
use crate::common::logging::emit;
use crate::kafka::client::{NO_LEADER, NodeId};
use crate::kafka::consumer::partition_state::{
    FetchHistory, FetchPosition, PartitionState, RangeDoubt, Refresh, TopicPartition, UNKNOWN,
};
use crate::kafka::consumer::subscription_state::{SubscribedTopic, SubscriptionState};
use crate::kafka::wire::{NO_EPOCH, TopicUuid};
use crate::{Cause, Error, ErrorCode, Instant};

/// How many Metadata replies must lack a partition before it counts as missing. It may be newer than the first reply.
const ANSWERS_TO_CONFIRM: u16 = 3;

#[derive(Default)]
pub(super) struct ConsumerMetadata {
    /// A topic's error is found again in every turn. It is not reported again before this time.
    report_at: Instant,
}

impl ConsumerMetadata {
    /// Tells the client that the topics are needed, and takes in their counts and errors.
    pub fn poll(&mut self, cx: &mut Context<'_>) {
        for topic in cx.state.topics() {
            if cx.settings.heap.has_pattern() && cx.state.topic(topic).0.is_dropped {
                continue;
            }
            report_recreation(cx, topic);
            if let Err(error) = poll_topic(cx, topic)
                && cx.tick(&mut self.report_at, cx.client.context.config.retry_backoff.max)
            {
                cx.report(error);
            }
        }
    }
}

/// Tells the application that a topic has been made again, once no other error is waiting.
fn report_recreation(cx: &Context<'_>, topic: u16) {
    if cx.state.lock(|state| state.error.is_none() && core::mem::take(&mut state.topic(topic).is_recreation_untold)) {
        let error = Error::TopicRecreated(cx.topic_label(topic));
        cx.report(error);
        emit!(warn, "{}", error);
    }
}

fn poll_topic(cx: &mut Context<'_>, topic: u16) -> Result<(), Error> {
    // The client keeps no leaders, so a consumer that starts late needs a reply of its own.
    let needs_reply = cx.state.lock(|state| {
        let known = state.topic(topic);
        core::mem::take(&mut known.is_count_doubted) || !known.has_leaders
    });
    if needs_reply {
        cx.outdate(topic);
    }
    let id = cx.topic_id(topic);
    let (count, refusal) = cx.client.follow_topic(id);
    let is_unknown = cx.client.metadata.get(id).is_some_and(|state| state.is_unknown);
    cx.state.lock(|state| {
        if is_unknown {
            state.lower_original_count(topic, 0);
            let known = state.topic(topic);
            known.was_deleted |= known.has_leaders && refusal.is_some();
        }
        state.set_count(topic, if refusal.is_some() { 0 } else { count }, cx.settings)
    })?;
    // A pattern has not named the topic, so its absence is no error.
    let unknown = Cause::Broker(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    let refusal = refusal.filter(|&cause| !(cx.settings.heap.has_pattern() && cause == unknown));
    refusal.map_or(Ok(()), |cause| Err(Error::Unavailable(cause)))
}

/// Takes in one partition of a Metadata reply. `id` is the client's number for its topic.
pub(super) fn set_leader(cx: &mut Context<'_>, id: u16, partition: u16, leader: NodeId) {
    let metadata = &mut cx.client.metadata;
    let Some(topic) = cx.settings.find(metadata.name(id).as_bytes()) else { return };
    // A reply to a request from before the consumer started lacks the topic's id.
    if !metadata.is_listed(id)
        || !metadata.has_asked_for_ids()
        || cx.settings.heap.has_pattern() && cx.state.topic(topic).0.is_dropped
    {
        return;
    }
    let (count, uuid) = (metadata.state(id).count, metadata.uuid(id));
    let epoch = metadata.leader_epoch.get().copied().unwrap_or(NO_EPOCH);
    cx.state.lock(|state| {
        let is_same_topic = take_uuid(state, topic, uuid);
        // The next turn reports a table that is too small.
        _ = state.set_count(topic, count, cx.settings);
        state.topic(topic).has_leaders = true;
        let Some(partition) = state.partition(TopicPartition { topic, partition }) else { return };
        if is_same_topic {
            take_leader(partition, leader, epoch);
        } else {
            // The epochs of two topics cannot be compared. A fetch by the old id will show which of them is the present one.
            (partition.leader, partition.leader_epoch, partition.follower) = (leader, NO_EPOCH, NO_LEADER);
            partition.range_doubt = RangeDoubt::None;
        }
    });
}

/// Takes in the id that a reply gives for a topic. Gives whether the positions are in that topic now.
fn take_uuid(state: &mut SubscriptionState, topic: u16, uuid: Option<TopicUuid>) -> bool {
    let known = state.topic(topic);
    let was_deleted = core::mem::take(&mut known.was_deleted);
    let is_other = uuid.zip(known.uuid.known()).map_or(was_deleted, |(new, old)| new != old);
    if is_other && known.is_uuid_confirmed && !was_deleted {
        return false;
    }
    known.uuid = uuid.unwrap_or(known.uuid);
    if is_other {
        start_over(state, topic);
    }
    true
}

fn take_leader(partition: &mut PartitionState, leader: NodeId, epoch: i32) {
    // A broker that lags may still name a former leader. It is believed only if the later one keeps refusing.
    let is_refused = partition.last_error != ErrorCode::NONE && partition.failures >= ANSWERS_TO_CONFIRM;
    let is_outdated = (0..partition.leader_epoch).contains(&epoch) && partition.leader != NO_LEADER && !is_refused;
    if is_outdated || (leader, epoch) == (partition.leader, partition.leader_epoch) {
        if partition.range_doubt == RangeDoubt::AwaitsMetadata {
            partition.range_doubt = RangeDoubt::LeaderConfirmed;
        }
        return;
    }
    (partition.leader, partition.leader_epoch, partition.follower) = (leader, epoch, NO_LEADER);
    partition.range_doubt = RangeDoubt::None;
    if epoch != partition.history.epoch.number {
        partition.history.epoch.doubt();
    }
    if let FetchPosition::OutOfRange(offset) = partition.position {
        partition.seek(FetchPosition::At(offset));
    }
}

/// Has a topic that was made again read from its start. The broker has dropped the group's offsets with the old one.
pub(super) fn start_over(state: &mut SubscriptionState, topic: u16) {
    let known = state.topic(topic);
    (known.original_count, known.is_uuid_confirmed, known.is_recreation_untold) = (0, false, true);
    for (_, partition) in state.partitions_of(topic) {
        if let FetchPosition::At(_) | FetchPosition::OutOfRange(_) = partition.position {
            partition.seek(FetchPosition::At(0));
        }
        (partition.leader_epoch, partition.follower, partition.history) = (NO_EPOCH, NO_LEADER, FetchHistory::NONE);
        (partition.committed, partition.to_commit, partition.refresh) = (UNKNOWN, UNKNOWN, Refresh::Idle);
    }
}

pub(super) fn forget_leader(state: &mut SubscriptionState, broker: NodeId) {
    for partition in state.partitions() {
        if partition.leader == broker {
            partition.leader = NO_LEADER;
        } else if partition.follower == broker {
            partition.follower = NO_LEADER;
        }
    }
}

/// Gives the leader of a partition that is being read. If there is none, this has the metadata asked for again.
pub(super) fn need_leader(
    cx: &mut Context<'_>,
    tp: TopicPartition,
    topic: SubscribedTopic,
    partition: &PartitionState,
) -> Option<NodeId> {
    if tp.partition >= topic.count {
        if partition.failures >= ANSWERS_TO_CONFIRM && report_missing(cx, tp, topic.count) {
            return None;
        }
        let resume_at = cx.back_off(tp, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        cx.is_past_or_arm(resume_at);
    } else if partition.range_doubt == RangeDoubt::AwaitsMetadata {
        cx.outdate(tp.topic);
    } else if partition.leader != NO_LEADER && cx.is_listed(tp.topic) {
        return Some(partition.leader);
    } else {
        cx.outdate(tp.topic);
        cx.is_stalled = true;
        if topic.has_leaders {
            report_trouble(cx, tp.topic, ErrorCode::LEADER_NOT_AVAILABLE);
        }
    }
    cx.client.follow_topic(cx.topic_id(tp.topic));
    None
}

/// Notes what holds up a topic in this turn, for waits that time out.
pub(super) fn report_trouble(cx: &mut Context<'_>, topic: u16, code: ErrorCode) {
    cx.client.report_topic(cx.topic_id(topic), Cause::Broker(code));
}

/// Reports a partition that does not exist, and gives whether the consumer has stopped reading it.
///
/// Only a consumer of all partitions stops, since it starts again if the partition appears.
fn report_missing(cx: &Context<'_>, tp: TopicPartition, count: u16) -> bool {
    cx.state.lock(|state| {
        let stops = state.error.is_none() && cx.settings.reads_all();
        state.report(Error::NoSuchPartition { partition: tp.partition.into(), count: count.into() });
        state.partition(tp).filter(|_| stops).map(PartitionState::unassign).is_some()
    })
}
