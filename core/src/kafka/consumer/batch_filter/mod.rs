//! Copies one partition's batches from a Fetch reply into a fetch buffer, as the bytes stream past.
//!
//! A batch that fits is copied, checked, and then kept or dropped. One that is larger than the whole buffer goes in
//! [`Parts`], and is downloaded twice. The first time its CRC is checked, and the records that fit are kept. The second
//! time the filter waits whenever the buffer [is full](BatchFilter::is_full), and goes on in an empty one.

mod aborted;
#[cfg_attr(not(feature = "lz4"), path = "no_lz4.rs")]
mod lz4;
mod record_filter;

pub(super) use aborted::AbortedTransaction;
use aborted::AbortedTransactions;
pub(super) use lz4::IS_ENABLED as HAS_LZ4;
use lz4::Lz4Reader;
use record_filter::{HEADERS_LEN, RecordFilter};

use super::completed_fetch::CompletedFetch;
use super::partition_state::{FetchHistory, VersionedPartition};
use super::{CodecId, Flaw, linked};
use crate::Platform;
use crate::common::linked::READERS;
use crate::common::storage::Table;
use crate::kafka::wire::batch::HEADER_LEN;
use crate::kafka::wire::consumer::stored::{CHECKED_FROM, COUNTED_FROM, Header, LENGTH_AT, PREAMBLE_LEN, Preamble};

/// The byte of a batch's header that holds its codec, and the bits of it that do.
const CODEC_AT: usize = CHECKED_FROM + 1;
const CODEC_BITS: u8 = 7;

/// The result for one partition.
pub(super) struct Filtered {
    pub fetch: CompletedFetch,
    /// Why the records that follow `fetch` cannot be read, and the offset after them.
    pub flaw: Option<(Flaw, i64)>,
}

pub(super) struct BatchFilter {
    /// The rest of the partition is passed over.
    is_stopped: bool,
    is_full: bool,
    /// Bytes of the partition that have not come yet.
    left: u32,
    /// The index of the partition's header in the fetch buffer. It is `None` if the partition is not wanted.
    fetch_at: Option<usize>,
    fetch: CompletedFetch,
    /// The caller sets it before a partition's records, and keeps it afterwards.
    pub history: FetchHistory,
    flaw: Option<(Flaw, i64)>,
    aborted: AbortedTransactions,
    lz4: Option<Lz4Reader>,
    batch: Option<Batch>,
}

struct Batch {
    /// Whether its records are for the application.
    is_wanted: bool,
    left: u32,
    /// The batch's index in the fetch buffer.
    at: usize,
    leader_epoch: i32,
    header: Header,
    parts: Option<Parts>,
}

/// A batch that is copied record by record, because it is too large or is decompressed on the way.
struct Parts {
    /// An earlier download has passed its CRC.
    is_checked: bool,
    crc: u32,
    records: RecordFilter,
    /// Each part begins with it.
    header: [u8; HEADER_LEN],
}

impl BatchFilter {
    /// With `lz4_buffer`, lz4 batches reach the fetch buffer decompressed.
    pub fn new(aborted: Table<AbortedTransaction>, lz4_buffer: Option<&'static mut [u8]>) -> Self {
        Self {
            is_stopped: true,
            is_full: false,
            left: 0,
            fetch_at: None,
            fetch: CompletedFetch::default(),
            history: FetchHistory::NONE,
            flaw: None,
            aborted: AbortedTransactions::new(aborted),
            lz4: lz4_buffer.and_then(Lz4Reader::new),
            batch: None,
        }
    }

    /// Starts on a partition. Its records are passed over unless they are `wanted`, from the given offset on.
    pub fn begin(&mut self, buffer: &mut Table<u8>, wanted: Option<(VersionedPartition, i64)>) {
        self.aborted.clear();
        (self.flaw, self.fetch_at, self.is_stopped) = (None, None, true);
        if let Some((source, from)) = wanted.filter(|_| buffer.room() >= HEADERS_LEN) {
            self.fetch.source = source;
            self.fetch.until = from;
            self.begin_fetch(buffer);
        }
    }

    /// The partition that the filter is at.
    pub fn source(&self) -> VersionedPartition {
        self.fetch.source
    }

    pub fn note_aborted(&mut self, producer: i64, first_offset: i64) {
        self.aborted.add(producer, first_offset);
    }

    pub fn expect(&mut self, len: u32) {
        self.left = len;
    }

    pub fn expects_bytes(&self) -> bool {
        self.left > 0
    }

    /// Whether the filter takes no more bytes until it has had [`Self::end`] and then [`Self::resume`].
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    /// Takes what it can of the partition's bytes, and gives how many. Gives `None` if it needs more.
    pub fn step(&mut self, at_hand: &[u8], buffer: &mut Table<u8>, platform: &dyn Platform) -> Option<usize> {
        let at_hand = at_hand.get(..self.left as usize).unwrap_or(at_hand);
        (!at_hand.is_empty()).then_some(())?;
        let used = match &mut self.batch {
            Some(batch) => batch.take(at_hand, buffer, self.lz4.as_mut(), platform)?,
            None if self.is_stopped => at_hand.len(),
            None => self.open_batch(at_hand, buffer, platform)?,
        };
        self.left -= used as u32;
        if let Some(batch) = &self.batch
            && (batch.left == 0 || batch.awaits_room(buffer))
        {
            self.end_part(buffer, platform);
        }
        Some(used)
    }

    /// Ends the partition's completed fetch, once all of its bytes have come or the buffer is full.
    pub fn end(&mut self, buffer: &mut Table<u8>) -> Option<Filtered> {
        let at = self.fetch_at.take()?;
        self.fetch.len = (buffer.len() - at - CompletedFetch::LEN) as u32;
        self.fetch.write(buffer.get_mut(at..)?);
        if self.fetch.until == self.fetch.from {
            buffer.truncate(at);
        }
        Some(Filtered { fetch: self.fetch, flaw: self.flaw })
    }

    /// Goes on with the batch that has filled the last buffer, in this empty one.
    pub fn resume(&mut self, buffer: &mut Table<u8>) {
        self.is_full = false;
        self.begin_fetch(buffer);
        if let Some(Batch { at, parts: Some(parts), .. }) = &mut self.batch {
            *at = buffer.len();
            parts.records.stop = None;
            buffer.append(&parts.header);
        }
    }

    /// Passes over the rest of the partition. Gives its index in the buffer, if its bytes have not all come.
    pub fn abandon(&mut self) -> Option<usize> {
        (self.left, self.is_full, self.is_stopped, self.batch) = (0, false, true, None);
        self.fetch_at.take()
    }

    fn begin_fetch(&mut self, buffer: &mut Table<u8>) {
        (self.fetch_at, self.fetch.from, self.is_stopped) = (Some(buffer.len()), self.fetch.until, false);
        buffer.append(&[0; CompletedFetch::LEN]);
    }

    /// Gives how many bytes it has used.
    fn open_batch(&mut self, at_hand: &[u8], buffer: &mut Table<u8>, platform: &dyn Platform) -> Option<usize> {
        // The broker cuts a fetch at a count of bytes, so the last batch may be a fragment.
        if (self.left as usize) < PREAMBLE_LEN {
            return self.stop(None);
        }
        let Preamble { offset, len, leader_epoch, magic } = Preamble::read(at_hand)?;
        if len > self.left {
            return self.stop(None);
        }
        let bytes = if magic == 2 && len as usize >= HEADER_LEN { Some(at_hand.first_chunk()?) } else { None };
        let Some((bytes, header)) = bytes.and_then(|bytes| Some((bytes, Header::read(bytes)?))) else {
            let flaw = if magic < 2 { Flaw::OldFormat } else { Flaw::Malformed };
            return self.stop(Some((flaw, offset.saturating_add(1))));
        };
        let (position, is_first) = (self.fetch.until, self.fetch.until == self.fetch.from);
        if READERS.is_linked() && is_first && !self.history.epoch.admits(leader_epoch) {
            return self.stop(None);
        }
        let is_data = !header.is_control() && header.end_offset > position;
        let Some(is_aborted) = (if is_data { self.aborted.cover(&header) } else { Some(false) }) else {
            return self.stop(is_first.then_some((Flaw::TooManyAborts, header.end_offset)));
        };
        let is_wanted = is_data && !is_aborted;

        // Compaction can leave a batch with no records, and so with no frame.
        let is_lz4 = is_wanted && CodecId::from_id(header.codec()) == Some(CodecId::Lz4) && header.records_len > 0;
        let lz4 = self.lz4.as_mut().filter(|_| linked::LZ4.is_linked() && is_lz4 && buffer.room() >= HEADER_LEN);
        let is_decompressed = lz4.map(Lz4Reader::begin_frame).is_some();
        let mut parts = None;
        if is_decompressed || len as usize > buffer.room() {
            if !is_decompressed && buffer.len() > CompletedFetch::LEN {
                return self.stop(None);
            } else if !is_decompressed && is_wanted && header.codec() != 0 {
                return self.stop(Some((Flaw::TooLarge(CompletedFetch::LEN as u32 + len), header.end_offset)));
            }
            let is_checked = self.history.checked_crc == Some(header.crc);
            let (crc, records) = (platform.crc32c(0, &bytes[CHECKED_FROM..]), RecordFilter::new(position));
            parts.insert(Parts { is_checked, crc, records, header: *bytes }).header[CODEC_AT] &= !CODEC_BITS;
        }
        let at = buffer.len();
        buffer.append(parts.as_ref().map_or(bytes, |parts| &parts.header));
        self.batch = Some(Batch { is_wanted, left: header.records_len, at, leader_epoch, header, parts });
        Some(HEADER_LEN)
    }

    /// Ends what the buffer holds of the batch: because the batch is over, or because its next record has no room.
    fn end_part(&mut self, buffer: &mut Table<u8>, platform: &dyn Platform) {
        let Some(Batch { is_wanted, left, at, leader_epoch, header, parts }) = &mut self.batch else { return };
        let (at, mut until, mut stop) = (*at, header.end_offset, None);
        let crc = match parts {
            Some(Parts { crc, records, .. }) => {
                records.end(buffer);
                stop = records.stop;
                until = if stop.is_some() { records.next } else { until };
                *crc
            }
            None => platform.crc32c(0, buffer.get(at + CHECKED_FROM..).unwrap_or_default()),
        };
        self.is_full = *left > 0;
        let (is_sound, len) = (self.is_full || crc == header.crc, buffer.len() - at);
        let is_kept = *is_wanted && is_sound && len > HEADER_LEN;
        match buffer.get_mut(at + LENGTH_AT..at + COUNTED_FROM).filter(|_| is_kept) {
            Some(length) => length.copy_from_slice(&((len - COUNTED_FROM) as u32).to_be_bytes()),
            None => buffer.truncate(at),
        }
        if !is_sound {
            stop = Some(Flaw::Corrupt);
        } else if until > self.fetch.until {
            if READERS.is_linked() {
                self.history.epoch.advance(*leader_epoch, header.base_offset);
            }
            self.fetch.until = until;
        }
        if self.is_full {
            return;
        }
        self.history.checked_crc = (is_sound && stop.is_some()).then_some(crc);
        if let Some(flaw) = stop {
            let is_of_record = matches!(flaw, Flaw::TooLarge(_));
            // A record is too large only if it does not fit a buffer that holds nothing else.
            let is_certain = !is_kept && (!is_of_record || at == CompletedFetch::LEN);
            self.flaw = is_certain.then_some((flaw, if is_of_record { until + 1 } else { header.end_offset }));
            self.is_stopped = true;
        } else if header.is_control() {
            self.aborted.end(header);
        }
        self.batch = None;
    }

    fn stop(&mut self, flaw: Option<(Flaw, i64)>) -> Option<usize> {
        self.is_stopped = true;
        self.flaw = flaw;
        Some(0)
    }
}

impl Batch {
    /// Gives how many bytes it has used, or `None` if it needs more.
    fn take(
        &mut self,
        at_hand: &[u8],
        buffer: &mut Table<u8>,
        lz4: Option<&mut Lz4Reader>,
        platform: &dyn Platform,
    ) -> Option<usize> {
        let mut bytes = at_hand.get(..self.left as usize).unwrap_or(at_hand);
        let is_last = bytes.len() == self.left as usize;
        if let Some(Parts { crc, records, .. }) = &mut self.parts {
            if self.is_wanted && records.stop.is_none() {
                let used = match lz4.filter(|_| linked::LZ4.is_linked() && self.header.codec() != 0) {
                    Some(lz4) => decompress(lz4, records, &self.header, bytes, is_last, buffer),
                    None => records.take(&self.header, bytes, is_last, buffer),
                };
                bytes = bytes.get(..used).filter(|_| used > 0 || records.stop.is_some())?;
            }
            *crc = platform.crc32c(*crc, bytes);
        } else {
            buffer.append(bytes);
        }
        self.left -= bytes.len() as u32;
        Some(bytes.len())
    }

    /// Whether the batch is known to be sound, and its next record would have more room in an empty buffer.
    fn awaits_room(&self, buffer: &Table<u8>) -> bool {
        let lacks_room = |parts: &Parts| parts.is_checked && matches!(parts.records.stop, Some(Flaw::TooLarge(_)));
        self.parts.as_ref().is_some_and(lacks_room) && buffer.len() > HEADERS_LEN
    }
}

/// Passes the block that `lz4` has decompressed to `records`, and then gives it more `bytes`. Gives how many it took.
fn decompress(
    lz4: &mut Lz4Reader,
    records: &mut RecordFilter,
    header: &Header,
    bytes: &[u8],
    is_last: bool,
    buffer: &mut Table<u8>,
) -> usize {
    while lz4.take_plain(|plain| records.take(header, plain, false, buffer)) > 0 {}
    if records.stop.is_some() {
        return 0;
    }
    match lz4.fill(bytes) {
        // The batch must not end before its frame does.
        Ok(used) if is_last && (used == 0 || used == bytes.len()) && !lz4.is_ended() => {
            records.stop = Some(Flaw::Malformed)
        }
        Ok(used) => return used,
        Err(flaw) => records.stop = Some(flaw),
    }
    0
}
