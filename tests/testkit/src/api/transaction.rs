//! The requests about a transaction, and the checks that a leader makes on its batches.

use super::{
    Answer, Call, code,
    group::{coordinated, exists},
    offered,
};
use crate::cluster::{
    access::Denial,
    coordinator::{Participant, Producer},
    group::Sender,
};
use anyhow::Result;
use kafka_protocol::{
    ResponseError,
    messages::{
        AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, ApiKey,
        EndTxnRequest, EndTxnResponse, InitProducerIdRequest, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
        add_partitions_to_txn_response::{AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult},
        txn_offset_commit_response::{TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic},
    },
};
use std::time::Duration;

/// The first versions of the second dialect.
const PRODUCE_V2: i16 = 12;
const END_TXN_V2: i16 = 5;
const TXN_OFFSET_COMMIT_V2: i16 = 5;

/// A broker that offers this version of Produce checks writes with the coordinator.
const PRODUCE_WITH_VERIFICATION: i16 = 10;

pub(super) fn init(call: &mut Call, name: &str, request: &InitProducerIdRequest) -> Result<Producer, ResponseError> {
    let expected =
        (request.producer_id.0 >= 0).then_some(Producer { id: request.producer_id.0, epoch: request.producer_epoch });
    let timeout = Duration::from_millis(request.transaction_timeout_ms.max(0) as u64);
    let (first_epoch, now) = (call.state.settings.first_epoch, call.request.at);
    at_coordinator(call, 4, |call| call.state.transactions.init(name, expected, timeout, first_epoch, now))
}

pub(super) fn add_partitions(call: &mut Call) -> Result<Answer> {
    let request: AddPartitionsToTxnRequest = call.decode()?;
    let producer = Producer { id: request.v3_and_below_producer_id.0, epoch: request.v3_and_below_producer_epoch };
    let (name, topics) = (&request.v3_and_below_transactional_id, &request.v3_and_below_topics);
    let partitions = || topics.iter().flat_map(|topic| topic.partitions.iter().map(|&index| (&**topic.name, index)));
    let own_error = |call: &Call, topic: &str, index| match call.state.denials.get(topic) {
        Some(Denial::Write | Denial::Describe) => Some(ResponseError::TopicAuthorizationFailed),
        _ => (!exists(call, topic, index)).then_some(ResponseError::UnknownTopicOrPartition),
    };
    let result = match partitions().any(|(topic, index)| own_error(call, topic, index).is_some()) {
        true => Err(ResponseError::OperationNotAttempted),
        false => at_coordinator(call, 2, |call| {
            let added = partitions().map(|(topic, index)| Participant::Partition(topic.into(), index));
            call.state.transactions.add(name, producer, added, call.request.at)
        }),
    };
    // Like Kafka's, the reply is not in the order of the request.
    let results = topics.iter().rev().map(|topic| {
        let partitions = topic.partitions.iter().rev().map(|&index| {
            AddPartitionsToTxnPartitionResult::default()
                .with_partition_index(index)
                .with_partition_error_code(code(own_error(call, &topic.name, index).map_or(result, Err)))
        });
        AddPartitionsToTxnTopicResult::default()
            .with_name(topic.name.clone())
            .with_results_by_partition(partitions.collect())
    });
    let response = AddPartitionsToTxnResponse::default().with_results_by_topic_v3_and_below(results.collect());
    call.encode(&response).map(Answer::Reply)
}

pub(super) fn add_offsets(call: &mut Call) -> Result<Answer> {
    let request: AddOffsetsToTxnRequest = call.decode()?;
    let producer = Producer { id: request.producer_id.0, epoch: request.producer_epoch };
    let group = Participant::Group(request.group_id.to_string());
    let result = at_coordinator(call, 2, |call| {
        call.state.transactions.add(&request.transactional_id, producer, [group], call.request.at)
    });
    call.encode(&AddOffsetsToTxnResponse::default().with_error_code(code(result))).map(Answer::Reply)
}

pub(super) fn end(call: &mut Call) -> Result<Answer> {
    let request: EndTxnRequest = call.decode()?;
    let producer = Producer { id: request.producer_id.0, epoch: request.producer_epoch };
    let bumps = call.request.version >= END_TXN_V2;
    let result = at_coordinator(call, 2, |call| {
        call.state.transactions.end(&request.transactional_id, producer, request.committed, bumps, call.request.at)
    });
    let mut response = EndTxnResponse::default().with_error_code(code(result));
    if let Some(next) = result.ok().filter(|_| bumps) {
        response = response.with_producer_id(next.id.into()).with_producer_epoch(next.epoch);
    }
    call.encode(&response).map(Answer::Reply)
}

pub(super) fn commit_offsets(call: &mut Call) -> Result<Answer> {
    let request: TxnOffsetCommitRequest = call.decode()?;
    let result = add_pending_offsets(call, &request);
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            let index = partition.partition_index;
            let result =
                if exists(call, &topic.name, index) { result } else { Err(ResponseError::UnknownTopicOrPartition) };
            TxnOffsetCommitResponsePartition::default().with_partition_index(index).with_error_code(code(result))
        });
        TxnOffsetCommitResponseTopic::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
    });
    call.encode(&TxnOffsetCommitResponse::default().with_topics(topics.collect())).map(Answer::Reply)
}

fn add_pending_offsets(call: &mut Call, request: &TxnOffsetCommitRequest) -> Result<(), ResponseError> {
    let (producer, now) = (Producer { id: request.producer_id.0, epoch: request.producer_epoch }, call.request.at);
    coordinated(call, &request.group_id)?;
    let (joins, group) =
        (call.request.version >= TXN_OFFSET_COMMIT_V2, Participant::Group(request.group_id.to_string()));
    admit(call, &request.transactional_id, producer, group, joins)?;

    let group = call.state.groups.entry(request.group_id.to_string()).or_default();
    let (member_id, generation) = (&*request.member_id, request.generation_id_or_member_epoch);
    // Kafka checks nothing without a generation, and takes these offsets during a rebalance too.
    if generation >= 0 || !member_id.is_empty() {
        match group
            .check_commit(Sender { member_id, instance_id: request.group_instance_id.as_deref(), generation }, now)
        {
            Ok(()) | Err(ResponseError::RebalanceInProgress) => {}
            Err(ResponseError::StaleMemberEpoch | ResponseError::FencedMemberEpoch) => {
                return Err(ResponseError::IllegalGeneration);
            }
            Err(error) => return Err(error),
        }
    }
    for topic in &request.topics {
        for partition in &topic.partitions {
            group.offsets.add_pending(producer.id, &topic.name, partition.partition_index, partition.committed_offset);
        }
    }
    Ok(())
}

/// Asks the coordinator about a transaction's first batch in a partition, as a leader does.
pub(super) fn admit_batch(
    call: &mut Call,
    name: &str,
    producer: Producer,
    topic: &str,
    index: i32,
) -> Result<(), ResponseError> {
    if call.state.partition(topic, index).is_in_transaction(producer) {
        return Ok(());
    }
    let joins = call.request.version >= PRODUCE_V2;
    admit(call, name, producer, Participant::Partition(topic.into(), index), joins).map_err(|error| match error {
        ResponseError::ConcurrentTransactions if !joins => ResponseError::NotEnoughReplicas,
        error => error,
    })
}

/// Adds `participant` to the transaction if the write `joins` it. Otherwise a newer broker checks that it was added.
fn admit(
    call: &mut Call,
    name: &str,
    producer: Producer,
    participant: Participant,
    joins: bool,
) -> Result<(), ResponseError> {
    let verifies =
        offered(call.state).any(|(api, it, _)| api == ApiKey::Produce && *it.end() >= PRODUCE_WITH_VERIFICATION);
    let result = match joins {
        true => call.state.transactions.add(name, producer, [participant], call.request.at),
        false => call.state.transactions.verify(name, producer, &participant),
    };
    match result {
        Err(ResponseError::ProducerFenced) if verifies || joins => Err(ResponseError::InvalidProducerEpoch),
        Err(error) if verifies || joins => Err(error),
        _ => Ok(()),
    }
}

/// Does `work` if this broker is the coordinator. A request below `first_with_fenced` gets the older error for that.
fn at_coordinator<T>(
    call: &mut Call,
    first_with_fenced: i16,
    work: impl FnOnce(&mut Call) -> Result<T, ResponseError>,
) -> Result<T, ResponseError> {
    let injected = call.injected(None, None);
    if let Some(injected) = injected.filter(|it| !it.after_append) {
        return Err(injected.error);
    } else if call.connection.broker != call.state.transactions.broker {
        return Err(ResponseError::NotCoordinator);
    }
    let result = work(call);
    call.state.advance_transactions(call.request.at);
    match injected.map_or(result, |injected| Err(injected.error)) {
        Err(ResponseError::ProducerFenced) if call.request.version < first_with_fenced => {
            Err(ResponseError::InvalidProducerEpoch)
        }
        result => result,
    }
}
