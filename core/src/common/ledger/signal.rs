//! How callers wake the runner, and only when it would have something to do.

use core::mem;
use core::ops::{BitOr, BitOrAssign};
use core::task::Waker;

use embassy_sync::waitqueue::WakerRegistration;

/// A set of reasons to wake the runner.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct WakeReasons(u8);

impl WakeReasons {
    pub const NONE: Self = Self(0);
    /// Anything that always wakes the runner.
    pub const CALL: Self = Self(1);
    /// A partition that had no open batch now has one.
    pub const OPENED: Self = Self(2);
    /// A batch is full.
    pub const SEALED: Self = Self(4);
    /// Something that waiting callers should be woken for. It wakes the runner, which wakes them.
    pub const WAITERS: Self = Self(8 | Self::CALL.0);
}

impl BitOr for WakeReasons {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for WakeReasons {
    #[inline(always)]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

#[derive(Default)]
pub(crate) struct RunnerSignal {
    runner: WakerRegistration,
    pending: WakeReasons,
    listening_for: WakeReasons,
    /// The runner had no records at the end of its last turn. Senders may have queued some since.
    pub is_idle: bool,
}

impl RunnerSignal {
    /// Notes the `reasons`. If this gives `true`, the caller must wake the runner once it has let go of the lock.
    #[inline(always)]
    #[must_use]
    pub fn notify(&mut self, reasons: WakeReasons) -> bool {
        self.pending |= reasons;
        self.listening_for.0 & reasons.0 != 0
    }

    /// Whether the runner has to be woken for a reason that it has not seen.
    #[inline(always)]
    pub fn is_notified(&self) -> bool {
        self.listening_for.0 & self.pending.0 != 0
    }

    /// Whether a call has come since [`Self::take_reasons`].
    #[inline(always)]
    pub fn has_call(&self) -> bool {
        self.pending.0 & WakeReasons::CALL.0 != 0
    }

    pub(super) fn take_runner(&mut self) -> WakerRegistration {
        self.listening_for = WakeReasons::NONE;
        mem::take(&mut self.runner)
    }

    /// Notes that the runner is awake, and has seen everything so far. Gives whether it should wake the waiters.
    pub fn take_reasons(&mut self) -> bool {
        self.is_idle = self.is_drained();
        self.listening_for = WakeReasons::NONE;
        mem::take(&mut self.pending).0 & WakeReasons::WAITERS.0 == WakeReasons::WAITERS.0
    }

    /// Whether every record is known to have its outcome.
    pub fn is_drained(&self) -> bool {
        self.is_idle && self.has_seen_all_batches()
    }

    /// Whether the runner knows of every batch.
    pub fn has_seen_all_batches(&self) -> bool {
        self.pending.0 & (WakeReasons::OPENED | WakeReasons::SEALED).0 == 0
    }

    /// Has `waker` woken by calls and by `reasons`. Gives `false`, and does not, if one of those is pending already.
    pub(super) fn listen(&mut self, reasons: WakeReasons, waker: &Waker) -> bool {
        let reasons = reasons | WakeReasons::CALL;
        let quiet = self.pending.0 & reasons.0 == 0;
        if quiet {
            self.listening_for = reasons;
            self.runner.register(waker);
        }
        quiet
    }
}
