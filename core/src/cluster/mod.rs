//! The Kafka cluster: its brokers and topics, and which link talks to whom. It knows nothing of records.
//!
//! It does nothing unasked. In each turn its user says what it needs (a topic's metadata, a broker, any broker), and
//! [`Cluster::plan`] opens, hands over and closes links to match. So an idle producer sends nothing and sets no timer.

mod brokers;
mod connection;
#[cfg(feature = "consumer")]
mod guests;
mod identity;
#[cfg(feature = "sasl")]
mod login;
mod metadata;
mod replies;
mod requests;
mod schedule;
#[cfg(all(feature = "metadata", heap))]
mod survey;
mod topics;

pub(crate) use brokers::{Broker, Brokers};
pub(crate) use connection::Connection;
use connection::{Peer, Phase};
use identity::ProducerId;
pub(crate) use replies::Answered;
use schedule::Schedule;
pub(crate) use topics::{NO_LEADER, TopicState, Topics};

use crate::backoff::Random;
use crate::link::Hangup;
use crate::logging::emit;
use crate::storage::{Ref, Table};
use crate::time::Timer;
use crate::{Cause, Config, Instant, LinkState, Trouble};

/// A broker's id.
pub(crate) type NodeId = i32;

#[repr(C)] // What is used most comes first, where a device reaches it with its shortest instructions.
pub(crate) struct Cluster {
    pub timer: Timer,
    pub config: Ref<Config>,
    links: Table<Connection>,
    schedule: Schedule,
    pub topics: Topics,
    brokers: Brokers,
    pub random: Random,
    /// What last went wrong, and with whom.
    trouble: Option<Cause>,
    troubled_peer: Option<Peer>,
    /// A failure that no retry will mend, until the cluster's user has acted on it.
    pub refusal: Option<Cause>,
    pub producer_id: ProducerId,
    /// A broker has let us in, so the certificates and credentials were right once.
    #[cfg(any(feature = "sasl", feature = "tls"))]
    admitted: bool,
    #[cfg(feature = "sasl")]
    logins: login::Logins,
    #[cfg(all(feature = "metadata", heap))]
    survey: Option<survey::Survey>,
}

impl Cluster {
    pub fn new(config: Ref<Config>, entropy: u32, topics: Topics, brokers: Brokers, links: Table<Connection>) -> Self {
        Self {
            timer: Timer::new(Instant::ORIGIN),
            config,
            links,
            schedule: Schedule::IDLE,
            topics,
            brokers,
            random: Random::new(entropy),
            trouble: None,
            troubled_peer: None,
            refusal: None,
            producer_id: ProducerId::NONE,
            #[cfg(any(feature = "sasl", feature = "tls"))]
            admitted: false,
            #[cfg(feature = "sasl")]
            logins: login::Logins::default(),
            #[cfg(all(feature = "metadata", heap))]
            survey: None,
        }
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
        if self.trouble.is_none() {
            (self.trouble, self.troubled_peer) = (Some(Cause::StillConnecting), Some(peer));
        }
        Some(self.address(peer).unwrap_or_default())
    }

    pub fn opened(&mut self, link: usize) {
        self.link(link).phase = Phase::Opened;
    }

    pub fn hangup(&mut self, link: usize) -> Option<Hangup> {
        self.link(link).hangup()
    }

    /// Cuts the link to `broker` short, so that what is in flight on it can be given up.
    pub fn abandon(&mut self, broker: NodeId) {
        if let Some(link) = self.link_to(broker) {
            link.ending = Some(Hangup::Abandoned);
        }
    }

    /// Frees a link that has ended. Gives the broker whose records it may have carried.
    pub fn closed(&mut self, link: usize, how: Hangup) -> Option<NodeId> {
        if let Hangup::Failed(cause) = how {
            // The broker may have lost its partitions too. Under acks=0, closing is how it says so.
            self.topics.outdate_all();
            if let Some(cause) = self.link(link).blame(cause) {
                self.note_failure(link, cause);
            }
        }
        let connection = self.link(link);
        let broker = connection.peer.broker().ok().filter(|_| !connection.is_aside());
        *connection = Connection::closed();
        broker
    }

    /// Notes why records cannot be delivered, for waits that time out.
    pub fn report(&mut self, cause: Cause) {
        self.report_at(cause, None);
    }

    /// As [`Self::report`], unless there is trouble that may explain this.
    pub fn suspect(&mut self, cause: Cause) {
        if self.trouble.is_none() {
            self.report(cause);
        }
    }

    pub fn clear_trouble(&mut self) {
        (self.trouble, self.troubled_peer) = (None, None);
    }

    pub fn trouble(&self) -> Option<Trouble> {
        let mut trouble = Trouble::new(self.trouble?);
        if let Some(peer) = self.troubled_peer
            && let Some((host, port)) = self.address(peer)
        {
            trouble.set_address(host, port, peer.is_broker());
        }
        Some(trouble)
    }

    fn note_failure(&mut self, link: usize, cause: Cause) {
        let peer = self.link(link).peer;
        self.back_off(link);
        self.report_at(cause, Some(peer));
        self.schedule.down = true;
        #[cfg(feature = "sasl")]
        self.suspect_sasl(link, cause);
        // What worked before may be mended on the broker's side, so records wait as in any other outage.
        #[cfg(any(feature = "sasl", feature = "tls"))]
        if self.admitted && cause.denies_entry() {
            return;
        }
        if cause.is_final() {
            self.refusal.get_or_insert(cause);
        }
    }

    fn report_at(&mut self, cause: Cause, peer: Option<Peer>) {
        let before = (self.trouble.replace(cause), core::mem::replace(&mut self.troubled_peer, peer));
        if cfg!(any(feature = "log", feature = "defmt")) && before != (Some(cause), peer) {
            emit!(warn, "{}", self.trouble().unwrap_or(Trouble::new(cause)));
        }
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
        self.links.iter_mut().find(|link| link.peer == Peer(broker) && !link.is_aside())
    }
}
