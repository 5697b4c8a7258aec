//! Copies one partition's batches from a Fetch reply into a fetch buffer, as the bytes stream past.
//!
//! A batch that fits is copied, checked and then kept or dropped. One that is larger than the whole buffer is
//! [`Oversized`]: all its records are checked, and those that fit are kept. The next fetch brings the rest.

use super::Flaw;
use super::completed_fetch::CompletedFetch;
use super::partition_state::VersionedPartition;
use crate::Platform;
use crate::common::storage::Table;
use crate::kafka::wire::batch::HEADER_LEN;
use crate::kafka::wire::consumer::stored::{CHECKED_FROM, COUNTED_FROM, Header, LENGTH_AT, PREAMBLE_LEN, Preamble};
use crate::kafka::wire::record::MAX_PREFIX_LEN;

/// An aborted transaction whose marker has not been reached.
#[derive(Clone, Copy)]
pub(super) struct AbortedTransaction {
    producer: i64,
    first_offset: i64,
}

/// The result for one partition.
pub(super) struct Filtered {
    pub fetch: CompletedFetch,
    /// Why the records that follow `fetch` cannot be read, and the offset after them.
    pub flaw: Option<(Flaw, i64)>,
}

pub(super) struct BatchFilter {
    /// The partition's aborted transactions. If there are too many, the earliest are kept.
    aborted: Table<AbortedTransaction>,
    /// Records from this offset on may belong to an aborted transaction that there was no room for.
    untracked_from: i64,
    /// Bytes of the partition that have not come yet.
    left: u32,
    /// The partition's header, and its index in the fetch buffer. It is `None` if the partition is not wanted.
    fetch: Option<(CompletedFetch, usize)>,
    flaw: Option<(Flaw, i64)>,
    /// The rest of the partition is passed over.
    stopped: bool,
    batch: Option<Batch>,
}

struct Batch {
    header: Header,
    /// The batch's index in the fetch buffer.
    at: usize,
    left: u32,
    /// Whether its records are for the application.
    wanted: bool,
    oversized: Option<Oversized>,
}

struct Oversized {
    crc: u32,
    /// The bytes that are left of the current record or, once no more records are kept, of the batch.
    record_left: u32,
    /// Whether those bytes are kept.
    keeping: bool,
    /// The offset after the last record that has been decided on.
    next: i64,
    /// Why no more records are kept, and the first offset that is not.
    stop: Option<(Flaw, i64)>,
}

impl BatchFilter {
    pub fn new(aborted: Table<AbortedTransaction>) -> Self {
        Self { aborted, untracked_from: i64::MAX, left: 0, fetch: None, flaw: None, stopped: true, batch: None }
    }

    /// Starts on a partition. Its records are passed over unless they are `wanted`, from the given offset on.
    pub fn begin(&mut self, buffer: &mut Table<u8>, wanted: Option<(VersionedPartition, i64)>) {
        self.aborted.truncate(0);
        let wanted = wanted.filter(|_| buffer.room() >= CompletedFetch::LEN + HEADER_LEN);
        self.fetch = wanted.map(|(source, from)| (CompletedFetch { source, from, until: from, len: 0 }, buffer.len()));
        self.untracked_from = i64::MAX;
        self.flaw = None;
        self.stopped = wanted.is_none();
        self.batch = None;
        if wanted.is_some() {
            buffer.append(&[0; CompletedFetch::LEN]);
        }
    }

    pub fn note_aborted(&mut self, producer: i64, first_offset: i64) {
        let mut aborted = AbortedTransaction { producer, first_offset };
        if first_offset < self.untracked_from && self.aborted.push(aborted).is_none() {
            let latest = self.aborted.iter_mut().max_by_key(|known| known.first_offset);
            if let Some(latest) = latest.filter(|latest| latest.first_offset > first_offset) {
                core::mem::swap(latest, &mut aborted);
            }
            self.untracked_from = self.untracked_from.min(aborted.first_offset);
        }
    }

    pub fn expect(&mut self, len: u32) {
        self.left = len;
    }

    pub fn expects_bytes(&self) -> bool {
        self.left > 0
    }

    /// Takes what it can of the partition's bytes, and gives how many. Gives `None`, and changes nothing, if it needs more.
    pub fn step(&mut self, at_hand: &[u8], buffer: &mut Table<u8>, platform: &dyn Platform) -> Option<usize> {
        let at_hand = at_hand.get(..self.left as usize).unwrap_or(at_hand);
        (!at_hand.is_empty()).then_some(())?;
        let used = match (&mut self.batch, self.fetch) {
            (Some(batch), Some((fetch, _))) => batch.take(at_hand, buffer, fetch.until, platform)?,
            (None, Some((fetch, _))) if !self.stopped => self.open_batch(at_hand, buffer, fetch.until, platform)?,
            _ => at_hand.len(),
        };
        self.left -= used as u32;
        if let Some(batch) = self.batch.take_if(|batch| batch.left == 0) {
            self.close_batch(batch, buffer, platform);
        }
        Some(used)
    }

    /// Ends the partition, once all of its bytes have come.
    pub fn end(&mut self, buffer: &mut Table<u8>) -> Option<Filtered> {
        let (mut fetch, at) = self.fetch.take()?;
        fetch.len = (buffer.len() - at - CompletedFetch::LEN) as u32;
        fetch.write(buffer.get_mut(at..)?);
        if fetch.until == fetch.from {
            buffer.truncate(at);
        }
        Some(Filtered { fetch, flaw: self.flaw })
    }

    /// Removes from the buffer a partition whose bytes have not all come.
    pub fn abandon(&mut self, buffer: &mut Table<u8>) {
        self.left = 0;
        if let Some((_, at)) = self.fetch.take() {
            buffer.truncate(at);
        }
    }

    /// Gives how many bytes it has used.
    fn open_batch(
        &mut self,
        at_hand: &[u8],
        buffer: &mut Table<u8>,
        position: i64,
        platform: &dyn Platform,
    ) -> Option<usize> {
        // The broker cuts a fetch at a count of bytes, so the last batch may be a fragment.
        if (self.left as usize) < PREAMBLE_LEN {
            return self.stop(None);
        }
        let preamble = Preamble::read(at_hand)?;
        let after = preamble.offset.saturating_add(1);
        if preamble.len > self.left {
            return self.stop(None);
        } else if preamble.magic != 2 || (preamble.len as usize) < HEADER_LEN {
            return self.stop(Some((if preamble.magic < 2 { Flaw::OldFormat } else { Flaw::Malformed }, after)));
        }
        let bytes = at_hand.get(..HEADER_LEN)?;
        let Some(header) = Header::read(bytes) else { return self.stop(Some((Flaw::Malformed, after))) };
        let is_data = !header.is_control() && header.end_offset > position;
        if is_data && header.is_transactional() && header.end_offset > self.untracked_from {
            let stuck = self.fetch.is_some_and(|(fetch, _)| fetch.from == position);
            return self.stop(stuck.then_some((Flaw::TooManyAborts, header.end_offset)));
        }
        let is_aborted = header.is_transactional() && self.aborted.iter().any(|aborted| aborted.covers(&header));
        let wanted = is_data && !is_aborted;

        let mut oversized = None;
        if preamble.len as usize > buffer.room() {
            if buffer.len() > CompletedFetch::LEN {
                return self.stop(None);
            } else if wanted && header.codec() != 0 {
                return self.stop(Some((Flaw::TooLarge(CompletedFetch::LEN as u32 + preamble.len), header.end_offset)));
            }
            let crc = platform.crc32c(0, bytes.get(CHECKED_FROM..)?);
            let record_left = if wanted { 0 } else { header.records_len };
            oversized = Some(Oversized { crc, record_left, keeping: false, next: position, stop: None });
        }
        self.batch = Some(Batch { header, at: buffer.len(), left: header.records_len, wanted, oversized });
        buffer.append(bytes);
        Some(HEADER_LEN)
    }

    fn close_batch(&mut self, batch: Batch, buffer: &mut Table<u8>, platform: &dyn Platform) {
        let Batch { header, at, wanted, oversized, .. } = batch;
        let Some((fetch, _)) = &mut self.fetch else { return };
        let (crc, stop) = match oversized {
            Some(oversized) => (oversized.crc, oversized.stop),
            None => (platform.crc32c(0, buffer.get(at + CHECKED_FROM..).unwrap_or_default()), None),
        };
        let len = buffer.len() - at;
        let kept = wanted && crc == header.crc && len > HEADER_LEN;
        match buffer.get_mut(at + LENGTH_AT..at + COUNTED_FROM).filter(|_| kept) {
            Some(length) => length.copy_from_slice(&((len - COUNTED_FROM) as u32).to_be_bytes()),
            None => buffer.truncate(at),
        }
        if crc != header.crc {
            self.stop(Some((Flaw::Corrupt, header.end_offset)));
        } else if let Some((flaw, offset)) = stop {
            fetch.until = fetch.until.max(offset);
            let after = if flaw == Flaw::Malformed { header.end_offset } else { offset + 1 };
            self.stop((!kept).then_some((flaw, after)));
        } else {
            fetch.until = fetch.until.max(header.end_offset);
            // A producer has one transaction open at a time, so any marker of its own ends the one that has begun.
            if header.is_control() {
                self.aborted.retain(|aborted| !aborted.covers(&header));
            }
        }
    }

    fn stop(&mut self, flaw: Option<(Flaw, i64)>) -> Option<usize> {
        self.stopped = true;
        self.flaw = flaw;
        Some(0)
    }
}

impl AbortedTransaction {
    fn covers(&self, batch: &Header) -> bool {
        self.producer == batch.producer && self.first_offset < batch.end_offset
    }
}

impl Batch {
    /// Gives how many bytes it has used. Records before `position` are not wanted.
    fn take(
        &mut self,
        at_hand: &[u8],
        buffer: &mut Table<u8>,
        position: i64,
        platform: &dyn Platform,
    ) -> Option<usize> {
        let mut bytes = at_hand.get(..self.left as usize).unwrap_or(at_hand);
        let mut keeping = true;
        if let Some(oversized) = &mut self.oversized {
            if oversized.record_left == 0 {
                (bytes.len() >= self.left.min(MAX_PREFIX_LEN) as usize).then_some(())?;
                oversized.decide(&self.header, bytes, self.left, buffer.room(), position);
            }
            bytes = bytes.get(..oversized.record_left as usize).unwrap_or(bytes);
            oversized.crc = platform.crc32c(oversized.crc, bytes);
            oversized.record_left -= bytes.len() as u32;
            keeping = oversized.keeping;
        }
        if keeping {
            buffer.append(bytes);
        }
        self.left -= bytes.len() as u32;
        Some(bytes.len())
    }
}

impl Oversized {
    /// Decides on the record that `bytes` start with, of a batch that has `left` bytes to go.
    fn decide(&mut self, header: &Header, bytes: &[u8], left: u32, room: usize, position: i64) {
        let start = bytes.get(..MAX_PREFIX_LEN as usize).unwrap_or(bytes);
        let stop = match header.read_prefix(start).filter(|prefix| prefix.len <= left) {
            Some(prefix) if prefix.offset < position || prefix.len as usize <= room => {
                self.record_left = prefix.len;
                self.keeping = prefix.offset >= position;
                self.next = self.next.max(prefix.offset + 1);
                return;
            }
            Some(prefix) => (Flaw::TooLarge((CompletedFetch::LEN + HEADER_LEN) as u32 + prefix.len), prefix.offset),
            None => (Flaw::Malformed, self.next),
        };
        self.record_left = left;
        self.keeping = false;
        self.stop = Some(stop);
    }
}
