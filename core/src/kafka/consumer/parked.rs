//! The fetched records of paused partitions. A consumer on the heap keeps them, so that a pause fetches nothing again.
//!
//! A completed fetch is copied out of its fetch buffer once, so that the buffer can be filled again. The copy has a
//! cursor of its own. To read it or to park it again, that cursor changes places with the handle's.

use core::mem;

use super::completed_fetch::CompletedFetch;
use super::cursor::{Cursor, Step};
use super::fetch_buffer::FetchBuffer;
use super::partition_state::{TopicPartition, VersionedPartition};
use super::subscription_state::SharedState;
use crate::common::storage::{Item, Table};

/// The most bytes that one consumer parks. Past this, a paused partition's records are dropped and fetched again.
const MAX_BYTES: usize = 64 << 20;

pub(super) struct ParkedFetches {
    /// Oldest first.
    fetches: Table<ParkedFetch>,
    /// The fetch that is being read. Its place holds the handle's own cursor meanwhile.
    reading: Option<usize>,
    bytes: usize,
    /// Some partition has been paused. Until then, no fetch needs to be looked at.
    has_paused: bool,
    /// Makes an empty buffer for this many bytes.
    new_buffer: fn(usize) -> Item<FetchBuffer>,
}

pub(super) struct ParkedFetch {
    source: VersionedPartition,
    bytes: usize,
    cursor: Cursor,
}

impl ParkedFetches {
    pub fn new(fetches: Table<ParkedFetch>, new_buffer: fn(usize) -> Item<FetchBuffer>) -> Self {
        Self { fetches, reading: None, bytes: 0, has_paused: false, new_buffer }
    }

    /// Takes `cursor` off a partition that has just been paused.
    pub fn pause(&mut self, tp: TopicPartition, cursor: &mut Cursor, shared: &SharedState) {
        self.has_paused = true;
        if cursor.rest_of_fetch().is_some_and(|(fetch, _)| fetch.source.tp == tp) {
            match self.reading.take() {
                Some(index) => mem::swap(cursor, &mut self.fetches[index].cursor),
                None => self.park(cursor, shared),
            }
        }
    }

    /// Parks the fetch that `cursor` has come to, or turns to a parked one at the end of a buffer. Gives whether it has
    /// moved `cursor`.
    pub fn redirect(&mut self, step: Step, cursor: &mut Cursor, shared: &SharedState) -> bool {
        match (step, self.reading) {
            (Step::FetchStart(source), None) if self.has_paused => {
                // A fetch must not overtake an earlier one of its partition.
                let must_wait =
                    shared.lock(|state| state.unless_stale(source).is_some_and(|it| it.is_paused || it.parked > 0));
                if must_wait {
                    self.park(cursor, shared);
                }
                must_wait
            }
            (Step::End, Some(index)) => {
                self.end_reading(index, cursor, shared);
                true
            }
            (Step::End, None) if !self.fetches.is_empty() => {
                // A stale fetch is taken too. The handle passes over it, and that frees it.
                self.reading = shared.lock(|state| {
                    self.fetches
                        .iter()
                        .position(|fetch| state.unless_stale(fetch.source).is_none_or(|it| !it.is_paused))
                });
                self.reading.inspect(|&index| mem::swap(cursor, &mut self.fetches[index].cursor)).is_some()
            }
            _ => false,
        }
    }

    /// Copies what is left of the fetch that `cursor` is in, and has `cursor` leave it.
    fn park(&mut self, cursor: &mut Cursor, shared: &SharedState) {
        let Some((fetch, batches)) = cursor.rest_of_fetch() else { return };
        let bytes = size_of::<ParkedFetch>() + batches.len();
        let fits = self.bytes + bytes <= MAX_BYTES;
        let is_current = shared.lock(|state| {
            let partition = state.unless_stale(fetch.source);
            partition.map(|it| if fits { it.parked = it.parked.saturating_add(1) } else { it.rewind() }).is_some()
        });
        if is_current && fits {
            let mut header = [0; CompletedFetch::LEN];
            fetch.write(&mut header);
            let mut buffer = (self.new_buffer)(header.len() + batches.len());
            buffer.bytes.append(&header);
            buffer.bytes.append(batches);
            let mut cursor = Cursor::default();
            cursor.swap(Some(buffer));
            self.fetches.push(ParkedFetch { source: fetch.source, bytes, cursor });
            self.bytes += bytes;
        }
        cursor.leave_fetch();
    }

    fn end_reading(&mut self, index: usize, cursor: &mut Cursor, shared: &SharedState) {
        let fetch = &mut self.fetches[index];
        mem::swap(cursor, &mut fetch.cursor);
        shared.lock(|state| state.unless_stale(fetch.source).map(|it| it.parked = it.parked.saturating_sub(1)));
        self.bytes -= fetch.bytes;
        self.fetches.remove(index);
        self.reading = None;
    }
}
