//! The bytes that have been written and not confirmed, measured against what the link has been seen to carry.
//!
//! A write that has finished may still wait in a buffer for minutes. All that waits there is sent again if the
//! connection is lost, so on a slow link these bytes must be few.

use crate::Instant;
use crate::amqp::entry::{Kind, Prefix};
use crate::common::link::{Sample, Throughput};
use crate::common::time::Span;

/// The limit is at most this many times the size that [`Throughput`] allows for one request.
const MAX_REQUESTS: u32 = 5;

/// The limit is never below this. A 2 kB/s link carries it in 8 s.
const MIN_LIMIT: u32 = 16 * 1024;

/// What a confirm may take apart from the link's speed, for a far broker or a busy disk. Sending less would not shorten
/// that, so it counts as the round trip. The limit then settles at what the link carries in 10 s.
const CONFIRM_DELAY: Span = Span::seconds(2);

/// The timeout that [`Throughput`] calculates with. It makes a link count as 1.4 kB/s until it has been measured.
const TIMEOUT: Span = Span::seconds(120);

/// Times how long it takes until the bytes that were unconfirmed at `start` are all confirmed.
struct Measurement {
    start: Instant,
    len: u32,
    left: u32,
}

pub(super) struct UnconfirmedBytes {
    throughput: Throughput,
    /// The bytes on the channel with confirms.
    unconfirmed: u32,
    /// The bytes of the transaction. Only its commit is answered.
    transacted: u32,
    measurement: Option<Measurement>,
}

impl UnconfirmedBytes {
    pub const fn new() -> Self {
        Self { throughput: Throughput::UNKNOWN, unconfirmed: 0, transacted: 0, measurement: None }
    }

    /// Whether enough is unconfirmed to keep the link busy.
    pub fn is_full(&self) -> bool {
        self.unconfirmed
            >= self.throughput.limit().saturating_mul(self.throughput.window().min(MAX_REQUESTS)).max(MIN_LIMIT)
    }

    /// The longest that the bytes should take to reach the broker.
    pub fn time_to_arrive(&self) -> Span {
        self.throughput.time_for(self.unconfirmed.saturating_add(self.transacted), TIMEOUT)
    }

    pub fn add(&mut self, prefix: &Prefix) {
        let count = if prefix.kind == Kind::Transacted { &mut self.transacted } else { &mut self.unconfirmed };
        *count = count.saturating_add(prefix.entry_len());
    }

    /// Starts to time the unconfirmed bytes, unless earlier ones are being timed. Call it after writing entries.
    pub fn begin_measurement(&mut self, now: Instant) {
        let len = self.unconfirmed;
        if len > 0 {
            self.measurement.get_or_insert(Measurement { start: now, len, left: len });
        }
    }

    pub fn answered(&mut self, len: u32, now: Instant) {
        self.unconfirmed = self.unconfirmed.saturating_sub(len);
        let is_done = |measurement: &mut Measurement| {
            measurement.left = measurement.left.saturating_sub(len);
            measurement.left == 0
        };
        if let Some(Measurement { start, len, .. }) = self.measurement.take_if(is_done) {
            let elapsed = Span(now.tick().wrapping_sub(start.tick()));
            let sample = Sample { len, in_flight: len, elapsed, round_trip: CONFIRM_DELAY };
            self.throughput.answered(&sample, TIMEOUT);
        }
    }

    /// The connection has failed.
    pub fn lost(&mut self, timed_out: bool) {
        if let len @ 1.. = self.unconfirmed.saturating_add(self.transacted) {
            self.throughput.lost(len, timed_out);
        }
    }

    pub fn clear_transaction(&mut self) {
        self.transacted = 0;
    }

    /// Forgets the bytes of a channel with confirms that has closed.
    pub fn clear_unconfirmed(&mut self) {
        self.unconfirmed = 0;
        self.measurement = None;
    }
}
