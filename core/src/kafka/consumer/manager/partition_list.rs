//! The list of partitions by topic, which Fetch, ListOffsets, OffsetFetch and OffsetCommit and their replies all have.

use core::ops::Range;

use super::context::Context;
use super::reply::{ReadError, ReplyProgress};
use crate::Cause;
use crate::common::codec::{Reader, Writer};
use crate::kafka::client::{NO_LEADER, NodeId};
use crate::kafka::consumer::partition_state::{PartitionState, TopicPartition};
use crate::kafka::wire::Api;
use crate::kafka::wire::partitions::{self, Event, Parser};

/// Writes the fields that follow a partition's index, and gives whether the partition belongs in the request. It runs
/// under the lock.
type WritePartition<'a> = dyn FnMut(&mut PartitionState, PartitionMetadata, &mut Writer<'_>) -> bool + 'a;

#[derive(Clone, Copy)]
pub(super) struct PartitionMetadata {
    /// The leader, if the last Metadata reply listed the partition.
    pub leader: NodeId,
    /// The topic's [`original_count`](crate::kafka::consumer::subscription_state::SubscribedTopic::original_count).
    pub original_count: u16,
}

/// Lists the partitions that `write_partition` accepts, as far as they fit. Gives whether there were any.
pub(super) fn write(cx: &mut Context<'_>, out: &mut Writer<'_>, write_partition: &mut WritePartition<'_>) -> bool {
    let topics_at = out.later_i32();
    let mut topics = 0;
    // A random start keeps the size limits of requests and replies from always leaving out the same partitions.
    for topic in rotated(cx.state.topics(), cx) {
        let (known, partitions) = cx.state.topic(topic);
        let listed = if cx.is_listed(topic) { known.count } else { 0 };
        let topic_start = out.len();
        let count_at = partitions::write_topic(out, cx.topic_name(topic));
        let mut count = 0;
        for index in rotated(partitions, cx) {
            // One partition is always written, so that a buffer that is too small is reported.
            if topics + count > 0 && out.room() < partitions::MAX_ENTRY_LEN {
                break;
            }
            let partition_start = out.len();
            out.i32(index.into());
            let is_included = cx.state.with_partition(TopicPartition { topic, partition: index }, |partition| {
                let leader = if index < listed { partition.leader } else { NO_LEADER };
                write_partition(partition, PartitionMetadata { leader, original_count: known.original_count }, out)
            });
            match is_included {
                Some(true) => count += 1,
                _ => out.truncate(partition_start),
            }
        }
        if count == 0 {
            out.truncate(topic_start);
        } else {
            out.patch_i32(count_at, count);
            topics += 1;
        }
    }
    out.patch_i32(topics_at, topics);
    topics > 0
}

fn rotated(range: Range<u16>, cx: &mut Context<'_>) -> impl Iterator<Item = u16> + use<> {
    let first = range.start + cx.client.random.below(range.len() as u32) as u16;
    (first..range.end).chain(range.start..first)
}

/// Reads a reply that lists partitions by topic.
pub(super) struct PartitionsReply {
    pub link: usize,
    parser: Parser,
    /// The topic whose partitions are being listed, if it is in the subscription.
    pub topic: Option<u16>,
}

impl PartitionsReply {
    pub fn new(cx: &Context<'_>, link: usize, api: Api) -> Self {
        Self { link, parser: Parser::new(api, cx.settings.read_committed), topic: None }
    }

    /// Takes one step, which may have no event. Throttles and topics have been acted on.
    pub fn step<'a>(&mut self, cx: &mut Context<'_>, reader: &mut Reader<'a>) -> Result<Option<Event<'a>>, ReadError> {
        let event = self.parser.step(reader).ok_or(ReadError::NeedsBytes)?;
        match event {
            Some(Event::Throttle(pause)) => cx.client.throttle(self.link, pause),
            Some(Event::Topic(name)) => self.topic = cx.settings.find(name),
            _ => {}
        }
        Ok(event)
    }

    /// The partition of the current topic that has this index.
    pub fn partition(&self, index: i32) -> Result<TopicPartition, Cause> {
        let (Some(topic), Ok(partition)) = (self.topic, index.try_into()) else { return Err(Cause::Malformed) };
        Ok(TopicPartition { topic, partition })
    }

    pub fn progress(&self) -> ReplyProgress {
        if self.parser.is_done() { ReplyProgress::Complete } else { ReplyProgress::Partial }
    }
}
