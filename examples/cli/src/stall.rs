//! How long records have waited with none acknowledged.

use std::mem;
use std::time::{Duration, Instant};

/// A longer gap between two updates means that the process was stopped, which is no fault of the broker.
const LONGEST_GAP: Duration = Duration::from_millis(300);
/// An uplink that is slower than this looks the same as a broker that does not answer.
const SLOWEST_BYTES_PER_SECOND: u32 = 2000;

pub struct Stall {
    length: Duration,
    last_update: Instant,
}

impl Stall {
    pub fn new() -> Self {
        Self { length: Duration::ZERO, last_update: Instant::now() }
    }

    /// Call it several times a second.
    pub fn update(&mut self, has_ended: bool) {
        let gap = mem::replace(&mut self.last_update, Instant::now()).elapsed().min(LONGEST_GAP);
        self.length = if has_ended { Duration::ZERO } else { self.length + gap };
    }

    pub fn length(&self) -> Duration {
        self.length
    }

    /// The stall's length, less the time that a slow link needs for `bytes`. Buffers hide a link's progress from
    /// the sender, so that time has to be assumed.
    pub fn beyond_transfer_time(&self, bytes: usize) -> Duration {
        self.length.saturating_sub(Duration::from_secs(bytes as u64) / SLOWEST_BYTES_PER_SECOND)
    }
}
