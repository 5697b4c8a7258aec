//! Which of a spool's entries may be sent.
//!
//! A spool's state has a *bound*: no entry from there on has been sent. After a crash, the messages before the bound
//! are the ones that may repeat. While a connection is open the bound is written well ahead, so that sending seldom
//! waits for a commit. Otherwise it is written exactly.

use crate::common::spool::Ordinal;

/// The least that the bound is written ahead by.
const MIN_LEAD: u32 = 64;

pub(super) struct Lease {
    /// How many entries the bound is written ahead by.
    lead: u32,
    /// Entries before this may be sent. No state that a next start can find has a lower bound.
    limit: Ordinal,
    /// The bound in the newest state, which may not be durable yet.
    bound: Ordinal,
    /// No entry from here on has been sent, by this boot or an earlier one.
    sent_until: Ordinal,
    /// The furthest entry that this boot has come to.
    position: Ordinal,
}

impl Lease {
    /// A lease that allows nothing until this boot has written a state. The last one may not read the same next time.
    pub fn new(floor: Ordinal, bound: Ordinal, max_in_flight: u32) -> Self {
        Self { lead: (4 * max_in_flight).max(MIN_LEAD), limit: floor, bound, sent_until: bound, position: floor }
    }

    /// Whether the entry at `ordinal` may be sent. Sets `needs_turn` if it has only now begun to wait.
    pub fn allows(&mut self, ordinal: Ordinal, needs_turn: &mut bool) -> bool {
        *needs_turn |= ordinal >= self.limit && ordinal > self.position;
        self.position = self.position.max(ordinal);
        ordinal < self.limit
    }

    pub fn note_sent(&mut self, ordinal: Ordinal) {
        self.sent_until = self.sent_until.max(ordinal + 1);
    }

    /// Every entry before `floor` is settled. Ordinals wrap, so none may fall far behind it.
    pub fn follow(&mut self, floor: Ordinal) {
        for ordinal in [&mut self.limit, &mut self.bound, &mut self.sent_until, &mut self.position] {
            *ordinal = floor.max(*ordinal);
        }
    }

    /// Whether the entries up to `stored` will soon need a higher bound.
    pub fn is_running_out(&self, stored: Ordinal) -> bool {
        self.limit < stored && self.limit - self.position < self.lead / 2
    }

    /// Whether the bound covers entries that were never sent.
    pub fn is_ahead(&self) -> bool {
        self.bound > self.sent_until
    }

    /// Chooses the bound for a commit whose runs end at `end`. Gives it, and whether it is a new one.
    pub fn begin_commit(&mut self, end: Ordinal, is_connected: bool) -> (Ordinal, bool) {
        let bound =
            if is_connected { self.sent_until.max(end.min(self.position + self.lead)) } else { self.sent_until };
        self.limit = self.limit.min(bound);
        (bound, core::mem::replace(&mut self.bound, bound) != bound)
    }

    /// The commit has succeeded.
    pub fn end_commit(&mut self) {
        self.limit = self.bound;
    }
}
