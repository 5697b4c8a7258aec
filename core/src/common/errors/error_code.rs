//! Kafka's error codes, and what each means for the batch that got it.

use core::fmt;

/// An error code from a Kafka broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct ErrorCode(pub i16);

macro_rules! codes {
    ($($(#[$only:meta])? $code:literal $name:ident $meaning:literal,)*) => {
        impl ErrorCode {
            $(
                #[doc = concat!("Code ", $code, ": ", $meaning, ".")]
                $(#[$only])?
                pub const $name: Self = Self($code);
            )*
        }

        impl fmt::Display for ErrorCode {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.0 {
                    $($(#[$only])? $code => f.write_str(concat!($meaning, " (", stringify!($name), ")")),)*
                    code => write!(f, "the broker answered with error code {code}"),
                }
            }
        }
    };
}

codes! {
    -1 UNKNOWN_SERVER_ERROR "the broker failed unexpectedly; see its log",
    2 CORRUPT_MESSAGE "the broker found the batch corrupt; check the link and any custom CRC",
    3 UNKNOWN_TOPIC_OR_PARTITION "unknown topic or partition; check the name, or create the topic",
    5 LEADER_NOT_AVAILABLE "the partition has no leader at present",
    6 NOT_LEADER_OR_FOLLOWER "the partition's leader has moved",
    7 REQUEST_TIMED_OUT "the partition's replicas did not confirm in time",
    10 MESSAGE_TOO_LARGE "the record is larger than the topic allows; shrink it or raise max.message.bytes",
    14 COORDINATOR_LOAD_IN_PROGRESS "the broker is still starting",
    17 INVALID_TOPIC "the topic's name is invalid, or the topic is internal",
    18 RECORD_LIST_TOO_LARGE "the record is larger than a log segment; shrink it or raise segment.bytes",
    19 NOT_ENOUGH_REPLICAS "fewer replicas are in sync than min.insync.replicas asks for",
    20 NOT_ENOUGH_REPLICAS_AFTER_APPEND "replicas fell out of sync while the batch was written",
    29 TOPIC_AUTHORIZATION_FAILED "this user may not use the topic; grant it access",
    31 CLUSTER_AUTHORIZATION_FAILED "this user may not write idempotently; grant it Write on the topic",
    32 INVALID_TIMESTAMP "a timestamp is outside the topic's range; check the clock",
    35 UNSUPPORTED_VERSION "the broker does not support this request's version",
    44 POLICY_VIOLATION "the broker's policy or quota refuses the records; send less, or raise the quota",
    45 OUT_OF_ORDER_SEQUENCE_NUMBER "the broker expected another sequence number; it may have lost earlier records",
    46 DUPLICATE_SEQUENCE_NUMBER "the broker already has the batch",
    47 INVALID_PRODUCER_EPOCH "the broker has seen a newer epoch of this producer",
    59 UNKNOWN_PRODUCER_ID "the broker has forgotten this producer",
    76 UNSUPPORTED_COMPRESSION_TYPE "the broker does not take this codec; choose another",
    87 INVALID_RECORD "the broker found the record invalid; a compacted topic needs keys",
    89 THROTTLING_QUOTA_EXCEEDED "the client is over its quota; send less, or raise the quota",
    #[cfg(feature = "consumer")]
    1 OFFSET_OUT_OF_RANGE "the offset is not in the log",
    #[cfg(feature = "consumer")]
    15 COORDINATOR_NOT_AVAILABLE "the group has no coordinator at present",
    #[cfg(feature = "consumer")]
    16 NOT_COORDINATOR "the group's coordinator has moved",
    #[cfg(feature = "consumer")]
    22 ILLEGAL_GENERATION "the group has rebalanced without this member",
    #[cfg(feature = "consumer")]
    23 INCONSISTENT_GROUP_PROTOCOL "the group's other members do not offer the range strategy; add it to them",
    #[cfg(feature = "consumer")]
    25 UNKNOWN_MEMBER_ID "the group has members, and this consumer is not one of them",
    #[cfg(feature = "consumer")]
    26 INVALID_SESSION_TIMEOUT "session.timeout.ms is outside the range that the broker allows",
    #[cfg(feature = "consumer")]
    27 REBALANCE_IN_PROGRESS "the group is sharing out its partitions anew",
    #[cfg(feature = "consumer")]
    30 GROUP_AUTHORIZATION_FAILED "this user may not use the group; grant it Read",
}

/// What an error in a Produce reply means for the batch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ErrorClass {
    /// The same request may succeed later.
    Retriable,
    /// The batch's sequence number is not the one that the broker expects.
    Sequence,
    /// The broker takes nothing more under this producer id.
    Fenced,
    /// The broker will never take the batch as it is, because of its size or one of its records.
    Content,
    /// Someone has to change something. Codes that are not known count as this, so that their records are kept.
    Refusal,
}

impl ErrorCode {
    pub(crate) const NONE: Self = Self(0);
    #[cfg(feature = "sasl")]
    pub(crate) const UNSUPPORTED_SASL_MECHANISM: Self = Self(33);
    #[cfg(feature = "sasl")]
    pub(crate) const ILLEGAL_SASL_STATE: Self = Self(34);
    #[cfg(feature = "sasl")]
    pub(crate) const SASL_AUTHENTICATION_FAILED: Self = Self(58);

    pub(crate) fn class(self) -> ErrorClass {
        match self {
            _ if self.is_retriable() => ErrorClass::Retriable,
            Self::OUT_OF_ORDER_SEQUENCE_NUMBER | Self::UNKNOWN_PRODUCER_ID => ErrorClass::Sequence,
            _ if self.spoils_producer_id() => ErrorClass::Fenced,
            Self::MESSAGE_TOO_LARGE | Self::RECORD_LIST_TOO_LARGE | Self::INVALID_TIMESTAMP | Self::INVALID_RECORD => {
                ErrorClass::Content
            }
            _ => ErrorClass::Refusal,
        }
    }

    /// Whether the cluster's layout has changed, so that metadata is worth asking for again.
    pub(crate) fn outdates_metadata(self) -> bool {
        self.is_among(&[3, 5, 6, 9, 13, 56, 72, 74, 100, 103])
    }

    /// Whether the same request may succeed later.
    pub(crate) fn is_retriable(self) -> bool {
        self.outdates_metadata() || self.is_among(&[2, 7, 14, 15, 16, 19, 20, 51, 75, 89])
    }

    /// Whether a broker gives this code only before it appends. Others, a moved leader among them, can come after.
    pub(crate) fn proves_not_written(self) -> bool {
        self.is_among(&[2, 10, 17, 18, 19, 21, 29, 31, 32, 35, 43, 44, 45, 47, 59, 76, 87])
    }

    /// Whether the broker will take nothing more under this producer id.
    pub(crate) fn spoils_producer_id(self) -> bool {
        self.is_among(&[47, 49, 90])
    }

    fn is_among(self, codes: &[u8]) -> bool {
        codes.iter().any(|&code| self.0 == code.into())
    }
}
