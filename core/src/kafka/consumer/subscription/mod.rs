//! What a consumer reads, and how.

mod fetch;
#[cfg_attr(not(heap), path = "no_heap.rs")]
pub(super) mod heap;
#[cfg(heap)]
mod heap_setters;

use core::fmt;
use core::ops::Range;
use core::time::Duration;

use heap::HeapSettings;

use super::linked;
use super::topic_names::TopicNames;
use crate::common::time::Span;
use crate::{Error, Text, Timestamp};

/// A position in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Position {
    /// The oldest record that is kept.
    Earliest,
    /// After the newest record.
    Latest,
    /// The record with this offset, or the next that exists.
    Offset(u64),
    /// The first record whose timestamp is at least this, or the end of the log if there is none.
    Time(Timestamp),
}

impl Position {
    /// Has the code for this kind of position linked into a firmware.
    #[inline(always)]
    pub(super) fn link(self) {
        linked::TIMES.link_if(matches!(self, Self::Time(_)));
    }
}

/// What a consumer reads, and how. It is checked when the consumer starts.
///
/// The defaults miss nothing: every partition is read from its oldest record, and only committed transactions are seen.
///
/// ```
/// use batchling::consumer::{Position, Subscription};
///
/// let everything = Subscription::new("readings,alarms");
/// let news = Subscription::new("commands").partition(3).start_at(Position::Latest);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Subscription {
    pub(super) topics: TopicNames,
    pub(super) partitions: Option<Range<u32>>,
    pub(super) group: Option<Text>,
    /// Whether the group shares out the partitions, or only keeps the offsets.
    pub(super) joins: bool,
    pub(super) start: Position,
    pub(super) ignores_committed: bool,
    pub(super) never_resets: bool,
    pub(super) stops_at_end: bool,
    pub(super) stores_on_request: bool,
    pub(super) transactional: bool,
    pub(super) read_committed: bool,
    pub(super) commit_interval: Span,
    pub(super) fetch_wait: Span,
    pub(super) heap: HeapSettings,
    given: Given,
}

/// The settings that have been set, among those that [`Subscription::with_defaults`] fills in.
#[derive(Clone, Copy, Default)]
struct Given {
    start: bool,
    read_committed: bool,
    commit_interval: bool,
    fetch_wait: bool,
    session_timeout: bool,
    max_batch_size: bool,
}

impl Subscription {
    /// Every partition of a topic, or of several with commas between.
    #[inline]
    pub fn new(topics: impl Into<Text>) -> Self {
        Self {
            topics: TopicNames::List(topics.into()),
            partitions: None,
            group: None,
            joins: false,
            start: Position::Earliest,
            ignores_committed: false,
            never_resets: false,
            stops_at_end: false,
            stores_on_request: false,
            transactional: false,
            read_committed: true,
            commit_interval: Span::seconds(5),
            fetch_wait: Span(500),
            heap: HeapSettings::DEFAULT,
            given: Given::default(),
        }
    }

    /// Reads only this partition, of each topic.
    #[inline]
    pub fn partition(self, partition: u32) -> Self {
        self.partitions(partition..partition.saturating_add(1))
    }

    /// Reads only these partitions, of each topic.
    #[inline]
    pub fn partitions(self, partitions: Range<u32>) -> Self {
        Self { partitions: Some(partitions), ..self }
    }

    /// Keeps offsets under this group's name without joining it, so that a restart carries on from there. It needs no
    /// allocator. Brokers allow it only while the group has no members.
    ///
    /// The offsets are written again at the start and every ten minutes, so that the broker does not expire them.
    #[inline]
    pub fn commit_as(self, id: impl Into<Text>) -> Self {
        linked::GROUPS.link();
        Self { group: Some(id.into()), joins: false, ..self }
    }

    /// `auto.offset.reset`: where a partition starts if no offset is committed. The default is [`Position::Earliest`].
    ///
    /// A partition or a topic that appears after the consumer or its group has started is read from its oldest record.
    #[inline]
    pub fn start_at(self, start: Position) -> Self {
        start.link();
        Self { start, given: Given { start: true, ..self.given }, ..self }
    }

    /// `auto.offset.reset=none`: a partition that has no committed offset, or whose position is outside the log, is not
    /// read. The consumer gives [`Error::NoOffset`] every second, until the application seeks that partition.
    #[inline]
    pub fn never_reset(self) -> Self {
        linked::NO_RESETS.link();
        Self { never_resets: true, ..self }
    }

    /// Has [`start_at`](Self::start_at) win over the group's offset for a partition, until this consumer has committed
    /// one of its own there.
    #[inline]
    pub fn ignore_committed(self) -> Self {
        Self { ignores_committed: true, ..self }
    }

    /// Ends the consumer's records once it has caught up with every partition that it reads.
    #[inline]
    pub fn stop_at_end(self) -> Self {
        Self { stops_at_end: true, ..self }
    }

    /// `isolation.level`: on by default. Without it, records of open and aborted transactions are handed over too.
    #[inline]
    pub fn read_committed(self, on: bool) -> Self {
        Self { read_committed: on, given: Given { read_committed: true, ..self.given }, ..self }
    }

    /// `auto.commit.interval.ms`: how often offsets are committed in the background, as they also are before a
    /// rebalance and at the close. The default is 5 s. With [`Duration::MAX`] they are committed only on request.
    #[inline]
    pub fn commit_interval(self, interval: Duration) -> Self {
        Self { commit_interval: Span::of(interval), given: Given { commit_interval: true, ..self.given }, ..self }
    }

    /// `enable.auto.offset.store=false`: a record is committed only once it has been given to the consumer's
    /// [`OffsetStore`](super::OffsetStore). Use it when the work on a record outlasts the next call to the consumer.
    #[inline]
    pub fn store_on_request(self) -> Self {
        linked::STORED_OFFSETS.link();
        Self { stores_on_request: true, ..self }
    }

    /// Has the offsets committed only by transactions of the consumer's producer, through `Transaction::add_offsets`.
    /// It needs a group, and a producer with a transactional id.
    ///
    /// Each transaction that is not known to be committed moves the consumer back to the group's offsets. The consumer
    /// reads nothing until the producer has fenced the earlier holders of its id.
    #[inline]
    pub fn transactional(self) -> Self {
        linked::TRANSACTIONAL.link();
        // The stored offset is where a partition goes back to while the group has none for it.
        linked::STORED_OFFSETS.link();
        Self { transactional: true, ..self }
    }

    /// `fetch.max.wait.ms`: how long a broker may hold a fetch while it has nothing new. The default is 500 ms. On a
    /// socket that is shared with the producer it is at most 100 ms.
    #[inline]
    pub fn fetch_wait(self, wait: Duration) -> Self {
        Self { fetch_wait: Span::of(wait), given: Given { fetch_wait: true, ..self.given }, ..self }
    }

    /// Whether it keeps offsets under a group's name, as a member or by [`commit_as`](Self::commit_as).
    #[doc(hidden)]
    pub fn has_group(&self) -> bool {
        linked::GROUPS.is_linked() && self.group.is_some()
    }

    /// Whether every partition that exists is this consumer's.
    pub(super) fn reads_all(&self) -> bool {
        self.partitions.is_none() && !self.joins
    }

    #[inline]
    pub(super) fn resets(&self) -> bool {
        !(linked::NO_RESETS.is_linked() && self.never_resets)
    }

    /// Whether a partition's start depends on whether it is new.
    pub(super) fn skips_old_records(&self) -> bool {
        self.start != Position::Earliest
    }

    pub(super) fn topics(&self) -> impl Iterator<Item = &str> + Clone {
        self.topics.iter()
    }

    /// The index in the subscription of the topic with this name.
    pub(super) fn find(&self, name: &[u8]) -> Option<u16> {
        self.topics.find(name)
    }

    pub(super) fn group_id(&self) -> &str {
        self.group.as_ref().map_or("", Text::as_str)
    }

    pub(super) fn auto_commits(&self) -> bool {
        self.has_group() && self.commit_interval != Span::FOREVER && !self.is_transactional()
    }

    #[inline(always)]
    pub(super) fn is_transactional(&self) -> bool {
        linked::has_transactions() && self.transactional
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        self.heap.check()?;
        self.heap.fetch().check()?;
        let is_first = |(index, name): (u16, &str)| self.find(name.as_bytes()) == Some(index);
        Err(Error::Config(if !(0..).zip(self.topics()).all(is_first) {
            "a subscription must name each topic once"
        } else if self.partitions.as_ref().is_some_and(|range| range.is_empty() || range.end > u16::MAX.into()) {
            "a subscription needs at least one partition, and none above 65534"
        } else if self.joins && self.partitions.is_some() {
            "a group shares out the partitions itself; use commit_as to keep offsets for fixed ones"
        } else if self.group.is_some() && !(1..=255).contains(&self.group_id().len()) {
            "group.id must be 1 to 255 bytes"
        } else if self.is_transactional() && (!self.has_group() || self.stores_on_request || self.ignores_committed) {
            "a transactional consumer needs a group, starts at its offsets, and cannot store on request"
        } else if !(Span(1)..=Span::seconds(600)).contains(&self.fetch_wait) || self.commit_interval == Span(0) {
            "fetch.max.wait.ms must be 1 ms to 10 minutes, and auto.commit.interval.ms above zero"
        } else {
            return Ok(());
        }))
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription")
            .field("topics", &self.topics)
            .field("partitions", &self.partitions)
            .field("group", &self.group.as_ref().map(Text::as_str))
            .field("start", &self.start)
            .finish_non_exhaustive()
    }
}
