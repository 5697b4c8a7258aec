//! The Kafka client: connections, versions, logins and metadata. It knows nothing of records.
//!
//! The client does nothing unasked. In each turn its users say what they need: a topic's metadata, a broker, or any
//! broker. [`Client::plan`] then opens, hands over and closes links to match. So an idle client sends nothing and sets
//! no timer.
//!
//! | part | what it owns |
//! |---|---|
//! | [`Links`] | the connections, and which of them talks to which broker |
//! | [`MetadataCache`] | each topic's name, its count of partitions, and when to ask again |
//! | [`Health`] | the last failure, and whether it is a refusal |
//! | [`ClusterId`] | which cluster the brokers belong to |
//! | `login` | SASL |
//!
//! `exchange.rs` has what a link writes and reads. `managed.rs` has what consumers and metadata queries need beyond that.

mod brokers;
mod cluster_id;
mod connection;
mod exchange;
mod health;
mod links;
mod liveness;
#[cfg_attr(not(feature = "sasl"), path = "no_login.rs")]
mod login;
mod managed;
mod metadata;
#[cfg_attr(not(feature = "sasl"), path = "no_session.rs")]
mod session;

pub(crate) use brokers::{Broker, Brokers, NO_LEADER, NodeId};
use cluster_id::ClusterId;
pub(crate) use connection::{ClosedLink, Connection, HAS_MANAGERS, Owner, Request};
use health::Health;
pub(crate) use health::Refusal;
pub(crate) use links::Links;
use login::Logins;
pub(crate) use metadata::{MetadataCache, MetadataUpdate, Purpose, TopicState};

use crate::common::link::Hangup;
use crate::common::logging::emit;
use crate::common::peer::Peer;
use crate::kafka::context::Context;
use crate::kafka::wire;
use crate::{Cause, Instant, LinkState, Trouble};

#[repr(C)]
pub(crate) struct Client {
    pub context: Context,
    pub links: Links,
    pub metadata: MetadataCache,
    pub health: Health,
    logins: Logins,
    pub cluster: ClusterId,
}

impl Client {
    pub fn new(context: Context, links: Links, metadata: MetadataCache) -> Self {
        Self {
            context,
            links,
            metadata,
            health: Health::default(),
            logins: Logins::default(),
            cluster: ClusterId::default(),
        }
    }

    pub fn now(&self) -> Instant {
        self.context.timer.now
    }

    /// Forgets what was needed in the last turn, and acts on the links' deadlines.
    pub fn begin_turn(&mut self, now: Instant) {
        let was_due_at = self.context.timer.next;
        self.context.begin_turn(now);
        self.health.troubles.begin_turn(now);
        self.metadata.is_needed = false;
        self.links.begin_turn(was_due_at, &mut self.context);
        self.logins.poll(&mut self.links.connections, &mut self.context);
    }

    /// Says that the metadata of `topic` matters in this turn, so that it is asked for if it is not fresh.
    pub fn need_topic(&mut self, topic: u16, purpose: Purpose) {
        if let Some(cause) = self.metadata.need(topic, purpose, &mut self.context.timer) {
            self.report_topic(topic, cause);
        }
    }

    /// Opens and hands over links for what has been needed in this turn.
    pub fn plan(&mut self) {
        let lacks_answer = self.links.lacks_address() || self.cluster.is_in_doubt() && self.links.needs_any_broker;
        self.metadata.is_needed = (self.metadata.is_needed || lacks_answer) && !self.links.awaits(wire::metadata::KEY);
        if self.metadata.is_needed {
            self.links.need_any_broker();
        }
        self.links.plan(&mut self.context);
    }

    /// Closes the links, for a change of profile. Once they are all closed, this forgets the brokers and what they have
    /// refused, and gives `true`.
    pub fn leave_brokers(&mut self) -> bool {
        if !self.links.close_all() {
            return false;
        }
        self.links.forget_brokers();
        self.metadata.ask_all_again();
        self.health = Health::default();
        self.logins = Logins::default();
        self.cluster.cast_doubt();
        true
    }

    /// Ends the turn. Gives what keeps requests from succeeding, and when that is no longer worth reporting.
    pub fn end_turn(&mut self) -> (Option<Trouble>, Instant) {
        let troubles = &mut self.health.troubles;
        troubles.end_turn();
        let is_failing = troubles.standing().is_some_and(|fault| fault.cause != Cause::StillConnecting);
        let (cause, peer, topic, until) = match (troubles.topic, troubles.fault) {
            (Some((cause, topic)), _) if !is_failing => (cause, None, Some(topic), Instant::NEVER),
            (_, Some(fault)) => (fault.cause, fault.peer, None, fault.until),
            _ => return (None, Instant::NEVER),
        };
        (Some(self.describe(cause, peer, topic)), until)
    }

    pub fn link_state(&self) -> LinkState {
        self.links.state(self.health.is_down)
    }

    /// Whether a broker is connected, or nothing says that none can be.
    pub fn is_reachable(&self) -> bool {
        matches!(self.link_state(), LinkState::Connected | LinkState::Idle)
    }

    /// The host and port that `link` has been told to connect to. They are given once.
    pub fn next_peer(&mut self, link: usize) -> Option<(&str, u16)> {
        let peer = self.links.connections.get_mut(link)?.begin_connecting()?;
        self.health.troubles.report_pending(Cause::StillConnecting, peer);
        Some(self.links.brokers.address(peer, &self.context.config).unwrap_or_default())
    }

    /// Frees a link that has ended before its last `withheld` bytes were written.
    pub fn closed(&mut self, link: usize, how: Hangup, withheld: u32) -> ClosedLink {
        if let Hangup::Failed(cause) = how {
            // The broker may have lost its partitions too. Under acks=0, closing is how it says so.
            self.metadata.outdate_all();
            if let Some(cause) = self.links.get(link).reportable_cause(cause) {
                self.note_failure(link, cause);
            }
        }
        self.links.get(link).close(link, how, withheld, self.context.config.required_acks())
    }

    #[inline(never)]
    fn note_failure(&mut self, link: usize, cause: Cause) {
        self.links.back_off(link, cause, &mut self.context);
        let connection = self.links.get(link);
        let (peer, was_ready) = (connection.peer, connection.is_ready());
        self.logins.note_failure(connection, cause, self.health.was_admitted);
        self.health.note_failure(cause, peer, &self.context);
        self.report_at(cause, Some(peer), was_ready);
    }

    /// Notes why a request that is about no topic has failed, for waits that time out.
    pub fn report(&mut self, cause: Cause) {
        self.report_at(cause, None, true);
    }

    fn report_at(&mut self, cause: Cause, peer: Option<Peer>, needs_answer: bool) {
        self.health.troubles.report(cause, peer, needs_answer, self.now());
        if self.health.troubles.fault_log.should_log(cause, 0) {
            emit!(warn, "{}", self.describe(cause, peer, None));
        }
    }

    /// Notes what holds up `topic` in this turn.
    pub fn report_topic(&mut self, topic: u16, cause: Cause) {
        self.health.troubles.topic.get_or_insert((cause, topic));
        if self.health.troubles.topic_log.should_log(cause, topic) {
            emit!(warn, "{}", self.describe(cause, None, Some(topic)));
        }
    }

    /// Nothing waits for the cluster, so a fault is over as soon as any throttle is.
    pub fn clear_trouble(&mut self) {
        let now = self.now();
        self.health.troubles.end_at(self.links.throttled_until().unwrap_or(now), now);
    }

    /// Whether `refusal` holds up the requests for a partition with this `leader`.
    pub fn is_held_up(&self, leader: NodeId, refusal: Refusal) -> bool {
        match refusal.peer {
            _ if refusal.is_general => true,
            Some(peer) if peer.is_broker() && leader >= 0 => peer.0 == leader,
            _ => self.link_state() != LinkState::Connected,
        }
    }

    /// Adds the address of `peer` and the name of `topic` to `cause`.
    pub fn describe(&self, cause: Cause, peer: Option<Peer>, topic: Option<u16>) -> Trouble {
        let mut trouble = Trouble::new(cause);
        if let Some(topic) = topic {
            trouble.set_topic(self.metadata.name(topic));
        }
        if let Some(peer) = peer
            && let Some((host, port)) = self.links.brokers.address(peer, &self.context.config)
        {
            trouble.set_address(host, port, peer.is_broker());
        }
        trouble
    }
}
