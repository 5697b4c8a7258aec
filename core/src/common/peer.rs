//! Whom a connection is to.

/// A broker or, below zero, an entry of the bootstrap list, which may be any broker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Peer(pub i32);

impl Default for Peer {
    fn default() -> Self {
        Self::bootstrap(0)
    }
}

impl Peer {
    pub fn bootstrap(index: u16) -> Self {
        Self(!i32::from(index))
    }

    /// The broker's id, or else the place in the bootstrap list.
    pub fn broker(self) -> Result<i32, u16> {
        if self.is_broker() { Ok(self.0) } else { Err(!self.0 as u16) }
    }

    pub fn is_broker(self) -> bool {
        self.0 >= 0
    }
}
