//! The kinds of request that a consumer makes, and the state of one that is in flight.

use super::partition_list::PartitionsReply;
use crate::common::storage::Item;
use crate::kafka::consumer::fetch_buffer::FetchBuffer;
use crate::kafka::wire::consumer::offset_fetch::Committed;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Request {
    Fetch,
    ListOffsets,
    FindCoordinator,
    OffsetFetch,
    OffsetCommit,
    /// The request of the group protocol that the membership manager has chosen.
    #[cfg_attr(not(heap), expect(dead_code, reason = "joining a group needs a heap"))]
    Group,
}

/// A request that has been sent, and how far its reply has been read.
pub(super) enum InFlight {
    Fetch(PartitionsReply, Item<FetchBuffer>),
    ListOffsets(PartitionsReply),
    FindCoordinator,
    /// With the last offset that was read, whose status comes later.
    OffsetFetch(PartitionsReply, Committed),
    OffsetCommit(PartitionsReply),
    Group,
}
