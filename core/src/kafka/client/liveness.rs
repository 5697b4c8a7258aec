//! What a health check and the metrics need to know of the links.

use super::connection::Phase;
use super::links::Links;
use crate::Instant;
use crate::common::peer::Peer;
use crate::kafka::context::Context;

impl Links {
    /// The peer of `link`, if the link is open or opening, and is not dedicated to one request manager.
    pub fn shared_peer(&self, link: usize) -> Option<Peer> {
        let link = self.connections.get(link)?;
        (link.phase != Phase::Closed && !link.is_dedicated()).then_some(link.peer)
    }

    /// Whether the peer of `link` has answered the greeting, and let the client in.
    pub fn has_logged_in(&self, link: usize) -> bool {
        self.connections.get(link).is_some_and(|link| link.is_ready() || link.session.is_renewing())
    }

    /// Whether `link` has been silent for longer than its speed, a throttle or a held reply explains.
    pub fn is_overdue(&mut self, link: usize, context: &Context) -> bool {
        !self.get(link).is_held() && context.timer.is_past(self.overdue_at(link, context))
    }

    /// Opens a second link to `peer`, which is the caller's alone.
    pub fn open_second(&mut self, peer: Peer, context: &Context) -> Option<usize> {
        let closed = self.connections.iter().position(|link| link.phase == Phase::Closed);
        let link = closed.unwrap_or(self.len());
        self.assign(peer, context)?.dedicate();
        Some(link)
    }

    /// When no link will be throttled any more, if one is.
    pub fn end_of_throttles(&self) -> Option<Instant> {
        self.connections.iter().filter(|link| link.is_throttled).map(|link| link.since).max()
    }
}
