//! Which cluster the client talks to.
//!
//! Producer ids, broker ids and offsets count from zero in every cluster. So those of one cluster may be a stranger's in
//! another, and must all be given up when the cluster's id changes.

use crate::common::codec::fnv;
use crate::common::gated::Gated;
use crate::common::linked::{self, HAS_PROVISIONING, HAS_SPOOL};

/// Only a program with a spool or with provisioning keeps track of it.
#[derive(Default)]
pub(crate) struct ClusterId {
    /// A hash of the id, or zero until that is known.
    hash: Gated<u32, { (HAS_SPOOL || HAS_PROVISIONING) as usize }>,
    is_in_doubt: Gated<bool, { HAS_PROVISIONING as usize }>,
}

impl ClusterId {
    pub fn hash(&self) -> u32 {
        self.hash.get().copied().unwrap_or(0)
    }

    /// Takes up the hash that a spool has stored, unless that is zero.
    pub fn restore(&mut self, hash: u32) {
        if hash != 0 {
            self.hash = Gated::new(hash);
        }
    }

    /// The brokers have changed. Until one has given its cluster's id, nothing else may be asked of them.
    pub fn cast_doubt(&mut self) {
        self.is_in_doubt = Gated::new(true);
    }

    #[inline(always)]
    pub fn is_in_doubt(&self) -> bool {
        self.is_in_doubt.get() == Some(&true)
    }

    /// Takes in the id that a Metadata reply gives. Gives whether it is that of another cluster than before.
    #[inline(always)]
    pub(super) fn take(&mut self, id: &[u8]) -> bool {
        let before = self.hash();
        // One broker that gives no id does not show that the cluster has changed.
        if !linked::tracks_cluster() || id.is_empty() && before != 0 && !self.is_in_doubt() {
            return false;
        }
        let hash = fnv::update(fnv::START, id) | 1;
        *self = Self { hash: Gated::new(hash), is_in_doubt: Gated::new(false) };
        before != 0 && before != hash
    }
}
