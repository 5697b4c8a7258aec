//! The kinds of request that a consumer makes, and the state of one that is in flight.

use super::download::Download;
use super::partition_list::PartitionsReply;
use crate::common::storage::Item;
use crate::kafka::wire::consumer::offset_fetch::Committed;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Request {
    Fetch,
    ListOffsets,
    OffsetForLeaderEpoch,
    FindCoordinator,
    OffsetFetch,
    OffsetCommit,
    /// The request of the group protocol that the membership manager has chosen.
    Group,
}

/// A request that has been sent, and how far its reply has been read.
pub(super) enum InFlight {
    Fetch(PartitionsReply, Item<Download>),
    ListOffsets(PartitionsReply),
    OffsetForLeaderEpoch(PartitionsReply),
    FindCoordinator,
    /// With the last offset that was read, whose status comes later.
    OffsetFetch(PartitionsReply, Committed),
    OffsetCommit(PartitionsReply),
    Group,
}

/// What becomes of a commit that the coordinator has not taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CommitVerdict {
    /// It is sent again once the member has caught up with its group.
    Retry,
    /// A rebalance has come first. Only a caller that waits for the commit is told.
    Overtaken,
    Refused,
}
