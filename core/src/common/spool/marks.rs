//! Which records each flush or sync waits for.

use super::Ordinal;

/// Calls are counted, and a *mark* says that the calls up to a count wait for the records before an ordinal.
///
/// Only the oldest and the newest mark are kept. A call in between waits for the newest.
#[derive(Clone, Copy, Default)]
pub(crate) struct Marks {
    /// The calls up to this count are done.
    pub done: u32,
    oldest: Mark,
    newest: Mark,
}

#[derive(Clone, Copy, Default)]
struct Mark {
    calls: u32,
    end: Ordinal,
}

impl Marks {
    /// Whether there have been calls since the last mark, if there have been so many `calls` in all.
    pub fn is_behind(&self, calls: u32) -> bool {
        self.newest.calls != calls
    }

    /// Has the calls since the last mark wait for the records before `end`.
    pub fn mark(&mut self, calls: u32, end: Ordinal) {
        if self.is_behind(calls) {
            self.newest = Mark { calls, end };
            if !self.is_waiting() {
                self.oldest = self.newest;
            }
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.done != self.oldest.calls
    }

    /// The count of calls that would be done if the records before `ordinal` were.
    pub fn done_at(&self, ordinal: Ordinal) -> u32 {
        if !self.is_waiting() || ordinal < self.oldest.end {
            self.done
        } else if ordinal < self.newest.end {
            self.oldest.calls
        } else {
            self.newest.calls
        }
    }

    /// The records before `ordinal` are done.
    pub fn advance(&mut self, ordinal: Ordinal) {
        self.done = self.done_at(ordinal);
        if !self.is_waiting() {
            self.oldest = self.newest;
        }
    }
}
