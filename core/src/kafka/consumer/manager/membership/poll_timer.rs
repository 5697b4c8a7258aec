//! `max.poll.interval.ms`: finding out that the application has stopped asking for records.

use core::mem;

use crate::Instant;
use crate::common::time::Span;
use crate::kafka::consumer::manager::context::Context;

/// How many times in each interval the timer looks whether the application has polled.
const LOOKS: u32 = 8;

/// The handle only sets a flag when it is polled, so that no record costs a reading of the clock.
#[derive(Default)]
pub(super) struct PollTimer {
    /// When the flag was last found set.
    polled_at: Instant,
    look_at: Instant,
}

impl PollTimer {
    pub fn has_expired(&mut self, cx: &mut Context<'_>) -> bool {
        let interval = cx.settings.heap.group.max_poll_interval();
        let is_look_due = cx.tick(&mut self.look_at, Span(interval.0 / LOOKS));
        let now = cx.now();
        cx.state.lock(|state| {
            if mem::take(&mut state.rebalance.has_polled) {
                self.polled_at = now;
            }
            // A call that waits for records polls whenever it is woken.
            state.wakes_handle |= is_look_due;
            // Polls go on beside a handler that hangs, so only the next look finds that it has returned.
            state.rebalance.wakes_runner |= self.polled_at + interval <= now;
            self.polled_at.min(state.rebalance.busy_since) + interval <= now
        })
    }
}
