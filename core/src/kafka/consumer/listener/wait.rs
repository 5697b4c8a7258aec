//! Waiting until a listener can go on.

use core::future::poll_fn;
use core::task::{Context, Poll, ready};

use super::dispatcher::Next;
use crate::common::ledger::Access;
use crate::common::time::Span;
use crate::{Error, Instant, LinkState, Producer};

/// Calls `step` with the time until it is ready: after each progress of the runner, and at the time that it asks for.
pub(super) async fn until_ready<T>(
    producer: &Producer,
    mut step: impl FnMut(&mut Context<'_>, Instant) -> Result<Next<T>, Error>,
) -> Result<T, Error> {
    let shared = &*producer.shared;
    let (mut wait, mut armed) = (shared.wait_for_records(Span::FOREVER), Instant::NEVER);
    poll_fn(|task| {
        loop {
            let now = shared.now();
            let deadline = match step(task, now)? {
                Next::Ready(output) => return Poll::Ready(Ok(output)),
                Next::Wait(deadline) => deadline,
            };
            // A runner that has ended keeps no deadline.
            if producer.link_state() == LinkState::Closed {
                return Poll::Ready(Err(Error::Closed));
            }
            if deadline != armed {
                (wait, armed) = (shared.wait_for_records(deadline.since(now)), deadline);
            }
            match ready!(wait.poll_progress(task)) {
                Ok(()) | Err(Error::TimedOut(_)) => {}
                Err(error) => return Poll::Ready(Err(error)),
            }
        }
    })
    .await
}
