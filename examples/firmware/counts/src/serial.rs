//! A serial line to one broker. It blocks with the stopwatch stopped, so that counts repeat exactly.

use core::convert::Infallible;

use batchling::{Cause, Stream, TakeTurns, Transport};
use embedded_io_async::{ErrorType, Read, Write};

use crate::stopwatch;

const DATA: *mut u32 = 0x4000_c000 as _;
const FLAGS: *const u32 = 0x4000_c018 as _;
const NOTHING_RECEIVED: u32 = 1 << 4;

#[derive(Default)]
pub struct Serial {
    /// Bytes of the current reply that are still to come.
    owed: usize,
}

impl Transport for Serial {
    async fn connect(&mut self, _: &str, _: u16) -> Result<impl Stream, Cause> {
        Ok(TakeTurns::new(self))
    }
}

impl ErrorType for Serial {
    type Error = Infallible;
}

impl Read for Serial {
    async fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Infallible> {
        stopwatch::stop();
        let mut start = 0;
        if self.owed == 0 {
            let length = [(); 4].map(|()| receive());
            buffer[..4].copy_from_slice(&length);
            (start, self.owed) = (4, u32::from_be_bytes(length) as usize);
        }
        let end = buffer.len().min(start + self.owed);
        buffer[start..end].fill_with(receive);
        self.owed -= end - start;
        stopwatch::start();
        Ok(end)
    }
}

impl Write for Serial {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        stopwatch::stop();
        // SAFETY: this is the first UART's data register. QEMU's never fills up.
        bytes.iter().for_each(|&byte| unsafe { DATA.write_volatile(byte.into()) });
        stopwatch::start();
        Ok(bytes.len())
    }

    async fn flush(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}

fn receive() -> u8 {
    // SAFETY: these are the first UART's registers.
    unsafe {
        while FLAGS.read_volatile() & NOTHING_RECEIVED != 0 {}
        DATA.read_volatile() as u8
    }
}
