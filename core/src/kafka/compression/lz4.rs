//! The lz4 frame format, with independent blocks, around `lz4_flex`'s block compressor.

use core::mem::MaybeUninit;

use lz4_flex::block::{CompressTable, compress_into_with_table};

use super::Codec;
use crate::Bytes;
use crate::common::heap::Box;
use crate::common::storage::{Buffer, Owned};

/// The magic number; version 1 with independent blocks; blocks of up to 64 KiB; the checksum of those two bytes.
const FRAME_HEADER: [u8; 7] = [0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82];
const END_MARK: [u8; 4] = [0; 4];
/// Set in the length of a block that is not compressed.
const STORED: u32 = 1 << 31;

/// A longer block would need the table with wider entries.
const MAX_BLOCK: usize = u16::MAX as usize - 1;

/// The memory for lz4 on a device: a 16 KiB table, and one block of input. Repeats are found only within a block.
///
/// Batches are compressed into the socket's send buffer and kept small enough to fit it, so raise the `BUFFER` of
/// your [`Memory`](struct@crate::Memory) to about `BLOCK`.
///
/// ```no_run
/// use batchling::{Lz4, Runner};
/// use static_cell::ConstStaticCell;
///
/// static LZ4: ConstStaticCell<Lz4<2048>> = ConstStaticCell::new(Lz4::new());
///
/// fn set_up(runner: &mut Runner) {
///     runner.compress_lz4(LZ4.take());
/// }
/// ```
pub struct Lz4<const BLOCK: usize = MAX_BLOCK> {
    table: MaybeUninit<CompressTable>,
    block: [u8; BLOCK],
    framer: MaybeUninit<Framer>,
}

impl<const BLOCK: usize> Lz4<BLOCK> {
    /// Memory that is not in use. It is all zeros, so in a `static` it lands in `.bss`.
    #[expect(clippy::new_without_default, reason = "it belongs in a static, and should never be made on the stack")]
    pub const fn new() -> Self {
        const { assert!(64 <= BLOCK && BLOCK <= MAX_BLOCK, "BLOCK must be 64 to 65534") };
        Self { table: MaybeUninit::uninit(), block: [0; BLOCK], framer: MaybeUninit::uninit() }
    }
}

#[cfg(heap)]
impl Lz4 {
    /// The codec on the heap, for [`Runner::compress_with`](crate::Runner::compress_with).
    pub fn boxed() -> Box<dyn Codec> {
        let block = Buffer::Heap(bytes::BytesMut::zeroed(MAX_BLOCK));
        Box::new(Framer { table: Owned::Heap(Box::new(CompressTable::small())), block })
    }
}

impl<const BLOCK: usize> Lz4<BLOCK> {
    /// The codec in this memory.
    pub(crate) fn codec(&'static mut self) -> &'static mut dyn Codec {
        let table = Owned::Static(self.table.write(CompressTable::small()));
        self.framer.write(Framer { table, block: Buffer::Static(&mut self.block) })
    }
}

struct Framer {
    table: Owned<CompressTable>,
    block: Buffer,
}

impl Codec for Framer {
    fn id(&self) -> u8 {
        3
    }

    fn compress(&mut self, mut records: Bytes<'_>, output: &mut [u8]) -> Option<usize> {
        let capacity = output.len();
        let mut rest = output;
        *rest.split_off_mut(..FRAME_HEADER.len())?.first_chunk_mut()? = FRAME_HEADER;
        while let block @ [_, ..] = records.read(&mut self.block) {
            let length = rest.split_off_mut(..size_of::<u32>())?.first_chunk_mut()?;
            let len = compress_into_with_table(block, rest, &mut self.table).ok()?.min(block.len());
            let written = rest.split_off_mut(..len)?;
            *length = (len as u32).to_le_bytes();
            if len == block.len() {
                written.copy_from_slice(block);
                *length = (len as u32 | STORED).to_le_bytes();
            }
        }
        *rest.split_off_mut(..END_MARK.len())?.first_chunk_mut()? = END_MARK;
        Some(capacity - rest.len())
    }
}
