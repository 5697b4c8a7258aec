//! NOR flash in a file of the host, since QEMU's own flash cannot be written.

use core::ffi::CStr;
use core::hint::black_box;

use defmt::{expect, info};
use embedded_storage_async::nor_flash::{ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash};
use semihosting::fs::File;
use semihosting::io::{Read, Seek, SeekFrom, Write};

use crate::host;

const BLANK: u8 = 0xff;
/// The size of a chip whose file does not exist yet.
const NEW_CAPACITY: u32 = 256 * 1024;

/// A flash chip with words of `WORD` bytes and erase units of `UNIT`. Its contents are the host's file `flash`.
///
/// Like a part with ECC, it takes one write to a word between two erases. A second write panics.
pub struct Flash<const WORD: usize = 8, const UNIT: usize = 4096> {
    cells: Cells,
    /// A byte for each word, which is blank until the word is written. A written word may itself look blank.
    marks: Cells,
    capacity: u32,
    cut: Option<PowerCut>,
}

/// When the board loses power.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PowerCut {
    /// In the write that follows so many others. It tears one word.
    InWrite(u32),
    /// In the next erase. It tears about half of the words.
    InErase,
}

impl Flash {
    /// The board's chip. It is blank at first, and keeps its contents from one start of QEMU to the next.
    pub fn take() -> Self {
        Self::with_geometry()
    }
}

// The operations are never inlined, so that the spool's size can be told from the driver's.
impl<const WORD: usize, const UNIT: usize> Flash<WORD, UNIT> {
    /// As [`Flash::take`], for a chip with other sizes.
    #[inline(never)]
    pub fn with_geometry() -> Self {
        let cells = Cells::open(c"flash", NEW_CAPACITY);
        let capacity = cells.len();
        Self { cells, marks: Cells::open(c"flash-marks", capacity / WORD as u32), capacity, cut: None }
    }

    /// Has the board power down in the middle of a later write or erase.
    pub fn cut_power(&mut self, cut: PowerCut) {
        self.cut = Some(cut);
    }

    #[inline(never)]
    fn fetch(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), NorFlashErrorKind> {
        self.check(offset, bytes.len() as u32, 1);
        self.cells.read(offset, bytes);
        // A real driver can fail, so the spool's handling of that must count in its size.
        black_box(Ok(()))
    }

    #[inline(never)]
    fn program(&mut self, offset: u32, bytes: &[u8]) -> Result<(), NorFlashErrorKind> {
        self.check(offset, bytes.len() as u32, WORD);
        let (first, words) = (offset / WORD as u32, (bytes.len() / WORD) as u32);
        let is_erased = self.cells.is_blank(offset, bytes.len() as u32) && self.marks.is_blank(first, words);
        defmt::assert!(is_erased, "a second write to the flash at {=u32:#x}", offset);
        if self.cut == Some(PowerCut::InWrite(0)) {
            let finished = usize::from_le_bytes(random()) % words.max(1) as usize * WORD;
            self.cells.write(offset, &bytes[..finished]);
            self.marks.fill(first, (finished / WORD) as u32, 0);
            self.cells.tear(offset + finished as u32, bytes.as_chunks::<WORD>().0[finished / WORD]);
            info!("power cut in a write");
            host::power_down();
        }
        if let Some(PowerCut::InWrite(others)) = &mut self.cut {
            *others -= 1;
        }
        self.cells.write(offset, bytes);
        self.marks.fill(first, words, 0);
        black_box(Ok(()))
    }

    #[inline(never)]
    fn clear(&mut self, from: u32, to: u32) -> Result<(), NorFlashErrorKind> {
        self.check(from, to.wrapping_sub(from), UNIT);
        self.marks.fill(from / WORD as u32, (to - from) / WORD as u32, BLANK);
        if self.cut == Some(PowerCut::InErase) {
            for at in (from..to).step_by(WORD).filter(|_| random::<1>()[0].is_multiple_of(2)) {
                let mut word = [0; WORD];
                self.cells.read(at, &mut word);
                self.cells.tear(at, word);
            }
            info!("power cut in an erase");
            host::power_down();
        }
        self.cells.fill(from, to - from, BLANK);
        black_box(Ok(()))
    }

    fn check(&self, offset: u32, len: u32, alignment: usize) {
        let is_aligned = offset.is_multiple_of(alignment as u32) && len.is_multiple_of(alignment as u32);
        let is_inside = offset.checked_add(len).is_some_and(|end| end <= self.capacity);
        defmt::assert!(is_aligned && is_inside, "the flash cannot take {=u32} bytes at {=u32:#x}", len, offset);
    }
}

impl<const WORD: usize, const UNIT: usize> ErrorType for Flash<WORD, UNIT> {
    type Error = NorFlashErrorKind;
}

impl<const WORD: usize, const UNIT: usize> ReadNorFlash for Flash<WORD, UNIT> {
    const READ_SIZE: usize = 1;

    async fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        self.fetch(offset, bytes)
    }

    fn capacity(&self) -> usize {
        self.capacity as usize
    }
}

impl<const WORD: usize, const UNIT: usize> NorFlash for Flash<WORD, UNIT> {
    const WRITE_SIZE: usize = WORD;
    const ERASE_SIZE: usize = UNIT;

    async fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        self.program(offset, bytes)
    }

    async fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        self.clear(from, to)
    }
}

/// A file of the host, as an array of bytes.
struct Cells(File);

impl Cells {
    const CHUNK: usize = 64;

    /// Opens a file, or makes one of `len` blank bytes.
    fn open(name: &CStr, len: u32) -> Self {
        let open = || File::options().read(true).write(true).open(name).ok();
        let file = open().or_else(|| {
            // The file gets its name once it is whole, since QEMU may end at any moment.
            Self(File::create(c"flash-new").ok()?).fill(0, len, BLANK);
            semihosting::fs::rename(c"flash-new", name).ok().and_then(|()| open())
        });
        Self(expect!(file, "the host has no file for the flash"))
    }

    fn len(&self) -> u32 {
        expect!(self.0.metadata().ok(), "the flash's file has no size").len() as u32
    }

    fn read(&self, offset: u32, bytes: &mut [u8]) {
        expect!(self.at(offset).read_exact(bytes).ok(), "the flash's file cannot be read");
    }

    fn write(&self, offset: u32, bytes: &[u8]) {
        expect!(self.at(offset).write_all(bytes).ok(), "the flash's file cannot be written");
    }

    fn is_blank(&self, offset: u32, len: u32) -> bool {
        let mut buffer = [0; Self::CHUNK];
        Self::chunks(offset, len).all(|(at, len)| {
            self.read(at, &mut buffer[..len]);
            buffer[..len].iter().all(|&byte| byte == BLANK)
        })
    }

    fn fill(&self, offset: u32, len: u32, byte: u8) {
        Self::chunks(offset, len).for_each(|(at, len)| self.write(at, &[byte; Self::CHUNK][..len]));
    }

    /// Stores `word` with some of its zero bits at one, as a cut leaves it.
    fn tear<const LEN: usize>(&self, offset: u32, mut word: [u8; LEN]) {
        word.iter_mut().zip(random::<LEN>()).for_each(|(byte, noise)| *byte |= noise);
        self.write(offset, &word);
    }

    fn chunks(offset: u32, len: u32) -> impl Iterator<Item = (u32, usize)> {
        let end = offset + len;
        (offset..end).step_by(Self::CHUNK).map(move |at| (at, Self::CHUNK.min((end - at) as usize)))
    }

    fn at(&self, offset: u32) -> &File {
        let mut file = &self.0;
        expect!(file.seek(SeekFrom::Start(offset.into())).ok(), "the flash's file cannot be reached");
        file
    }
}

fn random<const LEN: usize>() -> [u8; LEN] {
    let mut bytes = [0; LEN];
    host::fill_with_random(&mut bytes);
    bytes
}
