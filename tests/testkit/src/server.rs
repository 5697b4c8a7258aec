//! The seam between a protocol model and whatever carries its bytes.

use std::{task::Waker, time::SystemTime};

/// The far end of connections, simulated or on loopback.
///
/// [`Cluster`](crate::Cluster) is one. Implement it to stand in for anything else.
pub trait Server: Send + Sync + 'static {
    /// Takes a connection to `address`, which is `host:port`.
    fn accept(&self, address: &str) -> Result<Box<dyn Session>, Refusal>;

    /// Registers a waker to call whenever another thread changes what the sessions would do.
    fn watch(&self, _waker: Waker) {}
}

/// The server's side of one connection.
pub trait Session: Send {
    /// Removes what it can handle from the front of `input`, and appends its replies to `output`.
    ///
    /// It is called when bytes arrive, when the time that it asked for comes, and at other times too.
    fn serve(&mut self, now: SystemTime, input: &mut Vec<u8>, output: &mut Vec<u8>) -> Next;

    /// Whether it has put off work, which a simulation lets it finish even if the client has gone.
    fn is_paused(&self) -> bool {
        false
    }
}

/// What a [`Session`] waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// More input.
    Input,
    /// More input, or this time.
    Until(SystemTime),
    /// Nothing: the connection closes once the output is sent.
    Close,
}

/// Why a [`Server`] took no connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// No host has that name.
    UnknownHost,
    /// Nothing listens on that port.
    NotListening,
}
