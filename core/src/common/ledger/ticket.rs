//! The caller's half of a receipt.

use core::future::poll_fn;
use core::task::{Context, Poll, ready};

use super::{Access, Ledger, Wait};
use crate::common::time::Span;
use crate::{Cause, Delivery, Error, Outcome, Trouble};

/// Whoever holds one must [`abandon`](Self::abandon) it when dropped.
pub(crate) enum Ticket {
    Pending(u32),
    Done(Outcome),
}

impl Ticket {
    pub fn new(stub: Option<u32>) -> Self {
        // A tracked send is refused unless there is a stub for it.
        let Some(stub) = stub else { unreachable!() };
        Self::Pending(stub)
    }

    #[inline]
    pub fn poll(&mut self, access: &impl Access, cx: &Context<'_>) -> Poll<Result<Delivery, Error>> {
        let outcome = match *self {
            Self::Done(outcome) => outcome,
            Self::Pending(stub) => {
                let mut waker = Some(cx.waker().clone());
                let (senders_wait, polled) = access.ledger(|Ledger { receipts, flushed, .. }| {
                    (receipts.must_wait(), receipts.poll(stub, flushed.refusal.is_some(), &mut waker))
                });
                let outcome = ready!(polled).map_err(|cause| kept(access, cause))?;
                if senders_wait {
                    access.wake_runner_for_waiters();
                }
                outcome
            }
        };
        *self = Self::Done(outcome);
        Poll::Ready(outcome.into_result())
    }

    pub fn within(&mut self, access: &impl Access, limit: Span) -> impl Future<Output = Result<Delivery, Error>> {
        let mut wait = Wait::deadline_only(access, limit);
        poll_fn(move |cx| {
            loop {
                if let Poll::Ready(result) = self.poll(access, cx) {
                    return Poll::Ready(result);
                }
                ready!(wait.poll_progress(cx))?;
            }
        })
    }

    pub fn quieten(&self, access: &impl Access) {
        if let Self::Pending(stub) = *self {
            access.ledger(|ledger| ledger.receipts.quieten(stub));
        }
    }

    pub fn abandon(&self, access: &impl Access) {
        if let Self::Pending(stub) = *self {
            let (senders_wait, _waker) =
                access.ledger(|Ledger { receipts, .. }| (receipts.must_wait(), receipts.abandon(stub)));
            if senders_wait {
                access.wake_runner_for_waiters();
            }
        }
    }
}

/// The error for a record that `cause` holds back. It has the broker's address if the ledger still knows it.
#[cold]
fn kept(access: &impl Access, cause: Cause) -> Error {
    let refusal = access.ledger(|ledger| ledger.flushed.refusal);
    Error::Kept(refusal.filter(|refusal| refusal.cause() == cause).unwrap_or(Trouble::new(cause)))
}
