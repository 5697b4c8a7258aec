//! Moves a record from one batch to another, freeing the first one's pages as it goes.

use super::{Batch, Entry, Placement};
use crate::pool::Pool;
use crate::wire::record::{Paged, Prefix};

/// The first record of a batch, about to be moved.
pub(crate) struct Leaving {
    pub entry: Entry,
    /// Its bytes, with the prefix that it has now.
    pub len: u32,
}

impl Batch {
    /// The first record. The batch takes no more from now on.
    pub fn leaving(&mut self) -> Leaving {
        self.finish();
        let prefix = Prefix::read(&mut self.records());
        let (route, time) = (Entry::route_in(&prefix), prefix.time(self.base_time));
        Leaving { entry: Entry { route, clock: self.clock, time, body_len: prefix.body_len }, len: prefix.record_len }
    }

    /// How many spare pages it takes for the move not to run out of them, and to leave `keep` at its end.
    pub fn pages_to_move(&self, record: &Leaving, place: &Placement, keep: u32, spare: &Pool) -> u32 {
        let new_len = place.prefix.record_len;
        let taken = spare.pages_for(new_len, place.room);
        // Writing stays less than a page ahead of freeing, unless the prefix grows by more than the room at hand.
        let at_once = taken.min(if new_len > record.len + place.room { 2 } else { 1 });
        at_once.max((taken + keep).saturating_sub(self.chain.pages_within(record.len)))
    }

    /// Moves the first record to the end of `target`.
    pub fn move_record(&mut self, record: &Leaving, prefix: &Prefix, target: &mut Self, spare: &mut Pool) {
        self.chain.drain(record.len - prefix.body_len, None, spare);
        prefix.write(&mut Paged(&mut target.draft, spare));
        self.chain.drain(prefix.body_len, Some(&mut target.draft), spare);
        (self.len, self.first, self.count) = (self.len - record.len, self.first + 1, self.count - 1);
        target.maybe_written |= self.maybe_written;
        target.may_repeat |= self.may_repeat;
        #[cfg(feature = "metrics")]
        {
            target.attempted |= self.attempted;
        }
        target.added(prefix.record_len, record.entry.time);
    }
}
