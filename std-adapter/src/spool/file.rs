//! A file as the storage of a spool. Its calls block, so it belongs on a thread of its own.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use batchling::spool::{Geometry, Storage, StorageError};

use crate::host::crc32c;
use crate::logging::emit;

/// No block that holds synced bytes is written again, because a loss of power could then damage those.
const BLOCK: usize = 4096;
/// The most that is written or read ahead in one system call.
const BUFFER_LEN: usize = 256 * 1024;

pub(crate) struct SpoolFile {
    file: File,
    len: u64,
    /// Bytes that have yet to be written.
    pending: Buffer,
    /// Bytes that have been read ahead.
    cached: Buffer,
    /// The kind of the last error that was logged.
    logged: Option<io::ErrorKind>,
}

struct Buffer {
    offset: u64,
    bytes: Vec<u8>,
}

impl Buffer {
    fn new() -> Self {
        Self { offset: 0, bytes: Vec::with_capacity(BUFFER_LEN + BLOCK) }
    }

    fn end(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }

    fn get(&self, offset: u64, len: usize) -> Option<&[u8]> {
        self.bytes.get(offset.checked_sub(self.offset)?.try_into().ok()?..)?.get(..len)
    }
}

impl SpoolFile {
    pub(super) fn new(file: File, len: u64) -> Self {
        Self { file, len, pending: Buffer::new(), cached: Buffer::new(), logged: None }
    }

    /// Fills the cache from `offset` on. Each read that goes on from the last takes twice as much.
    fn read_ahead(&mut self, offset: u64, len: usize) -> io::Result<()> {
        let goes_on = (self.cached.offset..=self.cached.end() + BLOCK as u64).contains(&offset);
        let ahead = if goes_on { 2 * self.cached.bytes.len() } else { 0 }.clamp(BLOCK, BUFFER_LEN).max(len);
        self.cached.offset = offset;
        self.cached.bytes.clear();
        self.file.seek(SeekFrom::Start(offset))?;
        let read = (&self.file).take(ahead as u64).read_to_end(&mut self.cached.bytes);
        // A bad block further on must not cost the bytes that were asked for.
        if read.is_ok() {
            // A file that has been cut short reads as zeros from there on.
            self.cached.bytes.resize(ahead, 0);
        }
        read.map(drop)
    }

    fn write_pending(&mut self) -> io::Result<()> {
        let Buffer { offset, bytes } = &mut self.pending;
        if *offset < self.cached.end() && self.cached.offset < *offset + bytes.len() as u64 {
            self.cached.bytes.clear();
        }
        let written = self.file.seek(SeekFrom::Start(*offset)).and_then(|_| self.file.write_all(bytes));
        *offset += bytes.len() as u64;
        bytes.clear();
        written
    }

    fn report(&mut self, result: io::Result<()>) -> Result<(), StorageError> {
        result.map_err(|error| {
            if self.logged.replace(error.kind()) != Some(error.kind()) {
                emit!(error, "the spool's file has failed: {error}");
            }
            StorageError
        })
    }
}

impl Storage for SpoolFile {
    fn geometry(&self) -> Geometry {
        Geometry { capacity: self.len, write_size: BLOCK as u32, erase_size: None }
    }

    #[inline]
    async fn read(&mut self, offset: u64, bytes: &mut [u8]) -> Result<(), StorageError> {
        if self.cached.get(offset, bytes.len()).is_none() {
            let read = self.read_ahead(offset, bytes.len());
            _ = self.report(read);
        }
        bytes.copy_from_slice(self.cached.get(offset, bytes.len()).ok_or(StorageError)?);
        Ok(())
    }

    async fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), StorageError> {
        if self.pending.bytes.len() + bytes.len() > BUFFER_LEN {
            let written = self.write_pending();
            self.report(written)?;
        }
        if self.pending.bytes.is_empty() {
            self.pending.offset = offset;
        }
        self.pending.bytes.extend_from_slice(bytes);
        Ok(())
    }

    async fn sync(&mut self) -> Result<(), StorageError> {
        let padding = self.pending.end().next_multiple_of(BLOCK as u64) - self.pending.end();
        self.pending.bytes.resize(self.pending.bytes.len() + padding as usize, 0);
        let synced = self.write_pending().and_then(|()| self.file.sync_data());
        self.report(synced)
    }

    async fn erase(&mut self, _offset: u64, _len: u32) -> Result<(), StorageError> {
        Ok(())
    }

    #[inline]
    fn crc32c(&self, crc: u32, bytes: &[u8]) -> u32 {
        crc32c(crc, bytes)
    }
}
