//! The list of partitions by topic, which Fetch, ListOffsets, OffsetFetch and OffsetCommit and their replies all have.

use core::ops::Range;

use super::context::Context;
use crate::Cause;
use crate::common::codec::Writer;
use crate::kafka::client::{NO_LEADER, NodeId};
use crate::kafka::consumer::partition_state::{PartitionState, TopicPartition};
use crate::kafka::wire::consumer::fetch;
use crate::kafka::wire::consumer::topic_list::{Event, PartitionList, TopicList};
use crate::kafka::wire::{Api, Decoder};

/// Writes the fields that follow a partition's index, and gives whether the partition belongs in the request. It runs
/// under the lock.
type WritePartition<'a> = dyn FnMut(&mut PartitionState, PartitionMetadata, &mut Writer<'_>) -> bool + 'a;

#[derive(Clone, Copy)]
pub(super) struct PartitionMetadata {
    pub tp: TopicPartition,
    /// The leader, if the last Metadata reply listed the partition.
    pub leader: NodeId,
    /// The topic's [`original_count`](crate::kafka::consumer::subscription_state::SubscribedTopic::original_count).
    pub original_count: u16,
}

/// Lists the partitions that `write_partition` accepts, as far as they fit. Gives whether there were any.
pub(super) fn write(
    cx: &mut Context<'_>,
    api: Api,
    out: &mut Writer<'_>,
    write_partition: &mut WritePartition<'_>,
) -> bool {
    write_from(cx, api, None, out, write_partition)
}

/// As [`write`], with the list starting at `first`.
pub(super) fn write_from(
    cx: &mut Context<'_>,
    api: Api,
    first: Option<TopicPartition>,
    out: &mut Writer<'_>,
    write_partition: &mut WritePartition<'_>,
) -> bool {
    let mut topic_list = TopicList::begin(out, api);
    for topic in rotated(cx.state.topics(), first.map(|tp| tp.topic), cx) {
        let (known, partitions) = cx.state.topic(topic);
        let listed = if cx.is_listed(topic) { known.count } else { 0 };
        let mut partition_list = begin_topic(cx, api, topic, &topic_list, out);
        for index in rotated(partitions, first.filter(|tp| tp.topic == topic).map(|tp| tp.partition), cx) {
            if !topic_list.has_room(out, &partition_list) {
                break;
            }
            partition_list.add(out, index, |out| {
                let tp = TopicPartition { topic, partition: index };
                let is_included = cx.state.with_partition(tp, |partition| {
                    let leader = if index < listed { partition.leader } else { NO_LEADER };
                    write_partition(
                        partition,
                        PartitionMetadata { tp, leader, original_count: known.original_count },
                        out,
                    )
                });
                is_included == Some(true)
            });
        }
        topic_list.end_topic(out, partition_list);
    }
    topic_list.end(out)
}

/// Starts a topic of the list, under its name or its id.
pub(super) fn begin_topic(
    cx: &Context<'_>,
    api: Api,
    topic: u16,
    list: &TopicList,
    out: &mut Writer<'_>,
) -> PartitionList {
    match api {
        fetch::V13 => list.begin_topic_by_uuid(out, cx.state.topic(topic).0.uuid),
        _ => list.begin_topic(out, cx.topic_name(topic)),
    }
}

/// Without a `first`, a random start keeps the size limit of a request from always leaving out the same partitions.
fn rotated(range: Range<u16>, first: Option<u16>, cx: &mut Context<'_>) -> impl Iterator<Item = u16> + use<> {
    let first = first.unwrap_or(range.start + cx.client.context.random.below(range.len() as u32) as u16);
    (first..range.end).chain(range.start..first)
}

/// Reads a reply that lists partitions by topic.
pub(super) struct PartitionsReply {
    pub link: usize,
    /// The topic whose partitions are being listed, if it is in the subscription.
    pub topic: Option<u16>,
}

impl PartitionsReply {
    pub fn new(link: usize) -> Self {
        Self { link, topic: None }
    }

    /// Gives the next event that the parser `read` finds. Throttles and topics have been acted on.
    pub fn next<'a, P>(
        &mut self,
        cx: &mut Context<'_>,
        decoder: &mut Decoder<'a>,
        read: impl FnOnce(&mut Decoder<'a>) -> Option<Event<'a, P>>,
    ) -> Option<Event<'a, P>> {
        let event = read(decoder)?;
        match event {
            Event::Throttle(pause) => cx.client.throttle(self.link, pause),
            Event::Topic { name } => self.topic = cx.settings.find(name),
            Event::TopicUuid(uuid) => {
                // A reply lists its topics in the request's order, so the search starts at the last one.
                let (topics, last) = (cx.state.topics(), self.topic.unwrap_or(0));
                self.topic = (last..topics.end).chain(0..last).find(|&topic| cx.state.topic(topic).0.uuid == uuid);
            }
            _ => {}
        }
        Some(event)
    }

    /// The partition of the current topic that has this index.
    pub fn partition(&self, index: i32) -> Result<TopicPartition, Cause> {
        let (Some(topic), Ok(partition)) = (self.topic, index.try_into()) else { return Err(Cause::Malformed) };
        Ok(TopicPartition { topic, partition })
    }
}
