//! The Kafka cluster: its brokers and topics, and which link talks to whom. It knows nothing of records.
//!
//! It does nothing unasked. In each turn its user says what it needs (a topic's metadata, a broker, any broker), and
//! [`Cluster::plan`] opens, hands over and closes links to match. So an idle producer sends nothing and sets no timer.

mod brokers;
mod connection;
#[cfg(feature = "consumer")]
mod guests;
#[cfg(feature = "sasl")]
mod login;
mod metadata;
mod requests;
mod schedule;
#[cfg(all(feature = "metadata", heap))]
mod survey;
mod topics;

pub(crate) use brokers::{Broker, Brokers};
pub(crate) use connection::Connection;
use connection::{Peer, Phase};
pub(crate) use requests::Reply;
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

pub(crate) struct Cluster {
    pub config: Ref<Config>,
    pub timer: Timer,
    pub random: Random,
    pub topics: Topics,
    brokers: Brokers,
    links: Table<Connection>,
    schedule: Schedule,
    /// What last went wrong, and with whom.
    trouble: Option<(Cause, Option<Peer>)>,
    trouble_changed: bool,
    /// A failure that no retry will mend, until the cluster's user has acted on it.
    pub refusal: Option<Cause>,
    down: bool,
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
            config,
            timer: Timer::new(Instant::ORIGIN),
            random: Random::new(entropy),
            topics,
            brokers,
            links,
            schedule: Schedule::default(),
            trouble: None,
            trouble_changed: false,
            refusal: None,
            down: false,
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
        let any = |wanted: fn(Phase) -> bool| self.links.iter().any(|link| wanted(link.phase));
        if any(|phase| phase == Phase::Ready) || self.links.iter().any(Connection::is_renewing) {
            LinkState::Connected
        } else if any(|phase| phase != Phase::Closed) {
            LinkState::Connecting
        } else if self.down {
            LinkState::Down
        } else {
            LinkState::Idle
        }
    }

    /// The host and port that `link` has been told to connect to, once.
    pub fn next_peer(&mut self, link: usize) -> Option<(&str, u16)> {
        let connection = self.links.get_mut(link).filter(|connection| connection.phase == Phase::Assigned)?;
        connection.phase = Phase::Connecting;
        let peer = connection.peer;
        if self.trouble.is_none() {
            self.set_trouble(Some((Cause::StillConnecting, Some(peer))));
        }
        Some(self.address(peer))
    }

    pub fn opened(&mut self, link: usize) {
        self.links[link].phase = Phase::Opened;
    }

    pub fn hangup(&self, link: usize) -> Option<Hangup> {
        self.links[link].hangup()
    }

    /// Cuts the link to `broker` short, so that what is in flight on it can be given up.
    pub fn abandon(&mut self, broker: NodeId, cause: Cause) {
        if let Some(link) = self.link_to(broker) {
            link.ending = Some(Hangup::Abandoned(cause));
        }
    }

    /// Frees a link that has ended. Gives its broker, if it was known to be one.
    pub fn closed(&mut self, link: usize, how: Hangup) -> Option<NodeId> {
        let connection = core::mem::take(&mut self.links[link]);
        if let Hangup::Failed(cause) = how {
            // The broker may have lost its partitions too. Under acks=0, closing is how it says so.
            self.topics.outdate_all();
            if let Some(cause) = connection.blame(cause) {
                self.back_off(&connection);
                self.report_at(cause, Some(connection.peer));
                self.down = true;
                #[cfg(feature = "sasl")]
                self.suspect_sasl(&connection, cause);
                // What worked before may be mended on the broker's side, so records wait as in any other outage.
                #[cfg(any(feature = "sasl", feature = "tls"))]
                if self.admitted && cause.denies_entry() {
                    return connection.peer.broker().filter(|_| !connection.is_aside());
                }
                self.refusal = self.refusal.or(Some(cause).filter(|cause| cause.is_final()));
            }
        }
        connection.peer.broker().filter(|_| !connection.is_aside())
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
        self.set_trouble(None);
    }

    /// The trouble, if it has changed since this was last called.
    pub fn trouble_news(&mut self) -> Option<Option<Trouble>> {
        core::mem::take(&mut self.trouble_changed).then(|| self.trouble.map(|(cause, peer)| self.describe(cause, peer)))
    }

    fn report_at(&mut self, cause: Cause, peer: Option<Peer>) {
        if cfg!(any(feature = "log", feature = "defmt")) && self.trouble != Some((cause, peer)) {
            emit!(warn, "{}", self.describe(cause, peer));
        }
        self.set_trouble(Some((cause, peer)));
    }

    fn set_trouble(&mut self, trouble: Option<(Cause, Option<Peer>)>) {
        self.trouble_changed |= trouble.is_some() || self.trouble.is_some();
        self.trouble = trouble;
    }

    fn describe(&self, cause: Cause, peer: Option<Peer>) -> Trouble {
        let Some(peer) = peer else { return Trouble::new(cause) };
        let (host, port) = self.address(peer);
        Trouble::new(cause).at(host, port, peer.broker().is_some())
    }

    fn address(&self, peer: Peer) -> (&str, u16) {
        match peer {
            Peer::Bootstrap(index) => self.config.bootstrap.get(index),
            Peer::Broker(id) => self.brokers.address(id),
        }
        .unwrap_or_default()
    }

    fn link_to(&mut self, broker: NodeId) -> Option<&mut Connection> {
        self.links.iter_mut().find(|link| link.peer == Peer::Broker(broker) && !link.is_aside())
    }
}
