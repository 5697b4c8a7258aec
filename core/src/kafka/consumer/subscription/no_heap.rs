//! The stand-in for `heap.rs` where there is no heap.

use crate::Error;

#[derive(Clone, Copy)]
pub(crate) struct HeapSettings;

impl HeapSettings {
    pub const DEFAULT: Self = Self;

    pub fn check(&self) -> Result<(), Error> {
        Ok(())
    }
}
