//! Which link talks to whom. With fewer sockets than leaders, the leaders take turns in the order of their ids.

use super::connection::{Peer, Phase};
use super::{Cluster, Connection, NodeId};
use crate::link::Hangup;
use crate::time::{Span, Timer};
use crate::wire::metadata;
use crate::{Cause, Instant};

/// Requests for records that a broker gets before it must give up its socket to another that waits.
pub(super) const REQUESTS_IN_A_TURN: u8 = 5;

/// How long a link that has only run errands is kept. After a failure one is opened at once, for metadata. Were the retry
/// to use it after a long pause, a network that soon forgets idle connections would fail every retry in the same way.
const SCOUT_MAX_IDLE: Span = Span::seconds(5);

#[derive(Default)]
pub(super) struct Schedule {
    pub link_limit: u16,
    /// The broker that last got a socket.
    last_served: NodeId,
    /// Of the brokers that need a socket in this turn, the next after `last_served`.
    candidate: Option<NodeId>,
    /// The candidate, if its address has to be asked for.
    pub unknown_broker: Option<NodeId>,
    pub needs_metadata: bool,
    /// The metadata that is coming in has listed a broker.
    pub lists_brokers: bool,
    /// Something is to be asked of any broker in this turn: an errand.
    needs_errand: bool,
    errand_link: Option<u16>,
    /// The pause after a failure to reach any broker.
    scout_at: Instant,
    scout_failures: u16,
    bootstrap_index: u16,
}

impl Cluster {
    pub fn limit_links(&mut self, limit: usize) {
        self.schedule.link_limit = limit.min(self.links.limit()) as u16;
        while self.links.len() > limit {
            self.links.pop();
        }
    }

    /// Forgets what was needed in the last turn, and acts on the links' deadlines.
    pub fn begin_turn(&mut self, now: Instant) {
        self.timer = Timer::new(now);
        let schedule = &mut self.schedule;
        (schedule.candidate, schedule.unknown_broker, schedule.errand_link) = (None, None, None);
        (schedule.needs_metadata, schedule.needs_errand) = (false, false);
        self.topics.leaders.rows().for_each(|topic| self.topics.state(topic).due = false);
        for link in self.links.iter_mut() {
            link.wanted = false;
            link.throttled &= now < link.since;
            let (limit, cause) = match link.phase {
                Phase::Closed => continue,
                Phase::Ready if link.is_idle() => {
                    // No timer for this: it is enough to notice before the link is used.
                    let limit = if link.scouting && link.served == 0 { SCOUT_MAX_IDLE } else { Span::FOREVER };
                    link.draining |= link.since + limit.min(self.config.max_idle) < now;
                    continue;
                }
                Phase::Ready => (self.config.request_timeout, Cause::NoReply),
                _ => (self.config.connect_timeout, Cause::ConnectTimedOut),
            };
            if link.ending.is_none() && self.timer.reached(link.since + limit) {
                link.ending = Some(Hangup::Failed(cause));
            }
        }
        #[cfg(feature = "sasl")]
        self.tend_logins();
    }

    /// Says that records for `broker` are ready in this turn.
    pub fn need_broker(&mut self, broker: NodeId) {
        if let Some(link) = self.link_to(broker) {
            link.wanted = true;
            return;
        }
        let retry_at = self.brokers.retry_at(broker);
        let Schedule { candidate, last_served, .. } = &mut self.schedule;
        let distance = |id: NodeId| id.wrapping_sub(*last_served).wrapping_sub(1) as u32;
        if self.timer.reached(retry_at) && candidate.is_none_or(|other| distance(broker) < distance(other)) {
            *candidate = Some(broker);
        }
    }

    /// Says that there is something to ask of any broker in this turn.
    pub fn need_errand(&mut self) {
        self.schedule.needs_errand = true;
    }

    pub fn runs_errands(&self, link: usize) -> bool {
        self.schedule.errand_link == Some(link as u16) && self.links[link].takes_requests()
    }

    /// Opens and hands over links for what has been needed in this turn.
    pub fn plan(&mut self) {
        if let Some(unknown) = self.schedule.candidate.take_if(|id| self.brokers.get(*id).is_none()) {
            (self.schedule.unknown_broker, self.schedule.needs_metadata) = (Some(unknown), true);
        }
        self.schedule.needs_metadata = self.schedule.needs_metadata && !self.awaits(metadata::API);
        let errand = self.schedule.needs_errand || self.schedule.needs_metadata;
        for link in self.links.iter().filter(|link| link.throttled && (link.wanted || errand)) {
            self.timer.reached(link.since);
        }
        if errand {
            self.plan_errand();
        }
        if let Some(broker) = self.schedule.candidate.filter(|&broker| self.link_to(broker).is_none())
            && self.assign(Peer::Broker(broker)).is_none()
            && self.schedule.errand_link.is_none()
        {
            self.free_a_link();
        }
        if self.links.iter().any(|link| link.phase == Phase::Ready && link.peer.broker().is_some()) {
            let spent = self.links.iter_mut().filter(|link| link.proven && link.peer.broker().is_none() && !errand);
            spent.for_each(|link| link.draining = true);
        }
    }

    /// Lets every link finish what is in flight and close, or cuts it short at `deadline`.
    pub fn wind_down(&mut self, deadline: Instant, cause: Cause) {
        for link in self.links.iter_mut().filter(|link| link.phase != Phase::Closed) {
            link.draining = true;
            if link.hangup().is_none() && self.timer.reached(deadline) {
                link.ending = Some(Hangup::Abandoned(cause));
            }
        }
    }

    /// The application says that the network is back, so nothing waits out an old failure.
    pub fn end_back_offs(&mut self) {
        (self.schedule.scout_at, self.schedule.scout_failures) = (Instant::ORIGIN, 0);
        self.brokers.known.iter_mut().for_each(|broker| (broker.retry_at, broker.failures) = (Instant::ORIGIN, 0));
    }

    /// Sets the pauses that follow the failure of `link`.
    pub(super) fn back_off(&mut self, link: &Connection) {
        let (now, backoff, schedule) = (self.timer.now, self.config.reconnect_backoff, &mut self.schedule);
        if link.scouting && !link.proven {
            schedule.scout_at = now + backoff.after(&mut schedule.scout_failures, &mut self.random);
        }
        match link.peer {
            Peer::Bootstrap(index) => {
                schedule.bootstrap_index = self.config.bootstrap.get(index + 1).map_or(0, |_| index + 1);
            }
            Peer::Broker(id) => {
                let scarce = usize::from(schedule.link_limit) < self.brokers.known.len();
                let Some(broker) = self.brokers.get(id) else { return };
                // A silent broker may take no more than half of the time of a socket that others need.
                let wasted = if scarce && !link.proven { now.tick().wrapping_sub(link.since.tick()) } else { 0 };
                let wasted = Span(wasted).min(self.config.connect_timeout);
                broker.retry_at = now + backoff.after(&mut broker.failures, &mut self.random).max(wasted);
            }
        }
    }

    /// `link` works, so earlier failures no longer lengthen its pauses.
    pub(super) fn forgive(&mut self, link: usize) {
        (self.schedule.scout_failures, self.schedule.scout_at) = (0, Instant::ORIGIN);
        if let Some(broker) = self.links[link].peer.broker().and_then(|id| self.brokers.get(id)) {
            broker.failures = 0;
        }
    }

    /// Gives the errand to the least busy link or, if none is ready, sends out a scout.
    fn plan_errand(&mut self) {
        // Ties go to chance, so that one broker with a stale view cannot keep misleading us.
        let lucky = self.random.below(self.links.len() as u32) as usize;
        let mut least = usize::MAX;
        for (index, link) in self.links.iter().enumerate() {
            let load = 2 * link.awaited.len() + usize::from(index != lucky);
            if load < least && link.takes_requests() && !link.awaited.is_full() && !link.is_aside() {
                (least, self.schedule.errand_link) = (load, Some(index as u16));
            }
        }
        let under_way = |link: &Connection| {
            link.scouting && link.phase != Phase::Ready || link.throttled || link.is_renewing() && !link.is_aside()
        };
        if self.schedule.errand_link.is_some()
            || self.links.iter().any(under_way)
            || !self.timer.reached(self.schedule.scout_at)
        {
            return;
        }
        // Known brokers and bootstrap addresses alternate, in case every broker has moved.
        let (now, failures) = (self.now(), self.schedule.scout_failures);
        let any = self.brokers.known.get(self.random.below(self.brokers.known.len() as u32) as usize);
        let any = any.filter(|broker| broker.retry_at <= now).map(|broker| broker.id);
        let known = self.schedule.candidate.or(any).filter(|&id| failures % 2 == 0 && self.link_to(id).is_none());
        if let Some(link) = self.assign(known.map_or(Peer::Bootstrap(self.schedule.bootstrap_index), Peer::Broker)) {
            link.scouting = true;
        }
    }

    pub(super) fn assign(&mut self, peer: Peer) -> Option<&mut Connection> {
        let free = self.links.iter().position(|link| link.phase == Phase::Closed);
        let may_add = self.links.len() < self.schedule.link_limit.into();
        let index = free.or_else(|| may_add.then(|| self.links.push(Connection::default()))?)?;
        self.schedule.last_served = peer.broker().unwrap_or(self.schedule.last_served);
        let link = self.links.get_mut(index)?;
        (link.phase, link.peer, link.since) = (Phase::Assigned, peer, self.timer.now);
        Some(link)
    }

    /// Has a link whose turn is over close, unless one is closing already.
    fn free_a_link(&mut self) {
        let turn_is_over = |link: &&mut Connection| {
            link.phase == Phase::Ready && (link.served >= REQUESTS_IN_A_TURN || link.is_idle() && !link.wanted)
        };
        if !self.links.iter().any(|link| link.draining && link.is_idle())
            && let Some(link) =
                self.links.iter_mut().filter(|link| !link.draining && !link.is_aside()).find(turn_is_over)
        {
            link.draining = true;
        }
    }
}
