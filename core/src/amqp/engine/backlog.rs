//! The bytes that have been written and not answered for, measured against what the link has been seen to carry.
//!
//! A write that has finished may wait in a buffer for minutes, and all that waits there goes again after a cut.

use crate::Instant;
use crate::amqp::entry::{Kind, Prefix};
use crate::common::link::{Sample, Throughput};
use crate::common::time::Span;

/// The most of [`Throughput`]'s requests that the backlog may amount to.
const REQUESTS: u32 = 5;

/// A backlog below this never holds a message back. A 2 kB/s link carries it in 8 s.
const SMALL: u32 = 16 * 1024;

/// What a confirm may take apart from the link's speed, for a far broker or a busy disk. A smaller backlog would not
/// shorten that, so it stands in for the round trip. The backlog then settles at 10 s of the link's time.
const CONFIRM_DELAY: Span = Span::seconds(2);

/// The timeout that [`Throughput`] reckons with. With it, an unmeasured link is trusted with 1.4 kB/s.
const TIMEOUT: Span = Span::seconds(120);

/// The time that the backlog of one moment takes to be answered.
struct Measurement {
    start: Instant,
    len: u32,
    left: u32,
}

pub(super) struct Backlog {
    throughput: Throughput,
    /// The bytes on the channel with confirms.
    unconfirmed: u32,
    /// The bytes of the transaction. Only its commit is answered.
    pub transacted: u32,
    measurement: Option<Measurement>,
}

impl Backlog {
    pub const fn new() -> Self {
        Self { throughput: Throughput::UNKNOWN, unconfirmed: 0, transacted: 0, measurement: None }
    }

    /// Whether it is enough to keep the link busy.
    pub fn is_full(&self) -> bool {
        self.unconfirmed >= self.throughput.limit().saturating_mul(self.throughput.window().min(REQUESTS)).max(SMALL)
    }

    /// The longest that it should take to reach the broker.
    pub fn time_to_arrive(&self) -> Span {
        self.throughput.time_for(self.unconfirmed.saturating_add(self.transacted), TIMEOUT)
    }

    pub fn add(&mut self, prefix: &Prefix) {
        let count = if prefix.kind == Kind::Transacted { &mut self.transacted } else { &mut self.unconfirmed };
        *count = count.saturating_add(prefix.entry_len());
    }

    /// Starts to time the backlog, unless an earlier one is being timed. Call it as the newest entry is written.
    pub fn measure(&mut self, now: Instant) {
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

    /// Nothing of an earlier channel with confirms is on its way any more.
    pub fn clear(&mut self) {
        self.unconfirmed = 0;
        self.measurement = None;
    }
}
