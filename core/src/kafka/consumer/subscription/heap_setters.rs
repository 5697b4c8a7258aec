//! The methods of a subscription that need a heap.

use core::time::Duration;

use super::fetch::FetchSettings;
use super::heap::{Assignor, Decompress, GroupProtocol, HeapSettings};
use super::{Given, Subscription};
use crate::Text;
use crate::common::time::Span;
use crate::kafka::consumer::linked;

impl Subscription {
    /// `group.id`: shares the partitions with the group's other members, and keeps offsets under its name.
    pub fn group(self, id: impl Into<Text>) -> Self {
        linked::GROUPS.link();
        linked::MEMBERSHIP.link();
        Self { group: Some(id.into()), joins: true, ..self }
    }

    /// `group.protocol`: the default is [`GroupProtocol::Classic`].
    pub fn group_protocol(mut self, protocol: GroupProtocol) -> Self {
        self.heap.group.protocol = Some(protocol);
        self
    }

    /// `partition.assignment.strategy`: the assignors that a classic member offers, best first. The group takes one that
    /// all of its members offer. The default is [`Assignor::Range`] and then [`Assignor::CooperativeSticky`], as in Java.
    pub fn assignors(mut self, assignors: &[Assignor]) -> Self {
        self.heap.group.assignors = Some(assignors.into());
        self
    }

    /// `group.remote.assignor`: which of the broker's assignors to use under [`GroupProtocol::Consumer`]. Kafka has
    /// `uniform`, which is its default, and `range`.
    pub fn remote_assignor(mut self, name: impl Into<Text>) -> Self {
        self.heap.group.remote_assignor = Some(name.into());
        self
    }

    /// `group.instance.id`: makes this a static member. If it restarts within its session, it gets its partitions back
    /// without a rebalance. Each member of a group needs an id of its own. Kafka has static members from 2.3 on.
    pub fn instance_id(mut self, id: impl Into<Text>) -> Self {
        self.heap.group.instance_id = Some(id.into());
        self
    }

    /// `max.poll.interval.ms`: how long the application may take between two calls for records. After that the member
    /// loses its partitions, and it rejoins at the next call. The default is 5 minutes.
    pub fn max_poll_interval(mut self, limit: Duration) -> Self {
        self.heap.group.max_poll_interval = Some(Span::of(limit));
        self
    }

    /// `heartbeat.interval.ms`: how often a classic member tells the group that it is alive, and so how soon it hears of
    /// a rebalance. The default is 3 s, or a third of the session's timeout if that is less.
    pub fn heartbeat_interval(mut self, interval: Duration) -> Self {
        self.heap.group.heartbeat_interval = Some(Span::of(interval));
        self
    }

    /// `session.timeout.ms`: how long the group waits for a member that has gone silent. The default is 30 s.
    pub fn session_timeout(self, limit: Duration) -> Self {
        let heap = HeapSettings { session_timeout: Span::of(limit), ..self.heap };
        Self { heap, given: Given { session_timeout: true, ..self.given }, ..self }
    }

    /// `client.rack`: where this consumer runs. A leader in another rack then sends it to a follower in this one, if the
    /// brokers have `broker.rack` and `replica.selector.class` set. Kafka can do that from 2.4 on.
    pub fn rack(mut self, rack: impl Into<Text>) -> Self {
        self.heap.fetch.rack = Some(rack.into());
        self
    }

    /// `fetch.min.bytes`: a broker holds a fetch until it has this much, or for [`fetch_wait`](Self::fetch_wait). The
    /// default is 1.
    pub fn fetch_min_bytes(mut self, bytes: usize) -> Self {
        self.heap.fetch.min_bytes = Some(byte_count(bytes));
        self
    }

    /// `fetch.max.bytes`: the most that one fetch brings, unless its first batch is larger. The default is 1 MiB, or
    /// as much as the minimum or the [limit for a partition](Self::partition_fetch_bytes) calls for.
    pub fn fetch_max_bytes(mut self, bytes: usize) -> Self {
        self.heap.fetch.max_bytes = Some(byte_count(bytes));
        self
    }

    /// `max.partition.fetch.bytes`: the same limit for each partition of a fetch. The default is 1 MiB.
    pub fn partition_fetch_bytes(mut self, bytes: usize) -> Self {
        self.heap.fetch.partition_max_bytes = Some(byte_count(bytes));
        self
    }

    /// The cap on a batch once it is decompressed and, on the heap, on each fetch buffer. The default is 64 MiB.
    pub fn max_batch_size(self, bytes: usize) -> Self {
        let heap = HeapSettings { max_batch_size: bytes, ..self.heap };
        Self { heap, given: Given { max_batch_size: true, ..self.given }, ..self }
    }

    /// Reads compressed batches with this function. `batchling-std` sets one for all four codecs.
    pub fn decompress_with(self, decompress: Decompress) -> Self {
        Self { heap: HeapSettings { decompress: Some(decompress), ..self.heap }, ..self }
    }

    /// Takes from `defaults` each of these that has not been set here: `start_at`, `read_committed`, `commit_interval`,
    /// `rack`, the limits of a fetch and the settings of a member. `batchling-std` applies a producer's properties in this way.
    #[doc(hidden)]
    pub fn with_defaults(self, defaults: &Self) -> Self {
        let given = self.given;
        let (own, other) = (&self.heap.fetch, &defaults.heap.fetch);
        let fetch = FetchSettings {
            rack: own.rack.as_ref().or(other.rack.as_ref()).cloned(),
            min_bytes: own.min_bytes.or(other.min_bytes),
            max_bytes: own.max_bytes.or(other.max_bytes),
            partition_max_bytes: own.partition_max_bytes.or(other.partition_max_bytes),
        };
        let source = |is_given| if is_given { &self } else { defaults };
        Self {
            start: source(given.start).start,
            never_resets: self.never_resets || source(given.start).never_resets,
            read_committed: source(given.read_committed).read_committed,
            commit_interval: source(given.commit_interval).commit_interval,
            fetch_wait: source(given.fetch_wait).fetch_wait,
            heap: HeapSettings {
                group: self.heap.group.or(&defaults.heap.group),
                fetch,
                session_timeout: source(given.session_timeout).heap.session_timeout,
                max_batch_size: source(given.max_batch_size).heap.max_batch_size,
                ..self.heap
            },
            ..self
        }
    }
}

/// A limit of a fetch. With a minimum of zero a broker would never wait, and an idle consumer would never pause.
fn byte_count(bytes: usize) -> u32 {
    bytes.clamp(1, i32::MAX as usize) as u32
}
