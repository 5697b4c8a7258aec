//! The requests of the group protocols.

use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::*;

use super::*;
use crate::common::time::Span;
use crate::kafka::wire::consumer::group::consumer_group_heartbeat::{self, Details, PartitionsById};
use crate::kafka::wire::consumer::group::embedded::{Assignment, MemberSubscription, NamedPartitions};
use crate::kafka::wire::consumer::group::{self, heartbeat, join_group, leave_group, sync_group};
use crate::kafka::wire::consumer::member::MemberIdentity;
use crate::kafka::wire::{Encoding, TopicUuid};

/// Checks a reply that is collected whole. `describe` reads what follows the status `code`.
fn check_whole_reply<R: Encodable + HeaderVersion>(
    rng: &mut Rng,
    api: Api,
    reply: &R,
    (code, expected): (i16, String),
    describe: impl Fn(&mut Decoder<'_>) -> String,
) {
    let mut collected = Vec::new();
    check_reply(rng, api, reply, &[expected], |reply| {
        let body = group::collect(reply, &mut collected)?;
        let decoder = &mut group::decoder(&body, api.encoding);
        assert_eq!(group::read_status(decoder).unwrap().0, code);
        Some(describe(decoder))
    });
}

fn for_members(mut check: impl FnMut(&mut Rng, MemberIdentity<'_>)) {
    for_seeds(|rng| {
        let (group_id, member_id, instance_id) = (&name(rng), &name(rng).repeat(3), rng.bool().then(|| name(rng)));
        let generation = rng.i32(..);
        check(rng, MemberIdentity { group_id, generation, member_id, instance_id: instance_id.as_deref() });
    });
}

fn assert_is_from(member: MemberIdentity<'_>, group_id: &str, member_id: &str, instance_id: Option<&str>) {
    assert_eq!((group_id, member_id, instance_id), (member.group_id, member.member_id, member.instance_id));
}

fn encode_embedded(message: &impl Encodable, version: i16) -> Bytes {
    let mut bytes = version.to_be_bytes().to_vec();
    message.encode(&mut bytes, version).unwrap();
    bytes.into()
}

fn decode_embedded<T: Decodable>(bytes: &Bytes, version: i16) -> T {
    let mut fields = bytes.slice(2..);
    let message = T::decode(&mut fields, version).unwrap();
    assert_eq!((&bytes[..2], fields.len()), (version.to_be_bytes().as_slice(), 0));
    message
}

fn partitions(rng: &mut Rng) -> NamedPartitions {
    list(rng, 3, |rng| (name(rng), list(rng, 5, |rng| rng.i32(..))))
}

fn subscription(rng: &mut Rng) -> MemberSubscription {
    let generation = if rng.bool() { rng.i32(0..) } else { -1 };
    MemberSubscription { topics: list(rng, 3, name), owned: partitions(rng), generation }
}

/// A subscription as Java's cooperative assignor gives it.
fn as_in_java(ours: MemberSubscription) -> ConsumerProtocolSubscription {
    let owned = ours.owned.into_iter().map(|(name, partitions)| {
        consumer_protocol_subscription::TopicPartition::default()
            .with_topic(TopicName(name.into()))
            .with_partitions(partitions)
    });
    ConsumerProtocolSubscription::default()
        .with_topics(ours.topics.into_iter().map(StrBytes::from).collect())
        .with_user_data((ours.generation >= 0).then(|| ours.generation.to_be_bytes().to_vec().into()))
        .with_owned_partitions(owned.collect())
        .with_generation_id(ours.generation)
}

#[test]
fn join_group_requests_agree() {
    for_members(|rng, member| {
        let api = rng.choice([join_group::V2, join_group::V4, join_group::V5]).unwrap();
        let (session, rebalance, subscription) = (rng.i32(0..), rng.u32(..), &subscription(rng));
        let assignors = &["range", "cooperative-sticky"][rng.usize(..2)..];
        let found: JoinGroupRequest = decode_request(api, |out| {
            let (session_timeout, rebalance_timeout) = (Span(session as u32), Span(rebalance));
            join_group::Request { api, member, session_timeout, rebalance_timeout, assignors, subscription }.write(out);
        });
        let member = MemberIdentity { instance_id: member.instance_id.filter(|_| api == join_group::V5), ..member };
        assert_is_from(member, &found.group_id, &found.member_id, found.group_instance_id.as_deref());
        assert_eq!((found.session_timeout_ms, found.protocol_type.as_str()), (session, "consumer"));
        assert_eq!(found.rebalance_timeout_ms, rebalance.try_into().unwrap_or(i32::MAX));
        assert_eq!(Vec::from_iter(found.protocols.iter().map(|it| it.name.as_str())), assignors);
        let version = if subscription.owned.is_empty() && subscription.generation < 0 { 0 } else { 2 };
        for protocol in found.protocols {
            assert_eq!(as_in_java(subscription.clone()), decode_embedded(&protocol.metadata, version));
        }
    });
}

#[test]
fn join_group_replies_agree_with_every_version_of_a_subscription() {
    for_members(|rng, own| {
        let (api, code) = (rng.choice([join_group::V2, join_group::V4, join_group::V5]).unwrap(), rng.i16(..));
        let mut expected = Vec::new();
        let members = list(rng, 3, |rng| {
            let (id, version, mut subscription) = (name(rng), rng.i16(0..=3), subscription(rng));
            let instance_id = (api == join_group::V5 && rng.bool()).then(|| name(rng));
            subscription.owned.truncate(if version == 0 { 0 } else { usize::MAX });
            let member = JoinGroupResponseMember::default()
                .with_member_id(id.clone().into())
                .with_group_instance_id(instance_id.clone().map(StrBytes::from))
                .with_metadata(encode_embedded(&as_in_java(subscription.clone()), version));
            expected.push(join_group::Member { id, instance_id, subscription });
            member
        });
        let reply = JoinGroupResponse::default()
            .with_members(members)
            .with_error_code(code)
            .with_generation_id(own.generation)
            .with_protocol_name(Some("range".into()))
            .with_leader(name(rng).into())
            .with_member_id(String::from(own.member_id).into());
        let expected = format!("{} range {} {expected:?}", own.generation, own.member_id);
        check_whole_reply(rng, api, &reply, (code, expected), |reply| {
            let joined = join_group::read(reply, api).unwrap();
            format!("{} {} {} {:?}", joined.generation, joined.assignor, joined.member_id, joined.members)
        });
    });
}

#[test]
fn a_join_that_gives_no_member_id_is_malformed() {
    let member = |id: &[u8]| {
        let reply = [b"\0\0\0\x01\0\x05range\0\x01l", id, b"\0\0\0\0"].concat();
        join_group::read(&mut group::decoder(&reply, Encoding::Classic), join_group::V2).map(|joined| joined.member_id)
    };
    assert_eq!([b"\0\x01m".as_slice(), b"\0\0", b"\xff\xff"].map(member), [Some("m".into()), None, None]);
}

#[test]
fn an_assignment_with_a_false_count_is_malformed() {
    let assignment = with_len(&[b"\0\0\0\0\0\x01\0\x01t".as_slice(), &i32::MAX.to_be_bytes(), &[0; 6]].concat());
    assert_eq!(sync_group::read(&mut group::decoder(&assignment, Encoding::Classic)), None);
}

fn assignment(rng: &mut Rng) -> (Assignment, ConsumerProtocolAssignment) {
    let ours = Assignment { partitions: partitions(rng), must_rejoin: rng.bool() };
    let topics = ours.partitions.iter().cloned().map(|(name, partitions)| {
        consumer_protocol_assignment::TopicPartition::default()
            .with_topic(TopicName(name.into()))
            .with_partitions(partitions)
    });
    let theirs = ConsumerProtocolAssignment::default().with_assigned_partitions(topics.collect());
    let theirs = theirs.with_user_data(ours.must_rejoin.then(|| "rejoin".into()));
    (ours, theirs)
}

#[test]
fn sync_group_agrees() {
    for_members(|rng, member| {
        let (api, assignments) = (sync_group::api(member), list(rng, 3, |rng| (name(rng), assignment(rng))));
        let ours = Vec::from_iter(assignments.iter().map(|(id, (ours, _))| (id.clone(), ours.clone())));
        let found: SyncGroupRequest = decode_request(api, |out| sync_group::write(out, member, &ours));
        assert_is_from(member, &found.group_id, &found.member_id, found.group_instance_id.as_deref());
        assert_eq!(found.generation_id, member.generation);
        let found =
            found.assignments.iter().map(|it| (String::from(&*it.member_id), decode_embedded(&it.assignment, 0)));
        assert_eq!(
            Vec::from_iter(assignments.into_iter().map(|(id, (_, theirs))| (id, theirs))),
            Vec::from_iter(found)
        );

        let (code, (ours, theirs)) = (rng.i16(..), assignment(rng));
        let reply = SyncGroupResponse::default()
            .with_error_code(code)
            .with_assignment(encode_embedded(&theirs, rng.i16(0..=3)));
        check_whole_reply(rng, api, &reply, (code, format!("{ours:?}")), |reply| {
            format!("{:?}", sync_group::read(reply).unwrap())
        });
    });
}

#[test]
fn heartbeat_and_leave_group_agree() {
    for_members(|rng, member| {
        let (api, code) = (heartbeat::api(member), rng.i16(..));
        let found: HeartbeatRequest = decode_request(api, |out| heartbeat::write(out, member));
        assert_is_from(member, &found.group_id, &found.member_id, found.group_instance_id.as_deref());
        assert_eq!(found.generation_id, member.generation);
        let reply = HeartbeatResponse::default().with_throttle_time_ms(rng.i32(..)).with_error_code(code);
        check_whole_reply(rng, api, &reply, (code, String::new()), |_| String::new());

        let found: LeaveGroupRequest = decode_request(leave_group::API, |out| leave_group::write(out, member));
        assert_is_from(member, &found.group_id, &found.member_id, member.instance_id);
        let reply = LeaveGroupResponse::default().with_throttle_time_ms(rng.i32(..)).with_error_code(code);
        check_whole_reply(rng, leave_group::API, &reply, (code, String::new()), |_| String::new());
    });
}

fn partitions_by_id(rng: &mut Rng) -> PartitionsById {
    list(rng, 3, |rng| (TopicUuid(rng.u128(..).to_be_bytes()), list(rng, 200, |rng| rng.i32(..))))
}

fn as_bytes(topics: &PartitionsById) -> Vec<([u8; 16], Vec<i32>)> {
    topics.iter().map(|(id, partitions)| (id.0, partitions.clone())).collect()
}

#[test]
fn consumer_group_heartbeat_requests_agree() {
    for_members(|rng, member| {
        let (topics, assignor) = (list(rng, 3, name), rng.bool().then(|| name(rng)));
        let details = rng.bool().then(|| Details {
            rebalance_timeout: Span(rng.u32(..1 << 31)),
            topics: topics.iter().map(String::as_str).collect(),
            assignor: assignor.as_deref(),
            owned: partitions_by_id(rng),
        });
        let details = details.as_ref();
        let found: ConsumerGroupHeartbeatRequest =
            decode_request(consumer_group_heartbeat::API, |out| consumer_group_heartbeat::write(out, member, details));
        assert_is_from(member, &found.group_id, &found.member_id, found.instance_id.as_deref());
        assert_eq!((found.member_epoch, found.rack_id), (member.generation, None));
        assert_eq!(found.rebalance_timeout_ms, details.map_or(-1, |it| it.rebalance_timeout.0 as i32));
        assert_eq!(found.server_assignor.as_deref(), details.and_then(|it| it.assignor));
        let names = found.subscribed_topic_names.as_ref().map(|names| names.iter().map(|it| it.as_str()).collect());
        assert_eq!(names, details.map(|it| it.topics.clone()));
        let owned = found
            .topic_partitions
            .map(|it| it.into_iter().map(|it| (*it.topic_id.as_bytes(), it.partitions)).collect());
        assert_eq!(owned, details.map(|it| as_bytes(&it.owned)));
    });
}

#[test]
fn consumer_group_heartbeat_replies_agree() {
    use consumer_group_heartbeat_response::{Assignment, TopicPartitions};
    for_members(|rng, member| {
        let (code, interval, assignment) = (rng.i16(..), rng.i32(0..), rng.bool().then(|| partitions_by_id(rng)));
        let member_id = rng.bool().then_some(member.member_id);
        let assignment = assignment.as_ref().map(as_bytes);
        let expected = format!("{} {} {interval} {assignment:?}", member_id.unwrap_or(""), member.generation);
        let assignment = assignment.map(|topics| {
            let topics = topics.into_iter().map(|(id, partitions)| {
                let topic = TopicPartitions::default()
                    .with_topic_id(format!("{:032x}", u128::from_be_bytes(id)).parse().unwrap());
                topic.with_partitions(partitions).with_unknown_tagged_fields(unknown_tags(rng))
            });
            Assignment::default().with_topic_partitions(topics.collect()).with_unknown_tagged_fields(unknown_tags(rng))
        });
        let reply = ConsumerGroupHeartbeatResponse::default()
            .with_error_code(code)
            .with_error_message(long_text(rng))
            .with_member_id(member_id.map(|id| String::from(id).into()))
            .with_member_epoch(member.generation)
            .with_heartbeat_interval_ms(interval)
            .with_assignment(assignment)
            .with_unknown_tagged_fields(unknown_tags(rng));
        check_whole_reply(rng, consumer_group_heartbeat::API, &reply, (code, expected), |reply| {
            let found = consumer_group_heartbeat::read(reply).unwrap();
            let assignment = found.assignment.as_ref().map(as_bytes);
            format!("{} {} {} {assignment:?}", found.member_id, found.member_epoch, found.heartbeat_interval.0)
        });
    });
}
