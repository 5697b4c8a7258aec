//! The requests that create, grow and delete topics, and those that list and describe groups.

use super::{Answer, Call, code, group::coordinated};
use crate::cluster::delete_topic;
use anyhow::Result;
use kafka_protocol::{
    ResponseError,
    messages::{
        ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, CreatePartitionsRequest, CreatePartitionsResponse,
        CreateTopicsRequest, CreateTopicsResponse, DeleteTopicsRequest, DeleteTopicsResponse, DescribeGroupsRequest,
        DescribeGroupsResponse, GroupId, ListGroupsRequest, ListGroupsResponse, TopicName,
        consumer_group_describe_response::{self, Assignment, Member, TopicPartitions},
        create_partitions_response::CreatePartitionsTopicResult,
        create_topics_response::CreatableTopicResult,
        delete_topics_request::DeleteTopicState,
        delete_topics_response::DeletableTopicResult,
        describe_groups_response::{self, DescribedGroupMember},
        list_groups_response::ListedGroup,
    },
};

/// The broker that Metadata replies name as the controller.
const CONTROLLER: i32 = 1;

/// A topic's replicas and settings are not kept.
pub(super) fn create_topics(call: &mut Call) -> Result<Answer> {
    let request: CreateTopicsRequest = call.decode()?;
    let results = request.topics.into_iter().map(|topic| {
        let code = at_controller(call, &topic.name, request.validate_only, |call| {
            if call.state.topics.contains_key(topic.name.as_str()) {
                return Err(ResponseError::TopicAlreadyExists);
            } else if !request.validate_only {
                call.state.create_topic(&topic.name, topic.num_partitions.max(1));
            }
            Ok(())
        });
        CreatableTopicResult::default().with_name(topic.name).with_error_code(code)
    });
    let response = CreateTopicsResponse::default().with_topics(results.collect());
    call.encode(&response).map(Answer::Reply)
}

pub(super) fn create_partitions(call: &mut Call) -> Result<Answer> {
    let request: CreatePartitionsRequest = call.decode()?;
    let results = request.topics.into_iter().map(|topic| {
        let code = at_controller(call, &topic.name, request.validate_only, |call| {
            let known = call.state.topics.get(topic.name.as_str()).ok_or(ResponseError::UnknownTopicOrPartition)?;
            let added = topic.count - known.partitions.len() as i32;
            if added <= 0 {
                return Err(ResponseError::InvalidPartitions);
            } else if !request.validate_only {
                call.state.add_partitions(&topic.name, added);
            }
            Ok(())
        });
        CreatePartitionsTopicResult::default().with_name(topic.name).with_error_code(code)
    });
    let response = CreatePartitionsResponse::default().with_results(results.collect());
    call.encode(&response).map(Answer::Reply)
}

pub(super) fn delete_topics(call: &mut Call) -> Result<Answer> {
    let request: DeleteTopicsRequest = call.decode()?;
    let named = request.topic_names.into_iter().map(|name| DeleteTopicState::default().with_name(Some(name)));
    let results = named.chain(request.topics).map(|DeleteTopicState { name, topic_id, .. }| {
        let unknown =
            if name.is_some() { ResponseError::UnknownTopicOrPartition } else { ResponseError::UnknownTopicId };
        let by_id = call.state.topics.iter().find(|(_, topic)| topic.id == topic_id);
        let name = name.or(by_id.map(|(name, _)| TopicName(name.clone().into()))).unwrap_or_default();
        let code = at_controller(call, &name, false, |call| {
            call.state.topics.contains_key(name.as_str()).then(|| delete_topic(call.state, &name)).ok_or(unknown)
        });
        DeletableTopicResult::default().with_name(Some(name)).with_error_code(code)
    });
    let response = DeleteTopicsResponse::default().with_responses(results.collect());
    call.encode(&response).map(Answer::Reply)
}

/// Makes a change, and gives its code. An injected error passes over a request that only validates.
fn at_controller(
    call: &mut Call,
    topic: &str,
    validate_only: bool,
    change: impl FnOnce(&mut Call) -> Result<(), ResponseError>,
) -> i16 {
    let injected = if validate_only { None } else { call.injected(Some(topic), None) };
    let result = match injected {
        _ if call.connection.broker != CONTROLLER => Err(ResponseError::NotController),
        Some(injected) if injected.after_append => change(call).and(Err(injected.error)),
        Some(injected) => Err(injected.error),
        None => change(call),
    };
    code(result)
}

pub(super) fn list_groups(call: &mut Call) -> Result<Answer> {
    call.decode::<ListGroupsRequest>()?;
    let response = ListGroupsResponse::default().with_error_code(call.injected_code());
    let is_coordinator = call.connection.broker == call.state.coordinator;
    let groups = call.state.groups.iter().filter(|(_, group)| is_coordinator && group.exists()).map(|(name, _)| {
        ListedGroup::default().with_group_id(GroupId(name.clone().into())).with_protocol_type("consumer".into())
    });
    call.encode(&response.with_groups(groups.collect())).map(Answer::Reply)
}

pub(super) fn describe_groups(call: &mut Call) -> Result<Answer> {
    let request: DescribeGroupsRequest = call.decode()?;
    let groups = request.groups.into_iter().map(|id| {
        let described = describe_groups_response::DescribedGroup::default().with_group_id(id.clone());
        match coordinated(call, &id).map(|group| group.exists().then(|| group.classic().ok()).flatten()) {
            Err(error) => described.with_error_code(error.code()),
            Ok(None) => described.with_group_state("Dead".into()),
            Ok(Some(group)) => {
                let members = Vec::from_iter(group.assignments().map(|(id, assignment)| {
                    let member = DescribedGroupMember::default().with_member_id(id.clone().into());
                    member.with_member_assignment(assignment.clone())
                }));
                let state = if members.is_empty() { "Empty" } else { "Stable" };
                described.with_group_state(state.into()).with_protocol_type("consumer".into()).with_members(members)
            }
        }
    });
    let response = DescribeGroupsResponse::default().with_groups(groups.collect());
    call.encode(&response).map(Answer::Reply)
}

/// Only a group that has members counts as one of the consumer protocol.
pub(super) fn describe_consumer_groups(call: &mut Call) -> Result<Answer> {
    let request: ConsumerGroupDescribeRequest = call.decode()?;
    let groups = request.group_ids.into_iter().map(|id| {
        let members = coordinated(call, &id).and_then(|group| {
            let members = Vec::from_iter(group.consumer()?.assignments().map(|(id, partitions)| {
                let topics = partitions.into_iter().map(|(topic, index)| {
                    TopicPartitions::default()
                        .with_topic_name(TopicName(topic.clone().into()))
                        .with_partitions(vec![index])
                });
                let assignment = Assignment::default().with_topic_partitions(topics.collect());
                Member::default().with_member_id(id.clone().into()).with_assignment(assignment)
            }));
            if members.is_empty() { Err(ResponseError::GroupIdNotFound) } else { Ok(members) }
        });
        let described = consumer_group_describe_response::DescribedGroup::default().with_group_id(id);
        match members {
            Ok(members) => described.with_group_state("Stable".into()).with_members(members),
            Err(error) => described.with_error_code(error.code()),
        }
    });
    let response = ConsumerGroupDescribeResponse::default().with_groups(groups.collect());
    call.encode(&response).map(Answer::Reply)
}
