//! The loop of a send that may have to wait for room in the pool.

use core::hint::cold_path;
use core::task::{Context, Poll, ready};

use crate::Error;
use crate::common::admission::{Rank, RoomWait, Supplier};
use crate::common::ledger::Need;

/// A record or a message on its way into the pool.
pub(crate) trait Enqueue {
    /// Tries once. After [`Error::Full`], [`Self::lacks`] must say what was missing.
    fn attempt(&mut self) -> Result<(), Error>;

    /// What the last attempt needed, if it found no room.
    fn lacks(&self) -> Option<Need>;

    /// Sets how the next attempt stands towards the other sends that wait.
    fn set_rank(&mut self, rank: Rank);

    /// Tries until an attempt succeeds, or fails for another reason than room.
    #[inline(always)]
    fn poll_enqueue(&mut self, wait: &mut RoomWait<'_, impl Supplier>, cx: &Context<'_>) -> Poll<Result<(), Error>> {
        loop {
            if let Some(need) = self.lacks() {
                cold_path();
                ready!(wait.poll(need, cx))?;
                self.set_rank(wait.rank());
            }
            match self.attempt() {
                Ok(()) => return Poll::Ready(Ok(())),
                Err(Error::Full) => {}
                failed => return Poll::Ready(failed),
            }
        }
    }
}
