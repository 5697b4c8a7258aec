//! The requests of `Admin`.

use core::fmt::Debug;

use kafka_protocol::messages::*;

use super::*;
use crate::ErrorCode;
use crate::kafka::wire::admin::{self, DescribedGroup, DescribedMember, Status};
use crate::kafka::wire::admin::{consumer_group_describe, create_partitions, create_topics, delete_topics};
use crate::kafka::wire::admin::{describe_groups, list_groups};
use crate::kafka::wire::consumer::group::{self, embedded::NamedPartitions};

/// Checks that `reply` reads as `expected`, that no start of it reads as anything else, and that no damage panics.
fn check_whole_reply<R: Encodable + HeaderVersion, T: Debug + PartialEq>(
    rng: &mut Rng,
    api: Api,
    reply: &R,
    expected: T,
    read: fn(&mut Decoder<'_>) -> Option<T>,
) {
    let (mut collected, mut body) = (Vec::new(), Vec::new());
    check_reply(rng, api, reply, &[format!("{:?}", Some(&expected))], |reply| {
        body = group::collect(reply, &mut collected)?;
        Some(format!("{:?}", read(&mut admin::decoder(&body, api))))
    });
    for _ in 0..10 {
        let cut = read(&mut admin::decoder(&body[..rng.usize(..body.len())], api));
        assert!(cut.as_ref().is_none_or(|found| *found == expected), "{cut:?}");
        let mut damaged = body.clone();
        damaged[rng.usize(..body.len())] = rng.choice([0, 0x7f, 0x80, 0xff]).unwrap();
        read(&mut admin::decoder(&damaged, api));
    }
}

fn status(rng: &mut Rng) -> (Status, Option<StrBytes>) {
    let message = long_text(rng);
    (Status { code: ErrorCode(rng.i16(..)), message: message.as_deref().unwrap_or_default().into() }, message)
}

#[test]
fn create_topics_agrees() {
    for_seeds(|rng| {
        let (api, settings) = (rng.choice([create_topics::V2, create_topics::V4]).unwrap(), list(rng, 3, name));
        let settings = Vec::from_iter(settings.into_iter().map(|it| (it, name(rng))));
        let (partitions, replicas) = (rng.bool().then(|| rng.i32(1..)), rng.bool().then(|| rng.i16(1..)));
        let (name, validate_only) = (&name(rng), rng.bool());
        let request = create_topics::Request { name, partitions, replicas, settings: &settings, validate_only };
        let found: CreateTopicsRequest = decode_request(api, |out| request.write(out));
        let [topic] = &found.topics[..] else { panic!("{found:?}") };
        assert_eq!((topic.name.as_str(), found.validate_only, topic.assignments.len()), (&**name, validate_only, 0));
        assert_eq!(
            (topic.num_partitions, topic.replication_factor),
            (partitions.unwrap_or(-1), replicas.unwrap_or(-1))
        );
        let found =
            topic.configs.iter().map(|it| (String::from(&*it.name), String::from(it.value.as_deref().unwrap())));
        assert_eq!(Vec::from_iter(found), settings);

        let (status, message) = status(rng);
        let result = create_topics_response::CreatableTopicResult::default().with_name(topic.name.clone());
        let result = result.with_error_code(status.code.0).with_error_message(message);
        let reply = CreateTopicsResponse::default().with_topics(vec![result]);
        check_whole_reply(rng, api, &reply, status, create_topics::read);
    });
}

#[test]
fn a_reply_about_no_topic_or_two_is_malformed() {
    let read = |count: u8| {
        let body = [&[0, 0, 0, 0, 0, 0, 0, count][..], &b"\0\x01t\0\0\xff\xff".repeat(2)].concat();
        create_topics::read(&mut admin::decoder(&body, create_topics::V2))
    };
    assert_eq!([0, 1, 2].map(read), [None, Some(Status::default()), None]);
}

#[test]
fn create_partitions_agrees() {
    for_seeds(|rng| {
        let (api, name, total, validate_only) = (create_partitions::API, name(rng), rng.i32(..), rng.bool());
        let found: CreatePartitionsRequest =
            decode_request(api, |out| create_partitions::write(out, &name, total, validate_only));
        let [topic] = &found.topics[..] else { panic!("{found:?}") };
        assert_eq!((topic.name.as_str(), topic.count, &topic.assignments), (&*name, total, &None));
        assert_eq!(found.validate_only, validate_only);

        let (status, message) = status(rng);
        let result = create_partitions_response::CreatePartitionsTopicResult::default().with_name(topic.name.clone());
        let result = result.with_error_code(status.code.0).with_error_message(message);
        let reply = CreatePartitionsResponse::default().with_results(vec![result]);
        check_whole_reply(rng, api, &reply, status, create_partitions::read);
    });
}

#[test]
fn delete_topics_agrees() {
    for_seeds(|rng| {
        let (name, (ours, theirs)) = (name(rng), uuid(rng));
        let topic = delete_topics_request::DeleteTopicState::default().with_name(None).with_topic_id(theirs);
        let found: DeleteTopicsRequest =
            decode_request(delete_topics::BY_ID, |out| delete_topics::write_by_id(out, ours));
        assert_eq!(found.topics, [topic]);
        let found: DeleteTopicsRequest =
            decode_request(delete_topics::BY_NAME, |out| delete_topics::write_by_name(out, &name));
        assert_eq!(found.topic_names, [TopicName(name.into())]);

        let (status, message) = status(rng);
        let reply = |result| DeleteTopicsResponse::default().with_responses(vec![result]);
        let result = delete_topics_response::DeletableTopicResult::default().with_error_code(status.code.0);
        let result = result.with_name(Some(found.topic_names[0].clone()));
        let bare = Status { code: status.code, ..Status::default() };
        check_whole_reply(rng, delete_topics::BY_NAME, &reply(result.clone()), bare, delete_topics::read);
        let result = if rng.bool() { result.with_name(None) } else { result };
        let result = result.with_topic_id(theirs).with_error_message(message);
        check_whole_reply(rng, delete_topics::BY_ID, &reply(result), status, delete_topics::read);
    });
}

#[test]
fn list_groups_agrees_and_keeps_only_consumers() {
    for_seeds(|rng| {
        decode_request::<ListGroupsRequest>(list_groups::API, |_| {});
        let groups = list(rng, 5, |rng| (name(rng), rng.choice(["consumer", "", "connect", "share"]).unwrap()));
        let listed = groups.iter().map(|(name, kind)| {
            let group = list_groups_response::ListedGroup::default().with_group_id(GroupId(name.clone().into()));
            group.with_protocol_type((*kind).into())
        });
        let reply = ListGroupsResponse::default().with_error_code(rng.i16(..)).with_groups(listed.collect());
        let names = groups.into_iter().filter(|(_, kind)| ["consumer", ""].contains(kind)).map(|(name, _)| name);
        let expected = (ErrorCode(reply.error_code), names.collect());
        check_whole_reply(rng, list_groups::API, &reply, expected, list_groups::read);
    });
}

fn partitions(rng: &mut Rng) -> NamedPartitions {
    list(rng, 3, |rng| (name(rng), list(rng, 5, |rng| rng.i32(..))))
}

fn group(rng: &mut Rng, has_instances: bool) -> DescribedGroup {
    let members = list(rng, 3, |rng| DescribedMember {
        id: name(rng),
        instance_id: if has_instances && rng.bool() { name(rng) } else { String::new() },
        client_id: name(rng),
        host: name(rng),
        partitions: partitions(rng),
    });
    DescribedGroup { code: ErrorCode(rng.i16(..)), state: name(rng), members }
}

fn instance_id(member: &DescribedMember) -> Option<StrBytes> {
    (!member.instance_id.is_empty()).then(|| member.instance_id.clone().into())
}

#[test]
fn describe_groups_agrees_and_reads_only_the_assignments_of_consumers() {
    for_seeds(|rng| {
        let (api, name) = (rng.choice([describe_groups::V2, describe_groups::V4]).unwrap(), name(rng));
        let found: DescribeGroupsRequest = decode_request(api, |out| describe_groups::write(out, api, &name));
        assert_eq!(found.groups, [GroupId(name.into())]);

        let (mut expected, kind) = (group(rng, api == describe_groups::V4), ["consumer", "connect"][rng.usize(..2)]);
        let members = expected.members.iter_mut().map(|member| {
            let topics = member.partitions.iter().cloned().map(|(name, partitions)| {
                let topic = consumer_protocol_assignment::TopicPartition::default();
                topic.with_topic(TopicName(name.into())).with_partitions(partitions)
            });
            let (mut assignment, is_damaged) = (vec![0, 3], rng.u8(..4) == 0);
            let message = ConsumerProtocolAssignment::default().with_assigned_partitions(topics.collect());
            message.encode(&mut assignment, 3).unwrap();
            assignment.truncate(if is_damaged { 3 } else { usize::MAX });
            member.partitions.retain(|_| kind == "consumer" && !is_damaged);
            describe_groups_response::DescribedGroupMember::default()
                .with_member_id(member.id.clone().into())
                .with_group_instance_id(instance_id(member))
                .with_client_id(member.client_id.clone().into())
                .with_client_host(member.host.clone().into())
                .with_member_metadata(random_bytes(rng))
                .with_member_assignment(assignment.into())
        });
        let described = describe_groups_response::DescribedGroup::default()
            .with_members(members.collect())
            .with_error_code(expected.code.0)
            .with_group_id(found.groups[0].clone())
            .with_group_state(expected.state.clone().into())
            .with_protocol_type(kind.into())
            .with_protocol_data("range".into());
        let reply = DescribeGroupsResponse::default().with_groups(vec![described]);
        check_whole_reply(rng, api, &reply, expected, describe_groups::read);
    });
}

#[test]
fn consumer_group_describe_agrees() {
    use consumer_group_describe_response::{Assignment, Member, TopicPartitions};
    let assignment = |rng: &mut Rng, topics: NamedPartitions| {
        let topics = topics.into_iter().map(|(name, partitions)| {
            let topic = TopicPartitions::default().with_topic_id(uuid(rng).1).with_topic_name(TopicName(name.into()));
            topic.with_partitions(partitions).with_unknown_tagged_fields(unknown_tags(rng))
        });
        Assignment::default().with_topic_partitions(topics.collect()).with_unknown_tagged_fields(unknown_tags(rng))
    };
    for_seeds(|rng| {
        let (api, group_id, expected) = (consumer_group_describe::API, name(rng), group(rng, true));
        let found: ConsumerGroupDescribeRequest =
            decode_request(api, |out| consumer_group_describe::write(out, &group_id));
        assert_eq!(found.group_ids, [GroupId(group_id.into())]);

        let members = expected.members.iter().map(|member| {
            let target = partitions(rng);
            Member::default()
                .with_member_id(member.id.clone().into())
                .with_instance_id(instance_id(member))
                .with_rack_id(long_text(rng))
                .with_member_epoch(rng.i32(..))
                .with_client_id(member.client_id.clone().into())
                .with_client_host(member.host.clone().into())
                .with_subscribed_topic_names(list(rng, 3, |rng| TopicName(name(rng).into())))
                .with_subscribed_topic_regex(long_text(rng))
                .with_assignment(assignment(rng, member.partitions.clone()))
                .with_target_assignment(assignment(rng, target))
                .with_unknown_tagged_fields(unknown_tags(rng))
        });
        let described = consumer_group_describe_response::DescribedGroup::default()
            .with_members(members.collect())
            .with_error_code(expected.code.0)
            .with_error_message(long_text(rng))
            .with_group_id(found.group_ids[0].clone())
            .with_group_state(expected.state.clone().into())
            .with_assignor_name("uniform".into());
        let reply = ConsumerGroupDescribeResponse::default().with_groups(vec![described]);
        check_whole_reply(rng, api, &reply, expected, consumer_group_describe::read);
    });
}
