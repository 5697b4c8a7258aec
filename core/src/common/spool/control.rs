//! The bytes of a commit that are not records: what stands before each run, and the state.

use super::Ordinal;
use super::format::{FRAME_OVERHEAD, FrameHeader, LATE, kind};
use super::job::BootClock;
use crate::Bytes;
use crate::common::pool::{Chain, Draft, Pool};
use crate::common::storage::{MAX_TOPIC_LEN, Name};

/// Takes a little-endian number of `len` bytes off the front. Bytes past the end read as zero.
#[inline(never)]
pub(crate) fn take_number(bytes: &mut Bytes<'_>, len: u32) -> u32 {
    (0..len).fold(0, |number, index| number | u32::from(bytes.next_byte()) << (8 * index))
}

/// What a run's payload says before its records.
#[derive(Clone, Copy, Default)]
#[repr(Rust, packed(4))]
pub(crate) struct RunHead {
    /// What the records' times count from.
    pub base_time: i64,
    /// When the first record was accepted, in units of 1,024 ms since the Unix epoch. It is zero if the time was not known.
    pub accepted: u32,
    /// `base_time` is on the monotonic clock of the boot that stored the run.
    pub is_undated: bool,
}

impl RunHead {
    /// The bytes of a head, without its topic's name.
    pub const LEN: u32 = 13;
    pub const MAX_LEN: u32 = Self::LEN + MAX_TOPIC_LEN as u32;

    /// The milliseconds in a unit of `accepted`. It is a power of two, so a device need not divide.
    pub const UNIT: i64 = 1024;

    /// A wall time in the unit of `accepted`, rounded up.
    pub fn coarse(millis: i64) -> u32 {
        (millis.wrapping_add(Self::UNIT - 1) >> Self::UNIT.ilog2()) as u32
    }

    /// Whether the time `stored` may be `exact`, as [`Self::coarse`] has rounded it.
    pub fn is_rounded(exact: i64, stored: i64) -> bool {
        matches!(stored.wrapping_sub(exact), 0..Self::UNIT)
    }

    /// Takes a head off the front of `payload`, and puts its topic in `name`.
    pub fn read(payload: &mut Bytes<'_>, is_undated: bool, name: &mut Name) -> Self {
        let base_time = i64::from(take_number(payload, 4)) | i64::from(take_number(payload, 4)) << 32;
        let accepted = take_number(payload, 4);
        Self::read_name(payload, name);
        Self { base_time, accepted, is_undated }
    }

    /// Takes a name off the front of `bytes`, as [`ControlWriter::name`] writes it.
    pub fn read_name(bytes: &mut Bytes<'_>, name: &mut Name) {
        name.clear();
        for _ in 0..bytes.next_byte() {
            _ = name.push(char::from(bytes.next_byte() & 0x7f));
        }
    }
}

/// Writes a commit's control bytes to pages: first its frames, and then its state.
///
/// What does not fit is left out. Frames are added only while they fit, and a state that is cut short counts as lost.
pub(crate) struct ControlWriter {
    pub(super) draft: Draft,
    pub(super) pages: Pool,
    pub(super) len: u32,
    pub(super) limit: u32,
    pub(super) frames: u16,
    pub(super) records_len: u32,
    /// The ordinal after the last run.
    pub end: Ordinal,
    pub(super) has_undated_run: bool,
    /// A boot's clock that is to go ahead of the first run.
    pub(super) clock: Option<BootClock>,
}

impl ControlWriter {
    /// A writer that may fill all of `pages`.
    pub fn new(pages: Pool) -> Self {
        Self {
            draft: Draft::default(),
            len: 0,
            limit: pages.free_pages() * pages.page_size(),
            pages,
            frames: 0,
            records_len: 0,
            end: Ordinal::default(),
            has_undated_run: false,
            clock: None,
        }
    }

    /// Whether anything may have been left out.
    pub fn is_full(&self) -> bool {
        self.len == self.limit
    }

    /// Gives the bytes and their length. The pages that are left go to `pool`.
    pub fn finish(mut self, pool: &mut Pool) -> (Chain, u32) {
        self.pages.give(u32::MAX, pool);
        (self.draft.finish(), self.len)
    }

    /// The control bytes that a run of this topic takes.
    pub fn run_len(name: &str) -> u32 {
        FRAME_OVERHEAD + RunHead::LEN + name.len() as u32
    }

    /// Adds the next run, which has `count` records in `len` bytes. If it `is_late`, they may have been sent already.
    pub fn run(&mut self, name: &str, head: RunHead, count: u16, len: u32, is_late: bool) {
        if let Some(clock) = self.clock.take() {
            self.frame(FrameHeader { kind: kind::CLOCK, len: 12, ordinal: clock.end, ..Default::default() }, 12);
            self.words(&clock.to_words());
        }
        let kind = if head.is_undated { kind::UNDATED_RUN } else { kind::RUN };
        let head_len = RunHead::LEN + name.len() as u32;
        let detail = u32::from(count) | if is_late { LATE } else { 0 };
        self.frame(
            FrameHeader { kind, len: head_len + len, ordinal: self.end, detail, begins_commit: false },
            head_len,
        );
        self.words(&[head.base_time as u32, (head.base_time >> 32) as u32, head.accepted]);
        self.name(name);
        self.records_len += len;
        self.end = self.end + count.into();
        self.has_undated_run |= head.is_undated;
    }

    /// Writes the low `len` bytes of `number`.
    #[inline(never)]
    pub fn number(&mut self, number: u32, len: u32) {
        for index in 0..len.min(self.limit - self.len) {
            self.draft.put_byte((number >> (8 * index)) as u8, &mut self.pages);
            self.len += 1;
        }
    }

    pub fn words(&mut self, words: &[u32]) {
        words.iter().for_each(|&word| self.number(word, 4));
    }

    pub fn bytes(&mut self, mut bytes: Bytes<'_>) {
        while !bytes.is_empty() {
            self.number(bytes.next_byte().into(), 1);
        }
    }

    pub fn name(&mut self, name: &str) {
        self.number(name.len() as u32, 1);
        name.bytes().for_each(|byte| self.number(byte.into(), 1));
    }

    /// Adds a frame, the first `own_len` bytes of whose payload follow here.
    fn frame(&mut self, header: FrameHeader, own_len: u32) {
        self.words(&header.to_words(own_len).map(u32::from_le_bytes));
        self.frames += 1;
    }
}
