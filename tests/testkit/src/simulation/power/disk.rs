//! A disk that keeps any part of what is not synced when the power is cut.

use super::supply::Fate;
use crate::{Clock, Simulation, lock};
use batchling::spool::{Geometry, Storage, StorageError};
use fastrand::Rng;
use std::{
    collections::BTreeMap,
    fmt,
    future::pending,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

const BLOCK: usize = 4096;
const SECTOR: usize = 512;
const SYNC_TIME: Duration = Duration::from_millis(2);

/// A file of a fixed size, as the storage of a spool. A clone is the same file.
///
/// Writes wait in a cache until a sync. A cut loses all of those, none, or any choice of their 512-byte sectors.
#[derive(Clone)]
pub struct Disk {
    file: Arc<Mutex<File>>,
    clock: Clock,
}

struct File {
    /// What a read gives.
    bytes: Vec<u8>,
    /// What the disk has of each sector that has been written since the last sync.
    unsynced: BTreeMap<usize, Vec<u8>>,
    /// Where the last write ended.
    end: usize,
    /// The cuts that have been acted on.
    cuts: u64,
    syncs: u64,
    is_failing: bool,
    random: Rng,
}

impl Disk {
    /// An empty spool of `len` bytes, on the simulation's power. Panics if that is too small.
    pub fn new(simulation: &Simulation, len: usize) -> Self {
        let (cuts, mut random) = {
            let world = &mut *simulation.world();
            (world.power.cuts, world.network.random.fork())
        };
        let id = random.u32(..);
        let file =
            File { bytes: vec![0; len], unsynced: BTreeMap::new(), end: 0, cuts, syncs: 0, is_failing: false, random };
        let disk = Self { file: Arc::new(Mutex::new(file)), clock: simulation.clock() };
        simulation.block_on(batchling::spool::format(disk.clone(), id)).expect("the disk cannot hold a spool");
        disk
    }

    /// The file's bytes.
    pub fn image(&self) -> Vec<u8> {
        self.file().bytes.clone()
    }

    /// Replaces the file, as a restored backup or damage would.
    pub fn set_image(&self, image: &[u8]) {
        let mut file = self.file();
        file.bytes = image.to_vec();
        file.unsynced.clear();
    }

    /// Has each sync fail and lose any part of what it was to write, as on a full copy-on-write file system.
    pub fn set_failing(&self, is_failing: bool) {
        self.file().is_failing = is_failing;
    }

    /// How many syncs have begun.
    pub fn syncs(&self) -> u64 {
        self.file().syncs
    }

    fn file(&self) -> MutexGuard<'_, File> {
        let cuts = lock(&self.clock.0).power.cuts;
        let mut file = lock(&self.file);
        if std::mem::replace(&mut file.cuts, cuts) != cuts {
            file.lose_unsynced();
        }
        file
    }

    /// Never returns if the power is cut.
    async fn survive(&self) {
        if lock(&self.clock.0).power.begin_operation() != Fate::Finishes {
            pending().await
        }
    }
}

impl File {
    fn put(&mut self, at: usize, bytes: &[u8]) {
        self.end = at + bytes.len();
        self.bytes.resize(self.bytes.len().max(self.end.next_multiple_of(BLOCK)), 0);
        for sector in at / SECTOR..self.end.div_ceil(SECTOR) {
            self.unsynced.entry(sector).or_insert_with(|| self.bytes[sector * SECTOR..][..SECTOR].to_vec());
        }
        self.bytes[at..self.end].copy_from_slice(bytes);
    }

    fn lose_unsynced(&mut self) {
        let eighths_lost = [0, 1, 4, 8][self.random.usize(..4)];
        for (sector, old) in std::mem::take(&mut self.unsynced) {
            if self.random.u8(..8) < eighths_lost {
                self.bytes[sector * SECTOR..][..SECTOR].copy_from_slice(&old);
            }
        }
        self.end = 0;
    }
}

impl Storage for Disk {
    fn geometry(&self) -> Geometry {
        Geometry { capacity: self.file().bytes.len() as u64, write_size: BLOCK as u32, erase_size: None }
    }

    async fn read(&mut self, offset: u64, bytes: &mut [u8]) -> Result<(), StorageError> {
        let file = self.file();
        bytes.copy_from_slice(file.bytes.get(offset as usize..offset as usize + bytes.len()).ok_or(StorageError)?);
        Ok(())
    }

    async fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), StorageError> {
        self.survive().await;
        self.file().put(offset as usize, bytes);
        Ok(())
    }

    async fn sync(&mut self) -> Result<(), StorageError> {
        {
            let mut file = self.file();
            let end = file.end;
            file.put(end, &[0; BLOCK][..end.next_multiple_of(BLOCK) - end]);
            file.syncs += 1;
        }
        self.clock.sleep(SYNC_TIME).await;
        self.survive().await;
        let mut file = self.file();
        if file.is_failing {
            file.lose_unsynced();
            return Err(StorageError);
        }
        file.unsynced.clear();
        Ok(())
    }

    async fn erase(&mut self, _offset: u64, _len: u32) -> Result<(), StorageError> {
        Ok(())
    }

    fn crc32c(&self, crc: u32, bytes: &[u8]) -> u32 {
        crc32c::crc32c_append(crc, bytes)
    }
}

impl fmt::Debug for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Disk").field("capacity", &self.geometry().capacity).finish_non_exhaustive()
    }
}
