//! Breaks into the runner each time that it lets go of the lock, as an interrupt or another thread may.

use embassy_sync::blocking_mutex::raw::{ConstInit, CriticalSectionRawMutex, ScopedRawMutex};
use std::{cell::Cell, future::poll_fn, pin::pin, rc::Rc, thread};

thread_local! {
    /// Set while the runner is being polled, and not while the handler runs.
    static HANDLER: Cell<Option<Rc<dyn Fn()>>> = const { Cell::new(None) };
}

/// The lock that firmware has, after which a pending interrupt runs.
pub struct Lock(CriticalSectionRawMutex);

impl ConstInit for Lock {
    const INIT: Self = Self(CriticalSectionRawMutex::new());
}

// SAFETY: all locking is the inner mutex's.
unsafe impl ScopedRawMutex for Lock {
    fn try_with_lock<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        self.0.try_with_lock(work)
    }

    fn with_lock<R>(&self, work: impl FnOnce() -> R) -> R {
        let result = self.0.with_lock(work);
        if let Some(handler) = HANDLER.take().filter(|_| !thread::panicking()) {
            handler();
            HANDLER.set(Some(handler));
        }
        result
    }

    fn is_locked(&self) -> bool {
        self.0.is_locked()
    }
}

/// Runs `task`, calling `handler` whenever it has held a [`Lock`].
pub async fn interrupt(task: impl Future<Output = ()>, handler: Rc<dyn Fn()>) {
    let mut task = pin!(task);
    poll_fn(|context| {
        HANDLER.set(Some(Rc::clone(&handler)));
        let poll = task.as_mut().poll(context);
        HANDLER.set(None);
        poll
    })
    .await;
}
