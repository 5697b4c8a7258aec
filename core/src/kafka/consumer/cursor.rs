//! The handle's position in a fetch buffer. Decompressing and decoding happen here, on the application's time.

use core::ops::Range;

use super::completed_fetch::CompletedFetch;
use super::decompressor::Decompressor;
use super::fetch_buffer::FetchBuffer;
use super::partition_state::VersionedPartition;
use super::received::Origin;
use super::{CodecId, Flaw, Subscription};
use crate::common::storage::Item;
use crate::kafka::wire::batch::HEADER_LEN;
use crate::kafka::wire::consumer::stored::{self, Header, Prefix};

/// What the cursor is at.
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// The end of the fetch buffer, if there is one.
    End,
    /// The start of a completed fetch. A stale one is not worth decompressing.
    FetchStart(VersionedPartition),
    Record(VersionedPartition, i64),
    /// The end of a completed fetch, and the offset that it reaches.
    FetchEnd(VersionedPartition, i64),
    /// Something that cannot be read, and the offset after it.
    Flawed(VersionedPartition, Flaw, i64),
}

#[derive(Default)]
pub(super) struct Cursor {
    buffer: Option<Item<FetchBuffer>>,
    /// The completed fetch that is being read. Its `from` moves on with the records.
    fetch: Option<CompletedFetch>,
    /// Its batches that have not been opened. The next completed fetch follows them.
    batches: Range<usize>,
    batch: Header,
    /// The batch's records that have not been passed. Those of a compressed batch are in the decompressor.
    records: Range<usize>,
    decompressor: Decompressor,
    origin: Origin,
    body: Range<usize>,
}

impl Cursor {
    /// Starts on another fetch buffer, and gives back the last.
    pub fn swap(&mut self, buffer: Option<Item<FetchBuffer>>) -> Option<Item<FetchBuffer>> {
        self.batches = 0..0;
        self.leave_fetch();
        core::mem::replace(&mut self.buffer, buffer)
    }

    /// Goes to the next [`Step`]. The cursor stays at a record until that is passed, and in a fetch until that is left.
    #[inline]
    pub fn step(&mut self, settings: &Subscription) -> Step {
        let Some(CompletedFetch { source, from, until, .. }) = self.fetch else { return self.enter_fetch() };
        loop {
            if self.records.is_empty() {
                if self.batches.is_empty() {
                    return Step::FetchEnd(source, until);
                }
                match self.open_batch(settings) {
                    Ok(()) => continue,
                    Err(flaw) => return Step::Flawed(source, flaw, self.batch.end_offset),
                }
            }
            let Some((prefix, body)) = self.record_at(self.records.start) else {
                return Step::Flawed(source, Flaw::Malformed, self.batch.end_offset);
            };
            if prefix.offset < from {
                self.records.start += prefix.len as usize;
                continue;
            }
            if !stored::is_whole(body) {
                return Step::Flawed(source, Flaw::Malformed, prefix.offset + 1);
            }
            (self.origin.tp, self.origin.stamped_by_broker) = (source.tp, self.batch.is_stamped_by_broker());
            self.stop_at(prefix);
            return Step::Record(source, prefix.offset);
        }
    }

    /// Passes the current record and goes to the next, if that is in the same batch, is sound and has an offset that
    /// the caller `accepts`. Otherwise the cursor stays where it is.
    #[inline(always)]
    pub fn advance_if(&mut self, accepts: impl FnOnce(i64) -> bool) -> bool {
        let Some((prefix, body)) = self.record_at(self.body.end) else { return false };
        let is_taken = prefix.offset > self.origin.offset && stored::is_whole(body) && accepts(prefix.offset);
        if is_taken {
            self.pass_record();
            self.stop_at(prefix);
        }
        is_taken
    }

    /// The record that the cursor is at.
    #[inline]
    pub fn record(&self) -> (Origin, &[u8]) {
        (self.origin, self.batch_bytes().get(self.body.clone()).unwrap_or_default())
    }

    #[inline]
    pub fn pass_record(&mut self) {
        self.records.start = self.body.end;
        if let Some(fetch) = &mut self.fetch {
            fetch.from = self.origin.offset + 1;
        }
    }

    /// What is left of the completed fetch that the cursor is in, and its batches from the open one on.
    pub fn rest_of_fetch(&self) -> Option<(CompletedFetch, &[u8])> {
        let open = if self.records.is_empty() { 0 } else { HEADER_LEN + self.batch.records_len as usize };
        let batches = bytes_of(&self.buffer).get(self.batches.start - open..self.batches.end)?;
        Some((CompletedFetch { len: batches.len() as u32, ..self.fetch? }, batches))
    }

    pub fn leave_fetch(&mut self) {
        self.fetch = None;
        self.batches.start = self.batches.end;
        self.records = 0..0;
    }

    /// The prefix and the body of the open batch's record at `start`. The body is yet to be checked.
    #[inline(always)]
    fn record_at(&self, start: usize) -> Option<(Prefix, &[u8])> {
        let rest = self.batch_bytes().get(start..self.records.end)?;
        let prefix = self.batch.read_prefix(rest)?;
        Some((prefix, rest.get(prefix.body_at as usize..prefix.len as usize)?))
    }

    /// Makes the first record that has not been passed the current one.
    #[inline(always)]
    fn stop_at(&mut self, Prefix { len, body_at, offset, timestamp }: Prefix) {
        (self.origin.offset, self.origin.timestamp) = (offset, timestamp);
        self.body = self.records.start + body_at as usize..self.records.start + len as usize;
    }

    fn enter_fetch(&mut self) -> Step {
        self.fetch = bytes_of(&self.buffer).get(self.batches.end..).and_then(CompletedFetch::read);
        let Some(fetch) = self.fetch else { return Step::End };
        let start = self.batches.end + CompletedFetch::LEN;
        self.batches = start..start + fetch.len as usize;
        Step::FetchStart(fetch.source)
    }

    fn open_batch(&mut self, settings: &Subscription) -> Result<(), Flaw> {
        let batches = bytes_of(&self.buffer).get(self.batches.clone()).unwrap_or_default();
        self.batch = Header::read(batches).ok_or(Flaw::Malformed)?;
        let start = self.batches.start + HEADER_LEN;
        let stored = start..start + self.batch.records_len as usize;
        self.records = match self.batch.codec() {
            0 => stored.clone(),
            id => {
                let codec = CodecId::from_id(id).ok_or(Flaw::Malformed)?;
                let compressed = bytes_of(&self.buffer).get(stored.clone()).unwrap_or_default();
                0..self.decompressor.decompress(codec, compressed, settings)?
            }
        };
        self.batches.start = stored.end;
        Ok(())
    }

    /// The bytes that `records` and `body` are ranges of.
    #[inline]
    fn batch_bytes(&self) -> &[u8] {
        match self.decompressor.records() {
            Some(records) if self.batch.codec() != 0 => records,
            _ => bytes_of(&self.buffer),
        }
    }
}

#[inline]
fn bytes_of(buffer: &Option<Item<FetchBuffer>>) -> &[u8] {
    buffer.as_ref().map_or(&[], |buffer| &buffer.bytes)
}
