//! The entries that the runner has taken over, oldest first.

use heapless::Deque;

use crate::Bytes;
use crate::amqp::entry::{Entry, Prefix};
use crate::amqp::shared::OpenRun;
use crate::common::pool::{Chain, Pool};

/// While this many runs await their outcomes, new entries gather into one. That fills pages and writes under load,
/// with no linger when there is none.
const RUNS: usize = if cfg!(heap) { 32 } else { 4 };

/// The entries that were taken in one go.
struct Run {
    chain: Chain,
    len: u32,
    generation: u32,
}

pub(super) struct Outbox {
    runs: Deque<Run, RUNS>,
    /// One page for [`Self::remove_oldest`] to move entries with, and those on their way back to the publishers.
    /// A move may leave none. The run that was moved to then has room for the rest of the oldest page.
    pub spare: Pool,
}

impl Outbox {
    pub fn new(reserve: Pool) -> Self {
        Self { runs: Deque::new(), spare: reserve }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.runs.is_full()
    }

    /// Check [`Self::is_full`] first.
    pub fn push(&mut self, OpenRun { draft, len, generation }: OpenRun) {
        if len > 0 {
            _ = self.runs.push_back(Run { chain: draft.finish(), len, generation });
        }
    }

    /// The flush generation of the oldest entry.
    pub fn generation(&self) -> Option<u32> {
        self.runs.front().map(|run| run.generation)
    }

    /// Whether the oldest entry, which has this prefix, is the only one.
    pub fn has_only(&self, prefix: &Prefix) -> bool {
        self.runs.len() == 1 && self.runs.front().is_some_and(|run| run.len == prefix.entry_len())
    }

    /// The entries from `offset` to the end of their run.
    pub fn starting_at(&self, mut offset: u32) -> Option<Bytes<'_>> {
        for run in &self.runs {
            if offset < run.len {
                let mut entries = run.chain.view(run.len);
                entries.split_to(offset as usize);
                return Some(entries);
            }
            offset -= run.len;
        }
        None
    }

    pub fn oldest(&self) -> Option<Entry<'_>> {
        self.runs.front().and_then(|run| Entry::first(run.chain.view(run.len)))
    }

    /// Frees the oldest entry, after moving it to `keep` under this prefix if there is one.
    pub fn remove_oldest(&mut self, prefix: Prefix, keep: Option<&mut OpenRun>) {
        let Some(run) = self.runs.front_mut() else { return };
        let len = prefix.entry_len();
        if let Some(keep) = keep {
            if keep.len == 0 {
                keep.generation = run.generation;
            }
            run.chain.drain(Prefix::LEN, None, &mut self.spare);
            keep.draft.put(&prefix.to_bytes(), &mut self.spare);
            run.chain.drain(len - Prefix::LEN, Some(&mut keep.draft), &mut self.spare);
            keep.len += len;
        } else {
            run.chain.drain(len, None, &mut self.spare);
        }
        run.len -= len;
        if run.len == 0 {
            self.runs.pop_front();
        }
    }
}
