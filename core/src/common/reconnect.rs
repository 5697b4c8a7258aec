//! The pause before the next attempt to connect, and the address that it goes to.

use crate::Instant;
use crate::common::backoff::{Backoff, Random};
use crate::common::time::Timer;

/// Which of the configured addresses to try next, and when.
pub(crate) struct Reconnect {
    pub retry_at: Instant,
    /// Attempts that have failed in a row. Each doubles the pause.
    pub failures: u16,
    /// The place of the next address in the list.
    pub address: u16,
}

impl Reconnect {
    pub const AT_ONCE: Self = Self { retry_at: Instant::ORIGIN, failures: 0, address: 0 };

    /// Counts a failed attempt, and sets the time of the next.
    pub fn back_off(&mut self, backoff: &Backoff, timer: &Timer, random: &mut Random) {
        self.retry_at = timer.after(backoff.after(&mut self.failures, random));
    }

    /// Moves on to the address after the one that has `failed`, or from the last to the first.
    pub fn skip_address(&mut self, failed: u16, is_listed: impl FnOnce(u16) -> bool) {
        let next = failed.wrapping_add(1);
        self.address = if is_listed(next) { next } else { 0 };
    }

    /// Ends the pause, and forgets the failures.
    pub fn reset(&mut self) {
        self.retry_at = Instant::ORIGIN;
        self.failures = 0;
    }
}
