//! Waiting for one record's outcome.

use std::fmt;
use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use batchling::{Delivery, Error};

use crate::reactor::Blocker;

/// The outcome of one record: [`wait`](Self::wait) for it, or await it. Dropping it leaks nothing, and does not
/// withdraw the record.
///
/// It gives where the record landed, [`Error::NotWritten`] or [`Error::Unknown`]. [`Error::Kept`] is no outcome: it
/// says that a refusal holds the record up, and the receipt can then be waited on again.
#[must_use = "use an untracked send if the outcome is not needed"]
pub struct Receipt {
    /// The mutex lets `wait` take `&self`, so that callers need no `mut` binding. Nothing else locks it.
    core: Mutex<batchling::Receipt>,
    blocker: Blocker,
}

impl Receipt {
    #[inline]
    pub(crate) fn new(core: batchling::Receipt, blocker: Blocker) -> Self {
        Self { core: Mutex::new(core), blocker }
    }

    /// Blocks until the record has its outcome or is refused. While no broker can be reached, that has no limit.
    pub fn wait(&self) -> Result<Delivery, Error> {
        self.blocker.block_on(&mut *self.lock())
    }

    /// Blocks at most `limit`. After [`Error::TimedOut`] or [`Error::Kept`] the record may still be delivered, and the
    /// receipt can be waited on again.
    pub fn wait_within(&mut self, limit: Duration) -> Result<Delivery, Error> {
        let blocker = self.blocker;
        blocker.block_on(self.core().within(limit))
    }

    /// As [`wait_within`](Self::wait_within), to be awaited.
    pub async fn within(&mut self, limit: Duration) -> Result<Delivery, Error> {
        self.core().within(limit).await
    }

    #[inline]
    fn core(&mut self) -> &mut batchling::Receipt {
        self.core.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock(&self) -> MutexGuard<'_, batchling::Receipt> {
        self.core.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Future for Receipt {
    type Output = Result<Delivery, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(self.core()).poll(cx)
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").finish_non_exhaustive()
    }
}
