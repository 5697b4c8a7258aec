//! Fetch.

use super::{Answer, Call};
use crate::cluster::{
    access::Denial,
    fetch_session::{NamedTopic, Wanted},
    replica::{Replica, replicas},
    state::State,
};
use anyhow::Result;
use kafka_protocol::{
    ResponseError,
    messages::{
        FetchRequest, FetchResponse,
        fetch_request::FetchPartition,
        fetch_response::{AbortedTransaction, FetchableTopicResponse, PartitionData},
    },
};
use std::time::Duration;

pub(super) const READ_COMMITTED: i8 = 1;
/// The first version that a follower serves.
const WITH_RACKS: i16 = 11;

/// What is left of a reply's size limit.
struct Budget {
    bytes: usize,
    /// The bytes of records so far. The first batch of a reply goes out whole, whatever the limits say.
    spent: usize,
}

pub(super) fn handle(call: &mut Call) -> Result<Answer> {
    let (request, broker): (FetchRequest, _) = (call.decode()?, call.connection.broker);
    let wanted = match call.state.broker(broker).fetch_sessions.take(&request) {
        Ok(wanted) => wanted,
        Err(error) => return call.encode(&FetchResponse::default().with_error_code(error.code())).map(Answer::Reply),
    };
    let mut budget = Budget { bytes: request.max_bytes as usize, spent: 0 };
    let answers = Vec::from_iter(wanted.iter().map(|wanted| {
        answer(call, &request, wanted, &mut budget)
            .unwrap_or_else(|error| PartitionData::default().with_error_code(error.code()).with_high_watermark(-1))
            .with_partition_index(wanted.fields.partition)
    }));
    let is_urgent = |data: &PartitionData| data.error_code != 0 || data.preferred_read_replica.0 >= 0;
    let deadline = call.waiting_since.unwrap_or(call.request.at) + Duration::from_millis(request.max_wait_ms as u64);
    if budget.spent < request.min_bytes as usize && !answers.iter().any(is_urgent) && call.request.at < deadline {
        call.state.broker(broker).fetch_sessions.put_back(&request, wanted);
        return Ok(Answer::Later(deadline));
    }

    let (mut topics, mut quiet, mut served) = (Vec::<FetchableTopicResponse>::new(), Vec::new(), Vec::new());
    for (mut wanted, data) in wanted.into_iter().zip(answers) {
        let has_records = data.records.as_ref().is_some_and(|records| !records.is_empty());
        let told = (data.error_code == 0).then_some((data.high_watermark, data.last_stable_offset));
        if std::mem::replace(&mut wanted.last_told, told) != told || has_records || is_urgent(&data) {
            let (name, id) = &wanted.topic;
            if topics.last().is_none_or(|last| (&last.topic, &last.topic_id) != (name, id)) {
                topics.push(FetchableTopicResponse::default().with_topic(name.clone()).with_topic_id(*id));
            }
            topics.last_mut().expect("a topic").partitions.push(data);
        }
        if has_records { &mut served } else { &mut quiet }.push(wanted);
    }
    // In a session, the partitions that have had records go last, so that the others get their turn.
    quiet.append(&mut served);
    let session = call.state.broker(broker).fetch_sessions.keep(&request, quiet);
    call.encode(&FetchResponse::default().with_session_id(session).with_responses(topics)).map(Answer::Reply)
}

fn answer(
    call: &mut Call,
    request: &FetchRequest,
    Wanted { topic, fields, .. }: &Wanted,
    budget: &mut Budget,
) -> Result<PartitionData, ResponseError> {
    let topic = name_of(call.state, topic).ok_or(ResponseError::UnknownTopicId)?;
    if call.waiting_since.is_none() {
        call.request.fetches.push((topic.clone(), fields.partition, fields.fetch_offset));
    }
    if call.state.denials.get(&topic) == Some(&Denial::Read) {
        return Err(ResponseError::TopicAuthorizationFailed);
    } else if let Some(injected) = call.injected(Some(&topic), Some(fields.partition)) {
        return Err(injected.error);
    }
    let broker = call.connection.broker;
    let replica = Replica::find(call.state, broker, (&topic, fields.partition), fields.current_leader_epoch)?;
    let replica = if call.request.version >= WITH_RACKS { replica } else { replica.led()? };
    let read_committed = request.isolation_level == READ_COMMITTED;
    if !(replica.log.start_offset..=replica.visible_end(false)).contains(&fields.fetch_offset) {
        return Err(ResponseError::OffsetOutOfRange);
    }
    let data = PartitionData::default()
        .with_high_watermark(replica.visible_end(false))
        .with_last_stable_offset(replica.visible_end(true));
    if let Some(follower) = follower_in_rack(call.state, broker, &request.rack_id).filter(|_| replica.is_leader) {
        return Ok(data.with_preferred_read_replica(follower.into()));
    }
    let aborted = replica.log.transactions.aborted_after(fields.fetch_offset).map(|(producer, first_offset)| {
        AbortedTransaction::default().with_producer_id(producer.into()).with_first_offset(first_offset)
    });
    Ok(data
        .with_aborted_transactions(read_committed.then(|| aborted.collect()))
        .with_records(Some(read(&replica, fields, read_committed, budget).into())))
}

fn name_of(state: &State, (name, id): &NamedTopic) -> Option<String> {
    if id.is_nil() {
        return Some(name.to_string());
    }
    state.topics.iter().find(|(_, topic)| topic.id == *id).map(|(name, _)| name.clone())
}

/// The running replica that is in `rack`, unless the `leader` is there itself.
fn follower_in_rack(state: &State, leader: i32, rack: &str) -> Option<i32> {
    let is_near = |id: &i32| {
        let broker = &state.brokers[*id as usize - 1];
        broker.running && broker.rack.as_deref() == Some(rack)
    };
    replicas(Some(leader), state.brokers.len() as i32).find(is_near).filter(|&id| id != leader)
}

fn read(replica: &Replica, wanted: &FetchPartition, read_committed: bool, budget: &mut Budget) -> Vec<u8> {
    let (mut records, mut limit) = (Vec::new(), budget.bytes.min(wanted.partition_max_bytes as usize));
    for batch in replica.log.batches(wanted.fetch_offset..replica.visible_end(read_committed)) {
        if records.is_empty() && batch.len() > limit {
            limit = if budget.spent == 0 { batch.len() } else { 0 };
        }
        records.extend(batch);
        if records.len() >= limit {
            break;
        }
    }
    // Like Kafka, it cuts at a count of bytes.
    records.truncate(limit);
    budget.bytes = budget.bytes.saturating_sub(records.len());
    budget.spent += records.len();
    records
}
