//! A spool's storage on NOR flash.

use core::ops::Range;

use embedded_storage_async::nor_flash::NorFlash;

use super::{Geometry, Storage, StorageError};
use crate::common::storage::copy;

/// Some drivers hand their buffers to DMA, which needs whole words.
#[repr(align(4))]
struct Aligned<const LEN: usize>([u8; LEN]);

/// A range of any [`NorFlash`], as the [`Storage`] of a spool.
///
/// It writes no word twice between two erases, and reads each write back. A part with ECC needs a driver whose `read`
/// fails on a torn word, and does not fault.
///
/// `BUFFER` is the most that is read or written at once. It must be a multiple of the part's read and write sizes.
pub struct Flash<F, const BUFFER: usize = 32> {
    flash: F,
    range: Range<u32>,
    /// Where the pending bytes go, and how many there are.
    pending_at: u32,
    pending_len: usize,
    pending: Aligned<BUFFER>,
    scratch: Aligned<BUFFER>,
}

impl<F: NorFlash> Flash<F> {
    /// Uses `range` of `flash`, whose write size is at most 32 bytes. Erase units that lie partly outside are left alone.
    pub fn new(flash: F, range: Range<u32>) -> Self {
        Self::with_buffer(flash, range)
    }
}

impl<F: NorFlash, const BUFFER: usize> Flash<F, BUFFER> {
    /// As [`Flash::new`], for a larger write size or fewer calls of the driver: `Flash::<_, 256>::with_buffer`.
    pub fn with_buffer(flash: F, range: Range<u32>) -> Self {
        const {
            let fits = BUFFER > 0 && BUFFER.is_multiple_of(F::WRITE_SIZE) && BUFFER.is_multiple_of(F::READ_SIZE);
            assert!(fits, "use Flash::with_buffer, with a multiple of the part's read and write sizes");
        }
        let end = range.end.min(flash.capacity().try_into().unwrap_or(u32::MAX));
        let range = range.start.next_multiple_of(F::ERASE_SIZE as u32)..end;
        Self { flash, range, pending_at: 0, pending_len: 0, pending: Aligned([0; _]), scratch: Aligned([0; _]) }
    }

    /// Writes the pending bytes, padded to whole words, and checks that they read back.
    async fn program(&mut self) -> Result<(), StorageError> {
        let (at, len) = (self.pending_at, self.pending_len.next_multiple_of(Self::WORD).min(BUFFER));
        // A plain fill would link `memset`, which is as large as this function.
        let padding = |index| if index < self.pending_len { 0 } else { 0xff };
        self.pending.0.iter_mut().enumerate().for_each(|(index, byte)| *byte |= padding(index));
        self.pending_at += len as u32;
        self.pending_len = 0;
        self.flash.write(at, &self.pending.0[..len]).await.map_err(|_| StorageError)?;
        self.flash.read(at, &mut self.scratch.0[..len]).await.map_err(|_| StorageError)?;
        if self.scratch.0[..len] == self.pending.0[..len] { Ok(()) } else { Err(StorageError) }
    }

    /// The least that can be both written and read back.
    const WORD: usize = if F::WRITE_SIZE > F::READ_SIZE { F::WRITE_SIZE } else { F::READ_SIZE };
}

impl<F: NorFlash, const BUFFER: usize> Storage for Flash<F, BUFFER> {
    #[inline(always)]
    fn geometry(&self) -> Geometry {
        let capacity = self.range.end.saturating_sub(self.range.start).into();
        Geometry { capacity, write_size: Self::WORD as u32, erase_size: Some(F::ERASE_SIZE as u32) }
    }

    async fn read(&mut self, offset: u64, mut bytes: &mut [u8]) -> Result<(), StorageError> {
        let mut at = self.range.start + offset as u32;
        while !bytes.is_empty() {
            let before = at as usize % F::READ_SIZE;
            let len = (before + bytes.len()).next_multiple_of(F::READ_SIZE).min(BUFFER);
            self.flash.read(at - before as u32, &mut self.scratch.0[..len]).await.map_err(|_| StorageError)?;
            let copied = copy(bytes, self.scratch.0.get(before..len).unwrap_or_default());
            bytes = bytes.get_mut(copied..).unwrap_or_default();
            at += copied as u32;
        }
        Ok(())
    }

    async fn write(&mut self, offset: u64, mut bytes: &[u8]) -> Result<(), StorageError> {
        if self.pending_len == 0 {
            self.pending_at = self.range.start + offset as u32;
        }
        while !bytes.is_empty() {
            let copied = copy(self.pending.0.get_mut(self.pending_len..).unwrap_or_default(), bytes);
            bytes = bytes.get(copied..).unwrap_or_default();
            self.pending_len += copied;
            if self.pending_len == BUFFER {
                self.program().await?;
            }
        }
        Ok(())
    }

    async fn sync(&mut self) -> Result<(), StorageError> {
        if self.pending_len == 0 { Ok(()) } else { self.program().await }
    }

    async fn erase(&mut self, offset: u64, len: u32) -> Result<(), StorageError> {
        let start = self.range.start + offset as u32;
        self.flash.erase(start, start + len).await.map_err(|_| StorageError)
    }
}

impl<F, const BUFFER: usize> core::fmt::Debug for Flash<F, BUFFER> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Flash").field("range", &self.range).finish_non_exhaustive()
    }
}
