//! The lock that firmware has, after which a pending interrupt runs.

use crate::interrupts;
use embassy_sync::blocking_mutex::raw::{ConstInit, CriticalSectionRawMutex, ScopedRawMutex};

pub struct InterruptedLock(CriticalSectionRawMutex);

impl ConstInit for InterruptedLock {
    const INIT: Self = Self(CriticalSectionRawMutex::new());
}

// SAFETY: all locking is the inner mutex's.
unsafe impl ScopedRawMutex for InterruptedLock {
    fn try_with_lock<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        self.0.try_with_lock(work)
    }

    fn with_lock<R>(&self, work: impl FnOnce() -> R) -> R {
        let result = self.0.with_lock(work);
        interrupts::run_pending();
        result
    }

    fn is_locked(&self) -> bool {
        self.0.is_locked()
    }
}
