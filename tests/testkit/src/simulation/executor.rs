//! Polls woken tasks in the order that they were spawned.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
};

pub(super) struct Task<'a, T = ()> {
    future: Pin<Box<dyn Future<Output = T> + 'a>>,
    woken: Arc<Flag>,
    waker: Waker,
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::SeqCst);
    }
}

impl<'a, T> Task<'a, T> {
    pub fn new(future: impl Future<Output = T> + 'a) -> Self {
        let woken = Arc::new(Flag(AtomicBool::new(true)));
        Self { future: Box::pin(future), waker: Arc::clone(&woken).into(), woken }
    }

    pub fn is_woken(&self) -> bool {
        self.woken.0.load(Ordering::SeqCst)
    }

    /// Polls only if woken, so that a lost wake-up shows as a hang.
    pub fn poll_if_woken(&mut self) -> Poll<T> {
        if !self.woken.0.swap(false, Ordering::SeqCst) {
            return Poll::Pending;
        }
        (self.future.as_mut()).poll(&mut Context::from_waker(&self.waker))
    }
}
