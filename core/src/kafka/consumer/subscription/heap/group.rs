//! The settings of a group's member.

use alloc::vec::Vec;

use crate::common::bootstrap::is_in_name;
use crate::common::time::Span;
use crate::kafka::consumer::linked;
use crate::{Error, Text};

/// How a group's members agree on their partitions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum GroupProtocol {
    /// One of the members assigns the partitions, with an [`Assignor`]. Every broker has this protocol.
    #[default]
    Classic,
    /// The broker assigns the partitions, and only those that move are paused (KIP-848). Kafka has this protocol from
    /// 4.0 on. With a broker that lacks it, the member logs a warning and uses the classic one.
    Consumer,
}

/// A way to share out partitions under [`GroupProtocol::Classic`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Assignor {
    /// `range`: each member gets one range of each topic. Topics of the same size are thus shared out in the same way.
    Range,
    /// `roundrobin`: the members get the partitions of all topics in turn.
    RoundRobin,
    /// `cooperative-sticky`: as few partitions as possible move. A member that offers only this assignor goes on
    /// reading its other partitions during a rebalance.
    CooperativeSticky,
}

impl Assignor {
    /// The name under which members offer it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Range => "range",
            Self::RoundRobin => "roundrobin",
            Self::CooperativeSticky => "cooperative-sticky",
        }
    }
}

/// Java's default. librdkafka offers the first by default, and franz-go only the second.
const DEFAULT_ASSIGNORS: &[Assignor] = &[Assignor::Range, Assignor::CooperativeSticky];
const DEFAULT_MAX_POLL_INTERVAL: Span = Span::seconds(300);
const MAX_DEFAULT_HEARTBEAT_INTERVAL: Span = Span::seconds(3);

/// A setting is `None` until it is given.
#[derive(Clone)]
pub(crate) struct GroupSettings {
    pub protocol: Option<GroupProtocol>,
    pub assignors: Option<Vec<Assignor>>,
    pub remote_assignor: Option<Text>,
    pub instance_id: Option<Text>,
    pub max_poll_interval: Option<Span>,
    pub heartbeat_interval: Option<Span>,
}

impl GroupSettings {
    pub const DEFAULT: Self = Self {
        protocol: None,
        assignors: None,
        remote_assignor: None,
        instance_id: None,
        max_poll_interval: None,
        heartbeat_interval: None,
    };

    /// These settings, with those of `defaults` where they have none.
    pub fn or(&self, defaults: &Self) -> Self {
        Self {
            protocol: self.protocol.or(defaults.protocol),
            assignors: self.assignors.as_ref().or(defaults.assignors.as_ref()).cloned(),
            remote_assignor: self.remote_assignor.as_ref().or(defaults.remote_assignor.as_ref()).cloned(),
            instance_id: self.instance_id.as_ref().or(defaults.instance_id.as_ref()).cloned(),
            max_poll_interval: self.max_poll_interval.or(defaults.max_poll_interval),
            heartbeat_interval: self.heartbeat_interval.or(defaults.heartbeat_interval),
        }
    }

    pub fn assignors(&self) -> &[Assignor] {
        self.assignors.as_deref().unwrap_or(DEFAULT_ASSIGNORS)
    }

    /// Whether the member may read during a classic rebalance. It may not if the group could choose an assignor that
    /// moves a partition without waiting for its owner.
    pub fn is_cooperative(&self) -> bool {
        self.assignors().iter().all(|&assignor| assignor == Assignor::CooperativeSticky)
    }

    pub fn instance_id(&self) -> Option<&str> {
        self.instance_id.as_ref().map(Text::as_str)
    }

    pub fn max_poll_interval(&self) -> Span {
        self.max_poll_interval.unwrap_or(DEFAULT_MAX_POLL_INTERVAL)
    }

    pub fn heartbeat_interval(&self, session_timeout: Span) -> Span {
        self.heartbeat_interval.unwrap_or(Span(session_timeout.0 / 3).min(MAX_DEFAULT_HEARTBEAT_INTERVAL))
    }

    pub fn check(&self, session_timeout: Span) -> Result<(), Error> {
        if !linked::MEMBERSHIP.is_linked() {
            return Ok(());
        }
        let is_name = |name: &Text| (1..=249).contains(&name.as_str().len()) && name.as_str().bytes().all(is_in_name);
        Err(Error::Config(if self.assignors().is_empty() {
            "partition.assignment.strategy needs at least one assignor"
        } else if !self.instance_id.iter().chain(&self.remote_assignor).all(is_name) {
            "group.instance.id and group.remote.assignor must be 1 to 249 letters, digits, dots, underscores or dashes"
        } else if self.max_poll_interval() < Span(100) {
            "max.poll.interval.ms must be at least 100 ms"
        } else if !(Span(1)..session_timeout).contains(&self.heartbeat_interval(session_timeout)) {
            "heartbeat.interval.ms must be above zero, and below session.timeout.ms"
        } else {
            return Ok(());
        }))
    }
}
