//! Whether the power is on, and when it will be cut.

use std::task::Waker;

#[derive(Default)]
pub(in crate::simulation) struct Power {
    is_off: bool,
    /// How often it has been cut.
    pub cuts: u64,
    /// Writes, erases and syncs that have begun.
    pub operations: u64,
    /// The operation during which it will be cut.
    cut_at: Option<u64>,
    watchers: Vec<Waker>,
}

/// What becomes of a write, an erase or a sync.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::simulation) enum Fate {
    Finishes,
    /// The power is cut in the middle of it.
    Torn,
    /// The power is off already.
    NeverBegins,
}

impl Power {
    pub fn is_on(&self) -> bool {
        !self.is_off
    }

    pub fn turn_on(&mut self) {
        self.is_off = false;
    }

    pub fn cut(&mut self) {
        self.cuts += u64::from(!self.is_off);
        self.is_off = true;
        self.watchers.drain(..).for_each(Waker::wake);
    }

    pub fn cut_after(&mut self, operations: u64) {
        self.cut_at = self.operations.checked_add(operations);
    }

    pub fn begin_operation(&mut self) -> Fate {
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
    pub fn watch(&mut self, cuts: u64, waker: &Waker) -> bool {
        if !self.watchers.iter().any(|known| known.will_wake(waker)) {
            self.watchers.push(waker.clone());
        }
        self.is_on() && self.cuts == cuts
    }
}
