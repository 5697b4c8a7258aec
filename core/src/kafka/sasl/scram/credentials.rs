//! What a SCRAM login is configured with.

use super::hash::Hash;

#[derive(Clone)]
pub(crate) struct Scram {
    pub name: &'static str,
    /// Behind a pointer, so that the linker drops the hash that is not chosen.
    pub(super) hash: &'static dyn Hash,
    pub(super) random: fn(&mut [u8]) -> bool,
}

impl Scram {
    pub fn name(&self) -> &'static str {
        self.name
    }
}
