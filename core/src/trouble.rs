//! What the links are doing, and what last stood in the way.

use core::fmt;

use crate::Cause;

/// The state of the connections to the cluster, taken together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum LinkState {
    /// No connection is open, and none is needed.
    Idle,
    /// A connection is being opened.
    Connecting,
    /// At least one broker is connected.
    Connected,
    /// No connection is open, and the last attempt failed.
    Down,
    /// The application has suspended the producer, and every socket is closed.
    Suspended,
    /// The producer is closed.
    Closed,
}

/// What last kept records from being delivered, and where.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(align(4))] // So that a device copies it by the word.
pub struct Trouble {
    cause: Cause,
    advertised: bool,
    port: u16,
    host_len: u8,
    host: [u8; Self::HOST_BYTES],
}

impl Trouble {
    /// Enough to recognise a host by, while errors stay small and need no allocator.
    const HOST_BYTES: usize = if cfg!(heap) { 44 } else { 20 };

    pub(crate) const fn new(cause: Cause) -> Self {
        Self { cause, advertised: false, port: 0, host_len: 0, host: [0; Self::HOST_BYTES] }
    }

    pub(crate) fn set_address(&mut self, host: &str, port: u16, advertised: bool) {
        self.host.iter_mut().zip(host.bytes()).for_each(|(kept, byte)| *kept = byte);
        (self.advertised, self.port, self.host_len) = (advertised, port, host.len() as u8);
    }

    /// What went wrong.
    pub const fn cause(&self) -> Cause {
        self.cause
    }

    /// The host and port of the connection that failed, if one did. A long host name is cut short.
    pub fn address(&self) -> Option<(&str, u16)> {
        let host = &self.host[..usize::from(self.host_len).min(Self::HOST_BYTES)];
        Some((host.utf8_chunks().next()?.valid(), self.port))
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((host, port)) = self.address() {
            let cut = if host.len() < self.host_len.into() { "..." } else { "" };
            let source = if self.advertised { " (the address that the broker advertises)" } else { "" };
            write!(f, "{host}{cut}:{port}{source}: ")?;
        }
        self.cause.fmt(f)
    }
}

impl fmt::Debug for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trouble").field("cause", &self.cause).field("address", &self.address()).finish()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Trouble {
    fn format(&self, f: defmt::Formatter<'_>) {
        match self.address() {
            Some((host, port)) => defmt::write!(f, "{=str}:{=u16}: {}", host, port, self.cause),
            None => defmt::write!(f, "{}", self.cause),
        }
    }
}

/// Ends an error's message with its trouble, if it has one.
pub(crate) struct LastTrouble<'a>(pub &'a Option<Trouble>);

impl fmt::Display for LastTrouble<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |trouble| write!(f, "; last cause: {trouble}"))
    }
}
