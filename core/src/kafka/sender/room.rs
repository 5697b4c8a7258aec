//! When to tell waiting senders that there is room.
//!
//! On a host, putting a thread to sleep and waking it costs as much as hundreds of sends. So while a large pool stays
//! nearly full, the pages that each reply frees are left to add up for a moment. `try_send` can take them at once.

use super::Engine;
#[cfg(heap)]
use crate::Instant;
#[cfg(heap)]
use crate::common::time::Span;

/// The longest that a sender goes on waiting although there is room.
#[cfg(heap)]
const PATIENCE: Span = Span(20);

impl Engine {
    /// Pages or receipts have come free.
    pub(super) fn note_room(&mut self) {
        #[cfg(heap)]
        {
            self.room_due = self.room_due.min(self.cluster.now() + PATIENCE);
        }
        #[cfg(not(heap))]
        {
            self.findings.progress = true;
        }
    }

    /// Gives whether waiting senders are to hear of room in this turn.
    pub(super) fn announce_room(&mut self) -> bool {
        #[cfg(heap)]
        if self.room_due != Instant::NEVER {
            self.findings.progress = self.findings.progress
                || !self.findings.busy
                || !self.shared.lock(|state| state.accumulator.supply.is_large_and_nearly_full())
                || self.cluster.timer.reached(self.room_due);
            if !self.findings.progress {
                return false;
            }
            self.room_due = Instant::NEVER;
        }
        true
    }
}
