//! The entries that the spool has taken from the publishers, and has not stored yet.

use core::{iter, mem};

use crate::amqp::entry::{Entry, Prefix};
use crate::amqp::shared::Shared;
use crate::common::pool::{Chain, Pool};
use crate::common::spool::{ControlWriter, Journal, RunHead};
use crate::{Bytes, Instant, Timestamp};

/// The entries have the ordinals from the journal's `stored` to its `next`.
pub(super) struct Tail {
    /// It is empty while a commit has the pages.
    entries: Chain,
    pub len: u32,
    /// The bytes that the commit under way is storing, or that a commit which failed may have stored.
    writing_len: u32,
    /// The bytes at which a run is full.
    run_limit: u32,
    /// When the first entry was accepted, or earlier.
    pub accepted_at: Instant,
}

impl Tail {
    pub fn new(run_limit: u32) -> Self {
        Self { entries: Chain::default(), len: 0, writing_len: 0, run_limit, accepted_at: Instant::ORIGIN }
    }

    /// Takes the publishers' open batch, which has waited since `opened_at`. No commit may be under way.
    pub fn take_open_batch(&mut self, opened_at: Instant, journal: &mut Journal, shared: &Shared) {
        let (batch, mut receipts) = shared.lock(|state| (state.take_open(), mem::take(&mut state.tracked)));
        let entries = batch.draft.finish();
        for prefix in prefixes(entries.view(batch.len)) {
            let ordinal = journal.admit(1);
            if prefix.tracked {
                journal.receipts.park_next(shared, &mut receipts, ordinal);
            }
        }
        if self.len == 0 {
            self.accepted_at = opened_at;
        }
        self.entries.append(entries);
        self.len += batch.len;
    }

    /// Whether the spool lacks the room for the first entry.
    pub fn lacks_room(&self, journal: &Journal) -> bool {
        let first = Prefix::read(&mut self.entries.view(self.len));
        first.is_some_and(|prefix| !journal.has_room(prefix.entry_len()))
    }

    /// Adds as many entries to `control` as a commit can take, cut into runs. Gives the pages of all entries.
    pub fn lend(&mut self, control: &mut ControlWriter, journal: &Journal, wall_origin: Option<Timestamp>) -> Chain {
        let base_time = self.accepted_at.as_millis() as i64 + wall_origin.map_or(0, |origin| origin.0);
        let accepted = wall_origin.map_or(0, |_| RunHead::coarse(base_time));
        let head = RunHead { base_time, accepted, is_undated: wall_origin.is_none() };
        let mut lens = prefixes(self.entries.view(self.len)).map(|prefix| prefix.entry_len()).peekable();
        let mut total = 0;
        for _ in 0..journal.control_share() / ControlWriter::run_len("") {
            let (start, mut count) = (total, 0);
            // An entry that is over a limit by itself goes alone.
            while let Some(len) = lens.next_if(|&len| {
                (count == 0 || total + len - start <= self.run_limit)
                    && (total == 0 || total + len <= journal.commit_limit)
                    && journal.has_room(total + len)
            }) {
                total += len;
                count += 1;
            }
            if count == 0 {
                break;
            }
            control.run("", head, count, total - start, false);
        }
        drop(lens);
        self.writing_len = self.writing_len.max(total);
        mem::take(&mut self.entries)
    }

    /// Takes the pages back from a commit that has stored the first `stored_len` bytes. Those go back to the publishers.
    pub fn take_back(&mut self, entries: Chain, stored_len: u32, shared: &Shared) {
        let mut freed = Pool::empty(shared.page_size);
        self.entries = entries;
        self.entries.drain(stored_len, None, &mut freed);
        self.len -= stored_len;
        self.writing_len -= stored_len;
        shared.return_pages(&mut freed, 0);
    }

    /// Gives up the entries, and their length, for a close. Gives nothing if a commit has their pages.
    pub fn close(&mut self) -> Option<(Chain, u32)> {
        // The next start sends what a failed commit has stored after all.
        let mut offset = 0;
        while offset < self.writing_len {
            let mut rest = self.entries.view(self.len);
            rest.split_to(offset as usize);
            let prefix = Prefix { maybe_written: true, ..Prefix::read(&mut rest)? };
            *self.entries.byte_mut(offset as usize)? = prefix.to_bytes()[0];
            offset += prefix.entry_len();
        }
        (!self.entries.is_empty() || self.len == 0).then(|| (mem::take(&mut self.entries), mem::take(&mut self.len)))
    }
}

fn prefixes(entries: Bytes<'_>) -> impl Iterator<Item = Prefix> {
    iter::successors(Entry::first(entries), |entry| Entry::first(entry.rest())).map(|entry| entry.prefix)
}
