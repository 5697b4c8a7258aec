//! Moves a record from one batch to another, freeing the first one's pages as it goes.

use super::batch::{BAD_RECORD, Batch, Doubt, Entry, Placement};
use crate::common::pool::{Bytes, Paged, Pool, Sink};
use crate::kafka::partitioner::Route;
use crate::kafka::wire::record::Prefix;

/// The first record of a batch, about to be moved.
pub(crate) struct Leaving {
    pub entry: Entry,
    /// Its bytes, with the prefix that it has now.
    pub len: u32,
    /// The broker has named it as bad.
    pub is_bad: bool,
}

/// A place among a batch's records.
#[derive(Clone, Copy, Default)]
pub(crate) struct RecordCursor {
    index: u16,
    offset: u32,
}

impl Batch {
    /// The first record. The batch takes no more from now on.
    pub fn leaving(&mut self) -> Leaving {
        self.finish();
        let prefix = Prefix::read(&mut self.records());
        let route = match self.tp.is_routed() {
            false => Entry::route_in(&prefix),
            true if self.names_partition(self.first) => Route::Partition(self.tp.index().into()),
            true => Route::Hash(self.tp.index().into()),
        };
        let entry = Entry { route, clock: self.clock, time: prefix.time(self.base_time), body_len: prefix.body_len };
        Leaving { entry, len: prefix.record_len, is_bad: prefix.attributes == BAD_RECORD }
    }

    /// Marks the record at `index` as bad, if it is at or after `cursor`. Brokers name bad records in order.
    pub fn mark_bad(&mut self, cursor: &mut RecordCursor, index: u16) -> Option<()> {
        (cursor.index..self.count).contains(&index).then_some(())?;
        let mut bytes = self.records();
        bytes.split_to(cursor.offset as usize);
        loop {
            let (start, prefix) = (cursor.offset, Prefix::read(&mut bytes));
            bytes.split_to(prefix.body_len as usize);
            cursor.offset += prefix.record_len;
            cursor.index += 1;
            if cursor.index > index {
                *self.chain.byte_mut((start + prefix.attributes_at()) as usize)? = BAD_RECORD;
                return Some(());
            }
        }
    }

    /// How many spare pages it takes for the move not to run out of them, and to leave `keep` at its end.
    pub fn pages_to_move(&self, record: &Leaving, place: &Placement, keep: u32, spare: &Pool) -> u32 {
        let new_len = place.prefix.record_len;
        let taken = spare.pages_for(new_len, place.room);
        // Writing stays less than a page ahead of freeing, unless the prefix grows by more than the room at hand.
        let at_once = taken.min(if new_len > record.len + place.room { 2 } else { 1 });
        at_once.max((taken + keep).saturating_sub(self.chain.pages_within(record.len)))
    }

    /// Adds a record whose key, value and headers are in other pages. `pool` must have the pages that it needs.
    #[inline(always)]
    pub fn copy_record(&mut self, entry: &Entry, prefix: &Prefix, body: Bytes<'_>, pool: &mut Pool) {
        if let Some(whole) = { body }.take_within_page(body.len())
            && let Some(mut place) = self.draft.room().get_mut(..prefix.record_len as usize)
        {
            prefix.write(&mut place);
            place.bytes(whole);
            self.draft.advance(prefix.record_len);
        } else {
            prefix.write(&mut Paged(&mut self.draft, pool));
            body.chunks().for_each(|chunk| self.draft.put(chunk, pool));
        }
        self.added(prefix, entry);
    }

    /// Moves the first record to the end of `target`.
    #[inline(never)]
    pub fn move_record(&mut self, record: &Leaving, prefix: &Prefix, target: &mut Self, spare: &mut Pool) {
        self.chain.drain(record.len - prefix.body_len, None, spare);
        prefix.write(&mut Paged(&mut target.draft, spare));
        self.chain.drain(prefix.body_len, Some(&mut target.draft), spare);
        if target.count == 0
            && let Some(stored_at) = target.stored_at.if_linked_mut()
        {
            (stored_at.ordinal, stored_at.skip) = self.first_stored();
        }
        self.len -= record.len;
        self.first += 1;
        self.count -= 1;
        if self.may_be_written() {
            target.doubt = Doubt::Earlier;
        }
        target.may_repeat |= self.may_repeat;
        if self.attempted.get() == Some(&true) {
            target.attempted = self.attempted;
        }
        target.added(prefix, &record.entry);
    }
}
