//! When a host's pages are too large.
//!
//! Large pages are faster to fill, checksum and write. But each batch leaves part of its last page unused, and so does
//! each record that has pages of its own.

use crate::common::admission::Supply;
use crate::common::pool::Pool;

/// At most one page in this many should be partly unused.
const PAGES_PER_END: u32 = 4;

#[derive(Default)]
pub(crate) struct PageFit {
    /// The page size of the producer's `Capacity`. Halving beyond it allocates, so only new partitions bring that about.
    asked_size: u32,
    /// A record has had too few pages of its own since they were last halved.
    has_short_splice: bool,
    /// The size must stay as it is.
    pub is_fixed: bool,
}

impl PageFit {
    pub fn new(asked_size: u32) -> Self {
        Self { asked_size, ..Self::default() }
    }

    /// A record of `len` bytes has brought pages of its own.
    #[inline(always)]
    pub(super) fn note_splice(&mut self, len: u32, pool: &Pool) {
        self.has_short_splice |= pool.can_halve() && pool.pages_for(len, 0) < PAGES_PER_END;
    }

    pub(super) fn note_halved(&mut self) {
        self.has_short_splice = false;
    }

    /// Whether the pages of `supply` should be halved, with so many `batches` in use and so many `partitions`.
    #[inline(always)]
    pub(super) fn wants_half(&self, supply: &Supply, batches: u32, partitions: u32) -> bool {
        if !supply.pool.can_halve() || self.is_fixed {
            false
        } else if supply.pool.page_size() > self.asked_size {
            self.has_short_splice || batches.max(partitions) > supply.capacity() / PAGES_PER_END
        } else {
            // Smaller pages are slower, unless they are what lets each partition keep a batch open.
            partitions > supply.capacity() / 2
        }
    }
}
