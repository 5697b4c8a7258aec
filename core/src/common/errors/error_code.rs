//! Kafka's error codes, and what each means for the batch that got it.

use core::fmt;

use crate::common::linked::{HAS_CONSUMER, HAS_TRANSACTIONS};

/// An error code from a Kafka broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct ErrorCode(pub i16);

/// Only consumers and transactions get the second group of codes, so other builds leave out their descriptions.
const DESCRIBES_COORDINATOR_CODES: bool = HAS_CONSUMER || HAS_TRANSACTIONS;

/// Defines a constant for each code, and `Display`. Internal codes are not public, and are displayed as numbers.
macro_rules! codes {
    (
        for_all { $($code:literal $name:ident $meaning:literal,)* }
        for_coordinators { $($coordinator_code:literal $coordinator_name:ident $coordinator_meaning:literal,)* }
        internal { $($internal_code:literal $internal_name:ident,)* }
    ) => {
        impl ErrorCode {
            $(
                #[doc = concat!("Code ", $code, ": ", $meaning, ".")]
                pub const $name: Self = Self($code);
            )*
            $(
                #[doc = concat!("Code ", $coordinator_code, ": ", $coordinator_meaning, ".")]
                pub const $coordinator_name: Self = Self($coordinator_code);
            )*
            $(
                #[allow(dead_code, reason = "only optional features use some of these")]
                pub(crate) const $internal_name: Self = Self($internal_code);
            )*
        }

        impl fmt::Display for ErrorCode {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.0 {
                    $($code => f.write_str(concat!($meaning, " (", stringify!($name), ")")),)*
                    $($coordinator_code if DESCRIBES_COORDINATOR_CODES => {
                        f.write_str(concat!($coordinator_meaning, " (", stringify!($coordinator_name), ")"))
                    })*
                    code => write!(f, "the broker answered with error code {code}"),
                }
            }
        }
    };
}

codes! {
    for_all {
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
    }
    for_coordinators {
        1 OFFSET_OUT_OF_RANGE "the offset is not in the log",
        15 COORDINATOR_NOT_AVAILABLE "there is no coordinator at present",
        16 NOT_COORDINATOR "the coordinator has moved",
        22 ILLEGAL_GENERATION "the group has rebalanced without this member",
        23 INCONSISTENT_GROUP_PROTOCOL "the group's other members offer none of this member's assignors; set partition.assignment.strategy to match",
        25 UNKNOWN_MEMBER_ID "the group has members, and this consumer is not one of them",
        26 INVALID_SESSION_TIMEOUT "session.timeout.ms is outside the range that the broker allows",
        27 REBALANCE_IN_PROGRESS "the group is sharing out its partitions anew",
        30 GROUP_AUTHORIZATION_FAILED "this user may not use the group; grant it Read",
        48 INVALID_TXN_STATE "the coordinator has no open transaction for this request",
        49 INVALID_PRODUCER_ID_MAPPING "the coordinator has forgotten this producer, as it does after a week of silence",
        50 INVALID_TRANSACTION_TIMEOUT "transaction.timeout.ms is above the broker's transaction.max.timeout.ms; lower it",
        51 CONCURRENT_TRANSACTIONS "the coordinator is still ending the last transaction",
        53 TRANSACTIONAL_ID_AUTHORIZATION_FAILED "this user may not use the transactional.id; grant it Write",
        120 TRANSACTION_ABORTABLE "the broker cannot go on with this transaction",
        81 GROUP_MAX_SIZE_REACHED "the group is full; raise the broker's group.max.size",
        82 FENCED_INSTANCE_ID "another member has taken this group.instance.id; give each member its own",
        88 UNSTABLE_OFFSET_COMMIT "the group's offsets wait for an open transaction to end",
        110 FENCED_MEMBER_EPOCH "the group has gone on without this member",
        111 UNRELEASED_INSTANCE_ID "another member has this group.instance.id until it leaves or its session ends",
        112 UNSUPPORTED_ASSIGNOR "the broker has no such assignor; check group.remote.assignor",
    }
    internal {
        0 NONE,
        9 REPLICA_NOT_AVAILABLE,
        13 NETWORK_EXCEPTION,
        21 INVALID_REQUIRED_ACKS,
        24 INVALID_GROUP_ID,
        33 UNSUPPORTED_SASL_MECHANISM,
        34 ILLEGAL_SASL_STATE,
        36 TOPIC_ALREADY_EXISTS,
        37 INVALID_PARTITIONS,
        41 NOT_CONTROLLER,
        42 INVALID_REQUEST,
        43 UNSUPPORTED_FOR_MESSAGE_FORMAT,
        55 OPERATION_NOT_ATTEMPTED,
        56 KAFKA_STORAGE_ERROR,
        58 SASL_AUTHENTICATION_FAILED,
        69 GROUP_ID_NOT_FOUND,
        70 FETCH_SESSION_ID_NOT_FOUND,
        71 INVALID_FETCH_SESSION_EPOCH,
        72 LISTENER_NOT_FOUND,
        73 TOPIC_DELETION_DISABLED,
        74 FENCED_LEADER_EPOCH,
        75 UNKNOWN_LEADER_EPOCH,
        78 OFFSET_NOT_AVAILABLE,
        79 MEMBER_ID_REQUIRED,
        90 PRODUCER_FENCED,
        100 UNKNOWN_TOPIC_ID,
        103 INCONSISTENT_TOPIC_ID,
        106 FETCH_SESSION_TOPIC_ID_ERROR,
        113 STALE_MEMBER_EPOCH,
    }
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
    /// The broker refuses the batch until a setting or a permission changes. An unknown code counts as this, so that
    /// the records are kept.
    Refusal,
}

/// A list of codes that takes one byte of flash for each.
macro_rules! bytes {
    ($($name:ident,)*) => {
        &[$(const {
            assert!(ErrorCode::$name.0 >> 8 == 0);
            ErrorCode::$name.0 as u8
        }),*]
    };
}

impl ErrorCode {
    #[inline(always)]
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
        self.is_among(bytes![
            UNKNOWN_TOPIC_OR_PARTITION,
            LEADER_NOT_AVAILABLE,
            NOT_LEADER_OR_FOLLOWER,
            REPLICA_NOT_AVAILABLE,
            NETWORK_EXCEPTION,
            KAFKA_STORAGE_ERROR,
            LISTENER_NOT_FOUND,
            FENCED_LEADER_EPOCH,
            UNKNOWN_TOPIC_ID,
            INCONSISTENT_TOPIC_ID,
        ])
    }

    /// The error in a leader's answer that gives no offset. A new leader cannot give offsets until it has caught up,
    /// and an old broker says so with no code at all.
    pub(crate) fn or_leader_not_available(self) -> Self {
        if matches!(self, Self::NONE | Self::OFFSET_NOT_AVAILABLE) { Self::LEADER_NOT_AVAILABLE } else { self }
    }

    /// Whether the same request may succeed later.
    pub(crate) fn is_retriable(self) -> bool {
        self.outdates_metadata()
            || self.is_among(bytes![
                CORRUPT_MESSAGE,
                REQUEST_TIMED_OUT,
                COORDINATOR_LOAD_IN_PROGRESS,
                COORDINATOR_NOT_AVAILABLE,
                NOT_COORDINATOR,
                NOT_ENOUGH_REPLICAS,
                NOT_ENOUGH_REPLICAS_AFTER_APPEND,
                CONCURRENT_TRANSACTIONS,
                UNKNOWN_LEADER_EPOCH,
                THROTTLING_QUOTA_EXCEEDED,
            ])
    }

    /// Whether a broker gives this code only before it appends the batch. Any other code puts the batch in doubt.
    /// That includes NOT_LEADER_OR_FOLLOWER, because a leader can lose its place while it waits for the replicas.
    pub(crate) fn proves_not_written(self) -> bool {
        self.is_among(bytes![
            CORRUPT_MESSAGE,
            MESSAGE_TOO_LARGE,
            INVALID_TOPIC,
            RECORD_LIST_TOO_LARGE,
            NOT_ENOUGH_REPLICAS,
            INVALID_REQUIRED_ACKS,
            TOPIC_AUTHORIZATION_FAILED,
            CLUSTER_AUTHORIZATION_FAILED,
            INVALID_TIMESTAMP,
            UNSUPPORTED_VERSION,
            UNSUPPORTED_FOR_MESSAGE_FORMAT,
            POLICY_VIOLATION,
            OUT_OF_ORDER_SEQUENCE_NUMBER,
            INVALID_PRODUCER_EPOCH,
            UNKNOWN_PRODUCER_ID,
            UNSUPPORTED_COMPRESSION_TYPE,
            INVALID_RECORD,
        ])
    }

    #[inline(never)]
    fn is_among(self, codes: &[u8]) -> bool {
        codes.iter().any(|&code| self.0 == i16::from(code))
    }

    /// Whether the broker will take nothing more under this producer id.
    pub(crate) fn spoils_producer_id(self) -> bool {
        matches!(self, Self::INVALID_PRODUCER_EPOCH | Self::INVALID_PRODUCER_ID_MAPPING | Self::PRODUCER_FENCED)
    }
}
