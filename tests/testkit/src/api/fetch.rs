//! Fetch and ListOffsets.

use super::{Answer, Call};
use crate::cluster::{access::Denial, partition::Partition};
use anyhow::Result;
use kafka_protocol::{
    ResponseError,
    messages::{
        FetchRequest, FetchResponse, ListOffsetsRequest, ListOffsetsResponse,
        fetch_request::FetchPartition,
        fetch_response::{AbortedTransaction, FetchableTopicResponse, PartitionData},
        list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse},
    },
};
use std::time::Duration;

const READ_COMMITTED: i8 = 1;
const EARLIEST: i64 = -2;

/// What is left of a reply's size limit.
struct Budget {
    bytes: usize,
    /// The first batch of a reply goes out whole, whatever the limits say.
    is_untouched: bool,
}

pub(super) fn fetch(call: &mut Call) -> Result<Answer> {
    let request: FetchRequest = call.decode()?;
    let mut budget = Budget { bytes: request.max_bytes as usize, is_untouched: true };
    let mut topics = Vec::new();
    for topic in &request.topics {
        let partitions = topic.partitions.iter().map(|wanted| {
            call.request.fetches.push((topic.topic.to_string(), wanted.partition, wanted.fetch_offset));
            let is_denied = call.state.denials.get(topic.topic.as_str()) == Some(&Denial::Read);
            (if is_denied {
                Err(ResponseError::TopicAuthorizationFailed)
            } else {
                led(call, &topic.topic, wanted.partition)
            })
            .and_then(|log| read(log, wanted, request.isolation_level == READ_COMMITTED, &mut budget))
            .unwrap_or_else(|error| PartitionData::default().with_error_code(error.code()).with_high_watermark(-1))
            .with_partition_index(wanted.partition)
        });
        let partitions = partitions.collect();
        topics.push(FetchableTopicResponse::default().with_topic(topic.topic.clone()).with_partitions(partitions));
    }
    let has_error = topics.iter().flat_map(|topic| &topic.partitions).any(|partition| partition.error_code != 0);
    let deadline = call.waiting_since.unwrap_or(call.request.at) + Duration::from_millis(request.max_wait_ms as u64);
    if budget.is_untouched && !has_error && call.request.at < deadline {
        return Ok(Answer::Later(deadline));
    }
    call.encode(&FetchResponse::default().with_responses(topics)).map(Answer::Reply)
}

pub(super) fn list_offsets(call: &mut Call) -> Result<Answer> {
    let request: ListOffsetsRequest = call.decode()?;
    let mut topics = Vec::new();
    for topic in &request.topics {
        let partitions = topic.partitions.iter().map(|wanted| {
            let answer = ListOffsetsPartitionResponse::default().with_partition_index(wanted.partition_index);
            match led(call, &topic.name, wanted.partition_index) {
                Ok(log) if wanted.timestamp == EARLIEST => answer.with_offset(log.start_offset),
                Ok(log) if wanted.timestamp >= 0 => answer.with_offset(log.first_offset_since(wanted.timestamp)),
                Ok(log) => answer.with_offset(log.visible_end(request.isolation_level == READ_COMMITTED)),
                Err(error) => answer.with_error_code(error.code()),
            }
        });
        let partitions = partitions.collect();
        topics.push(ListOffsetsTopicResponse::default().with_name(topic.name.clone()).with_partitions(partitions));
    }
    call.encode(&ListOffsetsResponse::default().with_topics(topics)).map(Answer::Reply)
}

/// The partition, if this broker leads it.
fn led<'a>(call: &'a mut Call, topic: &str, index: i32) -> Result<&'a Partition, ResponseError> {
    if let Some(injected) = call.injected(Some(topic), Some(index)) {
        return Err(injected.error);
    }
    let partition = call.state.topics.get(topic).and_then(|topic| topic.partitions.get(index as usize));
    let partition = partition.ok_or(ResponseError::UnknownTopicOrPartition)?;
    (partition.leader == Some(call.connection.broker)).then_some(partition).ok_or(ResponseError::NotLeaderOrFollower)
}

fn read(
    log: &Partition,
    wanted: &FetchPartition,
    read_committed: bool,
    budget: &mut Budget,
) -> Result<PartitionData, ResponseError> {
    let offset = wanted.fetch_offset;
    if !(log.start_offset..=log.visible_end(false)).contains(&offset) {
        return Err(ResponseError::OffsetOutOfRange);
    }
    let (mut records, mut limit) = (Vec::new(), budget.bytes.min(wanted.partition_max_bytes as usize));
    for batch in log.batches(offset..log.visible_end(read_committed)) {
        if records.is_empty() && batch.len() > limit {
            limit = if budget.is_untouched { batch.len() } else { 0 };
        }
        records.extend(batch);
        if records.len() >= limit {
            break;
        }
    }
    // Like Kafka, it cuts at a count of bytes.
    records.truncate(limit);
    budget.bytes = budget.bytes.saturating_sub(records.len());
    budget.is_untouched &= records.is_empty();
    let aborted = log.transactions.aborted_after(offset).map(|(producer, first_offset)| {
        AbortedTransaction::default().with_producer_id(producer.into()).with_first_offset(first_offset)
    });
    Ok(PartitionData::default()
        .with_high_watermark(log.visible_end(false))
        .with_last_stable_offset(log.visible_end(true))
        .with_aborted_transactions(read_committed.then(|| aborted.collect()))
        .with_records(Some(records.into())))
}
