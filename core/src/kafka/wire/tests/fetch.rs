//! The requests for records, and for positions in a log.

use kafka_protocol::messages::fetch_response::*;
use kafka_protocol::messages::list_offsets_response::*;
use kafka_protocol::messages::offset_for_leader_epoch_response::{self, OffsetForLeaderTopicResult};
use kafka_protocol::messages::*;

use super::consumer::{describe, reply_topics, topic, write_topics};
use super::*;
use crate::common::time::Span;
use crate::kafka::wire::consumer::fetch::{self, SessionEpoch};
use crate::kafka::wire::consumer::topic_list::TopicList;
use crate::kafka::wire::consumer::{list_offsets, offset_for_leader_epoch};

const VERSIONS: [Api; 4] = [fetch::V4, fetch::V10, fetch::V11, fetch::V13];

/// Adds random topics to a Fetch's list, by name or by id. Describes each of their partitions.
fn write_fetch_topics(
    rng: &mut Rng,
    api: Api,
    (topics, out): (&mut TopicList, &mut Writer<'_>),
    mut write_fields: impl FnMut(&mut Rng, &mut Writer<'_>) -> String,
) -> Vec<String> {
    let mut listed = Vec::new();
    for _ in 0..rng.usize(..4) {
        let (name, uuid) = (name(rng), TopicUuid(rng.u128(..).to_be_bytes()));
        let (mut partitions, topic) = match api {
            fetch::V13 => (topics.begin_topic_by_uuid(out, uuid), describe_topic("", uuid.0)),
            _ => (topics.begin_topic(out, &name), describe_topic(&name, [0; 16])),
        };
        for _ in 0..rng.choice([0, 1, 3, 140]).unwrap() {
            let index = rng.u16(..);
            partitions.add(out, index, |out| {
                listed.push(format!("{topic} {index} {}", write_fields(rng, out)));
                true
            });
        }
        topics.end_topic(out, partitions);
    }
    listed
}

fn describe_topic(name: &str, uuid: [u8; 16]) -> String {
    format!("{name} {uuid:?}")
}

#[test]
fn fetch_requests_agree() {
    for api in VERSIONS {
        for_seeds(|rng| {
            let (limits @ [wait, min_bytes, max_bytes, partition_max_bytes], rack) =
                ([(); 4].map(|()| rng.u32(..1 << 31)), &name(rng));
            let session = SessionEpoch { id: rng.i32(..), epoch: rng.i32(..) };
            let request = fetch::Request::new(api, Span(wait), max_bytes, rng.bool());
            let request = fetch::Request { min_bytes, partition_max_bytes, session, rack, ..request };
            let (mut listed, mut forgotten) = (Vec::new(), Vec::new());
            let found: FetchRequest = decode_request(api, |out| {
                request.write_start(out);
                let mut topics = TopicList::begin(out, api);
                listed = write_fetch_topics(rng, api, (&mut topics, out), |rng, out| {
                    let (offset, epoch) = (rng.i64(..), rng.i32(..));
                    request.write_partition(out, offset, epoch);
                    format!("{offset} {} {}", if api == fetch::V4 { -1 } else { epoch }, limits[3])
                });
                topics.end(out);
                request.write_end(out, |topics, out| {
                    forgotten = write_fetch_topics(rng, api, (topics, out), |_, _| String::new());
                });
            });
            assert_eq!([found.max_wait_ms, found.min_bytes, found.max_bytes].map(i32::cast_unsigned), limits[..3]);
            assert_eq!((found.replica_id.0, found.isolation_level), (-1, request.read_committed.into()));
            let found_session = SessionEpoch { id: found.session_id, epoch: found.session_epoch };
            assert!(found_session == if api == fetch::V4 { SessionEpoch::NONE } else { session });
            assert_eq!(found.rack_id.as_str(), if api.version >= 11 { rack } else { "" });
            let partitions = found.topics.iter().flat_map(|topic| {
                let name = describe_topic(&topic.topic, *topic.topic_id.as_bytes());
                topic.partitions.iter().map(move |it| {
                    assert_eq!((it.last_fetched_epoch, it.log_start_offset), (-1, -1));
                    let (index, offset, epoch) = (it.partition, it.fetch_offset, it.current_leader_epoch);
                    format!("{name} {index} {offset} {epoch} {}", it.partition_max_bytes)
                })
            });
            assert_eq!(Vec::from_iter(partitions), listed);
            let partitions = found.forgotten_topics_data.iter().flat_map(|topic| {
                let name = describe_topic(&topic.topic, *topic.topic_id.as_bytes());
                topic.partitions.iter().map(move |index| format!("{name} {index} "))
            });
            assert_eq!(Vec::from_iter(partitions), forgotten);
        });
    }
}

fn fetch_partition(rng: &mut Rng, api: Api, expected: &mut Vec<String>) -> PartitionData {
    let (index, code, high_watermark, last_stable) = (rng.i32(..), rng.i16(..), rng.i64(..), rng.i64(..));
    expected.push(format!("{index} {code} {high_watermark} {last_stable}"));
    let aborted = rng.bool().then(|| {
        list(rng, 10, |rng| {
            let (producer, offset) = (rng.i64(..), rng.i64(..));
            expected.push(format!("aborted {producer} {offset}"));
            let aborted = AbortedTransaction::default().with_producer_id(producer.into()).with_first_offset(offset);
            aborted.with_unknown_tagged_fields(unknown_tags(rng))
        })
    });
    let (records, replica) = (rng.bool().then(|| random_bytes(rng)), if api.version >= 11 { rng.i32(..) } else { -1 });
    expected.extend([format!("replica {replica}"), format!("records {:?}", records.as_deref().unwrap_or_default())]);
    PartitionData::default()
        .with_partition_index(index)
        .with_error_code(code)
        .with_high_watermark(high_watermark)
        .with_last_stable_offset(last_stable)
        .with_log_start_offset(rng.i64(..))
        .with_aborted_transactions(aborted)
        .with_preferred_read_replica(replica.into())
        .with_records(records)
        .with_unknown_tagged_fields(unknown_tags(rng))
}

/// Takes `len` bytes of records, over as many calls as it takes.
fn take_records(reply: &mut Decoder<'_>, len: usize, records: &mut Vec<u8>) -> Option<String> {
    while records.len() < len {
        reply.take_bytes(|bytes| {
            let taken = &bytes[..bytes.len().min(len - records.len())];
            records.extend_from_slice(taken);
            (!taken.is_empty()).then_some(taken.len())
        })?;
    }
    Some(format!("records {:?}", core::mem::take(records)))
}

#[test]
fn fetch_replies_agree() {
    for api in VERSIONS {
        for_seeds(|rng| {
            let (throttle, code, session) = (rng.i32(0..), rng.i16(..), if api == fetch::V4 { 0 } else { rng.i32(..) });
            let mut expected = vec![format!("throttle {throttle}")];
            if api != fetch::V4 {
                expected.extend([format!("status {code}"), format!("session {session}")]);
            }
            let topics = list(rng, 3, |rng| {
                let (name, (ours, theirs)) = (name(rng), uuid(rng));
                expected.push(if api == fetch::V13 { format!("topic {ours:?}") } else { format!("topic {name}") });
                FetchableTopicResponse::default()
                    .with_topic(TopicName(name.into()))
                    .with_topic_id(theirs)
                    .with_partitions(list(rng, 3, |rng| fetch_partition(rng, api, &mut expected)))
                    .with_unknown_tagged_fields(unknown_tags(rng))
            });
            let reply = FetchResponse::default().with_responses(topics).with_session_id(session);
            let reply = reply.with_throttle_time_ms(throttle).with_error_code(code);
            let (mut records_len, mut records) = (None, Vec::new());
            check_reply(rng, api, &reply, &expected, |reply| {
                if let Some(len) = records_len {
                    return take_records(reply, len, &mut records).inspect(|_| records_len = None);
                }
                Some(describe(fetch::read(reply)?, |partition| match partition {
                    fetch::Partition::Session { id } => format!("session {id}"),
                    fetch::Partition::Start { index, code, high_watermark, last_stable_offset } => {
                        format!("{index} {} {high_watermark} {last_stable_offset}", code.0)
                    }
                    fetch::Partition::AbortedTransaction { producer_id, first_offset } => {
                        format!("aborted {producer_id} {first_offset}")
                    }
                    fetch::Partition::Records { len, preferred_replica } => {
                        records_len = Some(len as usize);
                        format!("replica {preferred_replica}")
                    }
                }))
            });
        });
    }
}

#[test]
fn list_offsets_agrees() {
    for_seeds(|rng| {
        let (api, read_committed) = (rng.choice([list_offsets::API, list_offsets::V4]).unwrap(), rng.bool());
        let epoch = |rng: &mut Rng| if api == list_offsets::V4 { rng.i32(..) } else { -1 };
        let mut listed = Vec::new();
        let found: ListOffsetsRequest = decode_request(api, |out| {
            list_offsets::write_start(out, read_committed);
            listed = write_topics(rng, api, out, |rng, out| {
                let (epoch, timestamp) = (epoch(rng), rng.i64(..));
                list_offsets::write_leader_epoch(out, api, epoch);
                list_offsets::write_partition(out, timestamp);
                (epoch, timestamp)
            });
        });
        assert_eq!((found.replica_id.0, found.isolation_level), (-1, read_committed.into()));
        let topics = found.topics.iter().map(|it| {
            topic(&it.name, &it.partitions, |it| (it.partition_index, (it.current_leader_epoch, it.timestamp)))
        });
        assert_eq!(Vec::from_iter(topics), listed);

        let throttle = rng.i32(0..);
        let mut expected = vec![format!("throttle {throttle}")];
        let topics = reply_topics(rng, &mut expected, |rng, expected| {
            let (index, code, offset, epoch) = (rng.i32(..), rng.i16(..), rng.i64(..), epoch(rng));
            expected.push(format!("{index} {code} {offset} {epoch}"));
            let partition = ListOffsetsPartitionResponse::default().with_partition_index(index).with_error_code(code);
            partition.with_timestamp(rng.i64(..)).with_offset(offset).with_leader_epoch(epoch)
        });
        let topics = topics.map(|(name, it)| ListOffsetsTopicResponse::default().with_name(name).with_partitions(it));
        let reply = ListOffsetsResponse::default().with_throttle_time_ms(throttle).with_topics(topics.collect());
        check_reply(rng, api, &reply, &expected, |reply| {
            Some(describe(list_offsets::read(reply)?, |it| {
                format!("{} {} {} {}", it.index, it.code.0, it.offset, it.leader_epoch)
            }))
        });
    });
}

#[test]
fn offset_for_leader_epoch_agrees() {
    let api = offset_for_leader_epoch::API;
    for_seeds(|rng| {
        let mut listed = Vec::new();
        let found: OffsetForLeaderEpochRequest = decode_request(api, |out| {
            listed = write_topics(rng, api, out, |rng, out| {
                let (current, asked) = (rng.i32(..), rng.i32(..));
                offset_for_leader_epoch::write_partition(out, current, asked);
                (current, asked)
            });
        });
        let topics = found.topics.iter().map(|it| {
            topic(&it.topic, &it.partitions, |it| (it.partition, (it.current_leader_epoch, it.leader_epoch)))
        });
        assert_eq!(Vec::from_iter(topics), listed);

        let throttle = rng.i32(0..);
        let mut expected = vec![format!("throttle {throttle}")];
        let topics = reply_topics(rng, &mut expected, |rng, expected| {
            let (index, code, epoch, end) = (rng.i32(..), rng.i16(..), rng.i32(..), rng.i64(..));
            expected.push(format!("{index} {code} {epoch} {end}"));
            let partition = offset_for_leader_epoch_response::EpochEndOffset::default().with_partition(index);
            partition.with_error_code(code).with_leader_epoch(epoch).with_end_offset(end)
        });
        let topics =
            topics.map(|(name, it)| OffsetForLeaderTopicResult::default().with_topic(name).with_partitions(it));
        let reply =
            OffsetForLeaderEpochResponse::default().with_throttle_time_ms(throttle).with_topics(topics.collect());
        check_reply(rng, api, &reply, &expected, |reply| {
            Some(describe(offset_for_leader_epoch::read(reply)?, |it| {
                format!("{} {} {} {}", it.index, it.code.0, it.leader_epoch, it.end_offset)
            }))
        });
    });
}
