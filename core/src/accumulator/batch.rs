//! A batch: records of one partition in a chain of pages, and what is known of them.

use core::mem;

use crate::ledger::{News, Tracked};
use crate::partitioner::Route;
use crate::pool::{Bytes, Chain, Draft};
use crate::wire::batch::NO_TIMESTAMP;
use crate::wire::record::Prefix;
use crate::{Cause, Delivery, Outcome};

/// A topic's partition, or its lane of unrouted records.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct LaneId {
    pub topic: u16,
    partition: u16,
}

impl LaneId {
    const UNROUTED: u16 = u16::MAX;

    #[inline(always)]
    pub fn new(topic: u16, partition: Option<u16>) -> Self {
        Self { topic, partition: partition.unwrap_or(Self::UNROUTED) }
    }

    #[inline(always)]
    pub fn partition(self) -> Option<u16> {
        Some(self.partition).filter(|&partition| partition != Self::UNROUTED)
    }

    /// The place in the topic's row. That of the unrouted lane is past its end.
    #[inline(always)]
    pub fn index(self) -> usize {
        self.partition.into()
    }

    /// Unrouted records need metadata, which should not wait out the linger.
    pub(super) fn opening_news(self) -> News {
        if self.partition().is_some() { News::OPENED } else { News::OPENED | News::CALL }
    }

    pub fn to_bits(self) -> u32 {
        u32::from(self.topic) << 16 | u32::from(self.partition)
    }

    pub fn from_bits(bits: u32) -> Self {
        Self { topic: (bits >> 16) as u16, partition: bits as u16 }
    }
}

/// When a batch was opened.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Mark {
    pub tick: u32,
    /// The number of flushes before it.
    pub generation: u32,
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
    /// Places the record in the `newest` batch of its lane if that can take it, and otherwise first in a new one.
    #[cfg_attr(heap, inline(always))]
    pub fn place(&self, lane: LaneId, newest: Option<&mut Batch>, limit: u32) -> Placement {
        if let Some(batch) = newest {
            let prefix = self.prefix(lane, self.time - batch.base_time, batch.end);
            // Uptime never runs back within a batch, so that `max_time` tells whether all its deltas are zero.
            let in_step = self.clock == batch.clock && (self.clock == Clock::Wall || prefix.time_delta >= 0);
            let fits = batch.len + prefix.record_len() <= limit && batch.end < u16::MAX;
            if in_step && fits && batch.chain.is_empty() {
                return Placement { prefix, joins: true, room: batch.draft.room().len() as u32 };
            }
        }
        Placement { prefix: self.prefix(lane, 0, 0), joins: false, room: 0 }
    }

    /// An unrouted record keeps its route in the prefix, in two fields that mean nothing until it is sent.
    #[cfg_attr(heap, inline(always))]
    fn prefix(&self, lane: LaneId, time_delta: i64, index: u16) -> Prefix {
        let (attributes, index) = match (lane.partition(), self.route) {
            (Some(_), _) => (0, index.into()),
            (None, Route::RoundRobin) => (0, 0),
            (None, Route::Sticky) => (1, 0),
            (None, Route::Hash(hash)) => (2, hash as i32),
            (None, Route::Partition(partition)) => (3, partition as i32),
        };
        Prefix::new(self.body_len, attributes, time_delta, index)
    }

    pub(super) fn route_in(prefix: &Prefix) -> Route {
        match prefix.attributes {
            0 => Route::RoundRobin,
            1 => Route::Sticky,
            2 => Route::Hash(prefix.index as u32),
            _ => Route::Partition(prefix.index as u32),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Progress {
    /// Waiting to be sent, for the first time or again.
    #[default]
    Queued,
    /// In the request whose correlation id ends in this byte.
    InFlight(u8),
    Delivered,
    Failed(Cause),
}

#[derive(Default)]
#[cfg_attr(target_pointer_width = "32", repr(Rust, packed(4)))] // There is one for each page.
pub(crate) struct Batch {
    /// The pages, while records may be added.
    pub(super) draft: Draft,
    /// The pages, from then on, unless a write has borrowed them.
    pub chain: Chain,
    pub tracked: Tracked,
    pub lane: LaneId,
    /// Bytes of records.
    pub len: u32,
    /// The index of the first record: above zero once some have been moved out.
    pub first: u16,
    end: u16,
    pub clock: Clock,
    pub base_time: i64,
    /// Once the batch is delivered no header needs this, and it holds the offset instead.
    pub max_time: i64,
    pub mark: Mark,
    pub progress: Progress,
    /// An attempt ended in a way that leaves open whether the broker appended it. Nothing clears this.
    pub maybe_written: bool,
    pub may_repeat: bool,
    /// It has been in a request before.
    #[cfg(feature = "metrics")]
    pub attempted: bool,
}

impl Batch {
    pub fn new(lane: LaneId, first: &Entry, mark: Mark) -> Self {
        Self { lane, clock: first.clock, base_time: first.time, max_time: first.time, mark, ..Self::default() }
    }

    #[cfg(all(test, heap))]
    pub fn with_count(count: u16, chain: Chain) -> Self {
        Self { end: count, chain, ..Self::default() }
    }

    pub fn count(&self) -> u16 {
        self.end - self.first
    }

    /// Counts a record that has been written to the pages, and gives its index.
    #[cfg_attr(heap, inline(always))]
    pub(super) fn added(&mut self, len: u32, time: i64) -> u16 {
        self.len += len;
        self.max_time = self.max_time.max(time);
        self.end += 1;
        self.end - 1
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
    pub fn stamp(&mut self, wall_offset: Option<i64>) {
        if let (Clock::Uptime, Some(offset)) = (self.clock, wall_offset) {
            (self.clock, self.base_time, self.max_time) =
                (Clock::Wall, self.base_time + offset, self.max_time + offset);
        }
    }

    /// Whether the records' prefixes are wrong for the wire, so that they must be moved to a new batch.
    pub fn needs_rewriting(&self) -> bool {
        self.first > 0 || self.clock == Clock::Uptime && self.max_time != self.base_time
    }

    /// Gives up on ever knowing the records' times.
    pub fn unstamp(&mut self) {
        if self.clock == Clock::Uptime {
            (self.clock, self.base_time, self.max_time) = (Clock::None, NO_TIMESTAMP, NO_TIMESTAMP);
        }
    }

    /// The broker has the records: at `offset`, or at an unknown one if that is negative.
    pub fn deliver(&mut self, offset: i64) {
        (self.progress, self.max_time) = (Progress::Delivered, offset);
    }

    /// The first record's outcome. A batch that has none yet was cut short by a close.
    pub fn outcome(&self) -> Outcome {
        let cause = match self.progress {
            Progress::Delivered => {
                let (partition, offset) = (self.lane.partition.into(), self.max_time.try_into().ok());
                return Outcome::Delivered(Delivery { partition, offset, may_repeat: self.may_repeat });
            }
            Progress::Failed(cause) => cause,
            Progress::Queued | Progress::InFlight(_) => Cause::Closed,
        };
        if self.maybe_written { Outcome::Unknown(cause) } else { Outcome::NotWritten(cause) }
    }
}
