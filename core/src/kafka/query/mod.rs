//! `Producer::metadata`: asking for the cluster's brokers and topics, for tools.

mod call;
mod listing;
mod manager;

pub use listing::{BrokerMetadata, Metadata, TopicMetadata};
