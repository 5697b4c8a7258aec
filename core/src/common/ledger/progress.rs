//! What a turn of the runner has done that waiting calls may care about.

use core::ops::{BitOr, BitOrAssign};

use crate::common::heap;

/// A set of kinds of progress. Waking a host's thread in vain costs about as much as sending a request.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Progress(u8);

impl Progress {
    pub const NONE: Self = Self(0);
    /// Anything but deliveries.
    pub const NEWS: Self = Self(1);
    /// Records have got their outcomes, which frees pages and moves flushes on. Without a heap, this counts as news.
    pub const DELIVERIES: Self = Self(if heap::IS_PRESENT { 2 } else { 1 });
    pub const ANY: Self = Self(Self::NEWS.0 | Self::DELIVERIES.0);

    /// These kinds if something `is_so`, and otherwise none.
    #[inline(always)]
    pub fn when(self, is_so: bool) -> Self {
        Self(self.0 * u8::from(is_so))
    }

    #[inline(always)]
    pub fn is_some(self) -> bool {
        self != Self::NONE
    }

    #[inline(always)]
    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl BitOr for Progress {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Progress {
    #[inline(always)]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
