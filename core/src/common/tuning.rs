//! How much a client does at once. That follows from the memory that its constructor is given.

use crate::Capacity;
use crate::common::time::Span;
use crate::common::{heap, linked};

/// Memory with larger pages is taken for a host's.
pub(crate) const LARGEST_DEVICE_PAGE: u32 = 512;

/// The most that [`Tuning::wakers_at_once`] gives.
pub(crate) const MAX_WAKERS_AT_ONCE: usize = 16;

/// The partitions that a host's runner deals with in one stretch under the lock. A device's deals with one.
pub(crate) const MAX_PARTITIONS_AT_ONCE: usize = 64;

/// The kind of machine that a memory is sized for.
///
/// A device's lock holds off interrupts and its stacks are small, so it does little at once. On a host the cost is in
/// getting the lock, so it does much at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tuning {
    /// Static memory, or heap memory with a device's sizes.
    Device,
    /// Heap memory with a host's limits, and a pool so small that it has a device's pages.
    SmallHost,
    /// Heap memory with large pages.
    Host,
}

impl Tuning {
    /// The tuning of heap memory. That of static memory is always [`Self::Device`].
    pub fn of_heap(capacity: &Capacity) -> Self {
        let tuning = if capacity.page_size > LARGEST_DEVICE_PAGE as usize {
            Self::Host
        } else if capacity.exceeds_device_limits() {
            Self::SmallHost
        } else {
            Self::Device
        };
        linked::HOST_TUNING.link_if(tuning != Self::Device);
        tuning
    }

    /// Whether stack use and the time under the lock must stay small. In a firmware that has only static memory this
    /// is a constant, and so is every other answer here.
    #[inline(always)]
    pub fn is_device(self) -> bool {
        !heap::IS_PRESENT || !linked::HOST_TUNING.is_linked() || self == Self::Device
    }

    /// Whether it pays to hold the lock longer and less often, and to have fast paths beside the general ones.
    #[inline(always)]
    pub fn is_host(self) -> bool {
        !self.is_device() && self == Self::Host
    }

    /// Pages that go back to the senders in one stretch under the lock.
    #[inline(always)]
    pub fn pages_at_once(self) -> u32 {
        if self.is_device() { 8 } else { 256 }
    }

    /// Receipts that are settled in one stretch under the lock.
    #[inline(always)]
    pub fn wakers_at_once(self) -> usize {
        if self.is_device() { 2 } else { MAX_WAKERS_AT_ONCE }
    }

    /// Waiters that are looked at in one stretch under the lock.
    #[inline(always)]
    pub fn waiters_at_once(self) -> usize {
        if self.is_device() { 1 } else { 16 }
    }

    /// Whether the runner may let room add up before it wakes waiting senders.
    #[inline(always)]
    pub fn defers_room_wakeups(self) -> bool {
        !self.is_device()
    }

    /// The default time within which a spool stores a record. A device's flash wears, so it writes less often.
    #[inline(always)]
    pub fn sync_interval(self) -> Span {
        if self.is_device() { Span::seconds(1) } else { Span(100) }
    }

    /// Whether a send may put kilobytes on the stack.
    #[inline(always)]
    pub fn has_large_stack(self) -> bool {
        !self.is_device()
    }
}
