//! What a chore can fail with.

use alloc::boxed::Box;
use alloc::string::{String, ToString};

use crate::{Cause, Error, ErrorCode};

/// What a call of [`Admin`](super::Admin) can fail with. Only [`Unknown`](Self::Unknown) leaves it open whether a topic
/// or a group's offsets have changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AdminError {
    /// The call's arguments are invalid, the login is refused, the time has run out, or the like.
    #[error(transparent)]
    Client(#[from] Error),
    /// There is a topic of this name already.
    #[error("topic {0} exists already")]
    TopicExists(String),
    /// There is no topic of this name.
    #[error("there is no topic {0}; check the name")]
    UnknownTopic(String),
    /// There is no group of this name.
    #[error("there is no group {0:?}; check the name")]
    UnknownGroup(String),
    /// A reset needs offsets that this group does not have.
    #[error("group {0:?} has no offsets to start from; check the name, or reset a named topic to a position")]
    NoOffsets(String),
    /// Members of this group would overwrite its new offsets.
    #[error("group {0:?} has members; stop them all, wait until they have left, and try again")]
    GroupHasMembers(String),
    /// This group's offsets are no longer those that the plan was made from.
    #[error("the offsets of group {0:?} have moved since the plan was made; stop its consumers, and plan again")]
    PlanOutdated(String),
    /// The cluster will not do it.
    #[error("{subject}: {reason}")]
    Refused {
        /// What was refused, such as `topic readings`.
        subject: String,
        /// The broker's error code.
        code: ErrorCode,
        /// Why, in the broker's own words if it has any.
        reason: String,
    },
    /// A request for the change has left, and this kept the call from learning what became of it.
    #[error("the change may or may not have been made, so look before you repeat it: {0}")]
    Unknown(Box<Self>),
    /// A [`Replay`](super::Replay) stands at a letter that cannot go back, until that is skipped.
    #[error("the letter at offset {offset} of partition {partition} cannot be replayed: {reason}")]
    NotReplayed {
        /// The letter's partition in the dead-letter topic.
        partition: u32,
        /// Its offset there.
        offset: u64,
        /// What stands in its way.
        reason: Box<Self>,
    },
    /// A record's headers do not say where it came from.
    #[error("it has no header that names its original topic")]
    NoOrigin,
}

impl AdminError {
    pub(super) const UNSUPPORTED: Self = Self::Client(Error::Unavailable(Cause::Unsupported));

    /// A refusal with `code`, and the broker's `message`, which may be empty.
    pub(super) fn refused(subject: String, code: ErrorCode, message: &str) -> Self {
        let reason = match code {
            ErrorCode::CLUSTER_AUTHORIZATION_FAILED => "this user may not do that; grant it access".into(),
            ErrorCode::TOPIC_DELETION_DISABLED => "the brokers delete no topics; set delete.topic.enable".into(),
            ErrorCode::INVALID_GROUP_ID => "the broker allows no group of this name".into(),
            ErrorCode::TOPIC_AUTHORIZATION_FAILED => code.to_string(),
            _ if message.is_empty() => code.to_string(),
            // The text may end up on a terminal.
            _ => message.replace(char::is_control, " "),
        };
        Self::Refused { subject, code, reason }
    }

    pub(super) fn of_topic(topic: &str, code: ErrorCode, message: &str) -> Self {
        let name = topic.escape_debug().to_string();
        match code {
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::UNKNOWN_TOPIC_ID => Self::UnknownTopic(name),
            ErrorCode::TOPIC_ALREADY_EXISTS => Self::TopicExists(name),
            _ => Self::refused(alloc::format!("topic {name}"), code, message),
        }
    }

    pub(super) fn of_group(group: &str, code: ErrorCode) -> Self {
        match code {
            ErrorCode::UNKNOWN_MEMBER_ID
            | ErrorCode::ILLEGAL_GENERATION
            | ErrorCode::REBALANCE_IN_PROGRESS
            | ErrorCode::STALE_MEMBER_EPOCH => Self::GroupHasMembers(group.into()),
            _ => Self::refused(alloc::format!("group {group:?}"), code, ""),
        }
    }
}
