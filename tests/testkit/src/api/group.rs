//! The requests that go to a group's coordinator, and the one that finds it.

use super::{Answer, Call, code};
use crate::cluster::{
    group::{Catalog, Group, Progress, Sender},
    state::host_and_port,
};
use anyhow::Result;
use kafka_protocol::{
    ResponseError,
    messages::{
        BrokerId, ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, FindCoordinatorRequest,
        FindCoordinatorResponse, HeartbeatRequest, HeartbeatResponse, JoinGroupRequest, JoinGroupResponse,
        LeaveGroupRequest, LeaveGroupResponse, OffsetCommitRequest, OffsetCommitResponse, OffsetFetchRequest,
        OffsetFetchResponse, SyncGroupRequest, SyncGroupResponse, TopicName,
        offset_commit_response::{OffsetCommitResponsePartition, OffsetCommitResponseTopic},
        offset_fetch_request::OffsetFetchRequestTopic,
        offset_fetch_response::{OffsetFetchResponsePartition, OffsetFetchResponseTopic},
    },
};

pub(super) fn find_coordinator(call: &mut Call) -> Result<Answer> {
    let is_for_group = call.decode::<FindCoordinatorRequest>()?.key_type == 0;
    let broker = if is_for_group { call.state.coordinator } else { call.state.transactions.broker };
    let code = call.injected_code();
    let (host, port) = host_and_port(&call.state.broker(broker).advertised);
    let response = FindCoordinatorResponse::default()
        .with_error_code(code)
        .with_node_id(BrokerId(broker))
        .with_host(host.to_owned().into())
        .with_port(port.into());
    call.encode(&response).map(Answer::Reply)
}

pub(super) fn join(call: &mut Call) -> Result<Answer> {
    let request: JoinGroupRequest = call.decode()?;
    let (now, is_first_look) = (call.request.at, call.waiting_since.is_none());
    let (id, instance_id) = (member_id(call, &request.member_id), request.group_instance_id.as_deref());
    let gives_id_first = call.request.version >= 4 && request.member_id.is_empty() && instance_id.is_none();
    let joined = coordinated(call, &request.group_id).and_then(Group::classic).and_then(|group| {
        if gives_id_first {
            group.expect(&id, &request, now);
            return Err(ResponseError::MemberIdRequired);
        } else if is_first_look {
            group.join(&id, &request, now)?;
        }
        group.joined(&id, instance_id, now)
    });
    let response = match joined {
        Ok(Progress::Waiting(until)) => return Ok(Answer::Later(until)),
        Ok(Progress::Done(response)) => response,
        Err(error) => JoinGroupResponse::default()
            .with_error_code(error.code())
            .with_protocol_name(Some("".into()))
            .with_member_id(if error == ResponseError::MemberIdRequired { id.into() } else { request.member_id }),
    };
    call.encode(&response).map(Answer::Reply)
}

pub(super) fn sync(call: &mut Call) -> Result<Answer> {
    let (request, now) = (call.decode::<SyncGroupRequest>()?, call.request.at);
    let response = match coordinated(call, &request.group_id).and_then(|group| group.classic()?.sync(&request, now)) {
        Ok(Progress::Waiting(until)) => return Ok(Answer::Later(until)),
        Ok(Progress::Done(assignment)) => SyncGroupResponse::default().with_assignment(assignment),
        Err(error) => SyncGroupResponse::default().with_error_code(error.code()),
    };
    call.encode(&response).map(Answer::Reply)
}

pub(super) fn heartbeat(call: &mut Call) -> Result<Answer> {
    let (request, now) = (call.decode::<HeartbeatRequest>()?, call.request.at);
    let instance_id = request.group_instance_id.as_deref();
    let sender = Sender { member_id: &request.member_id, instance_id, generation: request.generation_id };
    let code = code(coordinated(call, &request.group_id).and_then(|group| group.classic()?.heartbeat(sender, now)));
    call.encode(&HeartbeatResponse::default().with_error_code(code)).map(Answer::Reply)
}

pub(super) fn leave(call: &mut Call) -> Result<Answer> {
    let (request, now) = (call.decode::<LeaveGroupRequest>()?, call.request.at);
    let code =
        code(coordinated(call, &request.group_id).and_then(|group| group.classic()?.leave(&request.member_id, now)));
    call.encode(&LeaveGroupResponse::default().with_error_code(code)).map(Answer::Reply)
}

pub(super) fn consumer_heartbeat(call: &mut Call) -> Result<Answer> {
    let (request, now) = (call.decode::<ConsumerGroupHeartbeatRequest>()?, call.request.at);
    let id = member_id(call, &request.member_id);
    let topics = call.state.topics.iter();
    let catalog = Catalog::from_iter(topics.map(|(name, it)| (name.clone(), (it.id, it.partitions.len() as i32))));
    let response = coordinated(call, &request.group_id)
        .and_then(|group| group.consumer()?.heartbeat(&id, &request, catalog, now))
        .unwrap_or_else(|error| ConsumerGroupHeartbeatResponse::default().with_error_code(error.code()));
    call.encode(&response).map(Answer::Reply)
}

pub(super) fn commit(call: &mut Call) -> Result<Answer> {
    let (request, now) = (call.decode::<OffsetCommitRequest>()?, call.request.at);
    let (mut existing, version) = (request.clone(), call.request.version);
    for topic in &mut existing.topics {
        topic.partitions.retain(|partition| exists(call, &topic.name, partition.partition_index));
    }
    let code = code(coordinated(call, &request.group_id).and_then(|group| group.commit(&existing, version, now)));
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            let index = partition.partition_index;
            let code =
                if exists(call, &topic.name, index) { code } else { ResponseError::UnknownTopicOrPartition.code() };
            OffsetCommitResponsePartition::default().with_partition_index(index).with_error_code(code)
        });
        OffsetCommitResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    call.encode(&OffsetCommitResponse::default().with_topics(topics.collect())).map(Answer::Reply)
}

pub(super) fn committed(call: &mut Call) -> Result<Answer> {
    let request: OffsetFetchRequest = call.decode()?;
    let response = match coordinated(call, &request.group_id) {
        Err(error) => OffsetFetchResponse::default().with_error_code(error.code()),
        Ok(group) => {
            let all = group.offsets.partitions().map(|(topic, index)| {
                let topic = OffsetFetchRequestTopic::default().with_name(TopicName(topic.clone().into()));
                topic.with_partition_indexes(vec![*index])
            });
            let topics = request.topics.unwrap_or_else(|| all.collect()).into_iter().map(|topic| {
                let partitions = topic.partition_indexes.iter().map(|&index| {
                    let none =
                        OffsetFetchResponsePartition::default().with_partition_index(index).with_committed_offset(-1);
                    if request.require_stable && group.offsets.is_pending(&topic.name, index) {
                        return none.with_error_code(ResponseError::UnstableOffsetCommit.code());
                    }
                    let Some(committed) = group.offsets.get(&topic.name, index) else { return none };
                    none.with_committed_offset(committed.offset)
                        .with_committed_leader_epoch(committed.leader_epoch)
                        .with_metadata(committed.metadata.clone())
                });
                OffsetFetchResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
            });
            OffsetFetchResponse::default().with_topics(topics.collect())
        }
    };
    call.encode(&response).map(Answer::Reply)
}

/// The id that a request gives, or a new one. That is the same each time that a waiting request is looked at.
fn member_id(call: &Call, given: &str) -> String {
    if given.is_empty() { format!("member-{}-{}", call.connection.id, call.correlation_id) } else { given.into() }
}

/// The group as of now, if this broker is the coordinator.
pub(super) fn coordinated<'a>(call: &'a mut Call, id: &str) -> Result<&'a mut Group, ResponseError> {
    if let Some(injected) = call.injected(None, None) {
        return Err(injected.error);
    } else if call.connection.broker != call.state.coordinator {
        return Err(ResponseError::NotCoordinator);
    }
    let group = call.state.groups.entry(id.into()).or_default();
    group.advance(call.request.at);
    Ok(group)
}

pub(super) fn exists(call: &Call, topic: &str, partition: i32) -> bool {
    call.state.topics.get(topic).is_some_and(|topic| topic.partitions.get(partition as usize).is_some())
}
