//! What consumers and metadata queries may ask of the client.
//!
//! A broker answers one request at a time on each connection, and a fetch or a join can wait long. So where sockets
//! are to spare, a manager gets *dedicated* links. Otherwise it shares the sender's.

use core::mem;

use super::Client;
use super::brokers::{NO_LEADER, NodeId};
use super::connection::{Flow, Owner, Phase};
use super::links::REQUESTS_PER_LEASE;
use crate::common::codec::Writer;
use crate::common::gated::Gated;
use crate::common::link::Hangup;
use crate::common::peer::Peer;
use crate::common::time::Span;
use crate::kafka::wire::Api;
use crate::{Cause, Instant};

impl Client {
    /// Says that `topic` is read in this turn. Gives its partitions, which are none until they are known, and why the
    /// cluster refuses it, if it does.
    #[cfg(feature = "consumer")]
    pub fn follow_topic(&mut self, topic: u16) -> (u16, Option<Cause>) {
        self.metadata.need_ids();
        self.need_topic(topic, super::metadata::Purpose::Reading);
        self.metadata.get(topic).map_or((0, None), |state| (state.count, state.refusal()))
    }

    /// Whether `broker` is past the pause that follows a failure. If not, the runner will wake when it is.
    pub fn is_worth_trying(&mut self, broker: NodeId) -> bool {
        let retry_at = self.links.brokers.get(broker).map_or(Instant::ORIGIN, |known| known.retry_at);
        self.context.timer.is_past_or_arm(retry_at)
    }

    /// Whether there is a link to `broker`, or an address to make one to.
    pub fn knows(&mut self, broker: NodeId) -> bool {
        self.links.brokers.get(broker).is_some() || self.links.connections.iter().any(|link| link.peer == Peer(broker))
    }

    /// Takes in an address that has come by another way than metadata.
    pub fn learn_address(&mut self, broker: NodeId, host: &[u8], port: i32) -> Result<(), Cause> {
        let sought = mem::replace(&mut self.links.brokers.sought, broker);
        let learned = self.links.learn_broker(broker, host, port, &self.context);
        self.links.brokers.sought = if sought == broker { NO_LEADER } else { sought };
        learned
    }

    /// Whether one more link can be dedicated, and still leave the sender one for each broker.
    pub fn has_socket_to_spare(&self) -> bool {
        let dedicated = self.links.connections.iter().filter(|link| link.is_dedicated()).count();
        dedicated + self.links.brokers.known.len().max(1) < self.links.limit.into()
    }

    /// Opens a link to `broker` that is the caller's alone, until it closes.
    pub fn open_dedicated(&mut self, broker: NodeId) -> Option<usize> {
        if self.links.brokers.get(broker).is_none() {
            // This has its address looked up.
            self.links.need_broker(broker, &mut self.context);
            return None;
        }
        let closed = self.links.connections.iter().position(|link| link.phase == Phase::Closed);
        let link = closed.unwrap_or(self.links.len());
        self.is_worth_trying(broker).then_some(())?;
        self.links.assign(Peer(broker), &self.context)?.dedicate();
        Some(link)
    }

    /// Says that the shared link to `broker` is needed in this turn, and gives it if there is one.
    pub fn share_link(&mut self, broker: NodeId) -> Option<usize> {
        self.links.need_broker(broker, &mut self.context);
        self.links.connections.iter().position(|link| link.is_shared_with(broker))
    }

    /// Closes `link`, without waiting for a reply that is still to come.
    pub fn hang_up(&mut self, link: usize) {
        self.links.get(link).ending.get_or_insert(Hangup::Abandoned);
    }

    /// Whether `link` can take one more request now.
    pub fn takes_request(&mut self, link: usize) -> bool {
        let connection = self.links.get(link);
        connection.takes_requests() && connection.can_await()
    }

    /// Whether `link` can take a manager's request now. It carries one at a time.
    pub fn takes_managed_request(&mut self, link: usize) -> bool {
        let connection = self.links.get(link);
        if connection.is_throttled {
            self.context.timer.is_past_or_arm(connection.since);
        }
        let is_taken = connection.requests().any(|request| request.owner == Owner::Manager);
        self.takes_request(link) && !is_taken
    }

    /// Writes a request, unless `body` finds nothing to ask. The broker may take `wait` over it.
    pub fn write_managed_request(
        &mut self,
        link: usize,
        (api, wait): (Api, Span),
        out: &mut Writer<'_>,
        body: &mut dyn FnMut(&mut Self, &mut Writer<'_>) -> bool,
    ) -> bool {
        let start = self.begin_request(link, api, out);
        if !body(self, out) {
            out.truncate(start);
            return false;
        }
        self.end_request(link, api, Owner::Manager, start, out);
        let connection = self.links.get(link);
        // A request that waits at the broker ends the lease, so another broker's records wait for only one such request.
        let served = if wait > Span(0) { REQUESTS_PER_LEASE } else { 1 };
        connection.served = connection.served.saturating_add(served);
        if connection.is_dedicated() || wait > self.context.config.request_timeout {
            connection.postpone(self.context.timer.after(wait));
        }
        true
    }

    /// Has `link` read nothing more of its reply, and take no request, until [`Self::resume_reply`].
    pub fn hold_reply(&mut self, link: usize) {
        self.links.get(link).flow = Gated::new(Flow::Held);
    }

    pub fn resume_reply(&mut self, link: usize) {
        let connection = self.links.get(link);
        connection.flow = Gated::new(Flow::Resumed);
        connection.postpone(self.context.timer.now);
    }

    /// Notes that a manager has read from its reply, so the time that the broker was allowed to wait is over.
    pub fn note_managed_reply(&mut self, link: usize) {
        let connection = self.links.get(link);
        if !connection.is_throttled {
            connection.since = self.context.timer.now;
        }
    }
}
