//! Awaiting one record's outcome.

use core::fmt;
use core::future::poll_fn;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use super::Producer;
use crate::ledger::{Access, Wait};
use crate::time::Span;
use crate::{Delivery, Error, Outcome};

/// The outcome of one record, to be awaited. Dropping it leaks nothing, and does not withdraw the record.
///
/// It gives where the record landed, [`Error::NotWritten`] or [`Error::Unknown`].
#[must_use = "use an untracked send if the outcome is not needed"]
pub struct Receipt {
    producer: Producer,
    state: State,
}

enum State {
    Pending(u32),
    Done(Outcome),
}

impl Receipt {
    pub(super) fn new(producer: &Producer, stub: Option<u32>) -> Self {
        // A tracked send is refused unless there is a stub for it.
        let Some(stub) = stub else { unreachable!() };
        Self { producer: producer.clone(), state: State::Pending(stub) }
    }

    /// Waits for the outcome at most `limit`. After [`Error::TimedOut`] the record may still be delivered, and the
    /// receipt can be waited on again.
    pub async fn within(&mut self, limit: Duration) -> Result<Delivery, Error> {
        let Self { producer, state } = self;
        let mut wait = Wait::deadline_only(&*producer.shared, Span::of(limit));
        poll_fn(|cx| {
            loop {
                if let Poll::Ready(result) = state.poll(producer, cx) {
                    return Poll::Ready(result);
                }
                ready!(wait.poll_progress(cx))?;
            }
        })
        .await
    }
}

impl State {
    fn poll(&mut self, producer: &Producer, cx: &Context<'_>) -> Poll<Result<Delivery, Error>> {
        let outcome = match *self {
            Self::Done(outcome) => outcome,
            Self::Pending(stub) => {
                let mut waker = Some(cx.waker().clone());
                ready!(producer.shared.ledger(|ledger| ledger.receipts.poll(stub, &mut waker)))
            }
        };
        *self = Self::Done(outcome);
        Poll::Ready(outcome.into_result())
    }
}

impl Future for Receipt {
    type Output = Result<Delivery, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { producer, state } = self.get_mut();
        state.poll(producer, cx)
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if let State::Pending(stub) = self.state {
            drop(self.producer.shared.ledger(|ledger| ledger.receipts.abandon(stub)));
        }
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").finish_non_exhaustive()
    }
}
