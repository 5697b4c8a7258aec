//! A lock for each producer. A critical section would be one lock for the whole process.

use std::hint::spin_loop;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use embassy_sync::blocking_mutex::raw::{ConstInit, ScopedRawMutex};

/// How often a waiting thread looks at the lock before it pauses. A send holds the lock for far less time.
const SPINS: u32 = 100;
const PAUSE: Duration = Duration::from_micros(20);

/// A lock whose holder never has to wake anybody.
///
/// A busy sender releases the lock millions of times a second. With a mutex, that is a system call whenever another
/// thread sleeps on it, and the woken thread mostly finds the lock taken again. Here a waiting thread wakes by itself.
///
/// The lock has cache lines to itself, so that a waiting thread does not slow the thread that holds it.
#[repr(align(128))]
pub(crate) struct HostLock {
    is_held: AtomicBool,
    /// Only the thread that holds this polls the lock. Any others sleep until their turn.
    queue: Mutex<()>,
}

/// Releases the lock, also in a panic.
struct Guard<'a>(&'a AtomicBool);

impl Drop for Guard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(false, Ordering::Release);
    }
}

impl HostLock {
    #[inline(always)]
    fn try_acquire(&self) -> Option<Guard<'_>> {
        (!self.is_held.swap(true, Ordering::Acquire)).then(|| Guard(&self.is_held))
    }

    fn spin(&self) -> Option<Guard<'_>> {
        (0..SPINS).find_map(|_| {
            spin_loop();
            if self.is_locked() { None } else { self.try_acquire() }
        })
    }

    #[cold]
    fn acquire_contended(&self) -> Guard<'_> {
        let mut turn = None;
        loop {
            match (self.spin(), &turn) {
                (Some(guard), _) => return guard,
                (None, None) => turn = Some(self.queue.lock()),
                // Sleeping, unlike yielding, lets a holder of lower priority run.
                (None, Some(_)) => thread::sleep(PAUSE),
            }
        }
    }
}

impl ConstInit for HostLock {
    const INIT: Self = Self { is_held: AtomicBool::new(false), queue: Mutex::new(()) };
}

// SAFETY: `work` only ever runs while a `Guard` exists. A guard is made only by the thread that sets `is_held`, which
// stays set until that guard is dropped. Setting the flag acquires what clearing it has released.
#[allow(unsafe_code)]
unsafe impl ScopedRawMutex for HostLock {
    fn try_with_lock<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        let _guard = self.try_acquire()?;
        Some(work())
    }

    #[inline(always)]
    fn with_lock<R>(&self, work: impl FnOnce() -> R) -> R {
        let _guard = self.try_acquire().unwrap_or_else(|| self.acquire_contended());
        work()
    }

    fn is_locked(&self) -> bool {
        self.is_held.load(Ordering::Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;
    use std::sync::atomic::AtomicU32;

    use super::*;

    #[test]
    fn no_update_is_lost_when_holders_are_put_off_the_cpu() {
        let (lock, count) = (HostLock::INIT, AtomicU32::new(0));
        let add = |step: u32| {
            let before = count.load(Ordering::Relaxed);
            if step.is_multiple_of(1000) {
                thread::sleep(PAUSE);
            }
            count.store(before + 1, Ordering::Relaxed);
        };
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (0..10_000).for_each(|step| lock.with_lock(|| add(step))));
            }
        });
        assert_eq!(count.into_inner(), 80_000);
    }

    #[test]
    fn a_failed_try_leaves_the_lock_held_and_a_panic_releases_it() {
        let lock = HostLock::INIT;
        assert_eq!(lock.with_lock(|| (lock.try_with_lock(|| ()), lock.is_locked())), (None, true));
        assert!(catch_unwind(|| lock.with_lock(|| panic!("under the lock"))).is_err());
        assert_eq!(lock.try_with_lock(|| 7), Some(7));
    }
}
