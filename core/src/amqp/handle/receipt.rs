//! Awaiting one message's outcome.

use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use crate::Error;
use crate::amqp::shared::Shared;
use crate::common::ledger::Ticket;
use crate::common::storage::Ref;
use crate::common::time::Span;

/// The outcome of one message, to be awaited. Dropping it leaks nothing, and does not withdraw the message.
///
/// It gives `Ok` for a confirm, [`Error::NotWritten`] for a return or a bad message, or [`Error::Unknown`].
/// [`Error::Kept`] is no outcome: the broker refuses the message for now, and the receipt can be awaited again.
#[must_use = "use an untracked publish if the outcome is not needed"]
pub struct Receipt {
    shared: Ref<Shared>,
    ticket: Ticket,
}

impl Receipt {
    pub(super) fn new(shared: &Ref<Shared>, stub: Option<u32>) -> Self {
        Self { shared: shared.clone(), ticket: Ticket::new(stub) }
    }

    /// Waits for the outcome at most `limit`. After [`Error::TimedOut`] the message may still be delivered, and the
    /// receipt can be waited on again.
    pub fn within(&mut self, limit: Duration) -> impl Future<Output = Result<(), Error>> {
        self.wait(Span::of(limit))
    }

    pub(super) async fn wait(&mut self, limit: Span) -> Result<(), Error> {
        self.ticket.within(&*self.shared, limit).await.map(drop)
    }
}

impl Future for Receipt {
    type Output = Result<(), Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { shared, ticket } = self.get_mut();
        ticket.poll(&**shared, cx).map_ok(drop)
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.ticket.abandon(&*self.shared);
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").finish_non_exhaustive()
    }
}
