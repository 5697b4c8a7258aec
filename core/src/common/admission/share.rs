//! A topic's part of the pool, and a send's place among those that wait.

use crate::Instant;
use crate::common::ledger::SendQueue;
use crate::common::linked;

/// One topic's use of the pool, and its sends that wait for room.
pub(crate) struct Share {
    pub(super) held: u32,
    pub(super) waiting: SendQueue,
    /// Pages that other topics must leave free for its first waiting send.
    pub(super) claim: u32,
    /// A send has found no room, and the topic has freed none since or still has sends waiting.
    pub is_short: bool,
    /// When its first waiting send loses its place, if the runner has seen room for that.
    pub(super) room_deadline: Instant,
}

impl Default for Share {
    fn default() -> Self {
        Self { held: 0, waiting: SendQueue::default(), claim: 0, is_short: false, room_deadline: Instant::NEVER }
    }
}

impl Share {
    pub fn has_waiting_sends(&self) -> bool {
        self.waiting.first().is_some()
    }

    /// Counts in pages of half the size from now on.
    pub fn halve_pages(&mut self) {
        self.held *= 2;
        self.claim *= 2;
    }

    pub(super) fn has_claim(&self) -> bool {
        linked::TOPICS.is_linked() && self.claim > 0
    }
}

/// How a send stands towards those that wait for room for its topic.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rank {
    /// A `try_send`. It may also fill a page that is in use.
    Passing,
    /// A send that queues unless there is room for all that wait, and for itself.
    Last,
    /// The send that has waited longest.
    First,
}
