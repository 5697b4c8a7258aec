//! The requests that a producer makes.

use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::metadata_response::*;
use kafka_protocol::messages::produce_response::*;
use kafka_protocol::messages::*;
use kafka_protocol::records::RecordBatchDecoder;

use super::*;
use crate::common::time::Span;
use crate::kafka::wire::batch::{Header, ProducerIdAndEpoch};
use crate::kafka::wire::consumer::METADATA_V10;
use crate::kafka::wire::{
    Encoding, api_versions, init_producer_id, metadata, produce, sasl_authenticate, sasl_handshake,
};

#[test]
fn api_versions_agrees() {
    decode_request::<ApiVersionsRequest>(api_versions::API, |_| {});
    for_seeds(|rng| {
        let code = if rng.bool() { 0 } else { rng.i16(1..) };
        let mut expected = Vec::from_iter((code != 0).then(|| format!("error {code}")));
        let ranges = list(rng, 40, |rng| {
            let (key, min, max) = (rng.i16(..), rng.i16(..), rng.i16(..));
            expected.push(format!("{key} {min} {max}"));
            ApiVersion::default().with_api_key(key).with_min_version(min).with_max_version(max)
        });
        let reply = ApiVersionsResponse::default().with_error_code(code).with_api_keys(ranges);
        check_reply(rng, api_versions::API, &reply, &expected, |reply| {
            Some(match api_versions::read(reply)? {
                api_versions::Event::Error(code) => format!("error {}", code.0),
                api_versions::Event::Range(range) => format!("{} {} {}", range.key, range.min, range.max),
            })
        });
    });
}

#[test]
fn metadata_requests_agree() {
    let names = |request: MetadataRequest| {
        request
            .topics
            .map(|topics| Vec::from_iter(topics.iter().map(|it| String::from(it.name.as_ref().unwrap().as_str()))))
    };
    for_seeds(|rng| {
        let (topics, creates) = (list(rng, 5, name), rng.bool());
        let api = rng.choice([metadata::API, METADATA_V10]).unwrap();
        let request: MetadataRequest = decode_request(api, |out| {
            let mut request = metadata::Request::begin(out, api);
            topics.iter().for_each(|topic| assert!(request.add_topic(out, topic)));
            request.end(out, creates);
        });
        assert_eq!((request.allow_auto_topic_creation, names(request)), (creates, Some(topics)));

        let topic = rng.bool().then(|| name(rng));
        let request: MetadataRequest =
            decode_request(metadata::API, |out| metadata::write_query(out, topic.as_deref()));
        assert_eq!((request.allow_auto_topic_creation, names(request)), (false, topic.map(|topic| vec![topic])));
    });
}

#[test]
fn metadata_replies_agree() {
    let nodes = |rng: &mut Rng| list(rng, 40, |rng| BrokerId(rng.i32(..)));
    for_seeds(|rng| {
        let (api, mut expected) = (rng.choice([metadata::API, METADATA_V10]).unwrap(), Vec::new());
        let brokers = list(rng, 3, |rng| {
            let (id, host, port) = (rng.i32(..), name(rng), rng.i32(..));
            expected.push(format!("broker {id} {host} {port}"));
            let broker = MetadataResponseBroker::default().with_node_id(id.into()).with_host(host.into());
            broker.with_port(port).with_rack(long_text(rng)).with_unknown_tagged_fields(unknown_tags(rng))
        });
        let cluster_id = long_text(rng);
        if crate::common::linked::HAS_SPOOL {
            let id = cluster_id.as_deref().unwrap_or_default().as_bytes();
            expected.push(format!("cluster {:?}", &id[..id.len().min(64)]));
        }
        let topics = list(rng, 3, |rng| {
            let (code, name, count) = (rng.i16(..), name(rng), rng.usize(..4));
            let (ours, theirs) = if api == METADATA_V10 { uuid(rng) } else { Default::default() };
            expected.push(format!("topic {code} {name} {ours:?} {count}"));
            let partitions = (0..count).map(|_| {
                let (index, leader) = (rng.i32(..), rng.i32(..));
                let epoch = if api == METADATA_V10 { rng.i32(..) } else { -1 };
                expected.push(format!("partition {index} {leader} {epoch}"));
                MetadataResponsePartition::default()
                    .with_error_code(rng.i16(..))
                    .with_partition_index(index)
                    .with_leader_id(leader.into())
                    .with_replica_nodes(nodes(rng))
                    .with_isr_nodes(nodes(rng))
                    .with_offline_replicas(nodes(rng))
                    .with_leader_epoch(epoch)
                    .with_unknown_tagged_fields(unknown_tags(rng))
            });
            let topic = MetadataResponseTopic::default().with_partitions(partitions.collect()).with_topic_id(theirs);
            let topic = topic.with_unknown_tagged_fields(unknown_tags(rng));
            topic.with_error_code(code).with_name(Some(TopicName(name.into()))).with_is_internal(rng.bool())
        });
        let reply = MetadataResponse::default()
            .with_throttle_time_ms(rng.i32(..))
            .with_brokers(brokers)
            .with_cluster_id(cluster_id)
            .with_controller_id(rng.i32(..).into())
            .with_topics(topics);
        check_reply(rng, api, &reply, &expected, |reply| {
            Some(match metadata::read(reply)? {
                metadata::Event::Broker { id, host, port } => format!("broker {id} {} {port}", text(host)),
                metadata::Event::Cluster { id } => format!("cluster {id:?}"),
                metadata::Event::Topic { code, name, uuid, partitions } => {
                    format!("topic {} {} {uuid:?} {partitions}", code.0, text(name))
                }
                metadata::Event::Partition { index, leader, leader_epoch } => {
                    format!("partition {index} {leader} {leader_epoch}")
                }
            })
        });
    });
}

#[test]
fn init_producer_id_agrees() {
    let request: InitProducerIdRequest = decode_request(init_producer_id::API, init_producer_id::write);
    assert_eq!(request.transactional_id, None);
    for_seeds(|rng| {
        let (code, id, epoch) = (rng.i16(..), rng.i64(..), rng.i16(..));
        let reply = InitProducerIdResponse::default()
            .with_throttle_time_ms(rng.i32(..))
            .with_error_code(code)
            .with_producer_id(id.into())
            .with_producer_epoch(epoch);
        check_reply(rng, init_producer_id::API, &reply, &[format!("{code} {id} {epoch}")], |reply| {
            let init_producer_id::Reply { code, producer: ProducerIdAndEpoch { id, epoch } } =
                init_producer_id::read(reply)?;
            Some(format!("{} {id} {epoch}", code.0))
        });
    });
}

/// It has the default checksum.
struct Platform;

impl crate::Platform for Platform {
    fn now(&self) -> crate::Instant {
        crate::Instant::ORIGIN
    }

    fn wake_at(&self, _: crate::Instant, _: &core::task::Waker) {}
}

/// Writes a partition whose batch has random fields, and describes it.
fn write_partition(rng: &mut Rng, out: &mut Writer<'_>) -> String {
    // Each record is 7 bytes long, and has its index as its offset, a null key, and a value of one byte.
    let records = Vec::from_iter((0..rng.u8(1..5)).map(|index| [14, 0, 0, 2 * index, 1, 2, b'v', 0]));
    let (index, timestamp, sequence) = (rng.u16(..), rng.i64(0..), rng.i32(0..1 << 30));
    let (id, epoch, count) = (rng.i64(0..), rng.i16(0..), records.len() as u16);
    let records = records.as_flattened();
    let header = Header {
        is_transactional: false,
        count,
        codec: 0,
        records_len: records.len() as u32,
        base_timestamp: timestamp,
        max_timestamp: timestamp,
        producer: ProducerIdAndEpoch { id, epoch },
        sequence,
    };
    produce::write_partition(out, Encoding::Classic, index, header.records_len);
    header.write(out, records.chunks(5), &Platform);
    out.bytes(records);
    format!("{index} {count} {timestamp} {id} {epoch} {sequence}")
}

#[test]
fn produce_requests_and_batch_headers_agree() {
    for_seeds(|rng| {
        let (acks, timeout, mut expected) = (rng.i16(-1..=1), rng.i32(0..), Vec::new());
        let request: ProduceRequest = decode_request(produce::api(rng.u8(produce::VERSIONS)), |out| {
            let topic_array = produce::Request { transactional_id: None, acks, timeout: Span(timeout as u32) }
                .begin(out, Encoding::Classic);
            let topics = list(rng, 3, |rng| {
                let name = name(rng);
                let partition_array = produce::begin_topic(out, Encoding::Classic, &name);
                expected.push(name);
                let partitions = list(rng, 3, |rng| expected.push(write_partition(rng, out)));
                partition_array.end(out, partitions.len() as u32);
            });
            topic_array.end(out, topics.len() as u32);
        });
        assert_eq!((request.transactional_id, request.acks, request.timeout_ms), (None, acks, timeout));
        let mut found = Vec::new();
        for topic in request.topic_data {
            found.push(String::from(topic.name.as_str()));
            for partition in topic.partition_data {
                let records = RecordBatchDecoder::decode(&mut partition.records.unwrap()).unwrap().records;
                let (index, count, first) = (partition.index, records.len(), &records[0]);
                let (id, epoch) = (first.producer_id, first.producer_epoch);
                found.push(format!("{index} {count} {} {id} {epoch} {}", first.timestamp, first.sequence));
            }
        }
        assert_eq!(found, expected);
    });
}

fn produce_partition(rng: &mut Rng, version: u8, expected: &mut Vec<String>) -> PartitionProduceResponse {
    let (index, code, offset) = (rng.i32(..), rng.i16(..), rng.i64(..));
    expected.push(format!("partition {index} {code} {offset}"));
    let partition = PartitionProduceResponse::default()
        .with_index(index)
        .with_error_code(code)
        .with_base_offset(offset)
        .with_log_append_time_ms(rng.i64(..))
        .with_log_start_offset(rng.i64(..));
    if version < 8 {
        return partition;
    }
    let record_errors = list(rng, 3, |rng| {
        let index = rng.i32(..);
        expected.push(format!("record Some({index})"));
        BatchIndexAndErrorMessage::default().with_batch_index(index).with_batch_index_error_message(long_text(rng))
    });
    expected.push("record None".into());
    partition.with_record_errors(record_errors).with_error_message(long_text(rng))
}

#[test]
fn produce_replies_agree() {
    for version in produce::VERSIONS {
        for_seeds(|rng| {
            let (throttle, mut expected) = (rng.i32(..), Vec::new());
            let topics = list(rng, 2, |rng| {
                let name = name(rng);
                expected.push(format!("topic {name}"));
                let partitions = list(rng, 3, |rng| produce_partition(rng, version, &mut expected));
                TopicProduceResponse::default().with_name(TopicName(name.into())).with_partition_responses(partitions)
            });
            expected.push(format!("throttle {}", throttle.max(0)));
            let reply = ProduceResponse::default().with_responses(topics).with_throttle_time_ms(throttle);
            check_reply(rng, produce::api(version), &reply, &expected, |reply| {
                Some(match produce::read(reply)? {
                    produce::Event::Topic { name } => format!("topic {}", text(name)),
                    produce::Event::Partition(it) => format!("partition {} {} {}", it.index, it.code.0, it.base_offset),
                    produce::Event::RecordError { batch_index } => format!("record {batch_index:?}"),
                    produce::Event::Throttle(pause) => format!("throttle {}", pause.0),
                })
            });
        });
    }
}

#[test]
fn sasl_handshake_agrees() {
    for_seeds(|rng| {
        let mechanism = name(rng);
        let request: SaslHandshakeRequest =
            decode_request(sasl_handshake::API, |out| sasl_handshake::write(out, &mechanism));
        assert_eq!(request.mechanism.as_str(), mechanism);

        let (code, offered) = (rng.i16(..), list(rng, 4, name));
        let expected = [vec![format!("status {code}")], offered.clone()].concat();
        let mechanisms = offered.into_iter().map(StrBytes::from).collect();
        let reply = SaslHandshakeResponse::default().with_error_code(code).with_mechanisms(mechanisms);
        check_reply(rng, sasl_handshake::API, &reply, &expected, |reply| {
            Some(match sasl_handshake::read(reply)? {
                sasl_handshake::Event::Status(code) => format!("status {}", code.0),
                sasl_handshake::Event::Mechanism(name) => text(name).into(),
            })
        });
    });
}

#[test]
fn sasl_authenticate_agrees() {
    for_seeds(|rng| {
        let (api, message) = (sasl_authenticate::api(rng.u8(sasl_authenticate::VERSIONS)), random_bytes(rng));
        let request: SaslAuthenticateRequest = decode_request(api, |out| {
            sasl_authenticate::write_start(out, message.len());
            out.bytes(&message);
        });
        assert_eq!(request.auth_bytes, message);

        let (code, lifetime) = (rng.i16(..), rng.i64(..));
        let mut expected = vec![format!("status {code}")];
        expected.extend(message.iter().map(|byte| format!("{byte}")));
        expected.extend((api.version >= 1).then(|| format!("lifetime {lifetime}")));
        let reply = SaslAuthenticateResponse::default()
            .with_error_code(code)
            .with_error_message(long_text(rng))
            .with_auth_bytes(message)
            .with_session_lifetime_ms(lifetime);
        check_reply(rng, api, &reply, &expected, |reply| {
            Some(match sasl_authenticate::read(reply)? {
                sasl_authenticate::Event::Status(code) => format!("status {}", code.0),
                sasl_authenticate::Event::MessageByte(byte) => format!("{byte}"),
                sasl_authenticate::Event::SessionLifetime { millis } => format!("lifetime {millis}"),
            })
        });
    });
}
