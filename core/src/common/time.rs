//! The two clocks: a monotonic one for deadlines, and the wall clock that stamps records.

use core::cmp::Ordering;
use core::fmt;
use core::ops::Add;
use core::time::Duration;

/// A point on the monotonic clock, in milliseconds from any fixed origin.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Instant {
    // A `u64` would pad every table that holds one, and a packed one would not travel in registers.
    low: u32,
    high: u32,
}

impl Ord for Instant {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_millis().cmp(&other.as_millis())
    }
}

impl PartialOrd for Instant {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Instant").field(&self.as_millis()).finish()
    }
}

impl Instant {
    /// The deadline that never comes.
    pub const NEVER: Self = Self::from_millis(u64::MAX);
    pub(crate) const ORIGIN: Self = Self::from_millis(0);

    /// The point `millis` after the clock's origin.
    pub const fn from_millis(millis: u64) -> Self {
        Self { low: millis as u32, high: (millis >> 32) as u32 }
    }

    /// Milliseconds since the clock's origin.
    pub const fn as_millis(self) -> u64 {
        (self.high as u64) << 32 | self.low as u64
    }

    /// It is zero if `start` comes later, as when a caller has read the clock after the runner did.
    pub(crate) const fn millis_since(self, start: Self) -> u64 {
        self.as_millis().saturating_sub(start.as_millis())
    }

    /// As [`millis_since`](Self::millis_since), as a span.
    pub(crate) fn since(self, start: Self) -> Span {
        self.millis_since(start).try_into().map_or(Span::FOREVER, Span)
    }

    /// The low bits: enough to time anything shorter than 49 days.
    pub(crate) const fn tick(self) -> u32 {
        self.low
    }
}

/// A length of time in milliseconds. Anything past 49 days is for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span(pub u32);

impl Span {
    pub const FOREVER: Self = Self(u32::MAX);

    pub const fn seconds(seconds: u32) -> Self {
        Self(seconds * 1000)
    }

    #[inline]
    pub const fn of(duration: Duration) -> Self {
        if duration.as_secs() >= (u32::MAX / 1000) as u64 {
            return Self::FOREVER;
        }
        Self(duration.as_secs() as u32 * 1000 + duration.subsec_nanos().div_ceil(1_000_000))
    }
}

impl Add<Span> for Instant {
    type Output = Self;

    // A compiler takes 64-bit arithmetic for cheap, and would copy it all over a 32-bit firmware. The comparisons of
    // `Timer` are kept out of line for the same reason.
    #[inline(never)]
    fn add(self, span: Span) -> Self {
        match span {
            Span::FOREVER => Self::NEVER,
            Span(millis) => Self::from_millis(self.as_millis().saturating_add(millis.into())),
        }
    }
}

/// The time of one turn of the runner, and the earliest deadline that the turn has met.
#[derive(Clone, Copy)]
pub(crate) struct Timer {
    pub now: Instant,
    pub next: Instant,
}

impl Timer {
    pub const fn new(now: Instant) -> Self {
        Self { now, next: Instant::NEVER }
    }

    /// The time `span` from now.
    pub fn after(&self, span: Span) -> Instant {
        self.now + span
    }

    /// Whether `deadline` has come. The runner will not wake for it.
    #[inline(never)]
    pub fn is_past(&self, deadline: Instant) -> bool {
        deadline <= self.now
    }

    /// Whether `deadline` has come. If it has not, this arms the timer, so that the runner wakes for it.
    #[inline(never)]
    pub fn is_past_or_arm(&mut self, deadline: Instant) -> bool {
        let reached = deadline <= self.now;
        if !reached && deadline < self.next {
            self.next = deadline;
        }
        reached
    }
}

/// A wall-clock time. The constructors name the unit, because Kafka soon deletes records that seem to be from 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed(4))] // An alignment of 8 would pad every record and batch on a 32-bit machine.
pub struct Timestamp(pub(crate) i64);

impl Timestamp {
    /// The time `millis` milliseconds after the Unix epoch.
    pub const fn from_unix_millis(millis: u64) -> Self {
        Self(if millis > i64::MAX as u64 { i64::MAX } else { millis as i64 })
    }

    /// The time `seconds` seconds after the Unix epoch.
    pub const fn from_unix_secs(seconds: u64) -> Self {
        Self::from_unix_millis(seconds.saturating_mul(1000))
    }

    /// Milliseconds since the Unix epoch.
    pub const fn as_unix_millis(self) -> u64 {
        self.0 as u64
    }

    /// A clock that reads before 2020 has not been set: it is counting from boot.
    pub(crate) const fn is_plausible(self) -> bool {
        self.0 >= 1_577_836_800_000
    }
}
