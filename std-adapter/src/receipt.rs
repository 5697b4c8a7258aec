//! Waiting for one record's outcome.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use batchling::{Delivery, Error};

use crate::reactor::Blocker;

/// The outcome of one record: [`wait`](Self::wait) for it, or await it. Dropping it leaks nothing, and does not
/// withdraw the record.
///
/// It gives where the record landed, [`Error::NotWritten`] or [`Error::Unknown`].
#[must_use = "use an untracked send if the outcome is not needed"]
pub struct Receipt {
    core: batchling::Receipt,
    blocker: Blocker,
}

impl Receipt {
    #[inline]
    pub(crate) fn new(core: batchling::Receipt, blocker: Blocker) -> Self {
        Self { core, blocker }
    }

    /// Blocks until the record has its outcome. While no broker can be reached, that has no limit.
    pub fn wait(self) -> Result<Delivery, Error> {
        self.blocker.block_on(self.core)
    }

    /// Blocks at most `limit`. After [`Error::TimedOut`] the record may still be delivered, and the receipt can be
    /// waited on again.
    pub fn wait_within(&mut self, limit: Duration) -> Result<Delivery, Error> {
        self.blocker.block_on(self.core.within(limit))
    }

    /// As [`wait_within`](Self::wait_within), to be awaited.
    pub async fn within(&mut self, limit: Duration) -> Result<Delivery, Error> {
        self.core.within(limit).await
    }
}

impl Future for Receipt {
    type Output = Result<Delivery, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.core).poll(cx)
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.core.fmt(f)
    }
}
