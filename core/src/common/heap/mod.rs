//! Heap memory, in a build that has it.
//!
//! A build without a heap gets stand-ins of the same names. No value of a stand-in can exist, so an enum variant that
//! holds one takes no space and no code. Code that only uses heap memory therefore needs no gate. Only code that
//! allocates needs one.

#[cfg_attr(not(heap), path = "absent.rs")]
mod present;

pub(crate) use present::*;
