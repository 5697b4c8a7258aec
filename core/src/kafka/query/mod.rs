//! `Producer::metadata`: asking for the cluster's brokers and topics, for tools. `Producer::health` asks for no topic.

mod call;
mod health;
mod listing;
mod manager;

pub use listing::{BrokerMetadata, Metadata, TopicMetadata};
