//! A limit on the bytes that one broker takes in a second.

use std::time::{Duration, SystemTime};

/// Kafka averages over at least this long, so a client that has been quiet can send this much of its quota at once.
const WINDOW: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Quota {
    /// When the bytes so far will have averaged out to the quota.
    paid_until: Option<SystemTime>,
}

impl Quota {
    /// Counts a request, and gives the throttle time for it.
    pub fn charge(&mut self, bytes: usize, bytes_per_second: u64, now: SystemTime) -> Duration {
        let from = self.paid_until.unwrap_or(SystemTime::UNIX_EPOCH).max(now - WINDOW);
        let until = from + Duration::from_micros(bytes as u64 * 1_000_000 / bytes_per_second);
        self.paid_until = Some(until);
        Duration::from_millis(until.duration_since(now).unwrap_or_default().as_millis() as u64)
    }
}
