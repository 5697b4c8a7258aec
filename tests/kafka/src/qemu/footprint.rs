//! The flash and RAM that a firmware takes.

use std::fmt;
use std::ops::Sub;

/// The bytes that a firmware takes. Subtract one from another to see what a feature adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Footprint {
    /// Code, constants, the vector table and the first values of statics.
    pub flash: u64,
    /// Statics, which include each task's future.
    pub statics: u64,
    /// The most stack that tasks have used.
    pub task_stack: u64,
    /// The most stack that interrupts have used.
    pub interrupt_stack: u64,
}

impl Footprint {
    /// The names of the columns that `Display` writes.
    pub const HEADING: &str = "     flash   statics     tasks  handlers       RAM";

    /// Statics and stack, as if the deepest interrupt had come at the deepest point of a task.
    pub fn ram(&self) -> u64 {
        self.statics + self.task_stack + self.interrupt_stack
    }
}

impl Sub for Footprint {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            flash: self.flash.saturating_sub(other.flash),
            statics: self.statics.saturating_sub(other.statics),
            task_stack: self.task_stack.saturating_sub(other.task_stack),
            interrupt_stack: self.interrupt_stack.saturating_sub(other.interrupt_stack),
        }
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = [self.flash, self.statics, self.task_stack, self.interrupt_stack, self.ram()];
        columns.iter().try_for_each(|bytes| write!(f, "{bytes:10}"))
    }
}
