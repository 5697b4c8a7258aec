//! The serial port. It has flow control, so bytes wait at the modem until they are read.

use core::cell::Cell;
use core::future::poll_fn;
use core::task::Poll;

use critical_section::Mutex;
use embassy_sync::waitqueue::AtomicWaker;

use crate::chip;

static READER: AtomicWaker = AtomicWaker::new();
static ON_RECEIVE: Mutex<Cell<fn()>> = Mutex::new(Cell::new(|| {}));

pub(crate) extern "C" fn on_interrupt() {
    chip::listen(false);
    READER.wake();
    critical_section::with(|section| ON_RECEIVE.borrow(section).get())();
}

/// The serial port.
pub struct Serial(());

impl Serial {
    pub(crate) fn new(on_receive: fn()) -> Self {
        critical_section::with(|section| ON_RECEIVE.borrow(section).set(on_receive));
        Self(())
    }

    /// Whether a byte has come.
    pub fn has_input(&self) -> bool {
        chip::has_input()
    }

    /// Waits for a byte. Cancelling this loses none.
    pub async fn read(&mut self) -> u8 {
        poll_fn(|cx| {
            if chip::has_input() {
                return Poll::Ready(chip::receive());
            }
            READER.register(cx.waker());
            chip::listen(true);
            Poll::Pending
        })
        .await
    }

    /// Blocks until the bytes are out.
    pub fn write(&mut self, bytes: &[u8]) {
        bytes.iter().copied().for_each(chip::transmit);
    }
}
