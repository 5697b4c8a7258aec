//! Which link talks to whom. With fewer sockets than leaders, each leader leases a socket in the order of their ids.

use super::connection::Phase;
use super::{Client, Connection, NO_LEADER, NodeId};
use crate::common::link::Hangup;
use crate::common::linked;
use crate::common::peer::Peer;
use crate::common::time::{Span, Timer};
use crate::kafka::wire::metadata;
use crate::{Cause, Instant};

/// Requests for records that a broker gets before it must give up its socket to another that waits.
pub(super) const REQUESTS_PER_LEASE: u8 = 5;

/// How long a link that has carried no records is kept. After a failure one is opened at once, for metadata. Were the
/// retry to use it after a long pause, a network that soon forgets idle connections would fail every retry alike.
const BOOTSTRAP_MAX_IDLE: Span = Span::seconds(5);

/// A runner that wakes later than this has been stopped. Its links then get as long to show that they have answers.
const GRACE: Span = Span::seconds(1);

#[repr(C)]
pub(super) struct Schedule {
    /// The broker that last got a socket.
    last_served: NodeId,
    /// Of the brokers that need a socket in this turn, the next after `last_served`.
    candidate: NodeId,
    /// The candidate, if its address has to be asked for.
    pub unknown_broker: NodeId,
    /// The pause after a failure to reach any broker.
    bootstrap_at: Instant,
    /// When metadata that has merely aged may be asked for again.
    pub refresh_at: Instant,
    /// No link times out before this.
    grace_until: Instant,
    bootstrap_failures: u16,
    bootstrap_index: u16,
    pub link_limit: u16,
    pub needs_metadata: bool,
    /// Something is to be asked of any broker in this turn.
    needs_any_broker: bool,
    /// The link that takes this turn's requests for any broker, counted from 1, or zero.
    least_loaded_link: u16,
    /// The metadata that is coming in has listed a broker.
    pub lists_brokers: bool,
    /// The last attempt to connect has failed.
    pub down: bool,
}

impl Schedule {
    pub const IDLE: Self = Self {
        last_served: 0,
        candidate: NO_LEADER,
        unknown_broker: NO_LEADER,
        bootstrap_at: Instant::ORIGIN,
        refresh_at: Instant::ORIGIN,
        grace_until: Instant::ORIGIN,
        bootstrap_failures: 0,
        bootstrap_index: 0,
        link_limit: 1,
        needs_metadata: false,
        needs_any_broker: false,
        least_loaded_link: 0,
        lists_brokers: false,
        down: false,
    };
}

impl Client {
    pub fn limit_links(&mut self, limit: usize) {
        self.schedule.link_limit = limit.min(self.links.limit()) as u16;
        while self.links.len() > limit {
            self.links.pop();
        }
        // A host makes its links as it needs them.
        while cfg!(not(heap)) && self.links.len() < limit && self.links.push(Connection::closed()).is_some() {}
    }

    /// Forgets what was needed in the last turn, and acts on the links' deadlines.
    pub fn begin_turn(&mut self, now: Instant) {
        // After a stop or a sleep, answers that came in time may not have been read yet.
        if self.timer.next + GRACE < now {
            self.schedule.grace_until = now + GRACE;
        }
        self.timer = Timer::new(now);
        self.troubles.begin_turn(now);
        let schedule = &mut self.schedule;
        (schedule.candidate, schedule.unknown_broker, schedule.least_loaded_link) = (NO_LEADER, NO_LEADER, 0);
        (schedule.needs_metadata, schedule.needs_any_broker, self.producer_id.is_due) = (false, false, false);
        self.topics.leaders.heads_mut().for_each(|topic| topic.due = None);
        for link in self.links.iter_mut() {
            link.wanted = false;
            link.throttled &= !self.timer.is_past(link.since);
            let (limit, cause) = match link.phase {
                Phase::Closed => continue,
                Phase::Ready if link.is_idle() => {
                    // No timer for this: it is enough to notice before the link is used.
                    let limit =
                        if link.is_bootstrapping && link.served == 0 { BOOTSTRAP_MAX_IDLE } else { Span::FOREVER };
                    link.draining |= link.since + limit.min(self.config.max_idle) < now;
                    continue;
                }
                Phase::Ready => {
                    let (timeout, len) = (self.config.request_timeout, link.bytes_in_flight());
                    let needed = self.brokers.throughput(link.peer.0).map(|known| known.time_for(len, timeout));
                    (timeout.max(needed.unwrap_or(timeout)), Cause::NoReply)
                }
                _ => (self.config.connect_timeout, Cause::ConnectTimedOut),
            };
            if link.ending.is_none() && self.timer.is_past_or_arm((link.since + limit).max(self.schedule.grace_until)) {
                link.ending = Some(Hangup::Failed(cause));
            }
        }
        #[cfg(feature = "sasl")]
        self.poll_logins();
    }

    /// Says that records for `broker` are ready in this turn.
    pub fn need_broker(&mut self, broker: NodeId) {
        if let Some(link) = self.link_to(broker) {
            link.wanted = true;
        } else if self.timer.is_past_or_arm(self.brokers.retry_at(broker)) {
            let Schedule { candidate, last_served, .. } = &mut self.schedule;
            let distance = |id: NodeId| id.wrapping_sub(*last_served).wrapping_sub(1) as u32;
            if *candidate == NO_LEADER || distance(broker) < distance(*candidate) {
                *candidate = broker;
            }
        }
    }

    /// Says that there is something to ask of any broker in this turn.
    pub fn need_any_broker(&mut self) {
        self.schedule.needs_any_broker = true;
    }

    pub fn is_least_loaded(&mut self, link: usize) -> bool {
        usize::from(self.schedule.least_loaded_link) == link + 1 && self.link(link).takes_requests()
    }

    /// Opens and hands over links for what has been needed in this turn.
    pub fn plan(&mut self) {
        let schedule = &mut self.schedule;
        if schedule.candidate != NO_LEADER && self.brokers.get(schedule.candidate).is_none() {
            (schedule.unknown_broker, schedule.candidate, schedule.needs_metadata) =
                (schedule.candidate, NO_LEADER, true);
        }
        self.schedule.needs_metadata = self.schedule.needs_metadata && !self.awaits(metadata::KEY);
        let needs_any_broker = self.schedule.needs_any_broker || self.schedule.needs_metadata;
        if needs_any_broker {
            self.choose_least_loaded_link();
        }
        let candidate = self.schedule.candidate;
        if candidate != NO_LEADER
            && self.link_to(candidate).is_none()
            && self.assign(Peer(candidate)).is_none()
            && self.schedule.least_loaded_link == 0
        {
            self.free_a_link();
        }
        // A link to a bootstrap address has done its work once a broker has one.
        let spent = linked::SOCKETS.is_linked()
            && !needs_any_broker
            && self.links.iter().any(|link| link.phase == Phase::Ready && link.peer.is_broker());
        for link in self.links.iter_mut() {
            link.draining |= spent && link.proven && !link.peer.is_broker();
            if link.throttled && (link.wanted || needs_any_broker) {
                self.timer.is_past_or_arm(link.since);
            }
        }
    }

    /// Lets every link finish what is in flight and close, or ends it in this way at `deadline`.
    pub fn wind_down(&mut self, deadline: Instant, how: Hangup) {
        for link in self.links.iter_mut().filter(|link| link.phase != Phase::Closed) {
            link.draining = true;
            if link.hangup().is_none() && self.timer.is_past_or_arm(deadline) {
                link.ending = Some(how);
            }
        }
    }

    /// The application says that the network is back, so nothing waits out an old failure.
    pub fn end_back_offs(&mut self) {
        (self.schedule.bootstrap_at, self.schedule.bootstrap_failures) = (Instant::ORIGIN, 0);
        self.brokers.known.iter_mut().for_each(|broker| (broker.retry_at, broker.failures) = (Instant::ORIGIN, 0));
    }

    /// Sets the pauses that follow the failure of `link`.
    pub(super) fn back_off(&mut self, link: usize) {
        let &mut Connection { is_bootstrapping, proven, peer, since, .. } = self.link(link);
        let (backoff, schedule) = (&self.config.reconnect_backoff, &mut self.schedule);
        if is_bootstrapping && !proven {
            schedule.bootstrap_at = self.timer.after(backoff.after(&mut schedule.bootstrap_failures, &mut self.random));
        }
        // A silent broker may take no more than half of the time of a socket that others need.
        let scarce = usize::from(schedule.link_limit) < self.brokers.known.len();
        let wasted = Span(if scarce && !proven { self.timer.now.tick().wrapping_sub(since.tick()) } else { 0 });
        if let Err(index) = peer.broker() {
            schedule.bootstrap_index = self.config.bootstrap.get(index + 1).map_or(0, |_| index + 1);
        } else if let Some(broker) = self.brokers.get(peer.0) {
            let pause = backoff.after(&mut broker.failures, &mut self.random);
            broker.retry_at = self.timer.after(pause.max(wasted.min(self.config.connect_timeout)));
        }
    }

    /// A link to `peer` works, so earlier failures no longer lengthen the pauses.
    pub(super) fn reset_backoff(&mut self, peer: Peer) {
        (self.schedule.bootstrap_failures, self.schedule.bootstrap_at) = (0, Instant::ORIGIN);
        if let Some(broker) = self.brokers.get(peer.0) {
            broker.failures = 0;
        }
    }

    /// Chooses the link for a request that any broker can answer. If none is ready, opens one.
    fn choose_least_loaded_link(&mut self) {
        // Ties go to chance, so that one broker with a stale view cannot keep misleading us.
        let lucky = if linked::SOCKETS.is_linked() { self.random.below(self.links.len() as u32) as usize } else { 0 };
        let (mut least, mut under_way) = (u8::MAX, false);
        for (index, link) in self.links.iter().enumerate() {
            let load = 2 * link.unanswered + u8::from(index != lucky);
            if load < least && link.takes_requests() && link.can_await() && !link.is_dedicated() {
                (least, self.schedule.least_loaded_link) = (load, index as u16 + 1);
            }
            under_way |= link.is_bootstrapping && link.phase != Phase::Ready || link.throttled;
            under_way |= link.is_renewing() && !link.is_dedicated();
        }
        if least < u8::MAX || under_way || !self.timer.is_past_or_arm(self.schedule.bootstrap_at) {
            return;
        }
        let mut peer = Peer(self.schedule.candidate);
        if !peer.is_broker()
            && let Some(any) = self.brokers.known.get(self.random.below(self.brokers.known.len() as u32) as usize)
            && self.timer.is_past(any.retry_at)
        {
            peer = Peer(any.id);
        }
        // Known brokers and bootstrap addresses alternate, in case every broker has moved.
        if !peer.is_broker() || self.schedule.bootstrap_failures % 2 == 1 || self.link_to(peer.0).is_some() {
            peer = Peer::bootstrap(self.schedule.bootstrap_index);
        }
        if let Some(link) = self.assign(peer) {
            link.is_bootstrapping = true;
        }
    }

    pub(super) fn assign(&mut self, peer: Peer) -> Option<&mut Connection> {
        #[cfg(heap)]
        if self.links.len() < self.schedule.link_limit.into()
            && self.links.iter().all(|link| link.phase != Phase::Closed)
        {
            self.links.push(Connection::closed());
        }
        let link = self.links.iter_mut().find(|link| link.phase == Phase::Closed)?;
        if peer.is_broker() {
            self.schedule.last_served = peer.0;
        }
        (link.phase, link.peer, link.since) = (Phase::Assigned, peer, self.timer.now);
        Some(link)
    }

    /// Has a link whose lease is over close, unless one is closing already.
    fn free_a_link(&mut self) {
        let lease_is_over = |link: &&mut Connection| {
            link.phase == Phase::Ready && (link.served >= REQUESTS_PER_LEASE || link.is_idle() && !link.wanted)
        };
        if !self.links.iter().any(|link| link.draining && link.is_idle())
            && let Some(link) =
                self.links.iter_mut().filter(|link| !link.draining && !link.is_dedicated()).find(lease_is_over)
        {
            link.draining = true;
        }
    }
}
