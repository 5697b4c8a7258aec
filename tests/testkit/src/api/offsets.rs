//! ListOffsets and OffsetForLeaderEpoch.

use super::{Answer, Call, fetch::READ_COMMITTED};
use crate::cluster::replica::Replica;
use anyhow::Result;
use kafka_protocol::{
    ResponseError,
    messages::{
        ListOffsetsRequest, ListOffsetsResponse, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
        list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse},
        offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult},
    },
};

const EARLIEST: i64 = -2;
const LIST_OFFSETS_WITH_EPOCHS: i16 = 4;

pub(super) fn list(call: &mut Call) -> Result<Answer> {
    let request: ListOffsetsRequest = call.decode()?;
    let has_epochs = call.request.version >= LIST_OFFSETS_WITH_EPOCHS;
    let mut topics = Vec::new();
    for topic in &request.topics {
        let partitions = topic.partitions.iter().map(|wanted| {
            let answer = ListOffsetsPartitionResponse::default().with_partition_index(wanted.partition_index);
            let leader = match led(call, &topic.name, wanted.partition_index, wanted.current_leader_epoch) {
                Ok(leader) => leader,
                Err(error) => return answer.with_error_code(error.code()),
            };
            let (offset, epoch) = match wanted.timestamp {
                EARLIEST => (leader.log.start_offset, None),
                0.. => (leader.log.first_offset_since(wanted.timestamp), None),
                _ => (leader.visible_end(request.isolation_level == READ_COMMITTED), Some(leader.epoch)),
            };
            let epoch = epoch.unwrap_or_else(|| leader.log.epochs.at(offset));
            answer.with_offset(offset).with_leader_epoch(if has_epochs { epoch } else { -1 })
        });
        let partitions = partitions.collect();
        topics.push(ListOffsetsTopicResponse::default().with_name(topic.name.clone()).with_partitions(partitions));
    }
    call.encode(&ListOffsetsResponse::default().with_topics(topics)).map(Answer::Reply)
}

pub(super) fn for_leader_epoch(call: &mut Call) -> Result<Answer> {
    let request: OffsetForLeaderEpochRequest = call.decode()?;
    let mut topics = Vec::new();
    for topic in &request.topics {
        let partitions = topic.partitions.iter().map(|wanted| {
            let answer = EpochEndOffset::default().with_partition(wanted.partition);
            match led(call, &topic.topic, wanted.partition, wanted.current_leader_epoch) {
                Ok(leader) => {
                    let (epoch, end) = leader.end_of_epoch(wanted.leader_epoch).unwrap_or((-1, -1));
                    answer.with_leader_epoch(epoch).with_end_offset(end)
                }
                Err(error) => answer.with_error_code(error.code()),
            }
        });
        let partitions = partitions.collect();
        topics.push(OffsetForLeaderTopicResult::default().with_topic(topic.topic.clone()).with_partitions(partitions));
    }
    call.encode(&OffsetForLeaderEpochResponse::default().with_topics(topics)).map(Answer::Reply)
}

/// The partition, if this broker takes itself for its leader.
fn led<'a>(call: &'a mut Call, topic: &str, index: i32, client_epoch: i32) -> Result<Replica<'a>, ResponseError> {
    if let Some(injected) = call.injected(Some(topic), Some(index)) {
        return Err(injected.error);
    }
    Replica::find(call.state, call.connection.broker, (topic, index), client_epoch)?.led()
}
