//! The requests that only a consumer makes, and the batches that it fetches.

pub mod fetch;
#[cfg(heap)]
pub mod group;
pub mod list_offsets;
pub mod member;
pub mod offset_commit;
pub mod offset_fetch;
pub mod offset_for_leader_epoch;
pub mod stored;
pub mod topic_list;
pub mod txn_offset_commit;
mod versions;

pub use super::find_coordinator;
pub use versions::ConsumerVersions;

use super::{Api, Decoder, Encoding, metadata};

/// The first version of Metadata that has topic ids. Its leader epochs can be trusted, unlike those of version 7.
pub const METADATA_V10: Api = Api { key: metadata::KEY, version: 10, encoding: Encoding::Flexible };

/// The `replica_id` of a client that is not a broker.
const NOT_A_BROKER: i32 = -1;

/// What only a consumer's replies need.
impl<'a> Decoder<'a> {
    /// Shows `take` the bytes that have arrived, for a field that is too long for a step. `take` gives how many of them
    /// it has used, or `None` if it needs more.
    pub fn take_bytes(&mut self, take: impl FnOnce(&'a [u8]) -> Option<usize>) -> Option<()> {
        self.next_step()?;
        self.bytes(take(self.arrived())?);
        self.emit(())
    }

    /// Passes over the rest of the reply.
    pub fn skip_reply(&mut self) {
        if self.next_step().is_some() {
            self.finish();
            self.commit();
        }
    }
}
