//! Metadata.

use super::{Answer, Call};
use crate::cluster::{
    access::Denial,
    replica::replicas,
    state::{Leader, Metadata, host_and_port},
};
use anyhow::Result;
use kafka_protocol::{
    ResponseError,
    messages::{
        BrokerId, MetadataRequest, MetadataResponse, TopicName,
        metadata_response::{MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic},
    },
};

pub(super) fn handle(call: &mut Call) -> Result<Answer> {
    let request: MetadataRequest = call.decode()?;
    let state = &call.state;
    let view = (state.stale_metadata.clone()).unwrap_or_else(|| state.metadata());
    let mut names: Vec<TopicName> = match request.topics {
        Some(topics) => topics.into_iter().filter_map(|topic| topic.name).collect(),
        None => (view.topics.keys()).map(|name| TopicName(name.clone().into())).collect(),
    };
    // A real reply keeps no particular order, so this one runs backwards.
    names.sort_by(|a, b| b.cmp(a));
    names.dedup();
    let cluster_id = call.state.settings.cluster_id.clone();
    let listed = (1..).zip(&view.addresses).filter(|(id, _)| !call.state.settings.unlisted_brokers.contains(id));
    let brokers = listed.map(broker).collect();
    let topics = names.into_iter().map(|name| {
        let topic = MetadataResponseTopic::default();
        match describe(call, &view, &name, request.allow_auto_topic_creation) {
            Ok(partitions) => topic.with_partitions(partitions).with_topic_id(view.topics[name.as_str()].0),
            Err(error) => topic.with_error_code(error.code()),
        }
        .with_name(Some(name))
    });
    let response = MetadataResponse::default()
        .with_topics(topics.collect())
        .with_brokers(brokers)
        .with_cluster_id(Some(cluster_id.into()))
        .with_controller_id(BrokerId(1));
    call.encode(&response).map(Answer::Reply)
}

fn broker((id, address): (i32, &String)) -> MetadataResponseBroker {
    let (host, port) = host_and_port(address);
    MetadataResponseBroker::default()
        .with_node_id(BrokerId(id))
        .with_host(host.to_owned().into())
        .with_port(port.into())
        .with_rack((id % 2 == 0).then(|| "even".into()))
}

fn describe(
    call: &mut Call,
    view: &Metadata,
    name: &str,
    may_create: bool,
) -> Result<Vec<MetadataResponsePartition>, ResponseError> {
    if let Some(injected) = call.injected(Some(name), None) {
        return Err(injected.error);
    }
    if call.state.denials.get(name) == Some(&Denial::Describe) {
        return Err(ResponseError::TopicAuthorizationFailed);
    }
    if !is_legal(name) {
        return Err(ResponseError::InvalidTopicException);
    }
    let Some((_, leaders)) = view.topics.get(name) else {
        if let Some(partitions) = call.state.settings.auto_create_partitions
            && may_create
            && !call.state.topics.contains_key(name)
        {
            call.state.create_topic(name, partitions);
        }
        return Err(ResponseError::UnknownTopicOrPartition);
    };
    let brokers = view.addresses.len() as i32;
    let partitions = leaders.iter().enumerate().rev();
    Ok(partitions.map(|(index, leader)| partition(index as i32, *leader, brokers)).collect())
}

fn partition(index: i32, Leader { broker: leader, epoch }: Leader, brokers: i32) -> MetadataResponsePartition {
    let replicas = Vec::from_iter(replicas(leader, brokers).map(BrokerId));
    let partition = MetadataResponsePartition::default()
        .with_partition_index(index)
        .with_leader_id(BrokerId(leader.unwrap_or(-1)))
        .with_leader_epoch(epoch)
        .with_replica_nodes(replicas.clone());
    match leader {
        Some(_) => partition.with_isr_nodes(replicas),
        None => partition.with_offline_replicas(replicas).with_error_code(ResponseError::LeaderNotAvailable.code()),
    }
}

fn is_legal(name: &str) -> bool {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=249).contains(&name.len()) && name != "." && name != ".." && name.bytes().all(legal)
}
