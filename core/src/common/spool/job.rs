//! What the runner asks of the spool's task. A job owns its pages, and comes back with them and its result.

use super::Ordinal;
use crate::Timestamp;
use crate::common::errors::SpoolFailure;
use crate::common::pool::{Chain, Pool};

pub(crate) enum Job {
    Commit(Commit),
    Read(Read),
}

/// Makes runs of records durable, together with a state.
pub(crate) struct Commit {
    /// Each frame's header and the start of its payload, as a [`ControlWriter`](super::ControlWriter) writes them.
    /// The state follows the frames.
    pub control: Chain,
    pub control_len: u32,
    pub frames: u16,
    /// The state must be written. Otherwise it is written only as the first of a segment.
    pub has_new_state: bool,
    pub has_clock: bool,
    /// The records of all runs.
    pub records: Chain,
    pub records_len: u32,
    /// The ordinal after the last record that will be stored.
    pub end: Ordinal,
    /// The state's floor: every record before it is settled.
    pub floor: Ordinal,
    pub result: Result<Room, SpoolFailure>,
}

/// What is free in the log.
#[derive(Clone, Copy, Default)]
#[repr(Rust, packed(4))]
pub(crate) struct Room {
    /// Bytes that commits with records can take.
    pub bytes: u64,
    /// The oldest segment comes free once the floor reaches this.
    pub grows_at: Ordinal,
}

/// Finds the first intact run that ends after `wanted`.
pub(crate) struct Read {
    pub wanted: Ordinal,
    /// The free pages.
    pub pages: Pool,
    /// The run's records. If no run is left, both are the end of the log.
    pub first: Ordinal,
    pub end: Ordinal,
    /// The run's payload. It is empty if the pages are too few for it.
    pub payload: Chain,
    pub len: u32,
    /// For an undated run of an earlier boot, the wall time at which that boot's clock read zero.
    pub origin: Option<Timestamp>,
    pub is_undated: bool,
}

/// The wall time of a boot that stored records before it knew the time.
#[derive(Clone, Copy, Default)]
pub(crate) struct BootClock {
    /// The records that the boot had stored by then.
    pub first: Ordinal,
    pub end: Ordinal,
    /// The wall time at which the boot's clock read zero, if it is known.
    pub origin: Option<Timestamp>,
}

impl BootClock {
    pub fn covers(&self, ordinal: Ordinal) -> bool {
        self.first <= ordinal && ordinal < self.end
    }

    /// Reads the three words that are stored beside `end`.
    pub fn from_words(end: Ordinal, [first, low, high]: [u32; 3]) -> Self {
        let origin = Timestamp(i64::from(high) << 32 | i64::from(low));
        Self { first: Ordinal(first), end, origin: Some(origin).filter(|origin| origin.0 > 0) }
    }

    pub fn to_words(self) -> [u32; 3] {
        let origin = self.origin.map_or(0, |origin| origin.0);
        [self.first.0, origin as u32, (origin >> 32) as u32]
    }
}
