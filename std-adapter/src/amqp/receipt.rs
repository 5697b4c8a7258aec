//! Waiting for one message's outcome.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use batchling::Error;

use crate::reactor::Blocker;

/// The outcome of one message: [`wait`](Self::wait) for it, or await it. Dropping it leaks nothing, and does not
/// withdraw the message.
///
/// It gives `Ok` for a confirm, [`Error::NotWritten`] for a return or a bad message, or [`Error::Unknown`].
/// [`Error::Kept`] is no outcome: the broker refuses the message for now, and the receipt can be awaited again.
#[must_use = "use an untracked publish if the outcome is not needed"]
pub struct Receipt {
    core: batchling::amqp::Receipt,
    blocker: Blocker,
}

impl Receipt {
    pub(super) fn new(core: batchling::amqp::Receipt, blocker: Blocker) -> Self {
        Self { core, blocker }
    }

    /// Blocks until the message has its outcome. While no broker can be reached, that has no limit.
    /// To wait again after [`Error::Kept`], use [`wait_within`](Self::wait_within).
    pub fn wait(self) -> Result<(), Error> {
        self.blocker.block_on(self.core)
    }

    /// Blocks at most `limit`. After [`Error::TimedOut`] the message may still be delivered, and the receipt can be
    /// waited on again.
    pub fn wait_within(&mut self, limit: Duration) -> Result<(), Error> {
        self.blocker.block_on(self.core.within(limit))
    }

    /// As [`wait_within`](Self::wait_within), to be awaited.
    pub async fn within(&mut self, limit: Duration) -> Result<(), Error> {
        self.core.within(limit).await
    }
}

impl Future for Receipt {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.core).poll(cx)
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.core.fmt(f)
    }
}
