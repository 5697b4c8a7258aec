//! Whether the power is on, and when it will be cut.

use std::task::Waker;

#[derive(Default)]
pub(in crate::simulation) struct Power {
    is_off: bool,
    /// How often it has been cut.
    pub(super) cuts: u64,
    /// Writes, erases and syncs that have begun.
    pub(super) operations: u64,
    /// The operation during which it will be cut.
    cut_at: Option<u64>,
    watchers: Vec<Waker>,
}

/// What becomes of a write, an erase or a sync.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Finishes,
    /// The power is cut in the middle of it.
    Torn,
    /// The power is off already.
    NeverBegins,
}

impl Power {
    pub(super) fn is_on(&self) -> bool {
        !self.is_off
    }

    pub(super) fn turn_on(&mut self) {
        self.is_off = false;
    }

    pub(super) fn cut(&mut self) {
        self.cuts += u64::from(!self.is_off);
        self.is_off = true;
        self.watchers.drain(..).for_each(Waker::wake);
    }

    pub(super) fn cut_after(&mut self, operations: u64) {
        self.cut_at = self.operations.checked_add(operations);
    }

    pub(super) fn begin_operation(&mut self) -> Fate {
        if self.is_off {
            return Fate::NeverBegins;
        }
        self.operations += 1;
        if self.cut_at.take_if(|at| *at < self.operations).is_none() {
            return Fate::Finishes;
        }
        self.cut();
        Fate::Torn
    }

    /// Whether the power has been on since there were so many `cuts`. If so, the next cut wakes `waker`.
    pub(super) fn watch(&mut self, cuts: u64, waker: &Waker) -> bool {
        if !self.watchers.iter().any(|known| known.will_wake(waker)) {
            self.watchers.push(waker.clone());
        }
        self.is_on() && self.cuts == cuts
    }
}
