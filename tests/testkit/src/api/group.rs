//! The requests that go to a group's coordinator, and the one that finds it.

use super::{Answer, Call};
use crate::cluster::{
    group::{Group, Progress},
    state::host_and_port,
};
use anyhow::Result;
use kafka_protocol::{
    ResponseError,
    messages::{
        BrokerId, FindCoordinatorRequest, FindCoordinatorResponse, HeartbeatRequest, HeartbeatResponse,
        JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, LeaveGroupResponse, OffsetCommitRequest,
        OffsetCommitResponse, OffsetFetchRequest, OffsetFetchResponse, SyncGroupRequest, SyncGroupResponse,
        offset_commit_response::{OffsetCommitResponsePartition, OffsetCommitResponseTopic},
        offset_fetch_response::{OffsetFetchResponsePartition, OffsetFetchResponseTopic},
    },
};

pub(super) fn find_coordinator(call: &mut Call) -> Result<Answer> {
    call.decode::<FindCoordinatorRequest>()?;
    let (code, broker) = (call.injected_code(), call.state.coordinator);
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
    // The same each time that a waiting request is looked at.
    let id = match &*request.member_id {
        "" => format!("member-{}-{}", call.connection.id, call.correlation_id),
        known => known.to_owned(),
    };
    let gives_id_first = call.request.version >= 4 && request.member_id.is_empty();
    let joined = coordinated(call, &request.group_id).and_then(|group| {
        if gives_id_first {
            group.expect(&id, &request, now);
            return Err(ResponseError::MemberIdRequired);
        } else if is_first_look {
            group.join(&id, &request, now)?;
        }
        group.joined(&id, now)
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
    let response = match coordinated(call, &request.group_id).and_then(|group| group.sync(&request, now)) {
        Ok(Progress::Waiting(until)) => return Ok(Answer::Later(until)),
        Ok(Progress::Done(assignment)) => SyncGroupResponse::default().with_assignment(assignment),
        Err(error) => SyncGroupResponse::default().with_error_code(error.code()),
    };
    call.encode(&response).map(Answer::Reply)
}

pub(super) fn heartbeat(call: &mut Call) -> Result<Answer> {
    let (request, now) = (call.decode::<HeartbeatRequest>()?, call.request.at);
    let group = coordinated(call, &request.group_id);
    let code = code(group.and_then(|group| group.heartbeat(&request.member_id, request.generation_id, now)));
    call.encode(&HeartbeatResponse::default().with_error_code(code)).map(Answer::Reply)
}

pub(super) fn leave(call: &mut Call) -> Result<Answer> {
    let (request, now) = (call.decode::<LeaveGroupRequest>()?, call.request.at);
    let code = code(coordinated(call, &request.group_id).and_then(|group| group.leave(&request.member_id, now)));
    call.encode(&LeaveGroupResponse::default().with_error_code(code)).map(Answer::Reply)
}

pub(super) fn commit(call: &mut Call) -> Result<Answer> {
    let (request, now) = (call.decode::<OffsetCommitRequest>()?, call.request.at);
    let mut existing = request.clone();
    for topic in &mut existing.topics {
        topic.partitions.retain(|partition| exists(call, &topic.name, partition.partition_index));
    }
    let code = code(coordinated(call, &request.group_id).and_then(|group| group.commit(&existing, now)));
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
            let topics = request.topics.into_iter().flatten().map(|topic| {
                let partitions = topic.partition_indexes.iter().map(|&index| {
                    OffsetFetchResponsePartition::default()
                        .with_partition_index(index)
                        .with_committed_offset(group.committed(&topic.name, index).unwrap_or(-1))
                        .with_metadata(group.committed_metadata(&topic.name, index))
                });
                OffsetFetchResponseTopic::default().with_partitions(partitions.collect()).with_name(topic.name)
            });
            OffsetFetchResponse::default().with_topics(topics.collect())
        }
    };
    call.encode(&response).map(Answer::Reply)
}

/// The group as of now, if this broker is the coordinator.
fn coordinated<'a>(call: &'a mut Call, id: &str) -> Result<&'a mut Group, ResponseError> {
    if let Some(injected) = call.injected(None, None) {
        return Err(injected.error);
    } else if call.connection.broker != call.state.coordinator {
        return Err(ResponseError::NotCoordinator);
    }
    let group = call.state.groups.entry(id.into()).or_default();
    group.advance(call.request.at);
    Ok(group)
}

fn exists(call: &Call, topic: &str, partition: i32) -> bool {
    call.state.topics.get(topic).is_some_and(|topic| topic.partitions.get(partition as usize).is_some())
}

fn code(result: Result<(), ResponseError>) -> i16 {
    result.err().map_or(0, |error| error.code())
}
