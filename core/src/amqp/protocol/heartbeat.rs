//! When to send a heartbeat, and when to give up on a broker that is silent.

use core::cell::Cell;
use core::mem;

use crate::Instant;
use crate::common::time::{Span, Timer};

/// How long an answer may take when heartbeats are turned off.
const SILENCE_LIMIT: Span = Span::seconds(60);

/// The same, while the broker blocks publishing. Only a new connection can tell a long alarm from a dead link.
const BLOCKED_SILENCE_LIMIT: Span = Span::seconds(300);

/// What an open connection is waiting for.
pub(super) struct Expectation {
    /// The broker owes an answer, or a write is under way.
    pub is_answer_due: bool,
    pub is_blocked: bool,
    /// How long the bytes that have been written may take to reach the broker.
    pub time_to_arrive: Span,
}

#[derive(Default)]
pub(super) struct Heartbeat {
    /// When the broker's silence began to count.
    silent_since: Instant,
    last_write: Instant,
    is_due: bool,
    /// An answer was due at the last check.
    was_answer_due: bool,
    /// The stream reads only while an answer is due, so the broker's heartbeats go unseen.
    is_half_duplex: Cell<bool>,
}

impl Heartbeat {
    /// Whether the next write should hold a heartbeat.
    pub fn is_due(&self) -> bool {
        self.is_due
    }

    pub fn note_half_duplex(&self) {
        self.is_half_duplex.set(true);
    }

    pub fn note_read(&mut self, now: Instant) {
        self.silent_since = now;
    }

    pub fn note_write(&mut self, now: Instant) {
        self.last_write = now;
        self.is_due = false;
    }

    /// Finds out whether a heartbeat is due. Gives whether the broker has been silent for too long.
    pub fn check(&mut self, timer: &mut Timer, timeout_seconds: u16, expectation: &Expectation) -> bool {
        let &Expectation { is_answer_due, is_blocked, time_to_arrive } = expectation;
        let timeout = u32::from(timeout_seconds) * 1000;
        self.is_due = timeout > 0 && timer.is_past_or_arm(self.last_write + Span(timeout / 2));
        let sees_heartbeats = timeout > 0 && !self.is_half_duplex.get();
        let was_answer_due = mem::replace(&mut self.was_answer_due, is_answer_due);
        // Without heartbeats, silence counts only from when an answer became due.
        let silence_counts = sees_heartbeats || is_answer_due && was_answer_due;
        if !silence_counts {
            self.silent_since = timer.now;
        }
        let limit = match timeout {
            0 if is_blocked => BLOCKED_SILENCE_LIMIT,
            0 => SILENCE_LIMIT,
            _ => Span(2 * timeout),
        };
        // The broker sends heartbeats however long our bytes take. It can answer only once they have arrived.
        let delay = if sees_heartbeats { Span(0) } else { time_to_arrive };
        (sees_heartbeats || is_answer_due) && timer.is_past_or_arm(self.silent_since + limit + delay)
    }
}
