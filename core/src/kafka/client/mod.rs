//! The Kafka client: the brokers and topics of the cluster, and which link talks to whom. It knows nothing of records.
//!
//! It does nothing unasked. In each turn its user says what it needs (a topic's metadata, a broker, any broker), and
//! [`Client::plan`] opens, hands over and closes links to match. So an idle producer sends nothing and sets no timer.

mod brokers;
mod connection;
#[cfg(all(feature = "metadata", heap))]
mod listing;
#[cfg(feature = "sasl")]
mod login;
#[cfg(feature = "consumer")]
mod managers;
mod metadata;
mod producer_id;
#[cfg(all(feature = "metadata", heap))]
mod query;
mod replies;
mod requests;
mod schedule;
mod topics;

use crate::common::linked;
use crate::common::peer::Peer;
use crate::common::troubles::Troubles;
pub(crate) use brokers::{Broker, Brokers};
use connection::Phase;
pub(crate) use connection::{Connection, Lost};
#[cfg(all(feature = "metadata", heap))]
pub use listing::{BrokerMetadata, Metadata, TopicMetadata};
use producer_id::ProducerId;
pub(crate) use replies::Answered;
use schedule::Schedule;
pub(crate) use topics::{NO_LEADER, Purpose, TopicState, Topics};

use crate::common::backoff::Random;
use crate::common::link::Hangup;
use crate::common::logging::emit;
use crate::common::storage::{Ref, Table};
use crate::common::time::{Span, Timer};
use crate::{Cause, Config, Instant, LinkState, Trouble};

/// A link that holds expired records is cut after this long without an answer, however large its request is.
const LONGEST_STALL: Span = Span::seconds(15);

/// A broker's id.
pub(crate) type NodeId = i32;

/// A refusal of the login, the certificate, the producer id or a topic.
#[derive(Clone, Copy)]
pub(crate) struct Refusal {
    pub cause: Cause,
    pub peer: Option<Peer>,
    /// It holds for the whole cluster, as far as is known: no broker has let us in, or it is not about getting in.
    pub is_general: bool,
}

impl Refusal {
    pub fn general(cause: Cause) -> Self {
        Self { cause, peer: None, is_general: true }
    }

    pub fn general_cause(self) -> Option<Cause> {
        self.is_general.then_some(self.cause)
    }
}

#[repr(C)] // What is used most comes first, where a device reaches it with its shortest instructions.
pub(crate) struct Client {
    pub timer: Timer,
    pub config: Ref<Config>,
    links: Table<Connection>,
    schedule: Schedule,
    pub topics: Topics,
    brokers: Brokers,
    pub random: Random,
    troubles: Troubles,
    /// The last refusal, until the sender has acted on it.
    pub refusal: Option<Refusal>,
    pub producer_id: ProducerId,
    /// A broker has let us in, so the certificates and credentials were right once.
    admitted: bool,
    has_large_pool: bool,
    /// When logins began to be refused, unless one has succeeded since.
    refused_since: Option<Instant>,
    /// A broker that was sought and not listed, until the request managers have been told.
    #[cfg(feature = "consumer")]
    pub gone_broker: Option<NodeId>,
    #[cfg(feature = "sasl")]
    logins: login::Logins,
    #[cfg(all(feature = "metadata", heap))]
    query: Option<query::MetadataQuery>,
}

impl Client {
    pub fn new(
        config: Ref<Config>,
        entropy: u32,
        has_large_pool: bool,
        topics: Topics,
        brokers: Brokers,
        links: Table<Connection>,
    ) -> Self {
        Self {
            timer: Timer::new(Instant::ORIGIN),
            config,
            links,
            schedule: Schedule::IDLE,
            topics,
            brokers,
            random: Random::new(entropy),
            troubles: Troubles::default(),
            refusal: None,
            producer_id: ProducerId::NONE,
            admitted: false,
            has_large_pool,
            refused_since: None,
            #[cfg(feature = "consumer")]
            gone_broker: None,
            #[cfg(feature = "sasl")]
            logins: login::Logins::default(),
            #[cfg(all(feature = "metadata", heap))]
            query: None,
        }
    }

    /// Whether requests are timed. Only a large pool can hold more than a slow link carries in time.
    #[inline(always)]
    fn times_requests(&self) -> bool {
        linked::LARGE_POOL.is_linked() && self.has_large_pool
    }

    pub fn now(&self) -> Instant {
        self.timer.now
    }

    #[cfg(heap)]
    pub fn links(&self) -> usize {
        self.links.len()
    }

    pub fn link_state(&self) -> LinkState {
        let mut state = if self.schedule.down { LinkState::Down } else { LinkState::Idle };
        for link in self.links.iter() {
            if link.phase == Phase::Ready || link.is_renewing() {
                return LinkState::Connected;
            } else if link.phase != Phase::Closed {
                state = LinkState::Connecting;
            }
        }
        state
    }

    /// The host and port that `link` has been told to connect to, once.
    pub fn next_peer(&mut self, link: usize) -> Option<(&str, u16)> {
        let connection = self.links.get_mut(link).filter(|connection| connection.phase == Phase::Assigned)?;
        connection.phase = Phase::Connecting;
        let peer = connection.peer;
        self.troubles.report_pending(Cause::StillConnecting, peer);
        Some(self.address(peer).unwrap_or_default())
    }

    pub fn opened(&mut self, link: usize) {
        self.link(link).phase = Phase::Opened;
    }

    pub fn hangup(&mut self, link: usize) -> Option<Hangup> {
        self.link(link).hangup()
    }

    /// Cuts the link to `broker` short if its oldest request is overdue, so that what is in flight can be given up.
    /// A link that keeps answering is left alone: cutting it would waste all that it is carrying.
    pub fn abandon_if_stalled(&mut self, broker: NodeId) {
        let Some(link) = self.links.iter().position(|link| link.peer == Peer(broker) && !link.is_dedicated()) else {
            return;
        };
        let (throughput, timeout) = (self.throughput(link), self.config.request_timeout);
        let Some(connection) = self.links.get_mut(link) else { return };
        let len = connection.oldest().len;
        let expected = throughput.time_for(len, timeout).0.saturating_add(2 * connection.round_trip_millis);
        let overdue = connection.since + Span(expected).min(LONGEST_STALL);
        if connection.ending.is_none() && self.timer.is_past_or_arm(overdue) {
            connection.ending = Some(Hangup::Abandoned);
            self.brokers.throughput(broker).into_iter().for_each(|throughput| throughput.lost(len, true));
        }
    }

    /// Frees a link that has ended before the last `withheld` bytes were written. Gives its requests, if any may have
    /// held records.
    pub fn closed(&mut self, link: usize, how: Hangup, withheld: u32) -> Option<Lost> {
        if let Hangup::Failed(cause) = how {
            // The broker may have lost its partitions too. Under acks=0, closing is how it says so.
            self.topics.outdate_all();
            if let Some(cause) = self.link(link).reportable_cause(cause) {
                self.note_failure(link, cause);
            }
        }
        let connection = self.link(link);
        let lost = (connection.peer.is_broker() && !connection.is_dedicated()).then(|| connection.lost(withheld));
        *connection = Connection::closed();
        lost
    }

    /// Notes why a request that is about no topic has failed, for waits that time out.
    pub fn report(&mut self, cause: Cause) {
        self.report_at(cause, None, true);
    }

    /// Notes what holds up `topic` in this turn.
    pub fn report_topic(&mut self, topic: u16, cause: Cause) {
        self.troubles.topic.get_or_insert((cause, topic));
        if self.troubles.topic_log.should_log(cause, topic) {
            emit!(warn, "{}", self.describe(cause, None, Some(topic)));
        }
    }

    /// Nothing waits for the cluster, so a fault is over as soon as any throttle is.
    pub fn clear_trouble(&mut self) {
        let throttled = self.links.iter().find(|link| link.throttled);
        self.troubles.end_at(throttled.map_or(self.timer.now, |link| link.since), self.timer.now);
    }

    /// Ends the turn. Gives what keeps records from being delivered, and when that is no longer worth reporting.
    pub fn end_turn(&mut self) -> (Option<Trouble>, Instant) {
        self.troubles.end_turn();
        let is_failing = self.troubles.standing().is_some_and(|fault| fault.cause != Cause::StillConnecting);
        let (cause, peer, topic, until) = match (self.troubles.topic, self.troubles.fault) {
            (Some((cause, topic)), _) if !is_failing => (cause, None, Some(topic), Instant::NEVER),
            (_, Some(fault)) => (fault.cause, fault.peer, None, fault.until),
            _ => return (None, Instant::NEVER),
        };
        (Some(self.describe(cause, peer, topic)), until)
    }

    /// Whether `refusal` holds up the records for a partition.
    pub fn is_held_up(&self, topic: u16, partition: u16, refusal: Refusal) -> bool {
        match (refusal.peer, self.topics.leader(topic, partition)) {
            _ if refusal.is_general => true,
            (Some(peer), leader) if peer.is_broker() && leader != NO_LEADER => peer.0 == leader,
            _ => self.link_state() != LinkState::Connected,
        }
    }

    #[inline(never)]
    fn note_failure(&mut self, link: usize, cause: Cause) {
        let connection = self.link(link);
        let (peer, was_ready) = (connection.peer, connection.phase == Phase::Ready);
        let largest = connection.awaited.iter().fold(0, |largest, awaited| awaited.len.max(largest));
        if let Some(throughput) = self.brokers.throughput(peer.0).filter(|_| largest > 0) {
            throughput.lost(largest, cause == Cause::NoReply);
        }
        self.back_off(link);
        self.report_at(cause, Some(peer), was_ready);
        self.schedule.down = true;
        #[cfg(feature = "sasl")]
        self.suspect_sasl(link, cause);
        if cause.is_refusal() && !matches!(cause, Cause::Broker(_)) {
            let is_general = !self.admitted || matches!(cause, Cause::TooSmall { .. });
            // What worked before is often being changed on the broker's side, and waits ride that out for a while.
            let since = *self.refused_since.get_or_insert(self.timer.now);
            if is_general || self.timer.is_past(since + self.config.unknown_topic_timeout) {
                self.refusal = Some(Refusal { cause, peer: Some(peer), is_general });
            }
        }
    }

    fn report_at(&mut self, cause: Cause, peer: Option<Peer>, needs_answer: bool) {
        self.troubles.report(cause, peer, needs_answer, self.timer.now);
        if self.troubles.fault_log.should_log(cause, 0) {
            emit!(warn, "{}", self.describe(cause, peer, None));
        }
    }

    pub fn describe(&self, cause: Cause, peer: Option<Peer>, topic: Option<u16>) -> Trouble {
        let mut trouble = Trouble::new(cause);
        if let Some(topic) = topic {
            trouble.set_topic(self.topics.name(topic));
        }
        if let Some(peer) = peer
            && let Some((host, port)) = self.address(peer)
        {
            trouble.set_address(host, port, peer.is_broker());
        }
        trouble
    }

    fn address(&self, peer: Peer) -> Option<(&str, u16)> {
        match peer.broker() {
            Ok(id) => self.brokers.address(id),
            Err(index) => self.config.bootstrap.get(index),
        }
    }

    fn link(&mut self, link: usize) -> &mut Connection {
        let Some(connection) = self.links.get_mut(link) else { unreachable!() };
        connection
    }

    fn link_to(&mut self, broker: NodeId) -> Option<&mut Connection> {
        self.links.iter_mut().find(|link| link.peer == Peer(broker) && !link.is_dedicated())
    }
}
