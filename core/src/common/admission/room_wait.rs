//! One send's wait for room, in the queue of its topic.

use core::task::{Context, Poll, ready};

use super::{Rank, Supplier};
use crate::Error;
use crate::common::ledger::{Need, Number, Wait, WakeReasons};
use crate::common::time::Span;
use crate::common::{linked, wake};

/// It takes no place until the send has to wait, and gives its place up when it is dropped.
pub(crate) struct RoomWait<'a, S: Supplier> {
    wait: Wait<'a, S>,
    topic: u16,
    rank: Rank,
}

impl<'a, S: Supplier> RoomWait<'a, S> {
    #[inline]
    pub fn new(supplier: &'a S, topic: u16, limit: Span) -> Self {
        Self { wait: Wait::for_room(supplier, limit), topic, rank: Rank::Last }
    }

    /// The rank of the send's next attempt.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// Is ready when an attempt that lacked `need` is worth repeating, or with an error at the deadline.
    #[cold]
    pub fn poll(&mut self, need: Need, cx: &Context<'_>) -> Poll<Result<(), Error>> {
        // A send that would fit a page in use counts as one page too, or it would claim nothing.
        let need = Need { pages: need.pages.max(1), ..need };
        while !self.wait.place.id.is_some_and(|id| self.queue(id, need)) {
            match linked::TIMED_WAITS.is_linked() {
                true => ready!(self.keep_deadline(cx))?,
                false => _ = ready!(self.wait.place.register(cx))?,
            }
        }
        self.rank = Rank::First;
        Poll::Ready(Ok(()))
    }

    /// Gives whether the send may go now.
    fn queue(&self, id: Number, need: Need) -> bool {
        self.wait.place.access.supply(self.topic, &mut |supply, share, ledger| supply.queue(share, ledger, id, need))
    }

    fn keep_deadline(&mut self, cx: &Context<'_>) -> Poll<Result<(), Error>> {
        self.wait.poll_progress(cx).map_err(|mut error| {
            self.wait.place.access.name_topic(self.topic, &mut error);
            error
        })
    }

    #[cold]
    fn leave(&self, id: Number) {
        let mut next = None;
        self.wait.place.access.supply(self.topic, &mut |supply, share, ledger| {
            // The runner has to watch over the next send, and other topics may have waited for this one's claim.
            if self.rank != Rank::First || share.has_claim() {
                _ = ledger.signal.notify(WakeReasons::WAITERS);
            }
            supply.leave(share, ledger, id);
            next = supply.first_with_room(share, ledger).and_then(Option::take);
            true
        });
        next.into_iter().for_each(wake::task);
    }
}

impl<S: Supplier> Drop for RoomWait<'_, S> {
    #[inline]
    fn drop(&mut self) {
        if let Some(id) = self.wait.place.id {
            self.leave(id);
        }
    }
}
