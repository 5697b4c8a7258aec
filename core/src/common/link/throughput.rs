//! What a link has been seen to carry, and the size and timeout of a request that follow from it.
//!
//! Only answers count. A write that has finished may still be in a buffer, on this machine or along the way.

use crate::common::time::Span;

/// The size of a request before anything is known. A 2 kB/s link carries it well within the default timeout.
const FIRST_LIMIT: u32 = 16 * 1024;
/// Below this, framing takes much of the link. Only losses that keep coming make the limit lower.
const LOWEST_LIMIT: u32 = 512;
/// However many requests time out, a link is expected to carry this many bytes within a timeout.
const LEAST_PER_TIMEOUT: u32 = 64;
/// A request, or all that is in flight, may be this many times as large as what was answered.
pub(super) const GROWTH: u32 = 4;
/// A request should take this long, beyond two round trips.
const TARGET_MILLIS: u32 = 1000;
/// Requests in flight should take this long in all, so that an urgent one does not wait long behind them.
pub(super) const QUEUE_MILLIS: u32 = 5000;
/// A request gets this many times as long as the link is expected to need for it.
const MARGIN: u32 = 3;

/// One answered request.
pub(crate) struct Sample {
    pub len: u32,
    /// The bytes that were unanswered when it was sent, with its own.
    pub in_flight: u32,
    /// The time from sending to the answer, with any pause that the answer asks for.
    pub elapsed: Span,
    /// The connection's round trip, as its handshake showed it.
    pub round_trip: Span,
}

#[derive(Clone, Copy)]
pub(crate) struct Throughput {
    limit: u32,
    /// The bytes that the link is trusted to carry within one timeout.
    per_timeout: u32,
    /// The request that was last lost. Until one as large is answered, its size may be the reason.
    lost_len: u32,
    /// The time that the last request took, and the last small one that went alone.
    service_millis: u16,
    latency_millis: u16,
    /// Answers that must come before the limit grows again. That doubles with each loss.
    hold: u16,
    losses: u8,
}

impl Throughput {
    pub const UNKNOWN: Self = Self {
        limit: FIRST_LIMIT,
        per_timeout: 10 * FIRST_LIMIT,
        lost_len: 0,
        service_millis: QUEUE_MILLIS as u16,
        latency_millis: 0,
        hold: 0,
        losses: 0,
    };

    /// The bytes of records that a request should hold at most.
    pub fn limit(&self) -> u32 {
        self.limit
    }

    /// How many requests are worth having in flight.
    pub fn window(&self) -> u32 {
        (QUEUE_MILLIS / u32::from(self.service_millis).max(1)).max(2)
    }

    /// The longest that `len` bytes should take, given the `timeout` of a small request.
    pub fn time_for(&self, len: u32, timeout: Span) -> Span {
        Span(scale(timeout.0, len, self.per_timeout).saturating_add(MARGIN * u32::from(self.latency_millis)))
    }

    pub fn answered(&mut self, sample: &Sample, timeout: Span) {
        let &Sample { len, in_flight, elapsed, round_trip } = sample;
        // Answers can come in bunches, so the time is shared out over all that was in flight.
        let service = scale(elapsed.0, len, in_flight).max(1);
        self.service_millis = service.min(u16::MAX.into()) as u16;
        if in_flight <= 2 * LOWEST_LIMIT {
            // This is what the broker takes over any request. Smaller requests would not make it faster.
            self.latency_millis = self.service_millis;
        }
        let latency = round_trip.0.max(self.latency_millis.into());
        let target = latency.saturating_mul(2).saturating_add(TARGET_MILLIS).min(timeout.0 / 3).max(1);
        let fits = scale(len, target, service);
        let trusted = scale(len, timeout.0 / MARGIN, service);
        if service / 2 > target {
            self.limit = fits.max(LOWEST_LIMIT).min(self.limit);
            self.per_timeout = trusted.max(LEAST_PER_TIMEOUT);
            return;
        }
        // A link may pass a first burst at any speed, so one answer proves only so much.
        let proven = len.saturating_mul(GROWTH).max(in_flight).saturating_mul(GROWTH).max(Self::UNKNOWN.per_timeout);
        self.per_timeout = self.per_timeout.max(trusted.min(proven));
        self.grow(len, fits);
    }

    /// As [`Self::answered`], for a sender that never has more than a first request to send, and so times none.
    pub fn carried(&mut self, len: u32) {
        self.service_millis = 0;
        if len >= self.lost_len {
            self.per_timeout = Self::UNKNOWN.per_timeout.min(self.per_timeout + self.per_timeout / 8);
        }
        self.grow(len, FIRST_LIMIT);
    }

    /// A request of `len` bytes has got through, and one of `most` would be in time.
    fn grow(&mut self, len: u32, most: u32) {
        if len >= self.lost_len {
            self.losses = 0;
            self.hold = 0;
        }
        match self.hold.checked_sub(1) {
            Some(hold) => self.hold = hold,
            None => self.limit = self.limit.max(most.min(len.saturating_mul(if self.losses > 0 { 2 } else { GROWTH }))),
        }
    }

    /// A connection has failed with a request of `len` bytes unanswered.
    #[inline(never)]
    pub fn lost(&mut self, len: u32, timed_out: bool) {
        self.limit = (self.limit.min(len) / 2).max(LOWEST_LIMIT >> (self.losses / 2));
        self.lost_len = len;
        self.hold = 2 << self.losses;
        self.losses = (self.losses + 1).min(8);
        if timed_out {
            // What cannot be made smaller gets more time with each attempt.
            self.per_timeout =
                (self.per_timeout.min(Self::UNKNOWN.per_timeout * GROWTH) / GROWTH).max(LEAST_PER_TIMEOUT);
        }
    }
}

/// `value * numerator / denominator`, saturating. The low bits of large numbers are lost.
pub(super) fn scale(value: u32, numerator: u32, mut denominator: u32) -> u32 {
    // A 32-bit device has no instruction for a 64-bit division.
    let mut product = u64::from(value) * u64::from(numerator);
    while product > u32::MAX.into() {
        product >>= 1;
        denominator >>= 1;
    }
    (product as u32).checked_div(denominator).unwrap_or(u32::MAX)
}
