//! The stored format: how a medium is cut into segments, and the headers of segments and frames.
//! Every number is little-endian.

use super::{Geometry, Ordinal};
use crate::common::errors::SpoolFailure;

const MAGIC: [u32; 2] = [u32::from_le_bytes(*b"batc"), u32::from_le_bytes(*b"hspl")];
const VERSION: u32 = 1;

pub(super) const SEGMENT_HEADER_LEN: u32 = 48;
pub(super) const FRAME_HEADER_LEN: u32 = 16;
/// A frame's header, and the checksum that follows its payload.
pub(crate) const FRAME_OVERHEAD: u32 = FRAME_HEADER_LEN + 4;

/// Two segments are always kept free of records, so that the progress of a full spool can still be written.
pub(super) const SPARE_SEGMENTS: u32 = 2;
const MIN_SEGMENTS: u32 = SPARE_SEGMENTS + 2;

/// A number as it is stored.
pub(super) type Word = [u8; 4];

/// Whose records a spool holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    /// The spool has been formatted, and nobody has used it yet.
    Any = 0,
    Kafka = 1,
    Amqp = 2,
}

/// How a medium is cut into segments.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub segment_len: u32,
    pub segments: u32,
    pub write_size: u32,
}

impl Layout {
    /// The layout of a new spool. It has 16 to 31 segments, as far as the limits on a segment's size allow.
    #[inline(always)]
    pub fn of(Geometry { capacity, write_size, erase_size }: Geometry) -> Self {
        let (least, most) = if erase_size.is_some() { (4 << 10, 16 << 10) } else { (16 << 10, 16 << 20) };
        // A commit on flash may be padded twice, and must still fit a segment.
        let for_words = erase_size.map_or(0, |_| 8 * u64::from(write_size.min(4096)));
        let wanted = 1_u32 << (capacity / 16).clamp(least, most).max(for_words).ilog2();
        let segment_len = wanted.next_multiple_of(erase_size.unwrap_or(write_size).max(1));
        // Dividing in units of 256 bytes keeps 64-bit division out of a firmware.
        let segments = (capacity >> 8).min(u32::MAX.into()) as u32 / segment_len.div_ceil(256);
        Self { segment_len, segments, write_size }
    }

    pub fn check(&self) -> Result<(), SpoolFailure> {
        let is_usable = matches!(self.segments, MIN_SEGMENTS..=0x100_0000)
            && matches!(self.write_size, 1..=4096)
            && matches!(self.segment_len, 4096..=0x100_0000)
            && self.segment_len >= 4 * self.write_size
            && self.align(self.segment_len) == self.segment_len;
        if is_usable { Ok(()) } else { Err(SpoolFailure::TooSmall) }
    }

    pub fn size(&self) -> u64 {
        u64::from(self.segments) * u64::from(self.segment_len)
    }

    /// Where the stretch after one that ends at `offset` begins.
    pub fn align(&self, offset: u32) -> u32 {
        offset.next_multiple_of(self.write_size)
    }

    /// Where a segment's frames begin.
    pub fn first_offset(&self) -> u32 {
        self.align(SEGMENT_HEADER_LEN)
    }
}

/// A place in the log.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    /// Segments are numbered along the log. A segment lies in the slot of its number, modulo the count of segments.
    pub segment: u32,
    pub offset: u32,
}

/// What a segment starts with.
#[derive(Clone, Copy, Default)]
pub(super) struct SegmentHeader {
    pub version: u32,
    /// The write size is in the upper half.
    pub protocol_and_write_size: u32,
    pub segment_len: u32,
    pub segments: u32,
    /// Seeds every frame's checksums, so that no record's bytes can pass for a frame.
    pub id: u32,
    pub number: u32,
    /// Orders segment headers and states by the time at which they were written.
    pub serial: u32,
    /// The end of the log when the segment was opened. Earlier segments hold nothing that counts from here on.
    pub first: Ordinal,
    /// The oldest segment that was needed then.
    pub oldest: u32,
}

impl SegmentHeader {
    /// A header with the fields that all segments of a spool share.
    pub fn new(layout: &Layout, protocol: Protocol, id: u32) -> Self {
        let (segment_len, segments) = (layout.segment_len, layout.segments);
        let protocol_and_write_size = protocol as u32 | layout.write_size << 16;
        Self { version: VERSION, protocol_and_write_size, segment_len, segments, id, ..Self::default() }
    }

    /// The last word is left for the checksum.
    pub fn to_words(self) -> [Word; 12] {
        let Self { version, protocol_and_write_size, segment_len, segments, id, number, serial, first, oldest } = self;
        [
            MAGIC[0],
            MAGIC[1],
            version,
            protocol_and_write_size,
            segment_len,
            segments,
            id,
            number,
            serial,
            first.0,
            oldest,
            0,
        ]
        .map(u32::to_le_bytes)
    }

    pub fn from_words(words: &[Word; 12]) -> Option<Self> {
        let [magic @ .., version, protocol_and_write_size, segment_len, segments, id, number, serial, first, oldest, _] =
            words.map(u32::from_le_bytes);
        let first = Ordinal(first);
        (magic == MAGIC).then_some(Self {
            version,
            protocol_and_write_size,
            segment_len,
            segments,
            id,
            number,
            serial,
            first,
            oldest,
        })
    }

    pub fn has_protocol(&self) -> bool {
        self.protocol_and_write_size as u16 != Protocol::Any as u16
    }

    /// Fails unless a spool that is opened as `expected` can use this segment.
    pub fn check(&self, expected: &Self) -> Result<(), SpoolFailure> {
        let sizes = |header: &Self| (header.protocol_and_write_size >> 16, header.segment_len, header.segments);
        if self.version != VERSION {
            Err(SpoolFailure::NewerVersion)
        } else if sizes(self) != sizes(expected) {
            Err(SpoolFailure::OtherGeometry)
        } else if self.has_protocol()
            && expected.has_protocol()
            && self.protocol_and_write_size != expected.protocol_and_write_size
        {
            Err(SpoolFailure::OtherProtocol)
        } else {
            Ok(())
        }
    }
}

/// The first byte of each kind of frame. None of these occurs in UTF-8 or in blank flash, which keeps a search quick.
pub(super) mod kind {
    /// Ends a commit that has no new state.
    pub const END: u8 = 0xf9;
    /// Ends a commit, and says which records are settled.
    pub const STATE: u8 = 0xfa;
    /// Records.
    pub const RUN: u8 = 0xfb;
    /// Records whose times count from their boot.
    pub const UNDATED_RUN: u8 = 0xfc;
    /// The wall time of a boot that stored undated runs.
    pub const CLOCK: u8 = 0xfd;
}

/// In a run's `detail`: records were being sent without being stored, until its commit. Ordinals may be missing before
/// the run, and it counts only with its commit's state.
pub(super) const LATE: u32 = 1 << 16;

/// What a frame starts with.
#[derive(Clone, Copy, Default)]
pub(super) struct FrameHeader {
    pub kind: u8,
    /// It is the first of its commit, so all earlier commits were finished or given up.
    pub begins_commit: bool,
    /// The bytes of the payload.
    pub len: u32,
    /// A run's first record. For any other frame, the end of the records that it speaks of.
    pub ordinal: Ordinal,
    /// A run's count of records, or the serial of the newest state.
    pub detail: u32,
}

impl FrameHeader {
    /// Whether a frame can start with `byte`.
    pub fn is_kind(byte: u8) -> bool {
        matches!(byte, kind::END..=kind::CLOCK)
    }

    pub fn to_words(self, last: u32) -> [Word; 4] {
        let first = u32::from(self.kind) | self.len << 8 | u32::from(self.begins_commit) << 31;
        [first, self.ordinal.0, self.detail, last].map(u32::to_le_bytes)
    }

    /// Gives the header and its last word.
    pub fn from_words(words: &[Word; 4]) -> (Self, u32) {
        let [first, ordinal, detail, last] = words.map(u32::from_le_bytes);
        let (kind, len, begins_commit) = (first as u8, first << 1 >> 9, first >> 31 == 1);
        (Self { kind, begins_commit, len, ordinal: Ordinal(ordinal), detail }, last)
    }

    pub fn is_run(&self) -> bool {
        matches!(self.kind, kind::RUN | kind::UNDATED_RUN)
    }

    pub fn ends_commit(&self) -> bool {
        matches!(self.kind, kind::END | kind::STATE)
    }

    /// The ordinal after a run's last record.
    pub fn run_end(&self) -> Ordinal {
        self.ordinal + self.detail % LATE
    }
}
