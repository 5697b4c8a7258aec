//! What the `spool` feature adds to this firmware: a flash whose driver runs with the stopwatch stopped.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use batchling::Runner;
use batchling::spool::Flash;
use defmt::unwrap;
use embassy_futures::block_on;
use embedded_storage_async::nor_flash::{ErrorType, NorFlash, NorFlashErrorKind, ReadNorFlash};

use crate::stopwatch;

const SPOOL_LEN: u32 = 128 * 1024;

/// Gives `runner` a new spool in the next part of the flash. The future is the spool's task.
pub fn open(runner: &mut Runner) -> impl Future<Output = ()> + use<> {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let start = NEXT.fetch_add(SPOOL_LEN, Relaxed);
    let flash = Flash::new(Untimed(board::Flash::take()), start..start + SPOOL_LEN);
    unwrap!(block_on(runner.spool(flash))).run()
}

struct Untimed(board::Flash);

fn untimed<T>(operation: impl Future<Output = T>) -> T {
    stopwatch::stop();
    let result = block_on(operation);
    stopwatch::start();
    result
}

impl ErrorType for Untimed {
    type Error = NorFlashErrorKind;
}

impl ReadNorFlash for Untimed {
    const READ_SIZE: usize = <board::Flash>::READ_SIZE;

    async fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        untimed(self.0.read(offset, bytes))
    }

    fn capacity(&self) -> usize {
        self.0.capacity()
    }
}

impl NorFlash for Untimed {
    const WRITE_SIZE: usize = <board::Flash>::WRITE_SIZE;
    const ERASE_SIZE: usize = <board::Flash>::ERASE_SIZE;

    async fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        untimed(self.0.write(offset, bytes))
    }

    async fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        untimed(self.0.erase(from, to))
    }
}
