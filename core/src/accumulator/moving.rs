//! Moves a record from one batch to another, freeing the first one's pages as it goes.

use super::{Batch, Entry, Placement};
use crate::pool::Pool;
use crate::wire::record::Prefix;

/// The first record of a batch, about to be moved.
pub(crate) struct Leaving {
    pub entry: Entry,
    prefix_len: u32,
}

impl Batch {
    /// The first record. The batch takes no more from now on.
    pub fn leaving(&mut self) -> Leaving {
        self.finish();
        let mut records = self.records();
        let prefix = Prefix::read(&mut records);
        let (route, time) = (Entry::route_in(&prefix), self.base_time + prefix.time_delta);
        let entry = Entry { route, clock: self.clock, time, body_len: prefix.body_len };
        Leaving { entry, prefix_len: self.len - records.len() as u32 }
    }

    /// How many of `spare`'s pages are free after the move, or `None` if they would run out during it.
    pub fn spare_after(
        &self,
        record: &Leaving,
        Placement { prefix, room, .. }: &Placement,
        spare: &Pool,
    ) -> Option<u32> {
        let (old_len, new_len) = (record.prefix_len + prefix.body_len, prefix.record_len());
        let taken = spare.pages_for(new_len, *room);
        // Writing stays less than a page ahead of freeing, unless the prefix grows by more than the room at hand.
        let at_once = taken.min(if new_len > old_len + room { 2 } else { 1 });
        spare.free_pages().checked_sub(at_once)?;
        (spare.free_pages() + self.chain.pages_within(old_len)).checked_sub(taken)
    }

    /// Moves the first record to the end of `target`, and gives its old and new index.
    pub fn move_record(
        &mut self,
        record: &Leaving,
        prefix: &Prefix,
        target: &mut Self,
        spare: &mut Pool,
    ) -> (u16, u16) {
        self.chain.drain(record.prefix_len, None, spare);
        prefix.with_bytes(|bytes| target.draft.put(bytes, spare));
        self.chain.drain(prefix.body_len, Some(&mut target.draft), spare);
        self.len -= record.prefix_len + prefix.body_len;
        self.first += 1;
        target.maybe_written |= self.maybe_written;
        target.may_repeat |= self.may_repeat;
        #[cfg(feature = "metrics")]
        {
            target.attempted |= self.attempted;
        }
        (self.first - 1, target.added(prefix.record_len(), record.entry.time))
    }
}
