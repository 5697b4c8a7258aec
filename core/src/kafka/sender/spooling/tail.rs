//! The runs that the spool has taken from the callers, and has not stored yet.
//!
//! A *run* is a sealed batch of one topic's unrouted records. The reader copies records out of a run, so the run stays
//! whole until it is stored.

use core::mem;

use crate::common::pool::Chain;
use crate::common::spool::{ControlWriter, Journal, Ordinal, RunHead};
use crate::common::storage::{Item, Queue, Stack};
use crate::kafka::accumulator::{Batch, Clock};
use crate::kafka::client::Client;

/// The ordinals go on from `writing` through `read` to `unread`.
#[derive(Default)]
pub(super) struct Tail {
    /// The runs of the commit that is under way, oldest first. The commit has their pages.
    writing: Stack<Batch>,
    /// The runs that the reader has begun, newest first. A state speaks of their records, so the next commit must
    /// take them all.
    read: Stack<Batch>,
    read_size: Size,
    unread: Queue<Batch>,
    /// The bytes of records in `read` and `unread`.
    pub len: u32,
}

/// What runs take up in a commit.
#[derive(Clone, Copy, Default)]
struct Size {
    records: u32,
    control: u32,
}

pub(super) fn end_of(run: &Batch) -> Ordinal {
    run.stored_at.ordinal + run.count.into()
}

impl Tail {
    pub fn push(&mut self, run: Item<Batch>) {
        self.len += run.len;
        self.unread.push_back(run);
    }

    /// The oldest run that no commit has taken.
    pub fn oldest(&self) -> Option<&Batch> {
        self.read.iter().last().or(self.unread.front())
    }

    /// The runs whose pages a commit has.
    pub fn writing(&self) -> impl Iterator<Item = &Batch> {
        self.writing.iter()
    }

    /// Whether the record at `ordinal` is here, but the reader can get it only from the storage.
    pub fn is_out_of_reach(&self, ordinal: Ordinal) -> bool {
        let newest = self.read.iter().next();
        newest.is_some_and(|run| ordinal < run.stored_at.ordinal)
            || self.unread.front().is_some_and(|run| ordinal >= run.stored_at.ordinal)
    }

    /// The run that the reader is in, if that holds `ordinal`.
    pub fn current(&self, ordinal: Ordinal) -> Option<&Batch> {
        self.read.iter().next().filter(|run| run.stored_at.ordinal <= ordinal && ordinal < end_of(run))
    }

    /// Has the reader begin the run that starts at `ordinal`, if that is next and the next commit can take it too.
    pub fn begin_reading(&mut self, ordinal: Ordinal, journal: &Journal, client: &Client) {
        if self.unread.front().is_some_and(|run| run.stored_at.ordinal == ordinal) {
            self.take_for_commit(journal, client);
        }
    }

    /// Has the next commit take one more run, if that fits. Gives whether it does.
    pub fn take_for_commit(&mut self, journal: &Journal, client: &Client) -> bool {
        let Some(run) = self.unread.front() else { return false };
        let size = self.read_size.with(run, client);
        let is_within_limits = size.records <= journal.commit_limit && size.control <= journal.control_share();
        let fits = (is_within_limits || self.read.is_empty()) && journal.has_room(size.records);
        if fits && let Some(run) = self.unread.pop_front() {
            self.read_size = size;
            self.read.push(run);
        }
        fits
    }

    /// Adds the runs that the commit has taken to `control`, and gives their records.
    /// If they `are_late`, they may have been sent already.
    pub fn lend(&mut self, control: &mut ControlWriter, are_late: bool, client: &Client) -> Chain {
        let mut records = Chain::default();
        while let Some(mut run) = self.read.pop() {
            let later = mem::replace(&mut records, mem::take(&mut run.chain));
            records.append(later);
            self.writing.push(run);
        }
        self.len -= mem::take(&mut self.read_size).records;
        let wall_origin = &client.context.wall_origin;
        for run in self.writing.iter_mut() {
            run.stamp(wall_origin);
            let accepted = wall_origin.map_or(0, |it| RunHead::coarse(it.0 + run.mark.opened.as_millis() as i64));
            let head = RunHead { base_time: run.base_time, accepted, is_undated: run.clock == Clock::Uptime };
            control.run(client.metadata.name(run.tp.topic()), head, run.count, run.len, are_late);
        }
        records
    }

    /// Gives the oldest run of the commit that has ended, with its pages from `records`.
    pub fn take_back(&mut self, records: &mut Chain) -> Option<Item<Batch>> {
        let mut run = self.writing.pop()?;
        run.chain = records.split_to(run.len);
        Some(run)
    }

    /// Keeps the runs of a commit that has failed. The reader has begun those that start before `frontier`.
    pub fn keep(&mut self, mut records: Chain, frontier: Ordinal, client: &Client) {
        // The reader may have begun newer runs while the commit was under way.
        let mut newest_first = self.read.take();
        let mut failed = Stack::default();
        while let Some(run) = self.take_back(&mut records) {
            self.len += run.len;
            failed.push(run);
        }
        newest_first.rest_on(failed);
        while newest_first.top().is_some_and(|run| run.stored_at.ordinal >= frontier)
            && let Some(run) = newest_first.pop()
        {
            self.unread.push_front(run);
        }
        self.set_read(newest_first, client);
    }

    /// Takes the oldest run that no commit has, if it ends by `limit`.
    pub fn pop_oldest(&mut self, limit: Ordinal, client: &Client) -> Option<Item<Batch>> {
        self.oldest().filter(|run| end_of(run) <= limit)?;
        let mut oldest_first = self.read.take().reversed();
        let run = oldest_first.pop().or_else(|| self.unread.pop_front())?;
        self.set_read(oldest_first.reversed(), client);
        self.len -= run.len;
        Some(run)
    }

    fn set_read(&mut self, newest_first: Stack<Batch>, client: &Client) {
        self.read_size = newest_first.iter().fold(Size::default(), |size, run| size.with(run, client));
        self.read = newest_first;
    }
}

impl Size {
    fn with(self, run: &Batch, client: &Client) -> Self {
        let control = ControlWriter::run_len(client.metadata.name(run.tp.topic()));
        Self { records: self.records + run.len, control: self.control + control }
    }
}
