//! A file as the storage of a spool. Its calls block, so it belongs on a thread of its own.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use batchling::spool::{Geometry, Storage, StorageError};

use crate::host::crc32c;
use crate::logging::emit;

/// No block that holds synced bytes is written again, because a loss of power could then damage those.
const BLOCK: usize = 4096;
/// The most that is written in one system call. It is whole blocks, or the kernel would have to read the rest of one.
const WRITE_LEN: usize = 512 * 1024;
/// The most that is read ahead in one system call.
const READ_LEN: usize = 256 * 1024;

pub(crate) struct SpoolFile {
    file: File,
    len: u64,
    /// Bytes that have yet to be written.
    pending: Buffer,
    /// Bytes that have been read ahead, because a read went on from an earlier one.
    ahead: Buffer,
    /// The bytes of any other read. A look at a segment's header comes between any two runs, and must not cost `ahead`.
    aside: Buffer,
    /// The kind of the last error that was logged.
    logged: Option<io::ErrorKind>,
}

#[derive(Default)]
struct Buffer {
    offset: u64,
    bytes: Vec<u8>,
}

impl Buffer {
    fn end(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }

    #[inline]
    fn get(&self, offset: u64, len: usize) -> Option<&[u8]> {
        self.bytes.get(offset.checked_sub(self.offset)?.try_into().ok()?..)?.get(..len)
    }

    fn leads_to(&self, offset: u64) -> bool {
        (self.offset..=self.end() + BLOCK as u64).contains(&offset)
    }

    /// Reads `len` bytes at `offset`. A bad block does not cost the bytes before it.
    fn fill(&mut self, mut file: &File, offset: u64, len: usize) -> io::Result<()> {
        file.seek(SeekFrom::Start(offset))?;
        self.offset = offset;
        self.bytes.resize(len, 0);
        let mut filled = 0;
        while filled < len {
            match file.read(&mut self.bytes[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    self.bytes.truncate(filled);
                    return Err(error);
                }
            }
        }
        // A file that has been cut short reads as zeros from there on.
        self.bytes[filled..].fill(0);
        Ok(())
    }
}

impl SpoolFile {
    pub(super) fn new(file: File, len: u64) -> Self {
        let pending = Buffer { offset: 0, bytes: Vec::with_capacity(WRITE_LEN) };
        let ahead = Buffer { offset: 0, bytes: Vec::with_capacity(READ_LEN) };
        let aside = Buffer { offset: 0, bytes: Vec::with_capacity(BLOCK) };
        Self { file, len, pending, ahead, aside, logged: None }
    }

    #[inline]
    fn cached(&self, offset: u64, len: usize) -> Option<&[u8]> {
        self.ahead.get(offset, len).or_else(|| self.aside.get(offset, len))
    }

    /// Reads at least `len` bytes at `offset`. Each read that goes on from an earlier one takes twice as much.
    #[cold]
    fn read_ahead(&mut self, offset: u64, len: usize) -> Option<&[u8]> {
        let earlier = [&self.ahead, &self.aside].into_iter().find(|buffer| buffer.leads_to(offset));
        let read = match earlier.map(|buffer| buffer.bytes.len()) {
            Some(earlier_len) => self.ahead.fill(&self.file, offset, (2 * earlier_len).clamp(BLOCK, READ_LEN).max(len)),
            None => self.aside.fill(&self.file, offset, BLOCK.max(len)),
        };
        _ = self.report(read);
        self.cached(offset, len)
    }

    fn write_pending(&mut self) -> io::Result<()> {
        let Self { file, pending, ahead, aside, .. } = self;
        for cache in [ahead, aside] {
            if pending.offset < cache.end() && cache.offset < pending.end() {
                cache.bytes.clear();
            }
        }
        let written = file.seek(SeekFrom::Start(pending.offset)).and_then(|_| file.write_all(&pending.bytes));
        pending.offset = pending.end();
        pending.bytes.clear();
        written
    }

    /// Has the disk begin on the last full write, while the rest of its commit is still being copied.
    fn begin_write_back(&self) {
        // Linux takes this advice by writing the dirty pages, and keeps those in its cache.
        #[cfg(target_os = "linux")]
        if let Ok(start) = (self.pending.offset - WRITE_LEN as u64).try_into() {
            use nix::fcntl::{PosixFadviseAdvice::POSIX_FADV_DONTNEED, posix_fadvise};
            _ = posix_fadvise(&self.file, start, WRITE_LEN as _, POSIX_FADV_DONTNEED);
        }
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
        match self.cached(offset, bytes.len()) {
            Some(cached) => bytes.copy_from_slice(cached),
            None => bytes.copy_from_slice(self.read_ahead(offset, bytes.len()).ok_or(StorageError)?),
        }
        Ok(())
    }

    async fn write(&mut self, offset: u64, mut bytes: &[u8]) -> Result<(), StorageError> {
        if self.pending.bytes.is_empty() {
            self.pending.offset = offset;
        }
        while let Some(front) = bytes.split_off(..WRITE_LEN - self.pending.bytes.len()) {
            self.pending.bytes.extend_from_slice(front);
            let written = self.write_pending();
            self.report(written)?;
            self.begin_write_back();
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

#[cfg(test)]
mod tests {
    use futures_lite::future::block_on;

    use super::*;

    #[test]
    fn reads_give_the_last_stretches_that_were_synced() {
        const LEN: usize = 4 * WRITE_LEN;
        let path = std::env::temp_dir().join(format!("batchling-spool-file-{}", std::process::id()));
        let file = File::options().read(true).write(true).create_new(true).open(&path).unwrap();
        // The file starts empty, so some reads go past its end.
        let (mut storage, mut model) = (SpoolFile::new(file, LEN as u64), vec![0; LEN]);
        let (mut random, mut places) = (fastrand::Rng::with_seed(1), [0; 2]);
        for stretch in 1..=24 {
            let start = random.usize(..WRITE_LEN / BLOCK) * BLOCK;
            let mut end = start;
            for len in [WRITE_LEN * (stretch % 2), random.usize(..2 * WRITE_LEN) >> random.u8(..12), stretch % 3] {
                model[end..][..len].fill(random.u8(1..));
                block_on(storage.write(end as u64, &model[end..][..len])).unwrap();
                end += len;
            }
            model[end..end.next_multiple_of(BLOCK)].fill(0);
            block_on(storage.sync()).unwrap();
            for _ in 0..200 {
                let (place, len) = (&mut places[usize::from(random.u8(..8) == 0)], random.usize(..3 * BLOCK));
                if *place + len > LEN || random.u8(..100) == 0 {
                    *place = random.usize(..LEN - len);
                }
                let mut bytes = vec![0xff; len];
                block_on(storage.read(*place as u64, &mut bytes)).unwrap();
                assert!(bytes == model[*place..][..len], "stretch {stretch}: {len} bytes at {place}");
                *place += len;
            }
            // The next stretch is likely to overwrite what these reads leave in the caches.
            for place in [WRITE_LEN / 2, WRITE_LEN / 2 + BLOCK, WRITE_LEN] {
                let mut bytes = [0xff; 16];
                block_on(storage.read(place as u64, &mut bytes)).unwrap();
                assert_eq!(bytes, model[place..][..16]);
            }
            places[0] = WRITE_LEN / 2 + BLOCK;
            places[1] = WRITE_LEN;
        }
        drop(storage);
        std::fs::remove_file(path).unwrap();
    }
}
