//! Awaiting one record's outcome.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use super::Producer;
use crate::ledger::Ticket;
use crate::time::Span;
use crate::{Delivery, Error};

/// The outcome of one record, to be awaited. Dropping it leaks nothing, and does not withdraw the record.
///
/// It gives where the record landed, [`Error::NotWritten`] or [`Error::Unknown`].
#[must_use = "use an untracked send if the outcome is not needed"]
pub struct Receipt {
    producer: Producer,
    ticket: Ticket,
}

impl Receipt {
    #[inline]
    pub(super) fn new(producer: &Producer, stub: Option<u32>) -> Self {
        Self { producer: producer.clone(), ticket: Ticket::new(stub) }
    }

    /// Waits for the outcome at most `limit`. After [`Error::TimedOut`] the record may still be delivered, and the
    /// receipt can be waited on again.
    pub fn within(&mut self, limit: Duration) -> impl Future<Output = Result<Delivery, Error>> {
        self.ticket.within(&*self.producer.shared, Span::of(limit))
    }
}

impl Future for Receipt {
    type Output = Result<Delivery, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { producer, ticket } = self.get_mut();
        ticket.poll(&*producer.shared, cx)
    }
}

impl Drop for Receipt {
    #[inline]
    fn drop(&mut self) {
        self.ticket.abandon(&*self.producer.shared);
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").finish_non_exhaustive()
    }
}
