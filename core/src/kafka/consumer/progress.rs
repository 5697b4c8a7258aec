//! Going from one record of a batch to the next without the lock, which would cost as much as the rest of the work.
//!
//! The handle publishes the offset of each record, and whoever takes the lock next brings the state up to date. That
//! also sends the handle through the lock for its next record, so it sees the change. A change that races with a
//! record takes effect one record later, and a commit that races with one leaves it out.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32};

/// It has cache lines to itself, because the handle writes it for each record.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Progress {
    /// Nobody has taken the lock since the handle found a record under it.
    is_undisturbed: AtomicBool,
    /// The low bits of the current record's offset. The offsets in one batch differ by less than 32 bits can hold.
    offset: AtomicU32,
}

impl Progress {
    /// Called under the lock, when the handle has found the record at `offset`.
    pub fn begin(&self, offset: i64) {
        self.offset.store(offset as u32, Relaxed);
        self.is_undisturbed.store(true, Relaxed);
    }

    /// Moves on to a later record of the same batch. Gives `false` if the handle must take the lock instead.
    #[inline]
    pub fn advance(&self, offset: i64) -> bool {
        let is_undisturbed = self.is_undisturbed.load(Relaxed);
        if is_undisturbed {
            self.offset.store(offset as u32, Release);
        }
        is_undisturbed
    }

    /// Called by everyone who takes the lock. Gives the handle's offset, where the state has it at `known`.
    pub fn interrupt(&self, known: i64) -> i64 {
        self.is_undisturbed.store(false, Relaxed);
        known + i64::from(self.offset.load(Acquire).wrapping_sub(known as u32))
    }
}
