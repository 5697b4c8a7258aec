//! Produce.

use super::{Answer, Call, transaction};
use crate::{
    Batch,
    cluster::{
        access::Denial,
        batch::Decoded,
        content::{self, Rejection},
        coordinator::Producer,
        partition::Acknowledged,
    },
};
use anyhow::{Result, ensure};
use kafka_protocol::{
    ResponseError,
    messages::{
        ProduceRequest, ProduceResponse,
        produce_request::PartitionProduceData,
        produce_response::{BatchIndexAndErrorMessage, PartitionProduceResponse, TopicProduceResponse},
    },
    records::Compression,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

const FIRST_VERSION_WITH_ZSTD: i16 = 7;
const FIRST_VERSION_WITH_RECORD_ERRORS: i16 = 8;

pub(super) fn handle(call: &mut Call) -> Result<Answer> {
    let request: ProduceRequest = call.decode()?;
    ensure!((-1..=1).contains(&request.acks), "acks={}", request.acks);
    call.request.acks = Some(request.acks);
    call.state.sweep(call.now_ms());

    // Like Kafka's, the reply names each topic once, and not in the order of the request.
    let mut results = BTreeMap::<_, Vec<_>>::new();
    let (mut seen, transactional_id) = (BTreeSet::new(), request.transactional_id.as_ref().map(|id| &***id));
    for topic in &request.topic_data {
        for data in &topic.partition_data {
            let is_first = seen.insert((&topic.name, data.index));
            ensure!(is_first, "one partition twice in a Produce request");
            let result = respond(data.index, call.request.version, produce(call, transactional_id, &topic.name, data));
            results.entry(&topic.name).or_default().insert(0, result);
        }
    }
    let over_quota = charge_quota(call);
    if request.acks == 0 {
        let failed = results.values().flatten().any(|it| it.error_code != 0);
        return Ok(if failed { Answer::Close } else { Answer::Throttled(Vec::new(), over_quota) });
    }
    let topics = results.into_iter().rev().map(|(name, partitions)| {
        TopicProduceResponse::default().with_name(name.clone()).with_partition_responses(partitions)
    });
    let throttle = call.state.settings.throttle.max(over_quota);
    let response = ProduceResponse::default()
        .with_responses(topics.collect())
        .with_throttle_time_ms(throttle.as_millis().try_into()?);
    Ok(Answer::Throttled(call.encode(&response)?, throttle))
}

fn charge_quota(call: &mut Call) -> Duration {
    let Some(quota) = call.state.settings.quota else { return Duration::ZERO };
    call.state.broker(call.connection.broker).quota.charge(call.request.bytes, quota, call.request.at)
}

fn respond(index: i32, version: i16, result: Result<Acknowledged, Rejection>) -> PartitionProduceResponse {
    let response = PartitionProduceResponse::default().with_index(index);
    match result {
        Ok(done) => response.with_base_offset(done.base_offset).with_log_append_time_ms(done.append_time.unwrap_or(-1)),
        Err(Rejection { error, records }) if version >= FIRST_VERSION_WITH_RECORD_ERRORS && !records.is_empty() => {
            // Kafka's summary quotes up to three records, so it can be longer than a device's buffer.
            let summary = format!("{} records were rejected: {:?}", records.len(), &records[..records.len().min(3)]);
            let records = records.into_iter().map(|(index, words)| {
                BatchIndexAndErrorMessage::default()
                    .with_batch_index(index)
                    .with_batch_index_error_message(Some(words.into()))
            });
            (response.with_error_code(error.code()).with_base_offset(-1))
                .with_record_errors(records.collect())
                .with_error_message(Some(summary.into()))
        }
        Err(Rejection { error, .. }) => response.with_error_code(error.code()).with_base_offset(-1),
    }
    .with_log_start_offset(0)
}

fn produce(
    call: &mut Call,
    transactional_id: Option<&str>,
    topic: &str,
    data: &PartitionProduceData,
) -> Result<Acknowledged, Rejection> {
    let bytes = data.records.clone().unwrap_or_default();
    let batch = Decoded::new(bytes).map_err(|(error, why)| {
        let violation = format!("bad batch for {topic}-{}: {why:#}", data.index);
        call.state.violations.push(violation);
        error
    })?;
    if batch.header.transactional != transactional_id.is_some() {
        call.state.violations.push(format!("a batch for {topic} and its request differ on being transactional"));
        return Err(ResponseError::TransactionalIdAuthorizationFailed.into());
    }
    let injected = call.injected(Some(topic), Some(data.index));
    let stored = match injected {
        Some(injected) if !injected.after_append => Err(injected.error.into()),
        _ => append(call, transactional_id, topic, data.index, &batch),
    };
    let appended = stored.as_ref().is_ok_and(|done| !done.is_repeat);
    let result = stored.and_then(|done| injected.map_or(Ok(done), |it| Err(it.error.into())));
    call.request.batches.push(Batch {
        topic: topic.into(),
        partition: data.index,
        producer_id: batch.header.producer_id,
        epoch: batch.header.producer_epoch,
        sequence: batch.header.base_sequence,
        records: batch.header.record_count,
        bytes: batch.bytes.len(),
        compression: batch.header.compression,
        appended,
        error: result.as_ref().err().map(|rejection| rejection.error),
    });
    result
}

fn append(
    call: &mut Call,
    transactional_id: Option<&str>,
    topic: &str,
    index: i32,
    batch: &Decoded,
) -> Result<Acknowledged, Rejection> {
    if matches!(call.state.denials.get(topic), Some(Denial::Write | Denial::Describe)) {
        return Err(ResponseError::TopicAuthorizationFailed.into());
    }
    let is_zstd = batch.header.compression == Compression::Zstd;
    if is_zstd && call.request.version < FIRST_VERSION_WITH_ZSTD {
        return Err(ResponseError::UnsupportedCompressionType.into());
    }
    let now_ms = call.now_ms();
    let (compacted, partition) = (call.state.topics.get_mut(topic))
        .and_then(|topic| Some((topic.compacted, topic.partitions.get_mut(index as usize)?)))
        .ok_or(ResponseError::UnknownTopicOrPartition)?;
    if partition.leader != Some(call.connection.broker) {
        return Err(ResponseError::NotLeaderOrFollower.into());
    }
    if let Some(name) = transactional_id {
        let producer = Producer { id: batch.header.producer_id, epoch: batch.header.producer_epoch };
        transaction::admit_batch(call, name, producer, topic, index)?;
    }
    content::check(batch, compacted, &call.state.settings, now_ms)?;
    call.state.changes += 1;
    let partition = &mut call.state.topics.get_mut(topic).expect("found above").partitions[index as usize];
    Ok(partition.append(batch, &call.state.settings, now_ms)?)
}
