//! The requests that only `Admin` makes. Each is about one topic or group, and its reply is read whole.

pub mod consumer_group_describe;
pub mod create_partitions;
pub mod create_topics;
pub mod delete_topics;
pub mod describe_groups;
mod fields;
pub mod list_groups;
mod versions;

pub use fields::{DescribedGroup, DescribedMember, Status, decoder};
pub use versions::AdminVersions;
