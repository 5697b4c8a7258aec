//! Turns one partition's share of a fetch into a run in a fetch buffer, as the bytes stream past.
//!
//! A batch that fits is copied, checked and then kept or dropped. One that is larger than the whole buffer is
//! [`Oversized`]: all its records are checked, and those that fit are kept. The next fetch brings the rest.

use crate::Platform;
use crate::common::codec::Reader;
use crate::common::storage::Table;
use crate::kafka::consumer::Flaw;
use crate::kafka::consumer::fetch_buffer::Run;
use crate::kafka::consumer::subscription_state::Tag;
use crate::kafka::wire::batch::HEADER_LEN;
use crate::kafka::wire::record::MAX_PREFIX_LEN;
use crate::kafka::wire::stored::{CHECKED_FROM, COUNTED_FROM, Header, LENGTH_AT, PREAMBLE_LEN, Preamble};

/// An aborted transaction whose marker has not been reached.
#[derive(Clone, Copy)]
pub(in crate::kafka::consumer) struct Aborted {
    producer: i64,
    first_offset: i64,
}

/// What came of one partition.
pub(super) struct Unpacked {
    pub run: Run,
    /// What stands after the run, and the offset after that.
    pub flaw: Option<(Flaw, i64)>,
}

pub(in crate::kafka::consumer) struct Unpacker {
    /// The earliest of them. Records from `horizon` on may belong to one that there was no room for.
    aborted: Table<Aborted>,
    horizon: i64,
    /// Bytes of the partition that have not come yet.
    left: u32,
    /// The run, and where it is in the fetch buffer, unless nobody wants this partition.
    run: Option<(Run, usize)>,
    flaw: Option<(Flaw, i64)>,
    /// The rest of the partition is passed over.
    stopped: bool,
    batch: Option<Batch>,
}

struct Batch {
    header: Header,
    /// Where it is in the fetch buffer.
    at: usize,
    left: u32,
    /// Whether its records are for the application.
    wanted: bool,
    oversized: Option<Oversized>,
}

struct Oversized {
    crc: u32,
    /// Bytes until the next decision, and whether they are kept.
    stretch: u32,
    keeping: bool,
    /// The offset after the last record that has been decided on.
    next: i64,
    /// Why no more records are kept, and the first offset that is not.
    cut: Option<(Flaw, i64)>,
}

impl Unpacker {
    pub fn new(aborted: Table<Aborted>) -> Self {
        Self { aborted, horizon: i64::MAX, left: 0, run: None, flaw: None, stopped: true, batch: None }
    }

    /// Starts on a partition. Its records are passed over unless they are `wanted`, from the given offset on.
    pub(super) fn begin(&mut self, buffer: &mut Table<u8>, wanted: Option<(Tag, i64)>) {
        self.aborted.truncate(0);
        let wanted = wanted.filter(|_| buffer.room() >= Run::LEN + HEADER_LEN);
        self.run = wanted.map(|(tag, from)| (Run { tag, from, until: from, len: 0 }, buffer.len()));
        (self.horizon, self.flaw, self.stopped, self.batch) = (i64::MAX, None, wanted.is_none(), None);
        if wanted.is_some() {
            buffer.append(&[0; Run::LEN]);
        }
    }

    pub(super) fn note_aborted(&mut self, producer: i64, first_offset: i64) {
        let mut aborted = Aborted { producer, first_offset };
        if first_offset < self.horizon && self.aborted.push(aborted).is_none() {
            let latest = self.aborted.iter_mut().max_by_key(|known| known.first_offset);
            if let Some(latest) = latest.filter(|latest| latest.first_offset > first_offset) {
                core::mem::swap(latest, &mut aborted);
            }
            self.horizon = self.horizon.min(aborted.first_offset);
        }
    }

    pub(super) fn expect(&mut self, len: u32) {
        self.left = len;
    }

    pub(super) fn is_busy(&self) -> bool {
        self.left > 0
    }

    /// Takes what it can of the partition's bytes. Gives `None`, and changes nothing, if it needs more.
    pub(super) fn step(
        &mut self,
        reader: &mut Reader<'_>,
        buffer: &mut Table<u8>,
        platform: &dyn Platform,
    ) -> Option<()> {
        let at_hand = reader.at_hand();
        let at_hand = at_hand.get(..self.left as usize).unwrap_or(at_hand);
        (!at_hand.is_empty()).then_some(())?;
        let used = match (&mut self.batch, self.run) {
            (Some(batch), Some((run, _))) => batch.take(at_hand, buffer, run.until, platform)?,
            (None, Some((run, _))) if !self.stopped => self.open_batch(at_hand, buffer, run.until, platform)?,
            _ => at_hand.len(),
        };
        self.left -= used as u32;
        if let Some(batch) = self.batch.take_if(|batch| batch.left == 0) {
            self.close_batch(batch, buffer, platform);
        }
        reader.bytes(used).map(drop)
    }

    /// Ends the partition, once all of its bytes have come.
    pub(super) fn end(&mut self, buffer: &mut Table<u8>) -> Option<Unpacked> {
        let (mut run, at) = self.run.take()?;
        run.len = (buffer.len() - at - Run::LEN) as u32;
        run.write(buffer.get_mut(at..)?);
        if run.until == run.from {
            buffer.truncate(at);
        }
        Some(Unpacked { run, flaw: self.flaw })
    }

    /// Takes back a partition that was cut short.
    pub(super) fn abandon(&mut self, buffer: &mut Table<u8>) {
        self.left = 0;
        if let Some((_, at)) = self.run.take() {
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
        if is_data && header.is_transactional() && header.end_offset > self.horizon {
            let stuck = self.run.is_some_and(|(run, _)| run.from == position);
            return self.stop(stuck.then_some((Flaw::TooManyAborts, header.end_offset)));
        }
        let is_aborted = header.is_transactional() && self.aborted.iter().any(|aborted| aborted.covers(&header));
        let wanted = is_data && !is_aborted;

        let mut oversized = None;
        if preamble.len as usize > buffer.room() {
            if buffer.len() > Run::LEN {
                return self.stop(None);
            } else if wanted && header.codec() != 0 {
                return self.stop(Some((Flaw::TooLarge(Run::LEN as u32 + preamble.len), header.end_offset)));
            }
            let crc = platform.crc32c(0, bytes.get(CHECKED_FROM..)?);
            let stretch = if wanted { 0 } else { header.records_len };
            oversized = Some(Oversized { crc, stretch, keeping: false, next: position, cut: None });
        }
        self.batch = Some(Batch { header, at: buffer.len(), left: header.records_len, wanted, oversized });
        buffer.append(bytes);
        Some(HEADER_LEN)
    }

    fn close_batch(&mut self, batch: Batch, buffer: &mut Table<u8>, platform: &dyn Platform) {
        let Batch { header, at, wanted, oversized, .. } = batch;
        let Some((run, _)) = &mut self.run else { return };
        let (crc, cut) = match oversized {
            Some(oversized) => (oversized.crc, oversized.cut),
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
        } else if let Some((flaw, offset)) = cut {
            run.until = run.until.max(offset);
            let after = if flaw == Flaw::Malformed { header.end_offset } else { offset + 1 };
            self.stop((!kept).then_some((flaw, after)));
        } else {
            run.until = run.until.max(header.end_offset);
            // A producer has one transaction open at a time, so any marker of its own ends the one that has begun.
            if header.is_control() {
                self.aborted.retain(|aborted| !aborted.covers(&header));
            }
        }
    }

    fn stop(&mut self, flaw: Option<(Flaw, i64)>) -> Option<usize> {
        (self.stopped, self.flaw) = (true, flaw);
        Some(0)
    }
}

impl Aborted {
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
            if oversized.stretch == 0 {
                (bytes.len() >= self.left.min(MAX_PREFIX_LEN) as usize).then_some(())?;
                oversized.decide(&self.header, bytes, self.left, buffer.room(), position);
            }
            bytes = bytes.get(..oversized.stretch as usize).unwrap_or(bytes);
            oversized.crc = platform.crc32c(oversized.crc, bytes);
            oversized.stretch -= bytes.len() as u32;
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
        let cut = match header.read_prefix(start).filter(|prefix| prefix.len <= left) {
            Some(prefix) if prefix.offset < position || prefix.len as usize <= room => {
                (self.stretch, self.keeping) = (prefix.len, prefix.offset >= position);
                self.next = self.next.max(prefix.offset + 1);
                return;
            }
            Some(prefix) => (Flaw::TooLarge((Run::LEN + HEADER_LEN) as u32 + prefix.len), prefix.offset),
            None => (Flaw::Malformed, self.next),
        };
        (self.stretch, self.keeping, self.cut) = (left, false, Some(cut));
    }
}
