//! How long records have waited with none acknowledged.

use std::mem;
use std::time::{Duration, Instant};

/// A longer gap between two looks means that the process was stopped, which is no fault of the broker.
const LONGEST_GAP: Duration = Duration::from_millis(300);
/// The slowest uplink that is told from a broker that does not answer.
const SLOWEST_BYTES_PER_SECOND: u32 = 2000;

pub struct Stall {
    length: Duration,
    last_look: Instant,
}

impl Stall {
    pub fn new() -> Self {
        Self { length: Duration::ZERO, last_look: Instant::now() }
    }

    /// Call it several times a second.
    pub fn update(&mut self, has_ended: bool) {
        let gap = mem::replace(&mut self.last_look, Instant::now()).elapsed().min(LONGEST_GAP);
        self.length = if has_ended { Duration::ZERO } else { self.length + gap };
    }

    pub fn length(&self) -> Duration {
        self.length
    }

    /// What is left of the stall once a slow link has had time to carry `bytes`. Buffers hide a link's progress from
    /// the sender, so only the acknowledgement shows it.
    pub fn beyond_sending(&self, bytes: usize) -> Duration {
        self.length.saturating_sub(Duration::from_secs(bytes as u64) / SLOWEST_BYTES_PER_SECOND)
    }
}
