//! What request managers may ask of the client.
//!
//! A broker answers one request at a time on each connection, and a fetch or a join can wait long. So where sockets
//! are to spare, a manager gets *dedicated* links. Otherwise it shares the sender's.

use super::connection::{Awaited, Phase};
use super::schedule::REQUESTS_PER_LEASE;
use super::{Client, NO_LEADER, NodeId, Purpose};
use crate::common::codec::Writer;
use crate::common::link::Hangup;
use crate::common::peer::Peer;
use crate::common::time::Span;
use crate::kafka::wire::api_versions::Versions;
use crate::kafka::wire::{self, Api};
use crate::{Cause, Instant};

impl Client {
    /// Says that the topic matters in this turn. Gives its partitions, which are none until they are known, and why
    /// the cluster refuses it, if it does.
    pub fn follow_topic(&mut self, topic: u16) -> (u16, Option<Cause>) {
        // A topic that was named in this turn has its row from the next.
        if !self.topics.leaders.rows().contains(&topic) {
            return (0, None);
        }
        self.need_topic(topic, Purpose::Reading);
        let state = self.topics.state(topic);
        (state.count, state.refusal)
    }

    /// The topic, the index and the leader of the partition that a Metadata reply on `link` has just listed.
    pub fn listed_partition(&self, link: usize, index: i32, leader: NodeId) -> Option<(u16, u16, NodeId)> {
        Some((self.links[link].topic?, index.try_into().ok()?, leader.max(NO_LEADER)))
    }

    /// Whether the last answer said that the topic does not exist.
    pub fn is_unknown(&self, topic: u16) -> bool {
        self.topics.leaders.rows().contains(&topic) && self.topics.leaders.row(topic).0.is_unknown
    }

    /// Whether `broker` is past the pause that follows a failure. If not, the runner will wake when it is.
    pub fn is_worth_trying(&mut self, broker: NodeId) -> bool {
        let retry_at = self.brokers.get(broker).map_or(Instant::ORIGIN, |known| known.retry_at);
        self.timer.is_past_or_arm(retry_at)
    }

    /// Whether there is a link to `broker`, or an address to make one to.
    pub fn knows(&mut self, broker: NodeId) -> bool {
        self.brokers.get(broker).is_some() || self.links.iter().any(|link| link.peer == Peer(broker))
    }

    /// Takes in an address that has come by another way than metadata.
    pub fn learn_address(&mut self, broker: NodeId, host: &[u8], port: i32) -> Result<(), Cause> {
        let sought = core::mem::replace(&mut self.brokers.sought, broker);
        let learned = self.learn_broker(broker, host, port);
        self.brokers.sought = if sought == broker { NO_LEADER } else { sought };
        learned.map(drop)
    }

    /// Whether one more link can be dedicated, and still leave the sender one for each broker.
    pub fn has_socket_to_spare(&self) -> bool {
        let is_dedicated = self.links.iter().filter(|link| link.is_dedicated).count();
        is_dedicated + self.brokers.known.len().max(1) < self.schedule.link_limit.into()
    }

    /// Opens a link to `broker` that is the caller's alone, until it closes.
    pub fn open_dedicated(&mut self, broker: NodeId) -> Option<usize> {
        if self.brokers.get(broker).is_none() {
            // This has its address looked up.
            self.need_broker(broker);
            return None;
        }
        let free = self.links.iter().position(|link| link.phase == Phase::Closed).unwrap_or(self.links.len());
        self.is_worth_trying(broker).then_some(())?;
        self.assign(Peer(broker))?.is_dedicated = true;
        Some(free)
    }

    /// Says that the producer's link to `broker` is needed in this turn, and gives it if there is one.
    pub fn share_link(&mut self, broker: NodeId) -> Option<usize> {
        self.need_broker(broker);
        self.links.iter().position(|link| link.peer == Peer(broker) && !link.is_dedicated)
    }

    /// Closes `link`, without waiting for a reply that is still to come.
    pub fn hang_up(&mut self, link: usize) {
        self.links[link].ending.get_or_insert(Hangup::Abandoned);
    }

    pub fn takes_managed_request(&mut self, link: usize) -> bool {
        let connection = &self.links[link];
        if connection.throttled {
            self.timer.is_past_or_arm(connection.since);
        }
        let is_taken = connection.awaited.iter().any(|awaited| awaited.api.is_for_managers());
        connection.takes_requests() && connection.can_await() && !is_taken
    }

    /// What the broker of `link` offers.
    pub fn versions(&self, link: usize) -> Versions {
        self.links[link].versions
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
        wire::end_request(out, start, 0);
        self.sent(link, Awaited::new(api));
        let connection = &mut self.links[link];
        // Records for another broker are held up by one request that waits, but never by a second.
        let turns = if wait > Span(0) { REQUESTS_PER_LEASE } else { 1 };
        connection.served = connection.served.saturating_add(turns);
        if connection.is_dedicated || wait > self.config.request_timeout {
            connection.postpone(self.timer.now + wait);
        }
        true
    }

    /// Notes that a manager has read from its reply, so the time that the broker was allowed to wait is over.
    pub fn note_managed_reply(&mut self, link: usize) {
        let connection = &mut self.links[link];
        if !connection.throttled {
            connection.since = self.timer.now;
        }
    }
}
