//! Breaks into the runner each time that it lets go of the lock, as an interrupt or another thread may.

use std::{cell::Cell, future::poll_fn, pin::pin, rc::Rc, thread};

thread_local! {
    /// Set while the runner is being polled, and not while the handler runs.
    static HANDLER: Cell<Option<Rc<dyn Fn()>>> = const { Cell::new(None) };
}

/// Runs the handler, if the runner is being polled. A lock calls it as soon as it is let go.
pub fn run_pending() {
    if let Some(handler) = HANDLER.take().filter(|_| !thread::panicking()) {
        handler();
        HANDLER.set(Some(handler));
    }
}

/// Runs `task`, calling `handler` whenever it has held the lock.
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
