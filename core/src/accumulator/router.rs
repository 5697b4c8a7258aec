//! Turns a partitioner's answer into one of a topic's partitions.

use crate::Error;
use crate::partitioner::Route;

/// Partitions are numbered below the `u16` that marks a lane as unrouted.
const MAX_PARTITIONS: u32 = u16::MAX as u32;

#[derive(Clone, Copy, Default)]
pub(crate) struct Router {
    /// The topic's partitions: zero until that is known.
    pub count: u16,
    /// Where the next keyless record goes, if that partition has a leader.
    cursor: u16,
    /// Bytes that have stuck to the cursor's partition.
    stuck: u32,
    /// Round-robin records that came before the count was known.
    turns_owed: u32,
    /// Bytes of records at which a batch is full.
    pub batch_limit: u32,
}

impl Router {
    pub fn new(batch_limit: u32) -> Self {
        Self { batch_limit, ..Self::default() }
    }

    /// The partition for a record, or `None` while the count is not known.
    #[cfg_attr(heap, inline(always))]
    pub fn pick(&self, route: Route, has_leader: impl Fn(u16) -> bool) -> Result<Option<u16>, Error> {
        let count = u32::from(self.count);
        Ok(Some(match route {
            Route::Partition(partition) if partition < count => partition as u16,
            Route::Partition(partition) if count > 0 => return Err(Error::NoSuchPartition { partition, count }),
            Route::Partition(partition @ MAX_PARTITIONS..) => {
                return Err(Error::NoSuchPartition { partition, count: MAX_PARTITIONS });
            }
            _ if count == 0 => return Ok(None),
            Route::Hash(hash) => (hash % count) as u16,
            _ => {
                let mut partition = self.cursor;
                while !has_leader(partition) {
                    partition = self.after(partition);
                    if partition == self.cursor {
                        break;
                    }
                }
                partition
            }
        }))
    }

    /// Moves on, now that a record of `len` bytes has gone where [`Self::pick`] said.
    #[cfg_attr(heap, inline(always))]
    pub fn picked(&mut self, route: Route, partition: Option<u16>, len: u32) {
        match (route, partition) {
            (Route::RoundRobin, Some(partition)) => self.cursor = self.after(partition),
            (Route::RoundRobin, None) => self.turns_owed = self.turns_owed.wrapping_add(1),
            (Route::Sticky, Some(partition)) if self.stuck + 2 * len > self.batch_limit => {
                (self.cursor, self.stuck) = (self.after(partition), 0);
            }
            (Route::Sticky, Some(partition)) => (self.cursor, self.stuck) = (partition, self.stuck + len),
            _ => {}
        }
    }

    /// Learns the count. The first time, keyless records begin at `start`, after those that are already owed a turn.
    pub fn set_count(&mut self, count: u16, start: u16) {
        let cursor = if self.count == 0 { self.turns_owed.wrapping_add(start.into()) } else { self.cursor.into() };
        (self.count, self.cursor) = (count, cursor.checked_rem(count.into()).unwrap_or(0) as u16);
    }

    #[inline(always)]
    fn after(&self, partition: u16) -> u16 {
        if partition + 1 < self.count { partition + 1 } else { 0 }
    }
}
