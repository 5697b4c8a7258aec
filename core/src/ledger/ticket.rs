//! The caller's half of a receipt.

use core::future::poll_fn;
use core::task::{Context, Poll, ready};

use super::{Access, Wait};
use crate::time::Span;
use crate::{Delivery, Error, Outcome};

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

    #[cfg_attr(heap, inline(always))]
    pub fn poll(&mut self, access: &impl Access, cx: &Context<'_>) -> Poll<Result<Delivery, Error>> {
        let outcome = match *self {
            Self::Done(outcome) => outcome,
            Self::Pending(stub) => {
                let mut waker = Some(cx.waker().clone());
                ready!(access.ledger(|ledger| ledger.receipts.poll(stub, &mut waker)))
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
                if !ready!(wait.poll_progress(cx)) {
                    return Poll::Ready(Err(wait.failure()));
                }
            }
        })
    }

    pub fn abandon(&self, access: &impl Access) {
        if let Self::Pending(stub) = *self {
            drop(access.ledger(|ledger| ledger.receipts.abandon(stub)));
        }
    }
}
