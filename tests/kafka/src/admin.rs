//! Administrative requests, sent from here because each start of a JVM costs seconds.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use kafka_protocol::messages::{
    AlterClientQuotasRequest, ApiVersionsRequest, CreateAclsRequest, CreatePartitionsRequest, CreateTopicsRequest,
    DeleteAclsRequest, DeleteTopicsRequest, DescribeProducersRequest, FetchRequest, ListOffsetsRequest,
    MetadataRequest, MetadataResponse, OffsetFetchRequest, RequestHeader, ResponseHeader, TopicName,
    alter_client_quotas_request::{EntityData, EntryData, OpData},
    create_acls_request::AclCreation,
    create_partitions_request::CreatePartitionsTopic,
    create_topics_request::{CreatableTopic, CreatableTopicConfig},
    delete_acls_request::DeleteAclsFilter,
    describe_producers_request::TopicRequest,
    fetch_request::{FetchPartition, FetchTopic},
    list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic},
    metadata_request::MetadataRequestTopic,
    offset_fetch_request::OffsetFetchRequestTopic,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use kafka_protocol::{ResponseError, error::ParseResponseErrorCode};

use crate::{PATIENCE, pipe, wait_for};

/// A frozen broker accepts connections, so only silence tells it from a live one.
const QUERY_LIMIT: Duration = Duration::from_secs(2);
const CHANGE_LIMIT_MS: i32 = PATIENCE.as_millis() as i32;

/// Sends the request in this version, or in the broker's highest if that is lower.
fn call<R: Request>(address: &str, request: &R, version: i16, limit: Duration) -> Option<R::Response> {
    let offered = exchange(address, &ApiVersionsRequest::default(), 0, limit)?.api_keys;
    let highest = offered.iter().find(|api| api.api_key == R::KEY)?.max_version;
    exchange(address, request, version.min(highest), limit)
}

fn exchange<R: Request>(address: &str, request: &R, version: i16, limit: Duration) -> Option<R::Response> {
    let mut body = Vec::new();
    RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .encode(&mut body, R::header_version(version))
        .and_then(|()| request.encode(&mut body, version))
        .expect("encoding a request");
    let mut frame = Vec::new();
    pipe::put_bytes(&mut frame, Some(&body));

    let mut stream = TcpStream::connect(address).ok()?;
    stream.set_read_timeout(Some(limit)).ok()?;
    stream.write_all(&frame).ok()?;
    let mut reply = &pipe::read_frame(&mut stream).ok()?[..];
    let decoded = ResponseHeader::decode(&mut reply, R::Response::header_version(version))
        .and_then(|_| R::Response::decode(&mut reply, version));
    Some(decoded.expect("decoding a reply"))
}

fn change<R: Request>(address: &str, request: &R, version: i16) -> R::Response {
    call(address, request, version, PATIENCE).unwrap_or_else(|| panic!("{address} did not answer"))
}

fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

fn name(topic: &str) -> TopicName {
    TopicName(text(topic))
}

#[track_caller]
fn check(code: i16, message: &Option<StrBytes>) {
    let error: Option<ResponseError> = code.err();
    assert!(error.is_none(), "Kafka refused: {error:?} {message:?}");
}

/// What one broker knows of the brokers and of the topic, or `None` if it does not answer.
pub fn metadata(address: &str, topic: Option<&str>) -> Option<MetadataResponse> {
    let topic = topic.map(|topic| MetadataRequestTopic::default().with_name(Some(name(topic))));
    let request =
        MetadataRequest::default().with_topics(Some(Vec::from_iter(topic))).with_allow_auto_topic_creation(false);
    call(address, &request, 9, QUERY_LIMIT)
}

/// A partition's high watermark, or `None` unless this broker is ready as its leader.
pub fn end_offset(address: &str, topic: &str, partition: i32) -> Option<u64> {
    const LATEST: i64 = -1;
    let partition = ListOffsetsPartition::default().with_partition_index(partition).with_timestamp(LATEST);
    let topic = ListOffsetsTopic::default().with_name(name(topic)).with_partitions(vec![partition]);
    let request = ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic]);
    let reply = call(address, &request, 5, QUERY_LIMIT)?;
    reply.topics[0].partitions[0].offset.try_into().ok()
}

/// A group's offset for a partition, or `None` if it has none or this broker is not its coordinator.
pub fn committed(address: &str, group: &str, topic: &str, partition: i32) -> Option<u64> {
    let topic = OffsetFetchRequestTopic::default().with_name(name(topic)).with_partition_indexes(vec![partition]);
    let request = OffsetFetchRequest::default().with_group_id(text(group).into()).with_topics(Some(vec![topic]));
    call(address, &request, 5, QUERY_LIMIT)?.topics.first()?.partitions.first()?.committed_offset.try_into().ok()
}

/// A partition's log as its leader stores it, up to the broker's limit of 55 MiB.
pub fn log(address: &str, topic: &str, partition: i32) -> Vec<u8> {
    let partition = FetchPartition::default().with_partition(partition).with_partition_max_bytes(i32::MAX);
    let topic = FetchTopic::default().with_topic(name(topic)).with_partitions(vec![partition]);
    let result = &change(address, &FetchRequest::default().with_topics(vec![topic]), 12).responses[0].partitions[0];
    check(result.error_code, &None);
    result.records.as_deref().unwrap_or_default().to_vec()
}

/// How many producers a partition's leader remembers.
pub fn producers(address: &str, topic: &str, partition: i32) -> usize {
    let topic = TopicRequest::default().with_name(name(topic)).with_partition_indexes(vec![partition]);
    let request = DescribeProducersRequest::default().with_topics(vec![topic]);
    let result = &change(address, &request, 0).topics[0].partitions[0];
    check(result.error_code, &result.error_message);
    result.active_producers.len()
}

pub fn create_topic(address: &str, topic: &str, partitions: u32, configs: &[(&str, &str)]) {
    const CLUSTER_DEFAULT: i16 = -1;
    let configs = configs
        .iter()
        .map(|(name, value)| CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value))));
    let topic = CreatableTopic::default()
        .with_name(name(topic))
        .with_num_partitions(partitions as i32)
        .with_replication_factor(CLUSTER_DEFAULT)
        .with_configs(configs.collect());
    let create = |topic| {
        let request = CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(CHANGE_LIMIT_MS);
        // With ZooKeeper, a deleted topic keeps its name for a while after it has left the metadata.
        wait_for("the topic's name to be free", || {
            let result = change(address, &request, 5).topics.remove(0);
            (result.error_code.err() != Some(ResponseError::TopicAlreadyExists)).then_some(result)
        })
    };
    let mut result = create(topic.clone());
    // Before Kafka 2.4, a broker cannot be asked for its default.
    if result.error_code.err() == Some(ResponseError::InvalidReplicationFactor) {
        result = create(topic.with_replication_factor(1));
    }
    check(result.error_code, &result.error_message);
}

pub fn delete_topic(address: &str, topic: &str) {
    let request = DeleteTopicsRequest::default().with_topic_names(vec![name(topic)]).with_timeout_ms(CHANGE_LIMIT_MS);
    let result = &change(address, &request, 5).responses[0];
    check(result.error_code, &result.error_message);
}

pub fn grow_topic(address: &str, topic: &str, partitions: u32) {
    let topic =
        CreatePartitionsTopic::default().with_name(name(topic)).with_count(partitions as i32).with_assignments(None);
    let request = CreatePartitionsRequest::default().with_topics(vec![topic]).with_timeout_ms(CHANGE_LIMIT_MS);
    let result = &change(address, &request, 3).results[0];
    check(result.error_code, &result.error_message);
}

pub fn set_produce_quota(address: &str, client_id: &str, bytes_per_second: u32) {
    let client = EntityData::default().with_entity_type(text("client-id")).with_entity_name(Some(text(client_id)));
    let rate = OpData::default().with_key(text("producer_byte_rate")).with_value(bytes_per_second.into());
    let entry = EntryData::default().with_entity(vec![client]).with_ops(vec![rate]);
    let result = &change(address, &AlterClientQuotasRequest::default().with_entries(vec![entry]), 1).entries[0];
    check(result.error_code, &result.error_message);
}

/// Kafka's numbers for the parts of an ACL.
mod acl {
    pub const TOPIC: i8 = 2;
    pub const LITERAL: i8 = 3;
    pub const ALL: i8 = 2;
    pub const WRITE: i8 = 4;
    pub const DENY: i8 = 2;
    pub const ALLOW: i8 = 3;
}

/// Lets everyone do anything with the topic but write to it.
pub fn deny_writes(address: &str, topic: &str) {
    let rules = [(acl::DENY, acl::WRITE), (acl::ALLOW, acl::ALL)].map(|(permission, operation)| {
        AclCreation::default()
            .with_resource_type(acl::TOPIC)
            .with_resource_name(text(topic))
            .with_resource_pattern_type(acl::LITERAL)
            .with_principal(text("User:*"))
            .with_host(text("*"))
            .with_operation(operation)
            .with_permission_type(permission)
    });
    let reply = change(address, &CreateAclsRequest::default().with_creations(rules.into()), 2);
    reply.results.iter().for_each(|result| check(result.error_code, &result.error_message));
}

pub fn allow_writes(address: &str, topic: &str) {
    let filter = DeleteAclsFilter::default()
        .with_resource_type_filter(acl::TOPIC)
        .with_resource_name_filter(Some(text(topic)))
        .with_pattern_type_filter(acl::LITERAL)
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(acl::WRITE)
        .with_permission_type(acl::DENY);
    let result = &change(address, &DeleteAclsRequest::default().with_filters(vec![filter]), 2).filter_results[0];
    check(result.error_code, &result.error_message);
}
