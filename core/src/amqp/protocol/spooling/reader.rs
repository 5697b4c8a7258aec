//! Reading entries back from the spool, and copying those that are due to the entry queue.

use core::mem;

use crate::Timestamp;
use crate::amqp::destination::Destination;
use crate::amqp::entry::{Entry, Prefix};
use crate::amqp::protocol::entry_queue::EntryQueue;
use crate::amqp::protocol::settler::Settler;
use crate::amqp::shared::{OpenBatch, Shared};
use crate::amqp::wire::first_stored;
use crate::common::pool::Pool;
use crate::common::spool::{Journal, Ordinal, Read, StoredRun};

pub(super) struct Reader {
    /// The next entry to look at.
    pub scan: Ordinal,
    /// The next run does not fit the pages for reading. Only a start with more memory ends that.
    pub is_run_too_large: bool,
    loaded: Option<LoadedRun>,
    copies: Copies,
}

struct LoadedRun {
    run: StoredRun,
    /// The entry that starts `offset` bytes into the run.
    ordinal: Ordinal,
    offset: u32,
}

/// Entries that have yet to join the queue. They gather here while the queue has others to write.
#[derive(Default)]
struct Copies {
    batch: OpenBatch,
    first: Ordinal,
    /// When the first was accepted, on this boot's monotonic clock.
    accepted_at: Option<i64>,
}

impl Reader {
    pub fn new(scan: Ordinal) -> Self {
        Self { scan, is_run_too_large: false, loaded: None, copies: Copies::default() }
    }

    pub fn has_copies(&self) -> bool {
        self.copies.batch.len > 0
    }

    /// The oldest entry that has been copied and has not joined the queue, or else the next to look at.
    pub fn first_unqueued(&self) -> Ordinal {
        if self.has_copies() { self.copies.first } else { self.scan }
    }

    /// Check [`EntryQueue::is_full`] first.
    pub fn queue_copies(&mut self, queue: &mut EntryQueue) {
        let Copies { batch, accepted_at, .. } = mem::take(&mut self.copies);
        queue.push_chain(batch.draft.finish(), batch.len, accepted_at);
    }

    pub fn free_copies(&mut self, pages: &mut Pool) {
        mem::take(&mut self.copies).batch.draft.free(pages);
    }

    /// Takes in a read that has come back.
    pub fn end_read(&mut self, read: Read, journal: &mut Journal, shared: &Shared) {
        let is_wanted = read.wanted == self.scan;
        let run = journal.end_read(read, &mut heapless::String::<1, u8>::new());
        if is_wanted {
            self.skip_lost(run.first, journal, shared);
            self.is_run_too_large = run.is_unread && run.first < run.end;
        }
        match is_wanted && !run.is_unread {
            true => self.loaded = Some(LoadedRun { ordinal: run.first, offset: 0, run }),
            false => journal.free_run(run),
        }
    }

    /// Copies entries to `pages` as far as the loaded run and the pages go. Gives whether another run is needed.
    pub fn read(
        &mut self,
        journal: &mut Journal,
        settler: &mut Settler,
        pages: &mut Pool,
        shared: &Shared,
        wall_origin: Option<Timestamp>,
    ) -> bool {
        let Settler { lanes, refused, kept, .. } = settler;
        let Some(lanes) = lanes.get_mut() else { return false };
        self.scan = self.scan.max(lanes.first_wanted());
        if let Some(LoadedRun { run, ordinal, offset }) = &mut self.loaded
            && (*ordinal..run.end).contains(&self.scan)
        {
            let mut entries = run.records.view(run.len);
            entries.split_to(*offset as usize);
            while *ordinal < run.end
                && let Some(entry) = first_stored(entries)
            {
                if *ordinal < self.scan || lanes.is_settled(entry, *ordinal) {
                    // An earlier pass has dealt with it.
                } else if lanes.is_held(entry) {
                    lanes.has_new_refusal |=
                        entry.prefix.tracked && refused.refusal_for_receipt(&Destination::of(entry)).is_some();
                } else {
                    let mut prefix = Prefix { maybe_written: lanes.may_repeat(*ordinal), ..entry.prefix };
                    *prefix.ordinal = Some(*ordinal);
                    if !self.copies.has_room(&prefix, pages) {
                        return false;
                    }
                    // An entry of an earlier boot has no receipt any more.
                    prefix.tracked =
                        prefix.tracked && journal.receipts.take(shared, *ordinal, kept.queued_receipts(), 0);
                    self.copies.add(&prefix, entry, pages, || run.accepted_at(wall_origin));
                }
                entries = entry.rest();
                *offset += entry.prefix.entry_len();
                *ordinal = *ordinal + 1;
                self.scan = self.scan.max(*ordinal);
            }
            // If any of the run is left, it is not entries.
            let end = run.end;
            self.skip_lost(end, journal, shared);
        }
        self.loaded.take().into_iter().for_each(|loaded| journal.free_run(loaded.run));
        self.scan < journal.stored && !self.is_run_too_large
    }

    /// The entries from the reader's place up to `end`, if there are any, are lost.
    fn skip_lost(&mut self, end: Ordinal, journal: &mut Journal, shared: &Shared) {
        if self.scan < end {
            journal.note_lost(mem::replace(&mut self.scan, end), end, shared);
        }
    }
}

impl Copies {
    fn has_room(&mut self, prefix: &Prefix, pages: &Pool) -> bool {
        pages.pages_for(prefix.entry_len(), self.batch.draft.room().len() as u32) <= pages.free_pages()
    }

    /// Adds `entry`, with `prefix` as its prefix.
    fn add(&mut self, prefix: &Prefix, entry: Entry<'_>, pages: &mut Pool, accepted_at: impl FnOnce() -> Option<i64>) {
        let (ordinal, draft) = (prefix.ordinal().unwrap_or_default(), &mut self.batch.draft);
        if self.batch.len == 0 {
            self.first = ordinal;
            self.accepted_at = accepted_at();
        }
        draft.put(&prefix.to_bytes(), pages);
        draft.put(&ordinal.0.to_le_bytes(), pages);
        entry.after_prefix().chunks().for_each(|chunk| draft.put(chunk, pages));
        self.batch.len += prefix.entry_len();
    }
}
