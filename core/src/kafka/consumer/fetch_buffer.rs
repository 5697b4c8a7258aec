//! The buffer that one Fetch reply is read into.
//!
//! The buffer passes whole from the runner to the handle and back, so neither holds a lock while it works on the bytes.

use crate::common::storage::Table;
use crate::kafka::client::{NO_LEADER, NodeId};

pub(super) struct FetchBuffer {
    /// For each partition that has moved on, a [`CompletedFetch`](super::completed_fetch::CompletedFetch) and then its
    /// batches. Each batch has passed its CRC. None is a control batch or part of an aborted transaction.
    pub bytes: Table<u8>,
    pub broker: NodeId,
}

impl FetchBuffer {
    pub fn new(bytes: Table<u8>) -> Self {
        Self { bytes, broker: NO_LEADER }
    }
}
