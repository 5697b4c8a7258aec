//! A batch: records of one partition in a chain of pages, and what is known of them.

use core::mem;
use core::num::NonZeroU32;

use crate::common::gated::Gated;
use crate::common::ledger::Tracked;
use crate::common::linked;
use crate::common::pool::{Bytes, Chain, Draft, Pool};
use crate::common::spool::{Ordinal, SpoolField};
use crate::kafka::metrics::Counters;
use crate::kafka::partitioner::Route;
use crate::kafka::wire::batch::NO_TIMESTAMP;
use crate::kafka::wire::record::{Prefix, Signed, read_field};
use crate::{Cause, Delivery, ErrorCode, Instant, Outcome, Timestamp};

/// The bit of `Batch::named` that stands for this record and all later ones.
const LAST_NAMED_BIT: u16 = 31;

/// In the attributes of a record that the broker has named as bad. Such a record is never sent again.
pub(super) const BAD_RECORD: u8 = 0x40;

/// A topic's partition, or its backlog of unrouted records.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct TopicPartition(pub u32);

impl TopicPartition {
    /// The index that stands for the unrouted records. It is past the end of any topic's partitions.
    pub const UNROUTED: u16 = u16::MAX;
    /// No topic has the highest number.
    pub const NONE: Self = Self(u32::MAX);

    #[inline(always)]
    pub fn new(topic: u16, index: u16) -> Self {
        Self(u32::from(linked::TOPICS.index(topic)) << 16 | u32::from(index))
    }

    #[inline(always)]
    pub fn unrouted(topic: u16) -> Self {
        Self::new(topic, Self::UNROUTED)
    }

    #[inline(always)]
    pub fn topic(self) -> u16 {
        linked::TOPICS.index((self.0 >> 16) as u16)
    }

    #[inline(always)]
    pub fn index(self) -> u16 {
        self.0 as u16
    }

    #[inline(always)]
    pub fn is_routed(self) -> bool {
        self.index() != Self::UNROUTED
    }
}

/// A number of flushes. Only its low 31 bits are kept, so that an `Option` of it takes no more room.
#[derive(Clone, Copy)]
pub(crate) struct Generation(NonZeroU32);

impl Generation {
    #[inline(always)]
    pub fn new(flushes: u32) -> Self {
        Self(NonZeroU32::MIN | flushes << 1)
    }

    /// How many flushes have begun since, if there have been `flushes` by now. A newer generation has no age.
    pub fn age(self, flushes: u32) -> u32 {
        (Self::new(flushes).0.get().wrapping_sub(self.0.get()) as i32).max(0) as u32 >> 1
    }
}

/// When a batch was opened.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub opened: Instant,
    pub generation: Generation,
}

impl Mark {
    #[inline(always)]
    pub fn new(opened: Instant, flushes: u32) -> Self {
        Self { opened, generation: Generation::new(flushes) }
    }

    /// Has the flushes since `generation` wait for the batch too.
    #[inline(always)]
    pub fn backdate(&mut self, generation: Generation) {
        if linked::FLUSHES.is_linked() {
            self.generation = generation;
        }
    }

    /// How many flushes have begun since, if there have been `flushes` by now.
    #[inline(always)]
    pub fn age_in_flushes(self, flushes: u32) -> u32 {
        if linked::FLUSHES.is_linked() { self.generation.age(flushes) } else { 0 }
    }
}

impl Default for Mark {
    fn default() -> Self {
        Self::new(Instant::ORIGIN, 0)
    }
}

/// What a batch's times count from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Clock {
    Wall,
    /// The monotonic clock. Such times are never sent: they become wall times, or none.
    Uptime,
    #[default]
    None,
}

/// All that batching needs to know of a record.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
pub(crate) struct Entry {
    pub route: Route,
    pub clock: Clock,
    pub time: i64,
    pub body_len: u32,
}

/// Where a record would go.
pub(crate) struct Placement {
    pub prefix: Prefix,
    /// Whether it joins the newest batch, or needs a new one.
    pub joins: bool,
    /// The room left in that batch's last page.
    pub room: u32,
}

impl Entry {
    /// Places the record in the `newest` batch of its partition if that can take it, and otherwise first in a new one.
    #[cfg_attr(for_speed, inline(always))]
    pub fn place(&self, tp: TopicPartition, newest: Option<&mut Batch>, limit: u32) -> Placement {
        let mut joined = newest.and_then(|batch| Some((self.time_in(batch)?, batch)));
        loop {
            let (time_delta, index) = joined.as_ref().map_or((0, 0), |(time_delta, batch)| (*time_delta, batch.count));
            let prefix = self.prefix(tp, time_delta, index);
            match joined.take() {
                None => return Placement { prefix, joins: false, room: 0 },
                Some((_, batch)) if batch.len + prefix.record_len <= limit => {
                    return Placement { prefix, joins: true, room: batch.draft.room().len() as u32 };
                }
                Some(_) => {}
            }
        }
    }

    /// The record's time from the start of `batch`, unless something other than its size keeps it out.
    #[inline(always)]
    fn time_in(&self, batch: &Batch) -> Option<Signed> {
        let wide = self.time.wrapping_sub(batch.base_time);
        let delta = wide as Signed;
        // Uptime never runs back within a batch, so that `max_time_delta` tells whether all its deltas are zero.
        let in_step = self.clock == batch.clock && (self.clock == Clock::Wall || delta >= 0);
        let has_place = batch.count <= LAST_NAMED_BIT || batch.names_partition(batch.count) == self.names_partition();
        let is_open = batch.count < u16::MAX && batch.chain.is_empty();
        (in_step && delta as i64 == wide && has_place && is_open).then_some(delta)
    }

    #[inline(always)]
    fn names_partition(&self) -> bool {
        linked::NAMED_PARTITIONS.is_linked() && matches!(self.route, Route::Partition(_))
    }

    /// An unrouted record keeps its route in the prefix, in two fields that mean nothing until it is sent.
    #[inline]
    fn prefix(&self, tp: TopicPartition, time_delta: Signed, index: u16) -> Prefix {
        let (attributes, index) = match self.route {
            _ if tp.is_routed() => (0, index.into()),
            Route::Partition(partition) => (0, partition),
            Route::Hash(hash) => (1, hash),
            Route::RoundRobin => (2, 0),
            Route::Sticky => (3, 0),
        };
        Prefix::new(self.body_len, attributes, time_delta, index as i32)
    }

    pub fn route_in(prefix: &Prefix) -> Route {
        match prefix.attributes & 3 {
            0 => Route::Partition(prefix.index as u32),
            1 => Route::Hash(prefix.index as u32),
            2 => Route::RoundRobin,
            _ => Route::Sticky,
        }
    }
}

/// Where a batch is in the sender's pipeline. The states up to `Delivered` come in this order.
#[derive(Clone, Copy, Default)]
pub(crate) enum BatchState {
    /// Callers add records to it.
    #[default]
    Open,
    /// The runner has taken it, and it waits in its topic's backlog.
    Sealed,
    /// It waits in its partition's queue. The runner may still add records to it, or split it.
    Routed,
    /// Its records and their timestamps are final.
    Frozen,
    /// A state that names it is being written to the spool.
    Recording,
    /// That state is durable, so the batch may be sent.
    Recorded,
    /// It has its sequence number, and waits to be sent for the first time or again.
    Numbered,
    /// It is in the request whose correlation id ends in this byte.
    InFlight(u8),
    Delivered(Offset),
    Failed(Cause),
    /// The broker has turned it down for its content, and is naming the bad records.
    Marking,
    /// The broker will not take it as it is. It goes back to `Routed` when its partition restarts.
    Rejected,
    /// It is back in the backlog, because it was routed for a count of partitions that no longer holds.
    Misplaced,
}

/// Where the spool has a batch's records: they are its partition's next ones from `ordinal` on, after `skip` others.
#[derive(Clone, Copy, Default)]
pub(crate) struct StoredAt {
    pub ordinal: Ordinal,
    pub skip: u16,
}

/// The offset of a batch's first record. It is negative if the broker gave none.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))] // There is one for each page.
pub(crate) struct Offset(i64);

/// Whether the broker may hold a batch. Each value says more than the one before.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Doubt {
    #[default]
    None,
    /// It may hold the records, but not under the batch's present sequence number.
    Earlier,
    /// It has called the partition unknown. It may have appended the batch just before the topic was deleted.
    Deleted,
    /// A reply was lost, or an error has left it open.
    Open,
}

#[derive(Default)]
#[repr(C)]
#[cfg_attr(target_pointer_width = "32", repr(packed(4)))] // There is one for each page.
pub(crate) struct Batch {
    /// The pages, while records may be added.
    pub(super) draft: Draft,
    /// The pages, from then on, unless a write has borrowed them.
    pub chain: Chain,
    pub state: BatchState,
    pub doubt: Doubt,
    pub may_repeat: bool,
    pub clock: Clock,
    pub tracked: Tracked,
    /// The index of the first record. It is above zero once some have been moved out.
    pub first: u16,
    pub count: u16,
    /// The error that the broker gave for its content, or none.
    pub rejection: ErrorCode,
    /// Bytes of records.
    pub len: u32,
    pub tp: TopicPartition,
    /// Its first record's sequence number, once it is numbered.
    pub sequence: i32,
    pub base_time: i64,
    /// The latest record's time, counted from `base_time`.
    pub max_time_delta: Signed,
    pub mark: Mark,
    /// A bit for each record that named its partition, and so must not be routed again.
    named: u32,
    pub stored_at: SpoolField<StoredAt>,
    /// It has been in a request before.
    pub attempted: Gated<bool, { Counters::IS_ENABLED as usize }>,
}

impl Batch {
    pub fn new(tp: TopicPartition, first: &Entry, mark: Mark) -> Self {
        Self { tp, clock: first.clock, base_time: first.time, mark, ..Self::default() }
    }

    /// Counts a record that has been written to the pages, and gives its index.
    #[inline]
    pub(super) fn added(&mut self, prefix: &Prefix, entry: &Entry) -> u16 {
        self.len += prefix.record_len;
        self.max_time_delta = self.max_time_delta.max(prefix.time_delta);
        if entry.names_partition() {
            self.named |= 1 << self.count.min(LAST_NAMED_BIT);
        }
        self.count += 1;
        self.count - 1
    }

    /// Whether the record at `index` named its partition.
    #[inline(always)]
    pub(super) fn names_partition(&self, index: u16) -> bool {
        linked::NAMED_PARTITIONS.is_linked() && self.named >> index.min(LAST_NAMED_BIT) & 1 != 0
    }

    /// Whether it has only ever held one record, which can then be sent from where it is.
    pub fn is_lone(&self) -> bool {
        self.count == 1 && self.first == 0
    }

    /// Whether records may still be added.
    pub fn is_open(&self) -> bool {
        self.chain.is_empty()
    }

    /// Where the spool has its first record: the ordinal and the count of [`StoredAt`].
    pub fn first_stored(&self) -> (Ordinal, u16) {
        (self.stored_at.ordinal, self.stored_at.skip.saturating_add(self.first))
    }

    /// Has its records routed again. The flushes since `generation` wait for them too.
    pub fn misplace(&mut self, generation: Generation) {
        self.mark.backdate(generation);
        self.state = BatchState::Misplaced;
    }

    /// The latest record's time.
    pub fn max_time(&self) -> i64 {
        Prefix::time_at(self.base_time, self.max_time_delta)
    }

    pub fn has_wall_time(&self) -> bool {
        self.clock == Clock::Wall
    }

    /// The bytes of the first `count` records, and their latest time from `base_time`. The batch must be finished.
    pub fn measure(&self, count: u16) -> (u32, Signed) {
        let (mut bytes, mut latest) = (self.records(), 0);
        for _ in 0..count {
            let prefix = Prefix::read(&mut bytes);
            bytes.split_to(prefix.body_len as usize);
            latest = prefix.time_delta.max(latest);
        }
        (self.len - bytes.len() as u32, latest)
    }

    pub fn first_key(&self) -> Option<Bytes<'_>> {
        let mut bytes = self.records();
        Prefix::read(&mut bytes);
        read_field(&mut bytes)
    }

    pub fn is_in_doubt(&self) -> bool {
        self.doubt > Doubt::Earlier
    }

    /// Whether any attempt has ended in a way that leaves open whether the broker appended the records.
    pub fn may_be_written(&self) -> bool {
        self.doubt != Doubt::None
    }

    /// The batch is to get a new sequence number. If it is in doubt under the old one, it may then be repeated, unless
    /// it `is_absent` from the log for certain.
    #[inline(never)]
    pub fn drop_sequence(&mut self, is_absent: bool) {
        if self.is_in_doubt() {
            self.doubt = Doubt::Earlier;
            self.may_repeat |= !is_absent;
        }
    }

    /// An attempt has ended in a way that leaves open whether the broker appended the batch.
    pub fn cast_doubt(&mut self, doubt: Doubt) {
        self.doubt = self.doubt.max(doubt);
    }

    pub fn note_error(&mut self, code: ErrorCode) {
        match code {
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => self.cast_doubt(Doubt::Deleted),
            _ if !code.proves_not_written() => self.cast_doubt(Doubt::Open),
            _ => {}
        }
    }

    /// Gives `pool` the pages that the batch leaves unused since they were halved, and gives how many those are.
    pub fn trim(&mut self, pool: &mut Pool) -> u32 {
        self.draft.trim(pool)
    }

    /// Takes no more records, and makes them readable.
    pub fn finish(&mut self) {
        if !self.draft.is_empty() {
            self.chain = mem::take(&mut self.draft).finish();
        }
    }

    pub fn records(&self) -> Bytes<'_> {
        self.chain.view(self.len)
    }

    /// Gives records that were accepted before the wall clock was set their true time, if it is known by now.
    pub fn stamp(&mut self, wall_origin: &Option<Timestamp>) {
        if let (Clock::Uptime, &Some(Timestamp(offset))) = (self.clock, wall_origin) {
            self.clock = Clock::Wall;
            self.base_time = self.base_time.wrapping_add(offset);
        }
    }

    /// Whether the records must be split off into new batches: they are over `limit`, some are bad, or their prefixes
    /// hold indexes or uptimes that must not be sent.
    pub fn must_split(&self, limit: u32) -> bool {
        let too_large = self.len > limit && self.count > 1;
        too_large
            || self.first > 0
            || self.rejection != ErrorCode::NONE
            || self.clock == Clock::Uptime && self.max_time_delta != 0
    }

    /// Makes the records and their timestamps final. Records that have only an uptime lose it, so they must all have
    /// the same one.
    pub fn freeze(&mut self) {
        self.finish();
        self.state = BatchState::Frozen;
        if self.clock == Clock::Uptime {
            self.clock = Clock::None;
            self.base_time = NO_TIMESTAMP;
        }
    }

    /// The broker has the records: at `offset`, or at an unknown one if that is negative.
    /// It may have them twice unless it has `remembered` the producer.
    pub fn deliver(&mut self, offset: i64, remembered: bool) {
        self.state = BatchState::Delivered(Offset(offset));
        self.may_repeat |= self.may_be_written() && !remembered;
    }

    /// The first record's offset, if the batch is delivered and the broker gave one.
    pub fn offset(&self) -> Option<u64> {
        let BatchState::Delivered(Offset(offset)) = self.state else { return None };
        offset.try_into().ok()
    }

    /// The first record's outcome. A batch that has none yet was cut short by a close.
    pub fn outcome(&self) -> Outcome {
        let cause = match self.state {
            BatchState::Delivered(_) => {
                let (partition, offset) = (self.tp.index().into(), self.offset());
                return Outcome::Delivered(Delivery { partition, offset, may_repeat: self.may_repeat });
            }
            BatchState::Failed(cause) => cause,
            _ => Cause::Closed,
        };
        if self.may_be_written() { Outcome::Unknown(cause) } else { Outcome::NotWritten(cause) }
    }
}
