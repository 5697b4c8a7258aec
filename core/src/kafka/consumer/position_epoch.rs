//! The leader epoch of a partition's position. It shows whether the log still holds the records that have been read.
//!
//! Only one leader writes in an epoch. So a batch of the position's epoch, at the position, proves that the log before
//! it is the one that has been read. Any other batch, and any other leader, calls for a [`Check`].

use crate::kafka::wire::NO_EPOCH;

/// What the leader has to be asked, by OffsetForLeaderEpoch, before the partition is fetched again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Check {
    None,
    /// Where the position's epoch ends. If that is not before the position, reading goes on in the `next` epoch.
    End {
        next: i32,
    },
    /// Whether the log has a later epoch. The position's ends too soon, at `end`, and only a new leader can cut a log.
    Successor {
        end: i64,
    },
}

#[derive(Clone, Copy)]
pub(super) struct PositionEpoch {
    /// An epoch that has begun by the position, and has not ended before it.
    pub number: i32,
    /// The first offset that is known to be of that epoch.
    pub since: i64,
    pub check: Check,
}

impl PositionEpoch {
    pub const NONE: Self = Self::new(NO_EPOCH, i64::MAX);

    pub const fn new(number: i32, since: i64) -> Self {
        Self { number, since, check: Check::None }
    }

    /// Has the position checked, if its epoch is known.
    pub fn doubt(&mut self) {
        if self.number >= 0 {
            self.check = Check::End { next: NO_EPOCH };
        }
    }

    /// Whether a fetch may go on with a first batch of this `epoch`. If it may not, the position is to be checked.
    pub fn admits(&mut self, epoch: i32) -> bool {
        let is_other = self.number >= 0 && epoch >= 0 && epoch != self.number;
        if is_other {
            self.check = Check::End { next: epoch };
        }
        !is_other
    }

    /// Notes that the position has moved into or past a batch of this `epoch`, which begins at `offset`.
    pub fn advance(&mut self, epoch: i32, offset: i64) {
        self.since = if epoch == self.number { self.since.min(offset) } else { offset };
        self.number = epoch;
    }
}
