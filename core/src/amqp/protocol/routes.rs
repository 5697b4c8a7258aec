//! Which routes the broker has been seen to accept. A *route* is a hash of a message's exchange and user id.

use crate::common::storage::Table;

/// A bit for each route. If two routes share a bit, the cost is only a repeat or a less certain outcome.
pub(super) struct ProvenRoutes(Table<u8>);

impl ProvenRoutes {
    /// The limit of `bytes` must be a power of two.
    pub fn new(mut bytes: Table<u8>) -> Self {
        while bytes.push(0).is_some() {}
        Self(bytes)
    }

    pub fn contains(&self, route: u16) -> bool {
        let (index, bit) = self.place(route);
        self.0.get(index).is_some_and(|byte| byte & bit != 0)
    }

    pub fn set(&mut self, route: u16, is_proven: bool) {
        let (index, bit) = self.place(route);
        if let Some(byte) = self.0.get_mut(index) {
            *byte = if is_proven { *byte | bit } else { *byte & !bit };
        }
    }

    pub fn clear(&mut self) {
        self.0.fill(0);
    }

    fn place(&self, route: u16) -> (usize, u8) {
        (usize::from(route / 8) & self.0.len().wrapping_sub(1), 1 << (route % 8))
    }
}
