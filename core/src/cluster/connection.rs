//! What is known of one link.

use heapless::Vec;

use super::NodeId;
use crate::link::Hangup;
use crate::wire::{Api, Replies};
use crate::{Cause, Instant};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Peer {
    /// An entry of the bootstrap list, which may be any broker.
    Bootstrap(u16),
    Broker(NodeId),
}

impl Default for Peer {
    fn default() -> Self {
        Self::Bootstrap(0)
    }
}

impl Peer {
    pub fn broker(self) -> Option<NodeId> {
        match self {
            Self::Broker(id) => Some(id),
            Self::Bootstrap(_) => None,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Closed,
    /// It has a peer, which its socket has not picked up yet.
    Assigned,
    Connecting,
    Opened,
    /// It has asked for the broker's versions.
    Greeting,
    #[cfg(feature = "sasl")]
    LoggingIn,
    Ready,
}

/// A request that has not been answered.
#[derive(Clone, Copy)]
pub(super) struct Awaited {
    pub api: Api,
    /// Partitions that the reply has yet to answer for.
    pub partitions: u16,
}

/// Which of the requests that are needed the broker offers.
#[derive(Clone, Copy, Default)]
pub(super) struct Versions {
    /// The version to use, or zero.
    pub produce: u8,
    pub metadata: bool,
    pub producer_id: bool,
    #[cfg(feature = "consumer")]
    pub zstd_fetch: bool,
}

#[derive(Default)]
pub(crate) struct Connection {
    pub(super) phase: Phase,
    pub(super) peer: Peer,
    pub(super) versions: Versions,
    pub(super) replies: Replies,
    /// Oldest first: up to five for records, and the cluster's own.
    pub(super) awaited: Vec<Awaited, 8, u8>,
    /// The correlation id of the oldest awaited request. The others count up from it.
    pub(super) correlation: u16,
    /// The topic that the reply has reached.
    pub(super) topic: Option<u16>,
    pub(super) writing: bool,
    /// When it was assigned, or last made progress, or when a throttle ends. Its deadlines count from here.
    pub(super) since: Instant,
    /// The broker has asked for a pause until `since`.
    pub(super) throttled: bool,
    /// Requests for records so far.
    pub(super) served: u8,
    /// It has answered something beyond the greeting.
    pub(super) proven: bool,
    /// It was opened to reach any broker at all.
    pub(super) scouting: bool,
    /// There are records for it in this turn.
    pub(super) wanted: bool,
    /// It takes no more requests, and closes once it is idle.
    pub(super) draining: bool,
    pub(super) ending: Option<Hangup>,
    /// It belongs to a guest, and carries nothing else.
    #[cfg(feature = "consumer")]
    pub(super) aside: bool,
    #[cfg(feature = "sasl")]
    pub(super) login: super::login::Login,
}

impl Connection {
    pub(super) fn is_idle(&self) -> bool {
        self.awaited.is_empty() && !self.writing
    }

    /// Whether its session is near its end, so that it takes no requests until it has logged in again.
    pub(super) fn is_renewing(&self) -> bool {
        cfg_select! {
            feature = "sasl" => self.login.is_due,
            _ => false,
        }
    }

    pub(super) fn is_aside(&self) -> bool {
        cfg_select! {
            feature = "consumer" => self.aside,
            _ => false,
        }
    }

    pub(super) fn takes_requests(&self) -> bool {
        self.phase == Phase::Ready && !self.is_renewing() && !self.draining && !self.throttled && self.ending.is_none()
    }

    pub(super) fn hangup(&self) -> Option<Hangup> {
        self.ending.or((self.draining && (self.is_idle() || self.phase != Phase::Ready)).then_some(Hangup::Done))
    }

    /// What to report of a link that has failed with `cause`, unless that is routine.
    pub(super) fn blame(&self, cause: Cause) -> Option<Cause> {
        match (cause, self.phase) {
            (Cause::Disconnected, Phase::Ready) if self.is_idle() && (self.proven || self.served > 0) => None,
            (Cause::Disconnected | Cause::ConnectTimedOut, Phase::Opened | Phase::Greeting) => Some(Cause::NoGreeting),
            #[cfg(feature = "sasl")]
            (Cause::ConnectTimedOut, Phase::LoggingIn) => Some(self.login.timed_out()),
            _ => Some(cause),
        }
    }
}
