//! Awaiting one record's outcome.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use super::Producer;
use crate::common::admission::Supplier;
use crate::common::ledger::Ticket;
use crate::common::time::Span;
use crate::{Delivery, Error};

/// The outcome of one record, to be awaited. Dropping it leaks nothing, and does not withdraw the record.
///
/// It gives where the record landed, [`Error::NotWritten`] or [`Error::Unknown`]. While the cluster refuses the topic or
/// the login, it gives [`Error::Kept`], which is no outcome. Await `&mut receipt` to be able to wait again after that.
#[must_use = "use an untracked send if the outcome is not needed"]
pub struct Receipt {
    producer: Producer,
    topic: u16,
    ticket: Ticket,
}

impl Receipt {
    #[inline]
    pub(super) fn new(producer: &Producer, topic: u16, stub: Option<u32>) -> Self {
        Self { producer: producer.clone(), topic, ticket: Ticket::new(stub) }
    }

    /// Has a delivery wake nobody, for a caller that goes on waiting for something else. A device's caller is still
    /// woken, because it must free the receipt for other sends.
    #[inline(always)]
    pub(crate) fn quieten(self) -> Self {
        if !self.producer.shared.limits.tuning.is_device() {
            self.ticket.quieten(&*self.producer.shared);
        }
        self
    }

    /// Waits for the outcome at most `limit`. After [`Error::TimedOut`] or [`Error::Kept`] the record may still be
    /// delivered, and the receipt can be waited on again.
    pub async fn within(&mut self, limit: Duration) -> Result<Delivery, Error> {
        let mut result = self.ticket.within(&*self.producer.shared, Span::of(limit)).await;
        if let Err(error) = &mut result {
            self.producer.shared.name_topic(self.topic, error);
        }
        result
    }
}

impl Future for Receipt {
    type Output = Result<Delivery, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { producer, topic, ticket } = self.get_mut();
        let mut polled = ticket.poll(&*producer.shared, cx);
        if let Poll::Ready(Err(error)) = &mut polled {
            producer.shared.name_topic(*topic, error);
        }
        polled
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
