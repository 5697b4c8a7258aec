//! What a consumer's handle and its membership tell each other about rebalances.

use core::mem;

use crate::Instant;

pub(super) struct RebalanceState {
    /// The application has asked for a record since the runner last looked.
    pub has_polled: bool,
    /// When the oldest handler that is still running was called, if handlers run beside the task that polls.
    pub busy_since: Instant,
    /// The runner waits for the application, so the next poll is to wake the runner.
    pub wakes_runner: bool,
    /// Partitions have come, are going or have gone since the handle last looked.
    pub has_changed: bool,
    /// The application asks for events.
    pub is_observed: bool,
    /// The partitions that the application has been told of are lost.
    pub is_loss_unreported: bool,
    /// The application is acting on a `Revoked` event.
    pub is_in_revoked_event: bool,
    /// How often the consumer has lost its partitions. It always loses all of them at once.
    pub losses: u32,
}

impl RebalanceState {
    pub const INITIAL: Self = Self {
        has_polled: true,
        busy_since: Instant::NEVER,
        wakes_runner: false,
        has_changed: false,
        is_observed: false,
        is_loss_unreported: false,
        is_in_revoked_event: false,
        losses: 0,
    };

    /// Notes that the application asks for a record. Gives whether the runner is to be woken.
    #[inline]
    pub fn note_poll(&mut self) -> bool {
        self.has_polled = true;
        self.is_in_revoked_event = false;
        mem::take(&mut self.wakes_runner)
    }
}
