//! Turns a partitioner's answer into one of a topic's partitions.

use super::batch::TopicPartition;
use crate::common::gated::Gated;
use crate::common::linked;
use crate::kafka::partitioner::Route;

/// Whether a remainder is taken by multiplying. On a host, a division takes up to a tenth of a send.
const MULTIPLIES: bool = usize::BITS == 64;

#[derive(Clone, Copy, Default)]
pub(crate) struct Router {
    /// The topic's partitions: zero until that is known. Only [`Self::set_count`] may change it.
    pub count: u16,
    /// Where the next keyless record goes, modulo the count, if that partition has a leader.
    cursor: u32,
    /// Bytes that have stuck to the cursor's partition.
    stuck: u32,
    /// Bytes of records at which a batch is full.
    pub batch_limit: u32,
    /// One divided by the count, as a fraction of 64 bits that is rounded up.
    reciprocal: Gated<usize, { MULTIPLIES as usize }>,
}

impl Router {
    pub fn new(batch_limit: u32) -> Self {
        Self { batch_limit, ..Self::default() }
    }

    /// The number that a partition must be below, given the `count` so far.
    #[inline(always)]
    pub fn bound(count: u16) -> u16 {
        if count == 0 { TopicPartition::UNROUTED } else { count }
    }

    /// Whether `route` names no partition, or one that the topic may have.
    #[inline(always)]
    pub fn has_partition(&self, route: Route) -> bool {
        match route {
            Route::Partition(index) if linked::NAMED_PARTITIONS.is_linked() => index < Self::bound(self.count).into(),
            _ => true,
        }
    }

    /// A record's partition, or `UNROUTED` while the count is unknown.
    #[inline]
    pub fn pick(&self, route: Route, has_leader: impl Fn(u16) -> bool) -> u16 {
        match route {
            Route::Partition(number) | Route::Hash(number) => self.partition_of(number),
            Route::RoundRobin | Route::Sticky => self.next_keyless(self.count, has_leader),
        }
    }

    /// The partition for a hash or a partition's own number, or `UNROUTED` while the count is unknown.
    #[inline]
    pub fn partition_of(&self, number: u32) -> u16 {
        self.remainder(number, self.count).map_or(TopicPartition::UNROUTED, |index| index as u16)
    }

    /// The next of so many `choices` that `is_usable` for a keyless record. If none is, this gives any of them.
    /// If there are no choices, it gives `UNROUTED`.
    #[inline]
    pub fn next_keyless(&self, choices: u16, is_usable: impl Fn(u16) -> bool) -> u16 {
        let Some(mut choice) = self.remainder(self.cursor, choices) else { return TopicPartition::UNROUTED };
        for _ in 0..choices {
            if is_usable(choice as u16) {
                break;
            }
            choice = (choice + 1) % u32::from(choices);
        }
        choice as u16
    }

    /// Moves on, now that a record of `len` bytes has gone where [`Self::pick`] said.
    #[inline]
    pub fn picked(&mut self, route: Route, index: u16, len: u32) {
        let moves_on = match route {
            Route::Partition(_) | Route::Hash(_) => return,
            _ if !linked::PARTITIONER.is_linked() => true,
            Route::RoundRobin => true,
            Route::Sticky if self.count == 0 => return,
            Route::Sticky => self.stuck + 2 * len > self.batch_limit,
        };
        // The cursor also moves for records that come before the count is known, so that the round stays even.
        let taken = if self.count == 0 { self.cursor } else { index.into() };
        (self.cursor, self.stuck) = if moves_on { (taken.wrapping_add(1), 0) } else { (taken, self.stuck + len) };
    }

    /// Learns the count. The first time, keyless records begin `start` partitions further on.
    pub fn set_count(&mut self, count: u16, start: u16) {
        self.reciprocal
            .get_mut()
            .into_iter()
            .for_each(|it| *it = (usize::MAX / usize::from(count.max(1))).wrapping_add(1));
        if core::mem::replace(&mut self.count, count) == 0 {
            self.cursor = self.cursor.wrapping_add(start.into());
        }
    }

    /// The fast way is from Lemire, Kaser and Kurz, "Faster Remainder by Direct Computation". It is exact for 32 bits.
    #[inline(always)]
    fn remainder(&self, number: u32, divisor: u16) -> Option<u32> {
        match self.reciprocal.get() {
            Some(reciprocal) if divisor == self.count && divisor > 0 => {
                let fraction = reciprocal.wrapping_mul(number as usize);
                Some(((fraction as u128 * u128::from(divisor)) >> 64) as u32)
            }
            _ => number.checked_rem(divisor.into()),
        }
    }
}
