//! The requests of the group protocol.

use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::*;

use super::*;
use crate::common::time::Span;
use crate::kafka::wire::consumer::group::sync_group::{self, Assignment};
use crate::kafka::wire::consumer::group::{self, heartbeat, join_group, leave_group};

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
        let decoder = &mut group::decoder(&body);
        assert_eq!(group::read_status(decoder).unwrap().0, code);
        Some(describe(decoder))
    });
}

/// Encodes a subscription or an assignment in any of its versions, as another client might.
fn encode_embedded(rng: &mut Rng, message: &impl Encodable) -> Bytes {
    let version = rng.i16(0..=3);
    let mut bytes = version.to_be_bytes().to_vec();
    message.encode(&mut bytes, version).unwrap();
    bytes.into()
}

fn decode_embedded<T: Decodable>(bytes: &Bytes) -> T {
    let mut fields = bytes.slice(2..);
    let message = T::decode(&mut fields, 0).unwrap();
    assert_eq!((&bytes[..2], fields.len()), ([0, 0].as_slice(), 0));
    message
}

fn assignment(rng: &mut Rng) -> Assignment {
    list(rng, 3, |rng| (name(rng), list(rng, 5, |rng| rng.i32(..))))
}

#[test]
fn join_group_agrees() {
    for_seeds(|rng| {
        let api = rng.choice([join_group::V2, join_group::V4]).unwrap();
        let (group_id, member_id, topics) = (&name(rng), &name(rng).repeat(3), list(rng, 3, name));
        let (session, rebalance) = (rng.i32(0..), rng.i32(0..));
        let found: JoinGroupRequest = decode_request(api, |out| {
            let (session_timeout, rebalance_timeout) = (Span(session as u32), Span(rebalance as u32));
            join_group::Request { group_id, session_timeout, rebalance_timeout, member_id }
                .write(out, topics.iter().map(String::as_str));
        });
        assert_eq!((found.group_id.as_str(), found.member_id.as_str()), (group_id.as_str(), member_id.as_str()));
        assert_eq!((found.session_timeout_ms, found.rebalance_timeout_ms), (session, rebalance));
        let [protocol] = found.protocols.as_slice() else { panic!("not one protocol") };
        assert_eq!((found.protocol_type.as_str(), protocol.name.as_str()), ("consumer", "range"));
        let subscription: ConsumerProtocolSubscription = decode_embedded(&protocol.metadata);
        assert_eq!(Vec::from_iter(subscription.topics.iter().map(StrBytes::as_str)), topics);

        let (code, generation, members) =
            (rng.i16(..), rng.i32(..), list(rng, 3, |rng| (name(rng), list(rng, 3, name))));
        let expected = format!("{generation} {member_id} {members:?}");
        let members = members.into_iter().map(|(id, topics)| {
            let subscription = ConsumerProtocolSubscription::default()
                .with_topics(topics.into_iter().map(StrBytes::from).collect())
                .with_user_data(rng.bool().then(|| random_bytes(rng)));
            JoinGroupResponseMember::default()
                .with_member_id(id.into())
                .with_metadata(encode_embedded(rng, &subscription))
        });
        let reply = JoinGroupResponse::default()
            .with_members(members.collect())
            .with_error_code(code)
            .with_generation_id(generation)
            .with_protocol_name(Some("range".into()))
            .with_leader(name(rng).into())
            .with_member_id(member_id.clone().into());
        check_whole_reply(rng, api, &reply, (code, expected), |reply| {
            let joined = join_group::read(reply).unwrap();
            let members = Vec::from_iter(joined.members.into_iter().map(|member| (member.id, member.topics)));
            format!("{} {} {members:?}", joined.generation_id, joined.member_id)
        });
    });
}

#[test]
fn a_join_that_gives_no_member_id_is_malformed() {
    let member = |id: &[u8]| {
        let reply = [b"\0\0\0\x01\0\x05range\0\x01l", id, b"\0\0\0\0"].concat();
        join_group::read(&mut group::decoder(&reply)).map(|joined| joined.member_id)
    };
    assert_eq!([b"\0\x01m".as_slice(), b"\0\0", b"\xff\xff"].map(member), [Some("m".into()), None, None]);
}

#[test]
fn an_assignment_with_a_false_count_is_malformed() {
    let assignment = with_len(&[b"\0\0\0\0\0\x01\0\x01t".as_slice(), &i32::MAX.to_be_bytes(), &[0; 6]].concat());
    assert_eq!(sync_group::read(&mut group::decoder(&assignment)), None);
}

#[test]
fn sync_group_agrees() {
    for_seeds(|rng| {
        let (group_id, generation_id, member_id) = (&name(rng), rng.i32(..), &name(rng));
        let assignments = &list(rng, 3, |rng| (name(rng), assignment(rng)));
        let found: SyncGroupRequest = decode_request(sync_group::API, |out| {
            sync_group::Request { group_id, generation_id, member_id, assignments }.write(out);
        });
        assert_eq!((found.group_id.as_str(), found.member_id.as_str()), (group_id.as_str(), member_id.as_str()));
        assert_eq!(found.generation_id, generation_id);
        let found = found.assignments.iter().map(|member| {
            let topics = decode_embedded::<ConsumerProtocolAssignment>(&member.assignment).assigned_partitions;
            let topics = topics.into_iter().map(|it| (String::from(it.topic.as_str()), it.partitions));
            (String::from(member.member_id.as_str()), Vec::from_iter(topics))
        });
        assert_eq!(&Vec::from_iter(found), assignments);

        let (code, assignment) = (rng.i16(..), assignment(rng));
        let expected = format!("{assignment:?}");
        let topics = assignment.into_iter().map(|(name, partitions)| {
            TopicPartition::default().with_topic(TopicName(name.into())).with_partitions(partitions)
        });
        let assignment = ConsumerProtocolAssignment::default().with_assigned_partitions(topics.collect());
        let reply =
            SyncGroupResponse::default().with_error_code(code).with_assignment(encode_embedded(rng, &assignment));
        check_whole_reply(rng, sync_group::API, &reply, (code, expected), |reply| {
            format!("{:?}", sync_group::read(reply).unwrap())
        });
    });
}

#[test]
fn heartbeat_and_leave_group_agree() {
    for_seeds(|rng| {
        let (group_id, generation_id, member_id, code) = (&name(rng), rng.i32(..), &name(rng), rng.i16(..));
        let ids = (group_id.as_str(), member_id.as_str());
        let found: HeartbeatRequest =
            decode_request(heartbeat::API, |out| heartbeat::Request { group_id, generation_id, member_id }.write(out));
        assert_eq!(((found.group_id.as_str(), found.member_id.as_str()), found.generation_id), (ids, generation_id));
        let reply = HeartbeatResponse::default().with_throttle_time_ms(rng.i32(..)).with_error_code(code);
        check_whole_reply(rng, heartbeat::API, &reply, (code, String::new()), |_| String::new());

        let found: LeaveGroupRequest =
            decode_request(leave_group::API, |out| leave_group::Request { group_id, member_id }.write(out));
        assert_eq!((found.group_id.as_str(), found.member_id.as_str()), ids);
        let reply = LeaveGroupResponse::default().with_throttle_time_ms(rng.i32(..)).with_error_code(code);
        check_whole_reply(rng, leave_group::API, &reply, (code, String::new()), |_| String::new());
    });
}
