//! What is known of one link.

use super::NodeId;
use crate::common::link::Hangup;
use crate::common::linked;
use crate::common::peer::Peer;
use crate::kafka::wire::api_versions::Versions;
use crate::kafka::wire::{Api, ReplyStream};
use crate::{Cause, Instant};

/// Requests that can be unanswered at once: up to five for records, and the client's own. A power of two.
const MAX_AWAITED: u16 = 8;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Closed,
    /// It has a peer, which its socket has not picked up yet.
    Assigned,
    Connecting,
    Opened,
    /// It has asked for the broker's versions.
    AwaitingVersions,
    #[cfg(feature = "sasl")]
    LoggingIn,
    Ready,
}

/// A request that has not been answered.
#[derive(Clone, Copy, Default)]
#[repr(align(4))]
pub(crate) struct Awaited {
    pub api: Api,
    /// Partitions that the reply has yet to answer for.
    pub partitions: u16,
    /// The bytes of a request for records, before compression.
    pub len: u32,
    /// Those of all unanswered requests, once this one was sent.
    pub(super) in_flight: u32,
    pub(super) sent_tick: u32,
}

impl Awaited {
    /// A request that holds no records.
    pub fn new(api: Api) -> Self {
        Self { api, ..Self::default() }
    }
}

/// The requests of a link that has ended.
#[derive(Clone, Copy)]
pub(crate) struct Lost {
    pub broker: NodeId,
    /// The low byte of the oldest one's correlation id.
    oldest: u8,
    /// How many may have reached the broker whole.
    given: u8,
}

impl Lost {
    pub fn may_have_arrived(&self, request: u8) -> bool {
        request.wrapping_sub(self.oldest) < self.given
    }
}

#[derive(Default)]
#[repr(C)] // Small fields come first, where a device reaches them with its shortest instructions.
pub(crate) struct Connection {
    pub(super) phase: Phase,
    pub(super) writing: bool,
    /// The broker has asked for a pause until `since`.
    pub(super) throttled: bool,
    /// Requests for records so far.
    pub(super) served: u8,
    /// It has answered something beyond ApiVersions.
    pub(super) proven: bool,
    /// It was opened to reach any broker at all.
    pub(super) is_bootstrapping: bool,
    /// There are records for it in this turn.
    pub(super) wanted: bool,
    /// It takes no more requests, and closes once it is idle.
    pub(super) draining: bool,
    /// It belongs to a request manager, and carries nothing else.
    #[cfg(feature = "consumer")]
    pub(super) is_dedicated: bool,
    pub(super) versions: Versions,
    /// How many requests are unanswered.
    pub(super) unanswered: u8,
    /// The correlation id of the oldest of them. The others count up from it.
    pub(super) correlation: u16,
    /// The topic that the reply has reached.
    pub(super) topic: Option<u16>,
    /// Likewise the partition.
    pub(super) partition: u16,
    /// Half the time from starting to connect to the first reply.
    pub(super) round_trip_millis: u32,
    pub(super) ending: Option<Hangup>,
    pub(super) peer: Peer,
    /// When it was assigned, or last made progress, or when a throttle ends. Its deadlines count from here.
    pub(super) since: Instant,
    pub(super) replies: ReplyStream,
    /// The unanswered requests, by correlation id. The other places are blank.
    pub(super) awaited: [Awaited; MAX_AWAITED as usize],
    #[cfg(feature = "sasl")]
    pub(super) login: super::login::Login,
}

impl Connection {
    #[inline(never)]
    pub(super) fn closed() -> Self {
        Self::default()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.unanswered == 0 && !self.writing
    }

    pub(super) fn can_await(&self) -> bool {
        u16::from(self.unanswered) < MAX_AWAITED
    }

    pub(super) fn next_correlation(&self) -> u16 {
        self.correlation.wrapping_add(self.unanswered.into())
    }

    pub(super) fn oldest(&mut self) -> &mut Awaited {
        self.slot(0)
    }

    /// The place of the request that is `index` after the oldest.
    pub(super) fn slot(&mut self, index: u8) -> &mut Awaited {
        &mut self.awaited[usize::from(self.correlation.wrapping_add(index.into()) % MAX_AWAITED)]
    }

    /// Notes that a request is on its way. It is `awaited` unless its kind is none.
    pub(super) fn sent(&mut self, mut awaited: Awaited, now: Instant) {
        if linked::LARGE_POOL.is_linked() {
            awaited.in_flight = self.bytes_in_flight() + awaited.len;
            awaited.sent_tick = now.tick();
        }
        if self.is_idle() && self.phase == Phase::Ready {
            self.since = now;
        }
        *self.slot(self.unanswered) = awaited;
        self.unanswered += u8::from(awaited.api != Api::NONE);
        self.writing = true;
    }

    pub(super) fn bytes_in_flight(&self) -> u32 {
        self.awaited.iter().map(|awaited| awaited.len).sum()
    }

    /// The unanswered requests, given that the last `withheld` bytes of them were never written.
    pub(super) fn lost(&mut self, mut withheld: u32) -> Lost {
        let mut given = self.unanswered;
        while withheld > 0 && given > 0 {
            given -= 1;
            let request = self.slot(given);
            withheld = if request.len > 0 { withheld.saturating_sub(request.len) } else { 0 };
        }
        // Requests that expect no answer are not counted, so any of them may have arrived.
        Lost {
            broker: self.peer.0,
            oldest: self.correlation as u8,
            given: if self.unanswered > 0 { given } else { u8::MAX },
        }
    }

    /// Has its deadlines count from `time` at the earliest.
    #[inline(never)]
    pub(super) fn postpone(&mut self, time: Instant) {
        if self.since < time {
            self.since = time;
        }
    }

    /// Whether its session is near its end, so that it takes no requests until it has logged in again.
    pub(super) fn is_renewing(&self) -> bool {
        cfg_select! {
            feature = "sasl" => self.login.is_due,
            _ => false,
        }
    }

    pub(super) fn is_dedicated(&self) -> bool {
        cfg_select! {
            feature = "consumer" => self.is_dedicated,
            _ => false,
        }
    }

    #[inline(always)]
    pub(super) fn takes_requests(&self) -> bool {
        self.phase == Phase::Ready && !self.is_renewing() && !self.draining && !self.throttled && self.ending.is_none()
    }

    pub(super) fn hangup(&self) -> Option<Hangup> {
        let is_drained = self.draining && (self.is_idle() || self.phase != Phase::Ready);
        if is_drained && self.ending.is_none() { Some(Hangup::Done) } else { self.ending }
    }

    /// What to report of a link that has failed with `cause`, unless that is routine.
    pub(super) fn reportable_cause(&self, cause: Cause) -> Option<Cause> {
        match (cause, self.phase) {
            (Cause::Disconnected, Phase::Ready) if self.is_idle() && (self.proven || self.served > 0) => None,
            (Cause::Disconnected | Cause::ConnectTimedOut, Phase::Opened | Phase::AwaitingVersions) => {
                Some(Cause::NoGreeting)
            }
            #[cfg(feature = "sasl")]
            (Cause::ConnectTimedOut, Phase::LoggingIn) => Some(self.login.timed_out()),
            _ => Some(cause),
        }
    }
}
