//! A record's place in the spool.

use core::cmp::Ordering;
use core::ops::{Add, Sub};

/// Counts records in the order in which the spool takes them.
///
/// The count wraps, so two ordinals compare by their distance. That is right while they are under 2^31 apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ordinal(pub u32);

impl Ordinal {
    /// A spool holds at most this many records, which keeps all ordinals in use comparable.
    pub const MAX_DISTANCE: u32 = 1 << 30;
}

impl Ord for Ordinal {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        (self.0.wrapping_sub(other.0) as i32).cmp(&0)
    }
}

impl PartialOrd for Ordinal {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Add<u32> for Ordinal {
    type Output = Self;

    #[inline(always)]
    fn add(self, records: u32) -> Self {
        Self(self.0.wrapping_add(records))
    }
}

/// Gives the records between two ordinals, or zero if the first is the earlier one.
impl Sub for Ordinal {
    type Output = u32;

    #[inline(always)]
    fn sub(self, earlier: Self) -> u32 {
        (self.0.wrapping_sub(earlier.0) as i32).max(0) as u32
    }
}
