//! NOR flash that forbids a second write, and tears words when the power is cut.

use super::supply::Fate;
use crate::{Clock, Simulation, lock};
use embedded_storage_async::nor_flash::{ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash};
use fastrand::Rng;
use std::{
    fmt,
    future::pending,
    ops::Range,
    sync::{Arc, Mutex},
    time::Duration,
};

const ERASE_SIZE: usize = 4096;
const ERASE_TIME: Duration = Duration::from_millis(20);

/// NOR flash with words of `WRITE_SIZE` bytes and erase units of 4 KiB. A clone is the same chip.
///
/// A cut leaves each word of the write or erase that it interrupts unchanged, finished, torn or *weak*. A weak word
/// reads as finished or as torn, at random each time. A write to a word that is not erased fails.
#[derive(Clone)]
pub struct Flash<const WRITE_SIZE: usize> {
    chip: Arc<Mutex<Chip>>,
    clock: Clock,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Word {
    Erased,
    Written,
    Torn,
    Weak,
}

struct Chip {
    bytes: Vec<u8>,
    words: Vec<Word>,
    erases: Vec<u32>,
    has_ecc: bool,
    worn_out: Range<usize>,
    bytes_written: u64,
    second_writes: u64,
    random: Rng,
}

impl<const WRITE_SIZE: usize> Flash<WRITE_SIZE> {
    /// A blank chip of `len` bytes, on the simulation's power.
    pub fn new(simulation: &Simulation, len: usize) -> Self {
        let chip = Chip {
            bytes: vec![0xff; len],
            words: vec![Word::Erased; len / WRITE_SIZE],
            erases: vec![0; len / ERASE_SIZE],
            has_ecc: false,
            worn_out: 0..0,
            bytes_written: 0,
            second_writes: 0,
            random: simulation.world().network.random.fork(),
        };
        Self { chip: Arc::new(Mutex::new(chip)), clock: simulation.clock() }
    }

    /// Makes a read of a torn word fail, as it does on a part with ECC.
    #[must_use]
    pub fn with_ecc(self) -> Self {
        lock(&self.chip).has_ecc = true;
        self
    }

    /// The whole chip, as the storage of a spool.
    pub fn storage(&self) -> batchling::spool::Flash<Self> {
        batchling::spool::Flash::new(self.clone(), 0..u32::MAX)
    }

    /// The chip's bytes.
    pub fn image(&self) -> Vec<u8> {
        lock(&self.chip).bytes.clone()
    }

    /// Replaces the chip's bytes, as a programmer or damage would. Panics if the length differs.
    pub fn set_image(&self, image: &[u8]) {
        let chip = &mut *lock(&self.chip);
        chip.bytes.copy_from_slice(image);
        let state = |word: &[u8]| if word.iter().all(|&byte| byte == 0xff) { Word::Erased } else { Word::Written };
        chip.words = image.chunks(WRITE_SIZE).map(state).collect();
    }

    /// Has writes to these bytes seem to succeed, and not read back. An empty range ends that.
    pub fn wear_out(&self, bytes: Range<usize>) {
        lock(&self.chip).worn_out = bytes;
    }

    /// How often each erase unit has been erased.
    pub fn erases(&self) -> Vec<u32> {
        lock(&self.chip).erases.clone()
    }

    /// How many bytes have been written.
    pub fn bytes_written(&self) -> u64 {
        lock(&self.chip).bytes_written
    }

    /// How many writes have gone to a word that an earlier write had finished. Some parts forbid that.
    pub fn second_writes(&self) -> u64 {
        lock(&self.chip).second_writes
    }

    /// Does an operation as far as the power allows. It never returns if the power is cut.
    async fn operate(
        &self,
        range: Range<usize>,
        unit: usize,
        work: impl FnOnce(&mut Chip, bool) -> bool,
    ) -> Result<(), NorFlashErrorKind> {
        if !range.start.is_multiple_of(unit) || !range.end.is_multiple_of(unit) {
            return Err(NorFlashErrorKind::NotAligned);
        } else if range.end > self.capacity() {
            return Err(NorFlashErrorKind::OutOfBounds);
        }
        let fate = lock(&self.clock.0).power.begin_operation();
        let has_worked = fate != Fate::NeverBegins && work(&mut lock(&self.chip), fate == Fate::Torn);
        match fate {
            Fate::Finishes if has_worked => Ok(()),
            Fate::Finishes => Err(NorFlashErrorKind::Other),
            _ => pending().await,
        }
    }
}

impl Chip {
    /// Gives the word at `at` these `bytes` and this `state` or, if the operation `is_torn`, any step towards that.
    fn change(&mut self, at: usize, bytes: &[u8], state: Word, is_torn: bool) {
        let (word, place) = (&mut self.words[at / bytes.len()], &mut self.bytes[at..][..bytes.len()]);
        match if is_torn { self.random.u8(..4) } else { 0 } {
            0 => {
                *word = state;
                place.copy_from_slice(bytes);
            }
            1 => {}
            2 => {
                *word = Word::Weak;
                place.copy_from_slice(bytes);
            }
            _ => {
                *word = Word::Torn;
                place.iter_mut().zip(bytes).for_each(|(old, new)| *old ^= (*old ^ new) & self.random.u8(..));
            }
        }
    }
}

impl<const WRITE_SIZE: usize> ErrorType for Flash<WRITE_SIZE> {
    type Error = NorFlashErrorKind;
}

impl<const WRITE_SIZE: usize> ReadNorFlash for Flash<WRITE_SIZE> {
    const READ_SIZE: usize = 1;

    async fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), NorFlashErrorKind> {
        let (chip, start) = (&mut *lock(&self.chip), offset as usize);
        bytes.copy_from_slice(chip.bytes.get(start..start + bytes.len()).ok_or(NorFlashErrorKind::OutOfBounds)?);
        for word in start / WRITE_SIZE..(start + bytes.len()).div_ceil(WRITE_SIZE) {
            let reads_wrong = chip.words[word] == Word::Weak && chip.random.bool();
            if chip.has_ecc && (reads_wrong || chip.words[word] == Word::Torn) {
                return Err(NorFlashErrorKind::Other);
            } else if reads_wrong {
                bytes[(word * WRITE_SIZE).saturating_sub(start)] ^= 1 << chip.random.u8(..8);
            }
        }
        Ok(())
    }

    fn capacity(&self) -> usize {
        lock(&self.chip).bytes.len()
    }
}

impl<const WRITE_SIZE: usize> NorFlash for Flash<WRITE_SIZE> {
    const WRITE_SIZE: usize = WRITE_SIZE;
    const ERASE_SIZE: usize = ERASE_SIZE;

    async fn erase(&mut self, from: u32, to: u32) -> Result<(), NorFlashErrorKind> {
        let range = from as usize..to as usize;
        self.clock.sleep(ERASE_TIME).await;
        let erase = |chip: &mut Chip, is_torn| {
            range
                .clone()
                .step_by(WRITE_SIZE)
                .for_each(|at| chip.change(at, &[0xff; WRITE_SIZE], Word::Erased, is_torn));
            chip.erases[range.start / ERASE_SIZE..range.end / ERASE_SIZE].iter_mut().for_each(|count| *count += 1);
            true
        };
        self.operate(range.clone(), ERASE_SIZE, erase).await
    }

    async fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), NorFlashErrorKind> {
        let range = offset as usize..offset as usize + bytes.len();
        embassy_futures::yield_now().await;
        let write = |chip: &mut Chip, is_torn| {
            let words = &chip.words[range.start / WRITE_SIZE..range.end / WRITE_SIZE];
            chip.second_writes += u64::from(words.contains(&Word::Written));
            if words.iter().any(|&word| word != Word::Erased) {
                return false;
            }
            chip.bytes_written += bytes.len() as u64;
            for (at, word) in range.clone().step_by(WRITE_SIZE).zip(bytes.chunks(WRITE_SIZE)) {
                chip.change(at, word, Word::Written, is_torn);
                chip.bytes[at] ^= u8::from(chip.worn_out.contains(&at));
            }
            true
        };
        self.operate(range.clone(), WRITE_SIZE, write).await
    }
}

impl<const WRITE_SIZE: usize> fmt::Debug for Flash<WRITE_SIZE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flash").field("capacity", &self.capacity()).finish_non_exhaustive()
    }
}
