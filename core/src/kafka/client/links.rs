//! Which link talks to whom. With fewer sockets than brokers, each broker leases a socket in the order of their ids.

use super::brokers::{Brokers, NO_LEADER, NodeId};
use super::connection::{Connection, Phase, Request};
use crate::common::link::{Hangup, Sample, Throughput};
use crate::common::linked;
use crate::common::peer::Peer;
use crate::common::reconnect::Reconnect;
use crate::common::storage::Table;
use crate::common::time::Span;
use crate::kafka::context::Context;
use crate::{Cause, Instant, LinkState};

/// Requests for records that a broker gets before it must give up its socket to another that waits.
pub(super) const REQUESTS_PER_LEASE: u8 = 5;

/// How long a link that has carried no records is kept. Such a link is opened for metadata just after a failure, and
/// the retry may come much later. Some networks have forgotten the connection by then, so every retry would fail.
const BOOTSTRAP_MAX_IDLE: Span = Span::seconds(5);

/// A runner that wakes this much too late was stopped or asleep. Its links then get this long to read waiting replies.
const GRACE: Span = Span::seconds(1);

/// A link that holds expired records is cut after this long without an answer, however large its request is.
const LONGEST_STALL: Span = Span::seconds(15);

#[repr(C)]
pub(crate) struct Links {
    /// Something is to be asked of any broker in this turn.
    pub(super) needs_any_broker: bool,
    /// Requests are timed. Only a large pool can hold more than a slow link carries in time.
    times_requests: bool,
    /// The link that takes this turn's requests for any broker.
    least_loaded: Option<u16>,
    pub(super) limit: u16,
    pub(super) connections: Table<Connection>,
    /// The broker that last got a socket.
    last_served: NodeId,
    /// Of the brokers that need a socket in this turn, the next after `last_served`.
    candidate: NodeId,
    /// The candidate, if its address has to be asked for.
    pub(super) unknown_broker: NodeId,
    /// The next attempt to reach any broker.
    bootstrap: Reconnect,
    /// No link times out before this.
    grace_until: Instant,
    pub(super) brokers: Brokers,
}

impl Links {
    pub fn new(connections: Table<Connection>, brokers: Brokers, times_requests: bool) -> Self {
        Self {
            needs_any_broker: false,
            times_requests,
            least_loaded: None,
            limit: 1,
            connections,
            last_served: 0,
            candidate: NO_LEADER,
            unknown_broker: NO_LEADER,
            bootstrap: Reconnect::AT_ONCE,
            grace_until: Instant::ORIGIN,
            brokers,
        }
    }

    /// Sets how many links there can be at once.
    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit.min(self.connections.limit()) as u16;
        self.connections.truncate(limit);
    }

    /// How many links have been needed so far.
    pub fn len(&self) -> usize {
        self.connections.len()
    }

    pub fn get(&mut self, link: usize) -> &mut Connection {
        let Some(connection) = self.connections.get_mut(linked::SOCKETS.index(link)) else { unreachable!() };
        connection
    }

    /// The link to `broker` that is not dedicated to one request manager.
    pub(super) fn shared_link(&mut self, broker: NodeId) -> Option<&mut Connection> {
        self.connections.iter_mut().find(|link| link.is_shared_with(broker))
    }

    /// The most bytes of records that a request to `broker` should hold, if the broker has a link that is ready.
    pub fn request_limit(&mut self, broker: NodeId) -> Option<u32> {
        self.shared_link(broker).filter(|link| broker >= 0 && link.is_ready() && link.ending.is_none())?;
        Some(self.brokers.throughput(broker).map_or(Throughput::UNKNOWN, |known| *known).limit())
    }

    /// Whether the last attempt to use `broker` has failed.
    pub fn has_failed(&mut self, broker: NodeId) -> bool {
        self.brokers.get(broker).is_some_and(|known| known.failures > 0)
    }

    pub fn awaits_reply(&self, link: usize) -> bool {
        self.connections.get(link).is_some_and(Connection::awaits_reply)
    }

    /// Whether a request with this key is unanswered on any link.
    pub fn awaits(&self, key: u8) -> bool {
        self.connections.iter().any(|link| link.requests().any(|request| request.api.key == key))
    }

    /// The state of the links together. If none is open, that depends on whether the last attempt `has_failed`.
    pub(super) fn state(&self, has_failed: bool) -> LinkState {
        let mut state = if has_failed { LinkState::Down } else { LinkState::Idle };
        for link in self.connections.iter() {
            if link.is_ready() || link.session.is_renewing() {
                return LinkState::Connected;
            } else if link.phase != Phase::Closed {
                state = LinkState::Connecting;
            }
        }
        state
    }

    pub(super) fn throttled_until(&self) -> Option<Instant> {
        self.connections.iter().find(|link| link.is_throttled).map(|link| link.since)
    }

    /// Forgets what was needed in the last turn, and acts on the links' deadlines. The turn `was_due_at` that time.
    pub(super) fn begin_turn(&mut self, was_due_at: Instant, Context { timer, config, .. }: &mut Context) {
        // After a stop or a sleep, answers that came in time may not have been read yet.
        if was_due_at + GRACE < timer.now {
            self.grace_until = timer.after(GRACE);
        }
        self.candidate = NO_LEADER;
        self.unknown_broker = NO_LEADER;
        self.least_loaded = None;
        self.needs_any_broker = false;

        for link in self.connections.iter_mut() {
            link.is_wanted = false;
            link.is_throttled &= !timer.is_past(link.since);
            let (limit, cause) = match link.phase {
                Phase::Closed => continue,
                Phase::Ready if link.is_held() => continue,
                Phase::Ready if link.is_idle() => {
                    // This needs no timer. It is enough to notice before the link is used.
                    let is_unused = link.is_bootstrapping && link.served == 0;
                    let max_idle = config.max_idle.min(if is_unused { BOOTSTRAP_MAX_IDLE } else { Span::FOREVER });
                    link.is_draining |= link.since + max_idle < timer.now;
                    continue;
                }
                Phase::Ready => {
                    let (timeout, len) = (config.request_timeout, link.bytes_in_flight());
                    let needed = self.brokers.throughput(link.peer.0).map(|known| known.time_for(len, timeout));
                    (timeout.max(needed.unwrap_or(timeout)), Cause::NoReply)
                }
                _ => (config.connect_timeout, Cause::ConnectTimedOut),
            };
            if link.ending.is_none() && timer.is_past_or_arm((link.since + limit).max(self.grace_until)) {
                link.ending = Some(Hangup::Failed(cause));
            }
        }
    }

    /// Says that a request for `broker` is ready in this turn.
    pub fn need_broker(&mut self, broker: NodeId, context: &mut Context) {
        if let Some(link) = self.shared_link(broker) {
            link.is_wanted = true;
        } else if context.timer.is_past_or_arm(self.brokers.retry_at(broker)) {
            let distance = |id: NodeId| id.wrapping_sub(self.last_served).wrapping_sub(1) as u32;
            if self.candidate == NO_LEADER || distance(broker) < distance(self.candidate) {
                self.candidate = broker;
            }
        }
    }

    /// Says that there is something to ask of any broker in this turn.
    pub fn need_any_broker(&mut self) {
        self.needs_any_broker = true;
    }

    /// Whether `link` is to take this turn's requests for any broker.
    pub fn is_least_loaded(&mut self, link: usize) -> bool {
        self.least_loaded == Some(link as u16) && self.get(link).takes_requests()
    }

    /// Whether the broker that is next to get a socket has no known address. It then gets none in this turn.
    pub(super) fn lacks_address(&mut self) -> bool {
        if self.candidate != NO_LEADER && self.brokers.get(self.candidate).is_none() {
            self.unknown_broker = core::mem::replace(&mut self.candidate, NO_LEADER);
        }
        self.unknown_broker != NO_LEADER
    }

    /// Opens and hands over links for what has been needed in this turn.
    pub(super) fn plan(&mut self, context: &mut Context) {
        if self.needs_any_broker {
            self.choose_least_loaded(context);
        }
        if self.candidate != NO_LEADER
            && self.shared_link(self.candidate).is_none()
            && self.assign(Peer(self.candidate), context).is_none()
            && self.least_loaded.is_none()
        {
            self.end_a_lease();
        }

        // A link to a bootstrap address has done its work once a broker has a link.
        let is_bootstrapped = linked::SOCKETS.is_linked()
            && !self.needs_any_broker
            && self.connections.iter().any(|link| link.is_ready() && link.peer.is_broker());
        for link in self.connections.iter_mut() {
            link.is_draining |= is_bootstrapped && link.is_proven && !link.peer.is_broker();
            if link.is_throttled && (link.is_wanted || self.needs_any_broker) {
                context.timer.is_past_or_arm(link.since);
            }
        }
    }

    /// Chooses the link for a request that any broker can answer. If none is ready, opens one.
    fn choose_least_loaded(&mut self, context: &mut Context) {
        // Ties go to chance, so that one broker with a stale view cannot keep misleading us.
        let favoured = if linked::SOCKETS.is_linked() { context.random.below(self.len() as u32) as usize } else { 0 };
        let (mut least, mut is_coming) = (u8::MAX, false);
        for (index, link) in self.connections.iter().enumerate() {
            let load = 2 * link.unanswered + u8::from(index != favoured);
            if load < least && link.takes_requests() && link.can_await() && !link.is_dedicated() {
                least = load;
                self.least_loaded = Some(index as u16);
            }
            is_coming |= link.is_bootstrapping && !link.is_ready() || link.is_throttled;
            is_coming |= link.session.is_renewing() && !link.is_dedicated();
        }
        if self.least_loaded.is_some() || is_coming || !context.timer.is_past_or_arm(self.bootstrap.retry_at) {
            return;
        }

        let (mut peer, known) = (Peer(self.candidate), &self.brokers.known);
        if !peer.is_broker()
            && let Some(any) = known.get(context.random.below(known.len() as u32) as usize)
            && context.timer.is_past(any.retry_at)
        {
            peer = Peer(any.id);
        }
        // Known brokers and bootstrap addresses alternate, in case every broker has moved.
        if !peer.is_broker() || self.bootstrap.failures % 2 == 1 || self.shared_link(peer.0).is_some() {
            peer = Peer::bootstrap(self.bootstrap.address);
        }
        if let Some(link) = self.assign(peer, context) {
            link.is_bootstrapping = true;
        }
    }

    /// Has a link that is closed connect to `peer`.
    pub(super) fn assign(&mut self, peer: Peer, context: &Context) -> Option<&mut Connection> {
        let link = match self.connections.iter().position(|link| link.phase == Phase::Closed) {
            None if self.len() < self.limit.into() => self.connections.push(Connection::closed()),
            closed => closed,
        };
        let link = self.connections.get_mut(link?)?;
        if peer.is_broker() {
            self.last_served = peer.0;
        }
        link.phase = Phase::Assigned;
        link.peer = peer;
        link.since = context.timer.now;
        Some(link)
    }

    /// Has a link whose lease is over close, unless one is closing already.
    fn end_a_lease(&mut self) {
        let is_over = |link: &&mut Connection| {
            let is_done = link.served >= REQUESTS_PER_LEASE || link.is_idle() && !link.is_wanted;
            link.is_ready() && is_done && !link.is_draining && !link.is_dedicated()
        };
        if !self.connections.iter().any(|link| link.is_draining && link.is_idle())
            && let Some(link) = self.connections.iter_mut().find(is_over)
        {
            link.is_draining = true;
        }
    }

    /// Lets every link finish what is in flight and close, or ends it in this way at `deadline`.
    pub fn wind_down(&mut self, deadline: Instant, how: Hangup, context: &mut Context) {
        for link in self.connections.iter_mut().filter(|link| link.phase != Phase::Closed) {
            link.is_draining = true;
            if link.hangup().is_none() && context.timer.is_past_or_arm(deadline) {
                link.ending = Some(how);
            }
        }
    }

    /// Has every link close once its records are answered, and gives whether all have. Other requests are not waited for,
    /// because a fetch may be held for minutes.
    pub(super) fn close_all(&mut self) -> bool {
        let mut are_all_closed = true;
        for link in self.connections.iter_mut().filter(|link| link.phase != Phase::Closed) {
            are_all_closed = false;
            link.is_draining = true;
            if link.hangup().is_none() && link.bytes_in_flight() == 0 && !link.is_writing {
                link.ending = Some(Hangup::Abandoned);
            }
        }
        are_all_closed
    }

    /// Has the next link go to the first bootstrap address, at once.
    pub(super) fn forget_brokers(&mut self) {
        self.brokers.clear();
        self.bootstrap = Reconnect::AT_ONCE;
    }

    /// Cuts the link to `broker` short if its oldest request is overdue, so that what is in flight can be given up.
    /// A link that keeps answering is left alone, because cutting it would waste all that it is carrying.
    pub fn abandon_if_stalled(&mut self, broker: NodeId, context: &mut Context) {
        let Some(index) = self.connections.iter().position(|link| link.is_shared_with(broker)) else { return };
        let (overdue_at, link) = (self.overdue_at(index, context), self.get(index));
        if link.ending.is_none() && context.timer.is_past_or_arm(overdue_at) {
            link.ending = Some(Hangup::Abandoned);
            let len = link.oldest().len;
            self.brokers.throughput(broker).into_iter().for_each(|throughput| throughput.lost(len, true));
        }
    }

    /// When the oldest request on `link` should have been answered, at the speed that the link has shown.
    pub(super) fn overdue_at(&mut self, link: usize, context: &Context) -> Instant {
        let link = self.get(link);
        let (len, &mut Connection { peer, since, round_trip_millis, .. }) = (link.oldest().len, link);
        let throughput = self.brokers.throughput(peer.0).map_or(Throughput::UNKNOWN, |known| *known);
        let Span(sending) = throughput.time_for(len, context.config.request_timeout);
        since + Span(sending.saturating_add(2 * round_trip_millis)).min(LONGEST_STALL)
    }

    /// The application says that the network is back, so nothing waits out an old failure.
    pub fn end_back_offs(&mut self) {
        self.bootstrap.reset();
        self.brokers.end_back_offs();
    }

    /// `link` has failed with `cause`. Sets the pauses that follow, and has later requests be smaller.
    pub(super) fn back_off(&mut self, link: usize, cause: Cause, Context { timer, config, random, .. }: &mut Context) {
        let connection = &*self.get(link);
        let &Connection { is_bootstrapping, is_proven, peer, since, .. } = connection;
        let largest = connection.requests().fold(0, |largest, request| request.len.max(largest));
        if let Some(throughput) = self.brokers.throughput(peer.0).filter(|_| largest > 0) {
            throughput.lost(largest, cause == Cause::NoReply);
        }
        if is_bootstrapping && !is_proven {
            self.bootstrap.back_off(&config.reconnect_backoff, timer, random);
        }
        // A silent broker may take no more than half of the time of a socket that others need.
        let is_scarce = usize::from(self.limit) < self.brokers.known.len();
        let wasted = Span(if is_scarce && !is_proven { timer.now.tick().wrapping_sub(since.tick()) } else { 0 });
        if let Err(address) = peer.broker() {
            self.bootstrap.skip_address(address, |next| config.bootstrap_address(next).is_some());
        } else if let Some(broker) = self.brokers.get(peer.0) {
            let pause = config.reconnect_backoff.after(&mut broker.failures, random);
            broker.retry_at = timer.after(pause.max(wasted.min(config.connect_timeout)));
        }
    }

    /// A link to `peer` works, so earlier failures no longer lengthen the pauses.
    pub(super) fn reset_backoff(&mut self, peer: Peer) {
        self.bootstrap.reset();
        if let Some(broker) = self.brokers.get(peer.0) {
            broker.failures = 0;
        }
    }

    /// Learns what `link` carries from a request for records that has got through. Gives `None` for any other request.
    pub(super) fn measure(&mut self, link: usize, request: &Request, context: &Context) -> Option<()> {
        let &mut Connection { peer, since, is_throttled, round_trip_millis, .. } = self.get(link);
        let throughput = self.brokers.throughput(peer.0).filter(|_| request.len > 0)?;
        if linked::LARGE_POOL.is_linked() && self.times_requests {
            let end = if is_throttled { since } else { context.timer.now };
            let (elapsed, round_trip) = (Span(end.tick().wrapping_sub(request.sent_tick)), Span(round_trip_millis));
            let sample = Sample { len: request.len, in_flight: request.in_flight, elapsed, round_trip };
            throughput.answered(&sample, context.config.request_timeout);
        } else {
            throughput.carried(request.len);
        }
        Some(())
    }

    /// Takes in a broker that a Metadata reply on `link` has listed.
    pub fn take_broker(
        &mut self,
        link: usize,
        id: NodeId,
        host: &[u8],
        port: i32,
        context: &Context,
    ) -> Result<(), Cause> {
        self.learn_broker(id, host, port, context)?;
        let peer = self.get(link).peer;
        if self.shared_link(id).is_none()
            && !peer.is_broker()
            && self.brokers.is_at(peer, host, port as u16, &context.config)
        {
            // The bootstrap address is this broker's, so the link need not be replaced.
            self.get(link).peer = Peer(id);
        }
        Ok(())
    }

    /// Takes in a broker's address. If the broker has moved, its links drain: another broker may have the old address
    /// now, and would refuse this one's requests for ever.
    pub(super) fn learn_broker(&mut self, id: NodeId, host: &[u8], port: i32, context: &Context) -> Result<(), Cause> {
        let has_moved = self.brokers.learn(id, host, port, context)?;
        self.connections.iter_mut().filter(|link| link.peer == Peer(id)).for_each(|old| old.is_draining |= has_moved);
        Ok(())
    }
}
