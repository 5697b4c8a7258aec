//! The handle with which an application says which records may be committed.

use core::fmt;

use super::Received;
use super::subscription_state::SharedState;
use crate::Error;

/// Marks records as done, for a consumer that [stores offsets on request](super::Subscription::store_on_request).
/// It can be cloned, and used from any task or thread.
#[derive(Clone)]
pub struct OffsetStore(pub(super) SharedState);

impl OffsetStore {
    /// Lets the next commit include `record` and **every earlier record of its partition**. It makes no request. A
    /// record that is older than the stored offset changes nothing. `record` must be from this store's consumer.
    ///
    /// Fails with [`Error::NotAssigned`] if a rebalance has taken the partition, or the partition has gone back to
    /// before the record. The record will then be read again.
    pub fn store(&self, record: Received<'_>) -> Result<(), Error> {
        self.0.lock(|state| state.store(record.origin.tp, record.origin.offset + 1))
    }
}

impl fmt::Debug for OffsetStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OffsetStore").finish_non_exhaustive()
    }
}
