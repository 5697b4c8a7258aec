//! What a coordinator's error means.

use crate::ErrorCode;

/// Each verdict is graver than those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Success,
    /// Another partition of the request has the real error.
    NotAttempted,
    /// The same request may succeed later. An unknown code counts as this, because repeating a request is always safe.
    Retry,
    /// The transaction cannot commit.
    Abort,
    /// The coordinator refuses the producer until a setting or a permission changes.
    Refused,
    /// The coordinator has forgotten the producer id, as it does with one that is idle for a week.
    UnknownProducer,
    Fenced,
}

impl Verdict {
    pub fn of(code: ErrorCode) -> Self {
        match code {
            ErrorCode::NONE => Self::Success,
            ErrorCode::OPERATION_NOT_ATTEMPTED => Self::NotAttempted,
            ErrorCode::INVALID_TXN_STATE
            | ErrorCode::TRANSACTION_ABORTABLE
            | ErrorCode::INVALID_TOPIC
            | ErrorCode::TOPIC_AUTHORIZATION_FAILED
            | ErrorCode::GROUP_AUTHORIZATION_FAILED => Self::Abort,
            ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED
            | ErrorCode::CLUSTER_AUTHORIZATION_FAILED
            | ErrorCode::INVALID_TRANSACTION_TIMEOUT
            | ErrorCode::UNSUPPORTED_VERSION
            | ErrorCode::INVALID_REQUEST => Self::Refused,
            ErrorCode::INVALID_PRODUCER_ID_MAPPING => Self::UnknownProducer,
            ErrorCode::INVALID_PRODUCER_EPOCH | ErrorCode::PRODUCER_FENCED => Self::Fenced,
            _ => Self::Retry,
        }
    }
}
