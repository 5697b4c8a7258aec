//! An operator's chores: topics, offsets, groups and their lag, and replaying dead letters.
//!
//! An [`Admin`] shares a [`Producer`](crate::Producer)'s runner, sockets and security. On a host, use it through
//! `batchling-std`.

mod call;
mod committed;
mod error;
mod exchange;
mod groups;
mod handle;
mod letter;
mod log_offsets;
mod replay;
mod reset;
mod topics;
mod view;

pub use error::AdminError;
pub use groups::{Group, GroupPartition, Member};
pub use handle::Admin;
pub use replay::{Replay, ReplayPlan};
pub use reset::{OffsetChange, Reset, ResetPlan, ResetTo};
pub use topics::NewTopic;
