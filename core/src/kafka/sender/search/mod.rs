//! What one partition keeps of its search for batches in doubt. The `searcher` module has the rules.

mod budget;
mod scan;

pub(super) use budget::Budget;
pub(super) use scan::{Query, Scan, Sought};

use crate::Instant;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Stage {
    /// No search has followed the last attempt that ended in doubt.
    #[default]
    Idle,
    Scanning,
    /// The batches in doubt are not in the log before this offset, and no old request can still bring them.
    Absent {
        log_end: i64,
    },
    /// Batches have been flagged, and wait until a spool's state says so, or until this time.
    Flagged {
        is_recording: bool,
        until: Instant,
    },
    /// The search has left the doubt open.
    Ended,
}

/// A search's request in flight, and how far its reply has been read.
#[derive(Clone, Copy)]
pub(super) struct Exchange {
    pub link: usize,
    pub correlation: u16,
    pub query: Query,
    pub sent_at: Instant,
    /// The reply has moved the scan on.
    pub is_answered: bool,
    /// The bytes of batches that are still to come, and those of them that come before the next header.
    pub records_left: u32,
    pub batch_left: u32,
}

#[derive(Default)]
pub(super) struct Search {
    pub stage: Stage,
    pub scan: Scan,
    pub budget: Budget,
    pub exchange: Option<Exchange>,
    /// When an attempt last ended in doubt. For batches of an earlier boot, it is when their search began.
    pub doubted_at: Option<Instant>,
}

impl Search {
    /// A spool's state is being written.
    pub fn note_recording(&mut self) {
        if let Stage::Flagged { is_recording, .. } = &mut self.stage {
            *is_recording = true;
        }
    }

    /// That state is durable.
    pub fn note_recorded(&mut self) {
        if let Stage::Flagged { is_recording: true, .. } = self.stage {
            self.stage = Stage::Ended;
        }
    }
}
