//! The stand-in for `lz4.rs` without the feature `lz4`.

use crate::common::errors::Flaw;

pub const IS_ENABLED: bool = false;

pub(super) enum Lz4Reader {}

impl Lz4Reader {
    pub fn new(_: &'static mut [u8]) -> Option<Self> {
        None
    }

    pub fn begin_frame(&mut self) {}

    pub fn is_ended(&self) -> bool {
        match *self {}
    }

    pub fn take_plain(&mut self, _: impl FnOnce(&[u8]) -> usize) -> usize {
        match *self {}
    }

    pub fn fill(&mut self, _: &[u8]) -> Result<usize, Flaw> {
        match *self {}
    }
}
