//! The requests for a group's offsets, and the lists of topics that other requests share with them.

use kafka_protocol::messages::offset_commit_response::*;
use kafka_protocol::messages::offset_fetch_response::*;
use kafka_protocol::messages::*;

use super::*;
use crate::kafka::wire::consumer::member::MemberIdentity;
use crate::kafka::wire::consumer::topic_list::{Event, TopicList};
use crate::kafka::wire::consumer::{find_coordinator, offset_commit, offset_fetch};

/// Each topic's name, and each partition's index with one more field.
pub type Listed<T> = Vec<(String, Vec<(i32, T)>)>;

/// Writes a random list of topics. Some partitions are taken back, and some lists need a varint of two bytes.
pub fn write_topics<T>(
    rng: &mut Rng,
    api: Api,
    out: &mut Writer<'_>,
    mut write_fields: impl FnMut(&mut Rng, &mut Writer<'_>) -> T,
) -> Listed<T> {
    let (mut topics, mut listed) = (TopicList::begin(out, api), Vec::new());
    for _ in 0..rng.usize(..4) {
        let (name, mut kept) = (name(rng).repeat(2), Vec::new());
        let mut partitions = topics.begin_topic(out, &name);
        for _ in 0..rng.choice([0, 1, 3, 280]).unwrap() {
            let (index, is_kept) = (rng.u16(..), rng.bool());
            partitions.add(out, index, |out| {
                let field = write_fields(rng, out);
                kept.extend(is_kept.then_some((index.into(), field)));
                is_kept
            });
        }
        topics.end_topic(out, partitions);
        listed.extend((!kept.is_empty()).then_some((name, kept)));
    }
    assert_eq!(topics.end(out), !listed.is_empty());
    listed
}

pub fn topic<P, T>(name: &TopicName, partitions: &[P], fields: impl Fn(&P) -> (i32, T)) -> (String, Vec<(i32, T)>) {
    (name.as_str().into(), partitions.iter().map(fields).collect())
}

/// Makes a reply's topics, each from its name and its partitions. The partitions add their own events to `expected`.
pub fn reply_topics<P>(
    rng: &mut Rng,
    expected: &mut Vec<String>,
    mut partition: impl FnMut(&mut Rng, &mut Vec<String>) -> P,
) -> impl Iterator<Item = (TopicName, Vec<P>)> {
    let topics = list(rng, 3, |rng| {
        let name = name(rng);
        expected.push(format!("topic {name}"));
        (TopicName(name.into()), list(rng, 3, |rng| partition(rng, expected)))
    });
    topics.into_iter()
}

pub fn describe<P>(event: Event<'_, P>, describe_partition: impl FnOnce(P) -> String) -> String {
    match event {
        Event::Throttle(pause) => format!("throttle {}", pause.0),
        Event::Status(code) => format!("status {}", code.0),
        Event::Topic { name } => format!("topic {}", text(name)),
        Event::TopicUuid(uuid) => format!("topic {uuid:?}"),
        Event::Partition(partition) => describe_partition(partition),
    }
}

#[test]
fn offset_commit_agrees() {
    for_seeds(|rng| {
        let (api, mut listed) = (rng.choice(offset_commit::VERSIONS).unwrap(), Vec::new());
        let (group_id, generation, member_id, instance_id) = (&name(rng), rng.i32(..), &name(rng), name(rng));
        let instance_id = Some(instance_id.as_str()).filter(|_| api.version >= 7 && rng.bool());
        let found: OffsetCommitRequest = decode_request(api, |out| {
            let request =
                offset_commit::Request { api, member: MemberIdentity { group_id, generation, member_id, instance_id } };
            request.write_start(out);
            listed = write_topics(rng, api, out, |rng, out| {
                let (offset, epoch, count) = (rng.i64(..), rng.i32(..), rng.bool().then(|| rng.u16(..)));
                request.write_partition(out, offset, epoch, count);
                let metadata = count.map_or(String::new(), |count| format!("partitions={count:05}"));
                (offset, if api.version >= 6 { epoch } else { -1 }, Some(metadata.into()))
            });
            request.write_end(out);
        });
        assert_eq!((found.group_id.as_str(), found.member_id.as_str()), (group_id.as_str(), member_id.as_str()));
        assert_eq!((found.generation_id_or_member_epoch, found.retention_time_ms), (generation, -1));
        assert_eq!(found.group_instance_id.as_deref(), instance_id);
        let topics = found.topics.iter().map(|it| {
            topic(&it.name, &it.partitions, |it| {
                (it.partition_index, (it.committed_offset, it.committed_leader_epoch, it.committed_metadata.clone()))
            })
        });
        assert_eq!(Vec::from_iter(topics), listed);

        let throttle = rng.i32(0..);
        let mut expected = vec![format!("throttle {throttle}")];
        let topics = reply_topics(rng, &mut expected, |rng, expected| {
            let (index, code) = (rng.i32(..), rng.i16(..));
            expected.push(format!("{index} {code}"));
            OffsetCommitResponsePartition::default()
                .with_partition_index(index)
                .with_error_code(code)
                .with_unknown_tagged_fields(unknown_tags(rng))
        });
        let topics = topics.map(|(name, it)| OffsetCommitResponseTopic::default().with_name(name).with_partitions(it));
        let reply = OffsetCommitResponse::default().with_throttle_time_ms(throttle).with_topics(topics.collect());
        check_reply(rng, api, &reply, &expected, |reply| {
            Some(describe(offset_commit::read(reply)?, |it| format!("{} {}", it.index, it.code.0)))
        });
    });
}

#[test]
fn offset_fetch_requests_agree() {
    for api in [offset_fetch::V3, offset_fetch::V5, offset_fetch::V7] {
        for_seeds(|rng| {
            let (group_id, mut listed) = (&name(rng).repeat(2), Vec::new());
            let found: OffsetFetchRequest = decode_request(api, |out| {
                let request = offset_fetch::Request { api, group_id };
                request.write_start(out);
                listed = write_topics(rng, api, out, |_, _| ());
                request.write_end(out);
            });
            assert_eq!((found.group_id.as_str(), found.require_stable), (group_id.as_str(), api == offset_fetch::V7));
            let topics =
                found.topics.iter().flatten().map(|it| topic(&it.name, &it.partition_indexes, |&index| (index, ())));
            assert_eq!(Vec::from_iter(topics), listed);
        });
    }
}

#[test]
fn a_flexible_request_that_overflows_its_buffer_stays_too_long() {
    for_seeds(|rng| {
        let write = |buffer: &mut [u8]| {
            let mut len = 0;
            write_topics(&mut rng.clone(), offset_fetch::V7, &mut Writer::new(buffer, &mut len), |_, _| ());
            len
        };
        let whole = &mut [0; 4096];
        let len = write(whole);
        let mut buffer = vec![0; rng.clone().usize(len.saturating_sub(8)..len + 8)];
        assert!(write(&mut buffer) > buffer.len() || buffer[..len] == whole[..len]);
    });
}

fn committed_partition(rng: &mut Rng, api: Api, expected: &mut Vec<String>) -> OffsetFetchResponsePartition {
    let (index, offset, code, count) = (rng.i32(..), rng.i64(..), rng.i16(..), rng.bool().then(|| rng.u16(..)));
    let epoch = if api == offset_fetch::V3 { -1 } else { rng.i32(..) };
    expected.extend([format!("{index} {offset} {epoch} {count:?}"), format!("{code}")]);
    OffsetFetchResponsePartition::default()
        .with_partition_index(index)
        .with_committed_offset(offset)
        .with_committed_leader_epoch(epoch)
        .with_metadata(count.map(|count| format!("partitions={count:05}").into()).or(long_text(rng)))
        .with_error_code(code)
        .with_unknown_tagged_fields(unknown_tags(rng))
}

#[test]
fn offset_fetch_replies_agree() {
    for api in [offset_fetch::V3, offset_fetch::V5, offset_fetch::V7] {
        for_seeds(|rng| {
            let (throttle, code) = (rng.i32(0..), rng.i16(..));
            let mut expected = vec![format!("throttle {throttle}")];
            let topics = Vec::from_iter(reply_topics(rng, &mut expected, |rng, expected| {
                committed_partition(rng, api, expected)
            }));
            let topics = topics.into_iter().map(|(name, partitions)| {
                let topic = OffsetFetchResponseTopic::default().with_name(name).with_partitions(partitions);
                topic.with_unknown_tagged_fields(unknown_tags(rng))
            });
            let reply = OffsetFetchResponse::default()
                .with_throttle_time_ms(throttle)
                .with_topics(topics.collect())
                .with_error_code(code)
                .with_unknown_tagged_fields(unknown_tags(rng));
            expected.push(format!("status {code}"));
            check_reply(rng, api, &reply, &expected, |reply| {
                Some(describe(offset_fetch::read(reply)?, |partition| match partition {
                    offset_fetch::Partition::Committed(it) => {
                        format!("{} {} {} {:?}", it.index, it.offset, it.leader_epoch, it.original_count)
                    }
                    offset_fetch::Partition::Status(code) => format!("{}", code.0),
                }))
            });
        });
    }
}

#[test]
fn find_coordinator_agrees() {
    for_seeds(|rng| {
        let group_id = name(rng);
        let found: FindCoordinatorRequest =
            decode_request(find_coordinator::API, |out| find_coordinator::write(out, &group_id));
        assert_eq!((found.key.as_str(), found.key_type), (group_id.as_str(), 0));

        let code = if rng.bool() { 0 } else { rng.i16(1..) };
        let (id, host, port) = (rng.i32(..), name(rng), rng.i32(..));
        let expected = if code == 0 { format!("{id} {host} {port}") } else { format!("error {code}") };
        let reply = FindCoordinatorResponse::default()
            .with_throttle_time_ms(rng.i32(..))
            .with_error_code(code)
            .with_error_message(long_text(rng))
            .with_node_id(id.into())
            .with_host(host.into())
            .with_port(port);
        check_reply(rng, find_coordinator::API, &reply, &[expected], |reply| {
            Some(match find_coordinator::read(reply)? {
                find_coordinator::Reply::Coordinator { id, host, port } => format!("{id} {} {port}", text(host)),
                find_coordinator::Reply::Error(code) => format!("error {}", code.0),
            })
        });
    });
}
