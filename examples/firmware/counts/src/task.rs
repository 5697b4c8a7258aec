//! A future that is polled whenever it has been woken, with the stopwatch running.

use core::pin::Pin;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::task::{Context, RawWaker, RawWakerVTable, Waker};

use crate::stopwatch;

static WAKER: RawWakerVTable = RawWakerVTable::new(|flag| RawWaker::new(flag, &WAKER), wake, wake, |_| {});

unsafe fn wake(flag: *const ()) {
    // SAFETY: each waker's data is a static flag.
    unsafe { &*flag.cast::<AtomicBool>() }.store(true, Relaxed);
}

pub struct Task<'a, F> {
    future: Pin<&'a mut F>,
    is_woken: &'static AtomicBool,
    /// The instructions that its polls have taken.
    pub instructions: u32,
}

impl<'a, F: Future> Task<'a, F> {
    pub fn new(future: Pin<&'a mut F>, is_woken: &'static AtomicBool) -> Self {
        is_woken.store(true, Relaxed);
        Self { future, is_woken, instructions: 0 }
    }

    /// Polls the future if it has been woken, and gives whether it had.
    pub fn poll(&mut self) -> bool {
        let is_woken = self.is_woken.swap(false, Relaxed);
        if is_woken {
            // SAFETY: the data is a static flag, as the waker's functions expect.
            let waker = unsafe { Waker::new(core::ptr::from_ref(self.is_woken).cast(), &WAKER) };
            stopwatch::take_total();
            stopwatch::start();
            _ = self.future.as_mut().poll(&mut Context::from_waker(&waker));
            stopwatch::stop();
            self.instructions += stopwatch::take_total();
        }
        is_woken
    }
}
