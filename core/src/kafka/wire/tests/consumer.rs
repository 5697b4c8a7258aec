//! The requests for records and offsets.

use kafka_protocol::messages::fetch_response::*;
use kafka_protocol::messages::list_offsets_response::*;
use kafka_protocol::messages::offset_commit_response::*;
use kafka_protocol::messages::offset_fetch_response::*;
use kafka_protocol::messages::*;

use super::*;
use crate::common::time::Span;
use crate::kafka::wire::consumer::topic_list::{Event, TopicList};
use crate::kafka::wire::consumer::{fetch, find_coordinator, list_offsets, offset_commit, offset_fetch};

/// Each topic's name, and each partition's index with one more field.
type Listed<T> = Vec<(String, Vec<(i32, T)>)>;

/// Writes a random list of topics. Some partitions are taken back, and some lists need a varint of two bytes.
fn write_topics<T>(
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

fn topic<P, T>(name: &TopicName, partitions: &[P], fields: impl Fn(&P) -> (i32, T)) -> (String, Vec<(i32, T)>) {
    (name.as_str().into(), partitions.iter().map(fields).collect())
}

/// Makes a reply's topics, each from its name and its partitions. The partitions add their own events to `expected`.
fn reply_topics<P>(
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

fn describe<P>(event: Event<'_, P>, describe_partition: impl FnOnce(P) -> String) -> String {
    match event {
        Event::Throttle(pause) => format!("throttle {}", pause.0),
        Event::Status(code) => format!("status {}", code.0),
        Event::Topic { name } => format!("topic {}", text(name)),
        Event::Partition(partition) => describe_partition(partition),
    }
}

#[test]
fn fetch_requests_agree() {
    for_seeds(|rng| {
        let api = rng.choice([fetch::V4, fetch::V10]).unwrap();
        let (wait, max_bytes, read_committed, mut listed) = (rng.i32(0..), rng.i32(0..), rng.bool(), Vec::new());
        let found: FetchRequest = decode_request(api, |out| {
            let request =
                fetch::Request { api, max_wait: Span(wait as u32), max_bytes: max_bytes as u32, read_committed };
            request.write_start(out);
            listed = write_topics(rng, api, out, |rng, out| {
                let offset = rng.i64(..);
                request.write_partition(out, offset);
                (offset, max_bytes, -1)
            });
            request.write_end(out);
        });
        assert_eq!((found.replica_id.0, found.max_wait_ms, found.min_bytes, found.max_bytes), (-1, wait, 1, max_bytes));
        assert_eq!((found.isolation_level, found.session_id, found.session_epoch), (read_committed.into(), 0, -1));
        let topics = found.topics.iter().map(|it| {
            topic(&it.topic, &it.partitions, |it| {
                (it.partition, (it.fetch_offset, it.partition_max_bytes, it.current_leader_epoch))
            })
        });
        assert_eq!(Vec::from_iter(topics), listed);
    });
}

fn fetch_partition(rng: &mut Rng, expected: &mut Vec<String>) -> PartitionData {
    let (index, code, high_watermark, last_stable) = (rng.i32(..), rng.i16(..), rng.i64(..), rng.i64(..));
    expected.push(format!("{index} {code} {high_watermark} {last_stable}"));
    let aborted = rng.bool().then(|| {
        list(rng, 10, |rng| {
            let (producer, offset) = (rng.i64(..), rng.i64(..));
            expected.push(format!("aborted {producer} {offset}"));
            AbortedTransaction::default().with_producer_id(producer.into()).with_first_offset(offset)
        })
    });
    let records = rng.bool().then(|| random_bytes(rng));
    expected.push(format!("records {:?}", records.as_deref().unwrap_or_default()));
    PartitionData::default()
        .with_partition_index(index)
        .with_error_code(code)
        .with_high_watermark(high_watermark)
        .with_last_stable_offset(last_stable)
        .with_log_start_offset(rng.i64(..))
        .with_aborted_transactions(aborted)
        .with_records(records)
}

#[test]
fn fetch_replies_agree() {
    for_seeds(|rng| {
        let (api, throttle, code) = (rng.choice([fetch::V4, fetch::V10]).unwrap(), rng.i32(0..), rng.i16(..));
        let mut expected = vec![format!("throttle {throttle}")];
        expected.extend((api == fetch::V10).then(|| format!("status {code}")));
        let topics = reply_topics(rng, &mut expected, fetch_partition)
            .map(|(name, partitions)| FetchableTopicResponse::default().with_topic(name).with_partitions(partitions));
        let reply = FetchResponse::default().with_responses(topics.collect());
        let reply = reply.with_throttle_time_ms(throttle).with_error_code(code);
        let (mut records_len, mut records) = (None, Vec::new());
        check_reply(rng, api, &reply, &expected, |reply| {
            loop {
                if let Some(len) = records_len {
                    while records.len() < len {
                        reply.take_bytes(|bytes| {
                            let taken = &bytes[..bytes.len().min(len - records.len())];
                            records.extend_from_slice(taken);
                            (!taken.is_empty()).then_some(taken.len())
                        })?;
                    }
                    records_len = None;
                    return Some(format!("records {:?}", core::mem::take(&mut records)));
                }
                let event = describe(fetch::read(reply)?, |partition| match partition {
                    fetch::Partition::Start { index, code, high_watermark, last_stable_offset } => {
                        format!("{index} {} {high_watermark} {last_stable_offset}", code.0)
                    }
                    fetch::Partition::AbortedTransaction { producer_id, first_offset } => {
                        format!("aborted {producer_id} {first_offset}")
                    }
                    fetch::Partition::Records { len } => {
                        records_len = Some(len as usize);
                        String::new()
                    }
                });
                if records_len.is_none() {
                    return Some(event);
                }
            }
        });
    });
}

#[test]
fn list_offsets_agrees() {
    for_seeds(|rng| {
        let (read_committed, mut listed) = (rng.bool(), Vec::new());
        let found: ListOffsetsRequest = decode_request(list_offsets::API, |out| {
            list_offsets::write_start(out, read_committed);
            listed = write_topics(rng, list_offsets::API, out, |rng, out| {
                let timestamp = rng.i64(..);
                list_offsets::write_partition(out, timestamp);
                timestamp
            });
        });
        assert_eq!((found.replica_id.0, found.isolation_level), (-1, read_committed.into()));
        let topics =
            found.topics.iter().map(|it| topic(&it.name, &it.partitions, |it| (it.partition_index, it.timestamp)));
        assert_eq!(Vec::from_iter(topics), listed);

        let throttle = rng.i32(0..);
        let mut expected = vec![format!("throttle {throttle}")];
        let topics = reply_topics(rng, &mut expected, |rng, expected| {
            let (index, code, offset) = (rng.i32(..), rng.i16(..), rng.i64(..));
            expected.push(format!("{index} {code} {offset}"));
            let partition = ListOffsetsPartitionResponse::default().with_partition_index(index).with_error_code(code);
            partition.with_timestamp(rng.i64(..)).with_offset(offset)
        });
        let topics = topics.map(|(name, it)| ListOffsetsTopicResponse::default().with_name(name).with_partitions(it));
        let reply = ListOffsetsResponse::default().with_throttle_time_ms(throttle).with_topics(topics.collect());
        check_reply(rng, list_offsets::API, &reply, &expected, |reply| {
            Some(describe(list_offsets::read(reply)?, |it| format!("{} {} {}", it.index, it.code.0, it.offset)))
        });
    });
}

#[test]
fn offset_commit_agrees() {
    for_seeds(|rng| {
        let (group_id, generation_id, member_id, mut listed) = (&name(rng), rng.i32(..), &name(rng), Vec::new());
        let found: OffsetCommitRequest = decode_request(offset_commit::API, |out| {
            offset_commit::Request { group_id, generation_id, member_id }.write_start(out);
            listed = write_topics(rng, offset_commit::API, out, |rng, out| {
                let (offset, count) = (rng.i64(..), rng.bool().then(|| rng.u16(..)));
                offset_commit::write_partition(out, offset, count);
                (offset, Some(count.map_or(String::new(), |count| format!("partitions={count:05}")).into()))
            });
        });
        assert_eq!((found.group_id.as_str(), found.member_id.as_str()), (group_id.as_str(), member_id.as_str()));
        assert_eq!((found.generation_id_or_member_epoch, found.retention_time_ms), (generation_id, -1));
        let topics = found.topics.iter().map(|it| {
            topic(&it.name, &it.partitions, |it| {
                (it.partition_index, (it.committed_offset, it.committed_metadata.clone()))
            })
        });
        assert_eq!(Vec::from_iter(topics), listed);

        let throttle = rng.i32(0..);
        let mut expected = vec![format!("throttle {throttle}")];
        let topics = reply_topics(rng, &mut expected, |rng, expected| {
            let (index, code) = (rng.i32(..), rng.i16(..));
            expected.push(format!("{index} {code}"));
            OffsetCommitResponsePartition::default().with_partition_index(index).with_error_code(code)
        });
        let topics = topics.map(|(name, it)| OffsetCommitResponseTopic::default().with_name(name).with_partitions(it));
        let reply = OffsetCommitResponse::default().with_throttle_time_ms(throttle).with_topics(topics.collect());
        check_reply(rng, offset_commit::API, &reply, &expected, |reply| {
            Some(describe(offset_commit::read(reply)?, |it| format!("{} {}", it.index, it.code.0)))
        });
    });
}

#[test]
fn offset_fetch_requests_agree() {
    for api in [offset_fetch::V3, offset_fetch::V7] {
        for_seeds(|rng| {
            let (group_id, mut listed) = (&name(rng).repeat(2), Vec::new());
            let found: OffsetFetchRequest = decode_request(api, |out| {
                let request = offset_fetch::Request { api, group_id };
                request.write_start(out);
                listed = write_topics(rng, api, out, |_, _| ());
                request.write_end(out);
            });
            assert_eq!((found.group_id.as_str(), found.require_stable), (group_id.as_str(), false));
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

fn committed_partition(rng: &mut Rng, expected: &mut Vec<String>) -> OffsetFetchResponsePartition {
    let (index, offset, code, count) = (rng.i32(..), rng.i64(..), rng.i16(..), rng.bool().then(|| rng.u16(..)));
    expected.extend([format!("{index} {offset} {count:?}"), format!("{code}")]);
    OffsetFetchResponsePartition::default()
        .with_partition_index(index)
        .with_committed_offset(offset)
        .with_committed_leader_epoch(rng.i32(..))
        .with_metadata(count.map(|count| format!("partitions={count:05}").into()).or(long_text(rng)))
        .with_error_code(code)
        .with_unknown_tagged_fields(unknown_tags(rng))
}

#[test]
fn offset_fetch_replies_agree() {
    for api in [offset_fetch::V3, offset_fetch::V7] {
        for_seeds(|rng| {
            let (throttle, code) = (rng.i32(0..), rng.i16(..));
            let mut expected = vec![format!("throttle {throttle}")];
            let topics = Vec::from_iter(reply_topics(rng, &mut expected, committed_partition));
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
                        format!("{} {} {:?}", it.index, it.offset, it.original_count)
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
