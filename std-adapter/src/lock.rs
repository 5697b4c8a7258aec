//! A lock for each producer. A critical section would be one lock for the whole process.

use std::sync::{Mutex, PoisonError, TryLockError};

use embassy_sync::blocking_mutex::raw::{ConstInit, ScopedRawMutex};

/// The mutex has cache lines to itself, so that a waiting thread does not slow the thread that holds it.
#[repr(align(128))]
pub(crate) struct HostLock(Mutex<()>);

impl ConstInit for HostLock {
    const INIT: Self = Self(Mutex::new(()));
}

// SAFETY: `work` only ever runs while a guard of the mutex is held, and std's mutex is not re-entrant.
#[allow(unsafe_code)]
unsafe impl ScopedRawMutex for HostLock {
    fn try_with_lock<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        match self.0.try_lock() {
            Err(TryLockError::WouldBlock) => None,
            _guard => Some(work()),
        }
    }

    #[inline(always)]
    fn with_lock<R>(&self, work: impl FnOnce() -> R) -> R {
        let _guard = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        work()
    }

    fn is_locked(&self) -> bool {
        self.try_with_lock(|| ()).is_none()
    }
}
