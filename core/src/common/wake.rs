//! Waking tasks. Every wake-up in this crate goes through here, so that a loop with no executor learns of it too.
//!
//! Safe code cannot make a waker without a heap, so such a loop polls with one that does nothing, and reads a flag.
//! In a firmware that never reads the flag, link-time optimisation drops it.

use core::sync::atomic::{AtomicBool, Ordering};
use core::task::Waker;

use embassy_sync::waitqueue::WakerRegistration;

static IS_NOTED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub(crate) fn task(waker: Waker) {
    note();
    waker.wake();
}

#[inline(always)]
pub(crate) fn task_by_ref(waker: &Waker) {
    note();
    waker.wake_by_ref();
}

#[inline(always)]
pub(crate) fn registered(mut registration: WakerRegistration) {
    if registration.occupied() {
        note();
    }
    registration.wake();
}

/// Lets the executor, and the task's other futures, run before this future goes on.
pub(crate) async fn after_others() {
    note();
    embassy_futures::yield_now().await;
}

// The flag only asks for a poll. The lock orders what that poll then sees.

#[inline(always)]
pub(crate) fn note() {
    IS_NOTED.store(true, Ordering::Relaxed);
}

#[inline(always)]
pub(crate) fn forget() {
    IS_NOTED.store(false, Ordering::Relaxed);
}

/// Whether anything was woken since [`forget`].
#[inline(always)]
pub(crate) fn is_noted() -> bool {
    IS_NOTED.load(Ordering::Relaxed)
}
