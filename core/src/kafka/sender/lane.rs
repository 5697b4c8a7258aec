//! What the pipeline keeps for a spool. The `spooling` module has the logic.

use crate::common::spool::Ordinal;
use crate::kafka::config::MAX_IN_FLIGHT;
use crate::kafka::partitioner::Route;

/// How far the spool's reader has got with one partition or, for a topic's backlog, with the whole topic.
///
/// Most lanes are *in step*: the reader has given them all their records up to the furthest that it has been. A lane
/// that cannot take more is *passed over*, so that the others go on. The reader comes back for it later.
#[derive(Clone, Copy, Default)]
pub(super) struct Lane {
    /// Where its next record is to be looked for, unless it is in step.
    pub next: Option<Ordinal>,
    /// How many of its records from `next` on are settled already.
    pub skip: u16,
    pub is_passed_over: bool,
    /// The survey sets this in each turn.
    pub health: Health,
    /// Records that an earlier boot may have sent have lost their numbering, and the reader must flag them.
    pub may_repeat: bool,
    /// The counts of the batches that were in doubt at the start, while those are being rebuilt. Zeros follow them.
    pub in_doubt: [u16; MAX_IN_FLIGHT as usize],
    /// How many of those batches are whole again.
    pub rebuilt: u8,
    /// A probe asks whether an earlier boot's probe has split the oldest of those batches.
    pub repeats_probe: bool,
    /// For a backlog, the runs of the topic that the spool has in the pool.
    pub runs: u16,
}

/// Whether a lane's records can be delivered, and so how many of them are worth a place in the pool.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Health {
    #[default]
    Working,
    /// They cannot. One record is enough to find out when that changes.
    Retrying,
    /// They cannot. Metadata or another lane's record will show when that changes, so it needs none.
    Waiting,
}

impl Lane {
    /// Whether records of the spool depend on the lane, although it may have no batch.
    #[inline(always)]
    pub fn is_busy(&self) -> bool {
        self.next.is_some() || self.runs > 0
    }

    /// Whether batches that were in doubt at the start have yet to be handed to the partition.
    #[inline(always)]
    pub fn is_restoring(&self) -> bool {
        self.in_doubt[0] > 0
    }

    /// The count of the batch that is being rebuilt, if one is.
    #[inline]
    pub fn rebuilding(&self) -> Option<u16> {
        self.in_doubt.get(usize::from(self.rebuilt)).copied().filter(|&count| count > 0)
    }
}

/// Where a topic's stored records go. A later boot must route them the same way, so this depends on no leader, and
/// changes only while no partition has records.
#[derive(Clone, Copy, Default)]
pub(super) struct StoredRouting {
    /// The topic's partitions, or zero if that is not known yet.
    pub count: u16,
    /// Keyless records go round `spread` partitions, from `first` on.
    pub first: u16,
    pub spread: u16,
    /// Keyless records move to the next partition after two to the power of this many ordinals.
    pub stay: u8,
}

impl StoredRouting {
    /// A sticky partitioner stays for at least this power of two.
    const STICKY_STAY: u8 = 8;

    /// The partition of the record at `ordinal`, unless it names one that does not exist or the count is unknown.
    #[inline]
    pub fn partition_of(&self, route: Route, ordinal: Ordinal) -> Option<u16> {
        let number = match route {
            Route::Partition(index) if index >= self.count.into() => return None,
            Route::Partition(number) | Route::Hash(number) => number,
            Route::RoundRobin | Route::Sticky => {
                let stay = if matches!(route, Route::Sticky) { self.stay.max(Self::STICKY_STAY) } else { self.stay };
                u32::from(self.first) + ordinal.0.wrapping_shr(stay.into()).checked_rem(self.spread.into())?
            }
        };
        Some(number.checked_rem(self.count.into())? as u16)
    }
}

/// What the pipeline and the spooler tell each other.
#[derive(Default)]
pub(super) struct SpoolSignals {
    /// Nothing that is stored is unsettled, and only late records are stored. So batches need no durable numbering.
    pub is_direct: bool,
    /// The reader is about to add more records, so a batch that is not full should wait for them.
    pub is_filling: bool,
    /// A link is waiting for a batch's numbering to be made durable.
    pub wants_state: bool,
    /// A topic that has been refused in this turn.
    pub refused_topic: Option<u16>,
    /// Records that have been settled since the spooler last looked.
    pub settled: u32,
}
