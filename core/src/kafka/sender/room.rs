//! When to tell waiting senders that there is room.
//!
//! On a host, putting a thread to sleep and waking it costs as much as hundreds of sends. So while a large pool stays
//! nearly full, the pages that each reply frees are left to add up for a moment. `try_send` can take them at once.

use super::Sender;
#[cfg(heap)]
use crate::Instant;
#[cfg(heap)]
use crate::common::time::Span;

/// The longest that a sender goes on waiting although there is room.
#[cfg(heap)]
const PATIENCE: Span = Span(20);

impl Sender {
    /// Pages or receipts have come free.
    pub(super) fn note_room(&mut self) {
        #[cfg(heap)]
        {
            self.room_due = self.room_due.min(self.client.now() + PATIENCE);
        }
        #[cfg(not(heap))]
        {
            self.turn.progress = true;
        }
    }

    /// Gives whether waiting senders are to be woken for room in this turn.
    pub(super) fn announce_room(&mut self) -> bool {
        #[cfg(heap)]
        if self.room_due != Instant::NEVER {
            self.turn.progress = self.turn.progress
                || !self.turn.busy
                || !self.shared.lock(|state| state.accumulator.supply.is_large_and_nearly_full())
                || self.client.timer.is_past_or_arm(self.room_due);
            if !self.turn.progress {
                return false;
            }
            self.room_due = Instant::NEVER;
        }
        true
    }
}
