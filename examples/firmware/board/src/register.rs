//! A memory-mapped register.

/// The address of a 32-bit register of the chip.
#[derive(Clone, Copy)]
pub(crate) struct Register(pub(crate) usize);

impl Register {
    pub(crate) fn read(self) -> u32 {
        // SAFETY: only the chip's module makes registers, from the addresses of its peripherals.
        unsafe { (self.0 as *const u32).read_volatile() }
    }

    pub(crate) fn write(self, value: u32) {
        // SAFETY: as for `read`.
        unsafe { (self.0 as *mut u32).write_volatile(value) }
    }

    /// Takes `len` bytes out of a FIFO, a word at a time, and keeps those that fit.
    pub(crate) fn read_fifo(self, len: usize, into: &mut [u8]) {
        let bytes = (0..len.div_ceil(4)).flat_map(|_| self.read().to_le_bytes());
        for (at, byte) in bytes.enumerate() {
            if let Some(slot) = into.get_mut(at) {
                *slot = byte;
            }
        }
    }

    /// Puts bytes into a FIFO, padded to whole words.
    pub(crate) fn write_fifo(self, bytes: &[u8]) {
        for chunk in bytes.chunks(4) {
            let word = chunk.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
            self.write(word);
        }
    }
}
