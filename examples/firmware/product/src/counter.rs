//! A count that tasks and interrupts share, on chips with no atomic addition too.

use core::cell::Cell;

use critical_section::Mutex;

pub struct Counter(Mutex<Cell<u32>>);

impl Counter {
    pub const fn new() -> Self {
        Self(Mutex::new(Cell::new(0)))
    }

    pub fn get(&self) -> u32 {
        critical_section::with(|section| self.0.borrow(section).get())
    }

    pub fn add(&self, count: u32) {
        critical_section::with(|section| self.0.borrow(section).update(|sum| sum.wrapping_add(count)));
    }
}
