//! The limits that a host raises by itself on a far link, where they would leave most of the link idle.

use crate::common::{heap, linked};

/// A firmware has no memory for so much in flight, and gets none of the code.
pub(crate) const FILLS_FAR_LINKS: bool = heap::IS_PRESENT && !linked::IS_BARE_METAL;

/// A limit that the application has set is never raised.
#[derive(Clone, Copy, Default)]
pub(crate) struct FarLinks {
    /// The memory is a host's.
    pub is_host: bool,
    pub has_max_in_flight: bool,
    pub has_batch_size: bool,
}

impl FarLinks {
    /// Whether a connection may have more requests in flight than a partition may have batches.
    pub fn adds_requests(&self) -> bool {
        self.is_host && !self.has_max_in_flight
    }

    /// Whether a batch may grow until it fills a request.
    pub fn grows_batches(&self) -> bool {
        self.is_host && !self.has_batch_size
    }
}
