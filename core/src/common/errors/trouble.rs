//! What the links are doing, and what last stood in the way.

use core::fmt;

use crate::Cause;
use crate::common::linked::IS_BARE_METAL;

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

/// The start of a name: enough to recognise it by, while errors stay small and need no allocator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ShortName<const CAPACITY: usize> {
    /// The length of the whole name, which is at most 255.
    full_len: u8,
    bytes: [u8; CAPACITY],
}

// Every `Result` has room for an error, so errors are kept smaller where there is no operating system.
pub(crate) type TopicName = ShortName<{ if IS_BARE_METAL { 23 } else { 63 } }>;
type HostName = ShortName<{ if IS_BARE_METAL { 20 } else { 42 } }>;

impl<const CAPACITY: usize> ShortName<CAPACITY> {
    pub const NONE: Self = Self { full_len: 0, bytes: [0; CAPACITY] };

    pub fn new(name: &str) -> Self {
        let mut short = Self::NONE;
        short.set(name);
        short
    }

    fn set(&mut self, name: &str) {
        let mut name_bytes = name.bytes();
        self.bytes.fill_with(|| name_bytes.next().unwrap_or(0));
        self.full_len = name.len() as u8;
    }

    pub fn get(&self) -> Option<&str> {
        Some(self.bytes[..usize::from(self.full_len).min(CAPACITY)].utf8_chunks().next()?.valid())
    }
}

impl<const CAPACITY: usize> fmt::Display for ShortName<CAPACITY> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.get().unwrap_or_default())?;
        f.write_str(if usize::from(self.full_len) > CAPACITY { "..." } else { "" })
    }
}

impl<const CAPACITY: usize> fmt::Debug for ShortName<CAPACITY> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

/// What keeps records from being delivered, and where.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(align(4))] // So that a device copies it by the word.
pub struct Trouble {
    cause: Cause,
    advertised: bool,
    port: u16,
    host: HostName,
    topic: TopicName,
}

impl Trouble {
    pub(crate) const fn new(cause: Cause) -> Self {
        Self { cause, advertised: false, port: 0, host: HostName::NONE, topic: TopicName::NONE }
    }

    pub(crate) fn set_address(&mut self, host: &str, port: u16, advertised: bool) {
        self.host.set(host);
        self.port = port;
        self.advertised = advertised;
    }

    pub(crate) fn set_topic(&mut self, topic: &str) {
        self.topic.set(topic);
    }

    pub(crate) fn has_topic(&self) -> bool {
        self.topic.full_len > 0
    }

    /// What went wrong.
    pub const fn cause(&self) -> Cause {
        self.cause
    }

    /// The host and port of the connection that failed, if one did. A long host name is cut short.
    pub fn address(&self) -> Option<(&str, u16)> {
        Some((self.host.get()?, self.port))
    }

    /// The topic whose records are held up, if the trouble concerns one. A name is cut short after 63 bytes, or after
    /// 23 on a target without an operating system.
    pub fn topic(&self) -> Option<&str> {
        self.topic.get()
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.has_topic() {
            write!(f, "topic {}: ", self.topic)?;
        }
        if self.address().is_some() {
            let source = if self.advertised { " (the address that the broker advertises)" } else { "" };
            write!(f, "{}:{}{source}: ", self.host, self.port)?;
        }
        self.cause.fmt(f)
    }
}

impl fmt::Debug for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trouble")
            .field("cause", &self.cause)
            .field("topic", &self.topic)
            .field("address", &self.address())
            .finish()
    }
}

/// Ends an error's message with its trouble, if it has one.
pub(crate) struct LastTrouble<'a>(pub &'a Option<Trouble>);

impl fmt::Display for LastTrouble<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |trouble| write!(f, "; last cause: {trouble}"))
    }
}
