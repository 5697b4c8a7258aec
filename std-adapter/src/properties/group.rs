//! The properties of a group's member.

use super::PropertyError;
use super::entry::Entry;
use crate::consumer::{Assignor, GroupProtocol, Subscription};

pub(super) type Setter = fn(Subscription, &Entry) -> Result<Subscription, PropertyError>;

/// Each property, how it is set, and what a consumer is told if that fails.
pub(super) const SETTERS: &[(&str, Setter, &str)] = &[
    (
        "group.protocol",
        |settings, entry| Ok(settings.group_protocol(entry.choice(PROTOCOLS)?)),
        "group.protocol must be classic or consumer",
    ),
    (
        "partition.assignment.strategy",
        |settings, entry| Ok(settings.assignors(&assignors(entry)?)),
        "partition.assignment.strategy must list range, roundrobin or cooperative-sticky",
    ),
    ("group.remote.assignor", |settings, entry| Ok(settings.remote_assignor(entry.value.clone())), ""),
    ("group.instance.id", |settings, entry| Ok(settings.instance_id(entry.value.clone())), ""),
    (
        "max.poll.interval.ms",
        |settings, entry| Ok(settings.max_poll_interval(entry.millis()?)),
        "max.poll.interval.ms must be a number of milliseconds",
    ),
    (
        "heartbeat.interval.ms",
        |settings, entry| Ok(settings.heartbeat_interval(entry.millis()?)),
        "heartbeat.interval.ms must be a number of milliseconds",
    ),
];

const PROTOCOLS: &[(&str, GroupProtocol)] =
    &[("classic", GroupProtocol::Classic), ("consumer", GroupProtocol::Consumer)];

/// In librdkafka's spelling and in Java's.
const ASSIGNORS: &[(&str, Assignor)] = &[
    ("range", Assignor::Range),
    ("roundrobin", Assignor::RoundRobin),
    ("cooperative-sticky", Assignor::CooperativeSticky),
    ("org.apache.kafka.clients.consumer.RangeAssignor", Assignor::Range),
    ("org.apache.kafka.clients.consumer.RoundRobinAssignor", Assignor::RoundRobin),
    ("org.apache.kafka.clients.consumer.CooperativeStickyAssignor", Assignor::CooperativeSticky),
];

fn assignors(entry: &Entry) -> Result<Vec<Assignor>, PropertyError> {
    entry.value.split(',').map(|name| Entry { value: name.trim().into(), ..entry.clone() }.choice(ASSIGNORS)).collect()
}
