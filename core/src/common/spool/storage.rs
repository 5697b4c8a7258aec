//! What a spool needs from its medium.

use crate::common::crc32c;
use crate::common::errors::SpoolFailure;

/// Where a spool keeps its bytes. `Flash` is one for a device, and `batchling-std` has one for a file.
///
/// The spool writes in *stretches*. A stretch starts at a multiple of [`Geometry::write_size`], each write continues
/// the one before, and [`sync`](Self::sync) ends it. No stretch covers bytes that an earlier one has written, unless
/// their segment has been erased since.
#[allow(async_fn_in_trait, reason = "a spool's task need not move between threads")]
pub trait Storage {
    /// The medium's sizes. They must not change.
    fn geometry(&self) -> Geometry;

    /// Fills `bytes` from any `offset`. A failure counts as damage to those bytes.
    async fn read(&mut self, offset: u64, bytes: &mut [u8]) -> Result<(), StorageError>;

    /// Adds any number of `bytes` to a stretch. They may be kept in a buffer. A failure ends the stretch.
    async fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), StorageError>;

    /// Pads the stretch to a multiple of the write size, and makes all that has been written durable.
    async fn sync(&mut self) -> Result<(), StorageError>;

    /// Makes a segment ready to be written again. A disk need do nothing.
    async fn erase(&mut self, offset: u64, len: u32) -> Result<(), StorageError>;

    /// As [`Platform::crc32c`](crate::Platform::crc32c).
    fn crc32c(&self, crc: u32, bytes: &[u8]) -> u32 {
        crc32c::update(crc, bytes)
    }
}

/// The sizes of a [`Storage`], in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Geometry {
    /// All that the spool may use.
    pub capacity: u64,
    /// The least that is written at once: a word of flash, or a block of a disk. At most 4,096.
    pub write_size: u32,
    /// The least that flash erases at once. It is `None` for a disk, which can overwrite and may reorder its writes.
    pub erase_size: Option<u32>,
}

/// A [`Storage`] could not do what it was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the storage failed")]
pub struct StorageError;

impl From<StorageError> for SpoolFailure {
    fn from(_: StorageError) -> Self {
        Self::Storage
    }
}
