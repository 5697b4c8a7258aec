//! The consumer's place in a fetch buffer. Decompressing and decoding happen here, on the application's time.

use core::ops::Range;

use super::fetch_buffer::{FetchBuffer, Run};
use super::received::Origin;
use super::subscription_state::Tag;
use super::{CodecId, Flaw, Subscription};
use crate::common::storage::Item;
use crate::kafka::wire::batch::HEADER_LEN;
use crate::kafka::wire::stored::{self, Header};

/// What the cursor is at.
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// The end of the fetch buffer, if there is one.
    End,
    /// The start of a run. It may be stale, and then is not worth decompressing.
    RunStart(Tag),
    Record(Tag, i64),
    /// The end of a run, and the offset that it reaches.
    RunEnd(Tag, i64),
    /// Something that cannot be read, and the offset after it.
    Flawed(Tag, Flaw, i64),
}

#[derive(Default)]
pub(super) struct Cursor {
    buffer: Option<Item<FetchBuffer>>,
    /// The run, whose `from` moves on with the records.
    run: Option<Run>,
    /// The run's batches that have not been opened. The next run follows them.
    batches: Range<usize>,
    batch: Header,
    /// The batch's records that have not been passed: in the fetch buffer or, if it is compressed, in `plain`.
    records: Range<usize>,
    #[cfg(heap)]
    plain: alloc::vec::Vec<u8>,
    origin: Origin,
    body: Range<usize>,
}

impl Cursor {
    /// Starts on another fetch buffer, and gives back the last.
    pub fn swap(&mut self, buffer: Option<Item<FetchBuffer>>) -> Option<Item<FetchBuffer>> {
        (self.run, self.batches, self.records) = (None, 0..0, 0..0);
        core::mem::replace(&mut self.buffer, buffer)
    }

    /// Goes to the next thing of note. It stays at a record until that is passed, and in a run until that is left.
    #[inline]
    pub fn step(&mut self, settings: &Subscription) -> Step {
        let Some(Run { tag, from, until, .. }) = self.run else { return self.enter_run() };
        loop {
            if self.records.is_empty() {
                if self.batches.is_empty() {
                    return Step::RunEnd(tag, until);
                }
                match self.open_batch(settings) {
                    Ok(()) => continue,
                    Err(flaw) => return Step::Flawed(tag, flaw, self.batch.end_offset),
                }
            }
            let rest = self.source().get(self.records.clone()).unwrap_or_default();
            let Some(prefix) = self.batch.read_prefix(rest).filter(|prefix| prefix.len as usize <= rest.len()) else {
                return Step::Flawed(tag, Flaw::Malformed, self.batch.end_offset);
            };
            let (start, offset) = (self.records.start, prefix.offset);
            let body = prefix.body_at as usize..prefix.len as usize;
            if offset < from {
                self.records.start += body.end;
                continue;
            }
            if !rest.get(body.clone()).is_some_and(stored::is_whole) {
                return Step::Flawed(tag, Flaw::Malformed, offset + 1);
            }
            let stamped_by_broker = self.batch.is_stamped_by_broker();
            self.origin = Origin { place: tag.place, offset, timestamp: prefix.timestamp, stamped_by_broker };
            self.body = start + body.start..start + body.end;
            return Step::Record(tag, offset);
        }
    }

    /// The record that the cursor is at.
    #[inline]
    pub fn record(&self) -> (Origin, &[u8]) {
        (self.origin, self.source().get(self.body.clone()).unwrap_or_default())
    }

    #[inline]
    pub fn pass_record(&mut self) {
        self.records.start = self.body.end;
        if let Some(run) = &mut self.run {
            run.from = self.origin.offset + 1;
        }
    }

    pub fn leave_run(&mut self) {
        (self.run, self.batches.start, self.records) = (None, self.batches.end, 0..0);
    }

    fn enter_run(&mut self) -> Step {
        self.run = bytes_of(&self.buffer).get(self.batches.end..).and_then(Run::read);
        let Some(run) = self.run else { return Step::End };
        let start = self.batches.end + Run::LEN;
        self.batches = start..start + run.len as usize;
        Step::RunStart(run.tag)
    }

    #[cfg_attr(not(heap), expect(unused_variables))]
    fn open_batch(&mut self, settings: &Subscription) -> Result<(), Flaw> {
        let batches = bytes_of(&self.buffer).get(self.batches.clone()).unwrap_or_default();
        self.batch = Header::read(batches).ok_or(Flaw::Malformed)?;
        let start = self.batches.start + HEADER_LEN;
        let stored = start..start + self.batch.records_len as usize;
        self.records = match self.batch.codec() {
            0 => stored.clone(),
            id => {
                let codec = CodecId::from_id(id).ok_or(Flaw::Malformed)?;
                #[cfg(not(heap))]
                return Err(Flaw::Compressed(codec));
                #[cfg(heap)]
                {
                    let decompress = settings.decompress.ok_or(Flaw::Compressed(codec))?;
                    let packed = bytes_of(&self.buffer).get(stored.clone()).unwrap_or_default();
                    self.plain.clear();
                    // Compaction can leave a batch with no records, and so with nothing that a codec would know.
                    if !packed.is_empty() {
                        decompress(codec, packed, settings.max_batch_size, &mut self.plain)?;
                    }
                    0..self.plain.len()
                }
            }
        };
        self.batches.start = stored.end;
        Ok(())
    }

    #[inline]
    fn source(&self) -> &[u8] {
        #[cfg(heap)]
        if self.batch.codec() != 0 {
            return &self.plain;
        }
        bytes_of(&self.buffer)
    }
}

#[inline]
fn bytes_of(buffer: &Option<Item<FetchBuffer>>) -> &[u8] {
    buffer.as_ref().map_or(&[], |buffer| &buffer.bytes)
}
