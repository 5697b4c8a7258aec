//! Polls woken tasks in the order that they were spawned.

use std::{
    cell::RefCell,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
};

#[derive(Default)]
pub(super) struct Executor {
    tasks: RefCell<Vec<Task<'static>>>,
    /// Kept apart, so that a running future can spawn.
    spawned: RefCell<Vec<Task<'static>>>,
}

impl Executor {
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.spawned.borrow_mut().push(Task::new(task));
    }

    /// Polls each woken task once, and gives how many there were.
    pub fn poll_woken(&self) -> usize {
        let mut tasks = self.tasks.borrow_mut();
        tasks.append(&mut self.spawned.borrow_mut());
        let mut polls = 0;
        tasks.retain_mut(|task| {
            polls += usize::from(task.is_woken());
            task.poll_if_woken().is_pending()
        });
        polls
    }

    /// Whether one of the tasks is being polled.
    #[cfg(feature = "std")]
    pub fn is_polling(&self) -> bool {
        self.tasks.try_borrow().is_err()
    }

    pub fn has_woken(&self) -> bool {
        self.tasks.borrow().iter().any(Task::is_woken)
    }
}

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
