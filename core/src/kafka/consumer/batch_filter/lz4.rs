//! Reads an lz4 frame as it streams past, one block at a time, with no allocator.

use core::ops::Range;

use lz4_flex::block::{DecompressError, decompress_into};

use crate::common::errors::Flaw;

pub const IS_ENABLED: bool = true;

const MAGIC: [u8; 4] = [0x04, 0x22, 0x4d, 0x18];
/// The magic number, two bytes of flags and their checksum.
const MIN_HEADER_LEN: usize = 7;
const CHECKSUM_LEN: usize = 4;
/// Set in the length of a block that is not compressed.
const STORED: u32 = 1 << 31;

// The bits of a frame's first byte of flags.
const HAS_DICTIONARY: u8 = 1;
const HAS_CONTENT_CHECKSUM: u8 = 1 << 2;
const HAS_CONTENT_SIZE: u8 = 1 << 3;
const HAS_BLOCK_CHECKSUMS: u8 = 1 << 4;
const VERSION_1: u8 = 1 << 6;
const VERSION: u8 = 3 << 6;

/// What the frame's next bytes are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Header,
    BlockLength,
    /// The block is gathered from `start` to the end of the buffer, and has come as far as `filled`.
    Block {
        start: usize,
        filled: usize,
        is_stored: bool,
    },
    Ended,
}

/// It passes over the frame's own checksums, because the batch's CRC covers the same bytes.
pub(super) struct Lz4Reader {
    buffer: &'static mut [u8],
    /// The decompressed bytes that have not been taken.
    plain: Range<usize>,
    stage: Stage,
    flags: u8,
    /// The bytes of a checksum that come before those of the `stage`.
    skip: usize,
}

impl Lz4Reader {
    pub fn new(buffer: &'static mut [u8]) -> Option<Self> {
        Some(Self { buffer, plain: 0..0, stage: Stage::Header, flags: 0, skip: 0 })
    }

    pub fn begin_frame(&mut self) {
        (self.plain, self.stage, self.skip) = (0..0, Stage::Header, 0);
    }

    /// Whether the frame is over, and all of it has been taken.
    pub fn is_ended(&self) -> bool {
        self.stage == Stage::Ended && self.plain.is_empty()
    }

    /// Shows `take` the decompressed bytes. It gives how many it has used, and so does this.
    pub fn take_plain(&mut self, take: impl FnOnce(&[u8]) -> usize) -> usize {
        let used = self.buffer.get(self.plain.clone()).filter(|plain| !plain.is_empty()).map_or(0, take);
        self.plain.start += used;
        used
    }

    /// Takes some of the frame's bytes, and gives how many. It is zero if more are needed.
    pub fn fill(&mut self, input: &[u8]) -> Result<usize, Flaw> {
        if self.skip > 0 {
            let used = input.len().min(self.skip);
            self.skip -= used;
            return Ok(used);
        }
        match self.stage {
            Stage::Header => self.read_header(input),
            Stage::BlockLength => input.first_chunk().map_or(Ok(0), |length| self.begin_block(*length)),
            Stage::Block { start, filled, is_stored } => {
                let used = input.len().min(self.buffer.len() - filled);
                self.buffer[filled..][..used].copy_from_slice(&input[..used]);
                self.stage = Stage::Block { start, filled: filled + used, is_stored };
                if filled + used == self.buffer.len() {
                    self.end_block(start, is_stored)?;
                }
                Ok(used)
            }
            Stage::Ended => Err(Flaw::Malformed),
        }
    }

    fn read_header(&mut self, input: &[u8]) -> Result<usize, Flaw> {
        let Some([magic @ .., flags]) = input.first_chunk::<5>() else { return Ok(0) };
        if *magic != MAGIC || flags & (VERSION | HAS_DICTIONARY) != VERSION_1 {
            return Err(Flaw::Malformed);
        }
        (self.stage, self.flags) = (Stage::BlockLength, *flags);
        self.skip = MIN_HEADER_LEN + self.len_if(HAS_CONTENT_SIZE, size_of::<u64>());
        self.fill(input)
    }

    fn begin_block(&mut self, length: [u8; 4]) -> Result<usize, Flaw> {
        let field = u32::from_le_bytes(length);
        if field == 0 {
            (self.stage, self.skip) = (Stage::Ended, self.len_if(HAS_CONTENT_CHECKSUM, CHECKSUM_LEN));
            return Ok(length.len());
        }
        // The start of a record may be left from the last block.
        self.buffer.copy_within(self.plain.clone(), 0);
        self.plain = 0..self.plain.len();
        let start = self.buffer.len().checked_sub((field & !STORED) as usize).filter(|&start| start >= self.plain.end);
        let start = start.ok_or(Flaw::BlockTooLarge)?;
        self.stage = Stage::Block { start, filled: start, is_stored: field & STORED != 0 };
        if start == self.buffer.len() {
            self.end_block(start, true)?;
        }
        Ok(length.len())
    }

    fn end_block(&mut self, start: usize, is_stored: bool) -> Result<(), Flaw> {
        self.plain.end += if is_stored {
            self.buffer.copy_within(start.., self.plain.end);
            self.buffer.len() - start
        } else {
            let (front, block) = self.buffer.split_at_mut(start);
            decompress_into(block, &mut front[self.plain.end..]).map_err(|error| match error {
                DecompressError::OutputTooSmall { .. } => Flaw::BlockTooLarge,
                _ => Flaw::Malformed,
            })?
        };
        (self.stage, self.skip) = (Stage::BlockLength, self.len_if(HAS_BLOCK_CHECKSUMS, CHECKSUM_LEN));
        Ok(())
    }

    /// The length of a field that only a frame with this `flag` has.
    fn len_if(&self, flag: u8, len: usize) -> usize {
        if self.flags & flag == 0 { 0 } else { len }
    }
}
