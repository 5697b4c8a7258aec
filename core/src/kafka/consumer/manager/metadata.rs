//! Keeping the counts and the leaders of the subscription's partitions up to date.

use super::context::Context;
use crate::kafka::client::{NO_LEADER, NodeId};
use crate::kafka::consumer::partition_state::{PartitionState, TopicPartition};
use crate::kafka::consumer::subscription_state::{SubscribedTopic, SubscriptionState};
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
            if let Err(error) = poll_topic(cx, topic)
                && cx.tick(&mut self.report_at, cx.client.context.config.retry_backoff.max)
            {
                cx.report(error);
            }
        }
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
        }
        state.set_count(topic, if refusal.is_some() { 0 } else { count }, cx.settings)
    })?;
    refusal.map_or(Ok(()), |cause| Err(Error::Unavailable(cause)))
}

/// Takes in one partition of a Metadata reply. `id` is the client's number for its topic.
pub(super) fn set_leader(cx: &mut Context<'_>, id: u16, partition: u16, leader: NodeId) {
    let Some(topic) = cx.topics.iter().position(|topic| topic.id == id).map(|index| index as u16) else { return };
    if !cx.is_listed(topic) {
        return;
    }
    let count = cx.client.metadata.state(id).count;
    cx.state.lock(|state| {
        // The next turn reports a table that is too small.
        _ = state.set_count(topic, count, cx.settings);
        state.topic(topic).has_leaders = true;
        if let Some(partition) = state.partition(TopicPartition { topic, partition }) {
            partition.leader = leader;
        }
    });
}

pub(super) fn forget_leader(state: &mut SubscriptionState, broker: NodeId) {
    for partition in state.partitions().iter_mut().filter(|partition| partition.leader == broker) {
        partition.leader = NO_LEADER;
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
