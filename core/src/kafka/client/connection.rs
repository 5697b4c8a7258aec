//! One link: its phase, and the requests that it has yet to get replies for.

use core::mem;

use super::brokers::{NO_LEADER, NodeId};
use super::session::{self, Session};
use crate::common::codec::Writer;
use crate::common::gated::Gated;
use crate::common::link::{Hangup, Window};
use crate::common::peer::Peer;
use crate::common::time::Span;
use crate::common::{heap, linked};
use crate::kafka::config::{ActiveConfig, FILLS_FAR_LINKS, FarLinks};
use crate::kafka::wire::api_versions::{self, Versions};
use crate::kafka::wire::{self, Api, Decoder, ReplyStream};
use crate::{Acks, Cause, Instant};

/// Whether this build has any request manager but the sender.
pub(crate) const HAS_MANAGERS: bool = cfg!(any(feature = "consumer", feature = "metadata"));

/// Links that belong to one request manager. A requester in static memory opens none.
static DEDICATED_LINKS: linked::Feature = linked::Feature::new();

/// Requests that can be unanswered at once. It is a power of two, as correlation ids wrap.
const MAX_UNANSWERED: u16 = if FILLS_FAR_LINKS { 64 } else { 8 };

/// Records leave this many places free: for Metadata, for InitProducerId and for a request manager.
const PLACES_FOR_OTHERS: u16 = 3;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Closed,
    /// The link has a peer, which its socket has not picked up yet.
    Assigned,
    Connecting,
    Opened,
    AwaitingVersions,
    LoggingIn,
    Ready,
}

/// Whether a link reads. A consumer holds a reply whose records it has no room for yet.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Flow {
    #[default]
    Reading,
    Held,
    Resumed,
}

/// Who reads the reply to a request.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Owner {
    #[default]
    Client,
    Sender,
    /// One of the other request managers. Each knows which links have its requests.
    Manager,
}

/// A request that has not been answered. The default is one that expects no reply.
#[derive(Clone, Copy, Default)]
#[repr(align(4))]
pub(crate) struct Request {
    pub api: Api,
    pub owner: Owner,
    /// Partitions that the reply has yet to answer for.
    pub(super) partitions: heap::SmallIndex,
    /// The bytes of a request that holds records, before compression. It is zero for any other.
    pub(super) len: u32,
    /// The sum of `len` over all unanswered requests, at the time when this one was sent.
    pub(super) in_flight: u32,
    pub(super) sent_tick: u32,
}

impl Request {
    pub fn new(api: Api, owner: Owner) -> Self {
        Self { api, owner, ..Self::default() }
    }

    /// A request whose reply is malformed unless it answers for so many partitions.
    pub fn with_partitions(self, partitions: u16) -> Self {
        // Without a heap, a write holds only a few batches.
        Self { partitions: partitions as heap::SmallIndex, ..self }
    }
}

/// The unanswered requests, by correlation id. The other places are blank.
struct Unanswered([Request; MAX_UNANSWERED as usize]);

impl Default for Unanswered {
    #[inline(always)]
    fn default() -> Self {
        Self([Request::default(); _])
    }
}

/// The request that a reply's answer for one partition belongs to.
pub(crate) struct Answered {
    pub broker: NodeId,
    /// The low byte of its correlation id.
    pub request: u8,
    pub version: u8,
}

/// A link that has ended, and the requests that it got no reply for.
#[derive(Clone, Copy)]
pub(crate) struct ClosedLink {
    pub link: usize,
    pub how: Hangup,
    /// Its broker. It is negative for a dedicated link, and for one to a bootstrap address.
    pub broker: NodeId,
    /// The low byte of the oldest request's correlation id.
    oldest: u8,
    /// How many of the requests may have reached the broker whole.
    written: u8,
}

impl ClosedLink {
    /// Whether the broker may have the request whose correlation id ends in this byte.
    pub fn may_have_arrived(&self, request: u8) -> bool {
        request.wrapping_sub(self.oldest) < self.written
    }
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct Connection {
    pub(super) phase: Phase,
    pub(super) is_writing: bool,
    /// The broker has asked for a pause until `since`.
    pub(super) is_throttled: bool,
    /// The requests that count towards its lease so far.
    pub(super) served: u8,
    /// It has answered something beyond ApiVersions and the login.
    pub(super) is_proven: bool,
    /// It was opened to reach any broker at all.
    pub(super) is_bootstrapping: bool,
    /// A request for its broker is ready in this turn.
    pub(super) is_wanted: bool,
    /// It takes no more requests, and closes once it is idle.
    pub(super) is_draining: bool,
    is_dedicated: bool,
    pub(super) flow: Gated<Flow, { linked::HAS_CONSUMER as usize }>,
    pub versions: Versions,
    pub(super) unanswered: u8,
    /// The correlation id of the oldest unanswered request. The others count up from it.
    pub(super) correlation: u16,
    /// The topic and the partition that the reply has reached. The reply's owner keeps them here.
    pub reply_topic: Option<u16>,
    pub reply_partition: u16,
    /// Half the time from starting to connect to the first reply.
    pub(super) round_trip_millis: u32,
    pub(super) ending: Option<Hangup>,
    pub(super) peer: Peer,
    /// When it was assigned, or last made progress, or when a throttle ends. Its deadlines count from here.
    pub(super) since: Instant,
    pub replies: ReplyStream,
    requests: Unanswered,
    pub(super) session: Session,
    window: Gated<Window, { FILLS_FAR_LINKS as usize }>,
}

impl Connection {
    #[inline(never)]
    pub(super) fn closed() -> Self {
        Self::default()
    }

    /// The peer that the link has been assigned to. It is given once.
    pub(super) fn begin_connecting(&mut self) -> Option<Peer> {
        (self.phase == Phase::Assigned).then(|| self.phase = Phase::Connecting)?;
        Some(self.peer)
    }

    pub fn opened(&mut self) {
        self.phase = Phase::Opened;
    }

    #[inline(always)]
    pub(super) fn is_ready(&self) -> bool {
        self.phase == Phase::Ready
    }

    pub(super) fn is_idle(&self) -> bool {
        self.unanswered == 0 && !self.is_writing
    }

    pub fn awaits_reply(&self) -> bool {
        self.unanswered > 0
    }

    pub(super) fn can_await(&self) -> bool {
        u16::from(self.unanswered) < MAX_UNANSWERED
    }

    /// What it takes to keep the link busy, as far as is known.
    #[inline(always)]
    pub fn window(&self) -> Window {
        self.window.get().copied().unwrap_or_default()
    }

    /// The most requests that may be unanswered once the next that holds records is sent.
    #[inline(always)]
    pub(super) fn max_in_flight(&self, config: &ActiveConfig) -> u8 {
        let adds_requests = config.far_links.get().is_some_and(FarLinks::adds_requests);
        match adds_requests && self.bytes_in_flight() < self.window().bytes() {
            true => (MAX_UNANSWERED - PLACES_FOR_OTHERS) as u8,
            false => config.max_in_flight,
        }
    }

    #[inline(always)]
    pub(super) fn takes_requests(&self) -> bool {
        self.is_ready()
            && !self.session.is_renewing()
            && !self.is_draining
            && !self.is_throttled
            && self.ending.is_none()
            && !self.is_held()
    }

    #[inline(always)]
    pub fn is_held(&self) -> bool {
        linked::READERS.is_linked() && self.flow.get() == Some(&Flow::Held)
    }

    /// Whether a hold has ended since the last call.
    #[inline(always)]
    pub fn take_resumed(&mut self) -> bool {
        self.flow.get_mut().is_some_and(|flow| mem::take(flow) == Flow::Resumed)
    }

    /// Whether the link belongs to one request manager, and carries nothing else.
    #[inline(always)]
    pub(super) fn is_dedicated(&self) -> bool {
        HAS_MANAGERS && DEDICATED_LINKS.is_linked() && self.is_dedicated
    }

    pub(super) fn dedicate(&mut self) {
        DEDICATED_LINKS.link();
        self.is_dedicated = true;
    }

    #[inline(always)]
    pub(super) fn is_shared_with(&self, broker: NodeId) -> bool {
        self.peer == Peer(broker) && !self.is_dedicated()
    }

    /// The link's broker, if a request for it was ready in this turn. It is given once a turn.
    pub fn take_wanted(&mut self) -> Option<NodeId> {
        mem::take(&mut self.is_wanted).then_some(self.peer.0)
    }

    pub fn oldest_correlation(&self) -> u16 {
        self.correlation
    }

    pub fn next_correlation(&self) -> u16 {
        self.correlation.wrapping_add(self.unanswered.into())
    }

    /// The unanswered requests in any order, and some blanks.
    pub(super) fn requests(&self) -> impl Iterator<Item = &Request> {
        self.requests.0.iter()
    }

    pub fn oldest(&mut self) -> &mut Request {
        self.request(0)
    }

    /// The request that is `index` after the oldest.
    fn request(&mut self, index: u8) -> &mut Request {
        &mut self.requests.0[usize::from(self.correlation.wrapping_add(index.into()) % MAX_UNANSWERED)]
    }

    pub(super) fn bytes_in_flight(&self) -> u32 {
        self.requests().map(|request| request.len).sum()
    }

    /// Writes a request's header, and gives the place of its length.
    pub(super) fn begin_request(&self, api: Api, config: &ActiveConfig, out: &mut Writer<'_>) -> usize {
        wire::begin_request(out, api, self.next_correlation().into(), config.active_client_id())
    }

    /// Notes that a request is on its way.
    pub(super) fn sent(&mut self, mut request: Request, now: Instant) {
        if linked::LARGE_POOL.is_linked() {
            request.in_flight = self.bytes_in_flight() + request.len;
            request.sent_tick = now.tick();
        }
        if self.is_idle() && self.is_ready() {
            self.since = now;
        }
        *self.request(self.unanswered) = request;
        self.unanswered += u8::from(request.api != Api::NONE);
        self.is_writing = true;
    }

    /// Takes the last request that was sent, if it expects no reply. Otherwise gives a blank.
    pub(super) fn take_unanswerable(&mut self) -> Request {
        mem::take(self.request(self.unanswered))
    }

    /// Takes in what has arrived of the reply to ApiVersions, or to the SASL request `key`.
    pub(super) fn receive_handshake(&mut self, key: u8, reply: &mut Decoder<'_>) {
        if session::IS_ENABLED && key != api_versions::KEY {
            return self.session.receive(key, reply);
        }
        while let Some(event) = api_versions::read(reply) {
            match event {
                api_versions::Event::Error(code) => reply.fail(Cause::Broker(code)),
                api_versions::Event::Range(range) => {
                    self.versions.add(range);
                    self.session.take_version_range(range);
                }
            }
        }
    }

    /// Counts the reply's answer for `partition`, unless that is one too many.
    pub fn count_answer(&mut self, partition: u16) -> Option<Answered> {
        let request = self.oldest();
        request.partitions = request.partitions.checked_sub(1)?;
        let version = request.api.version;
        self.reply_partition = partition;
        Some(Answered { broker: self.peer.0, request: self.correlation as u8, version })
    }

    /// Takes the oldest request, whose reply is over.
    pub(super) fn end_reply(&mut self, now: Instant) -> Result<Request, Cause> {
        let request @ Request { partitions: 0, .. } = mem::take(self.oldest()) else { return Err(Cause::Malformed) };
        if self.phase == Phase::AwaitingVersions && (linked::LARGE_POOL.is_linked() || linked::EXPIRY.is_linked()) {
            self.round_trip_millis = now.tick().wrapping_sub(self.since.tick()) / 2;
        }
        if let Some(window) = self.window.get_mut() {
            window.answered(request.in_flight, Span(now.tick().wrapping_sub(request.sent_tick)));
        }
        self.correlation = self.correlation.wrapping_add(1);
        self.unanswered -= 1;
        self.postpone(now);
        Ok(request)
    }

    /// Has the link's deadlines count from `time` at the earliest.
    #[inline(never)]
    pub(super) fn postpone(&mut self, time: Instant) {
        if self.since < time {
            self.since = time;
        }
    }

    /// How the link should end now, if it should.
    pub fn hangup(&self) -> Option<Hangup> {
        let is_drained = self.is_draining && (self.is_idle() || !self.is_ready());
        if is_drained && self.ending.is_none() { Some(Hangup::Done) } else { self.ending }
    }

    /// What to report of a link that has failed with `cause`, unless that is routine.
    pub(super) fn reportable_cause(&self, cause: Cause) -> Option<Cause> {
        match (cause, self.phase) {
            (Cause::Disconnected, Phase::Ready) if self.is_idle() && (self.is_proven || self.served > 0) => None,
            (Cause::Disconnected | Cause::ConnectTimedOut, Phase::Opened | Phase::AwaitingVersions) => {
                Some(Cause::NoGreeting)
            }
            (Cause::ConnectTimedOut, Phase::LoggingIn) if session::IS_ENABLED => Some(self.session.timeout_cause()),
            _ => Some(cause),
        }
    }

    /// Frees the link, whose last `withheld` bytes were never written.
    pub(super) fn close(&mut self, link: usize, how: Hangup, mut withheld: u32, acks: Acks) -> ClosedLink {
        let mut written = self.unanswered;
        while withheld > 0 && written > 0 {
            written -= 1;
            let request = self.request(written);
            withheld = if request.len > 0 { withheld.saturating_sub(request.len) } else { 0 };
        }
        let closed = ClosedLink {
            link,
            how,
            broker: if self.is_dedicated() { NO_LEADER } else { self.peer.0 },
            oldest: self.correlation as u8,
            // Requests that expect no reply are not counted, so any of those may have arrived.
            written: if acks == Acks::None { u8::MAX } else { written },
        };
        *self = Self::closed();
        closed
    }
}
