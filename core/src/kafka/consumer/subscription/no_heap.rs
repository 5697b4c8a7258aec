//! The stand-in for `heap.rs` where there is no heap.

use super::fetch::FetchSettings;
use crate::Error;

#[derive(Clone, Copy)]
pub(crate) struct HeapSettings;

impl HeapSettings {
    pub const DEFAULT: Self = Self;

    pub fn has_pattern(&self) -> bool {
        false
    }

    pub fn fetch(&self) -> &FetchSettings {
        &FetchSettings::DEFAULT
    }

    pub fn check(&self) -> Result<(), Error> {
        Ok(())
    }
}
