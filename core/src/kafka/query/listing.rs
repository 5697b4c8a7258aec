//! The cluster's brokers and topics, as `Producer::metadata` gives them.

use alloc::string::String;
use alloc::vec::Vec;

use crate::ErrorCode;

/// One broker's view of the cluster. See [`Producer::metadata`](crate::Producer::metadata).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// The brokers that are up, by id.
    pub brokers: Vec<BrokerMetadata>,
    /// The broker that takes admin requests. A KRaft cluster names any of its brokers.
    pub controller: Option<i32>,
    /// The topics, by name.
    pub topics: Vec<TopicMetadata>,
}

/// A broker, at the address that it advertises.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BrokerMetadata {
    /// Its id.
    pub id: i32,
    /// Its host.
    pub host: String,
    /// Its port.
    pub port: u16,
}

/// A topic and its partitions.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicMetadata {
    /// Its name.
    pub name: String,
    /// Why the broker could not describe it, such as that it does not exist.
    pub error: Option<ErrorCode>,
    /// For each partition from 0, the id of the broker that leads it, if one does.
    pub leaders: Vec<Option<i32>>,
    /// For each partition from 0, the ids of the brokers that hold it. The preferred leader is first.
    pub replicas: Vec<Vec<i32>>,
    /// For each partition from 0, those of its replicas that are in sync.
    pub in_sync_replicas: Vec<Vec<i32>>,
}
