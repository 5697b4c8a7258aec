//! One send's wait for room, in the queue of its topic.

use core::task::{Context, Poll, Waker, ready};

use super::{Rank, Supplier};
use crate::Error;
use crate::ledger::{Need, News, Wait};
use crate::time::Span;

/// It takes no place until the send has to wait, and gives its place up when it is dropped.
pub(crate) struct RoomWait<'a, S: Supplier> {
    wait: Wait<'a, S>,
    topic: u16,
    rank: Rank,
}

impl<'a, S: Supplier> RoomWait<'a, S> {
    #[inline]
    pub fn new(supplier: &'a S, topic: u16, limit: Span) -> Self {
        Self { wait: Wait::deadline_only(supplier, limit), topic, rank: Rank::Last }
    }

    /// The rank of the send's next attempt.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// Is ready when an attempt that lacked `need` is worth repeating, or with an error at the deadline.
    #[inline(never)]
    pub fn poll(&mut self, need: Need, cx: &Context<'_>) -> Poll<Result<(), Error>> {
        // A send that would fit a page in use counts as one page too, or it would claim nothing.
        let need = Need { pages: need.pages.max(1), ..need };
        loop {
            if let Some(id) = self.wait.id() {
                let may_go = self.wait.access().supply(self.topic, |supply, share, ledger| {
                    ledger.check_open().is_err() || supply.queue(share, ledger, id, need)
                });
                if may_go {
                    self.rank = Rank::First;
                    return Poll::Ready(Ok(()));
                }
            }
            if !ready!(self.wait.poll_progress(cx)) {
                return Poll::Ready(Err(self.wait.failure()));
            }
        }
    }

    #[cold]
    fn leave(&self, id: crate::ledger::Number) {
        let next = self.wait.access().supply(self.topic, |supply, share, ledger| {
            // The runner has to watch over the next send, and other topics may have waited for this one's claim.
            if self.rank != Rank::First || share.has_claim() {
                _ = ledger.bell.ring(News::STIR);
            }
            supply.leave(share, ledger, id)
        });
        next.into_iter().for_each(Waker::wake);
    }
}

impl<S: Supplier> Drop for RoomWait<'_, S> {
    #[inline]
    fn drop(&mut self) {
        if let Some(id) = self.wait.id() {
            self.leave(id);
        }
    }
}
