//! How callers wake the runner, and only when it would have something to do.

use core::mem;
use core::ops::{BitOr, BitOrAssign};
use core::task::Waker;

use embassy_sync::waitqueue::WakerRegistration;

/// A set of things that have happened under the lock.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct News(u8);

impl News {
    pub const NONE: Self = Self(0);
    /// Something that the runner must always hear of.
    pub const CALL: Self = Self(1);
    /// A partition that had no open batch now has one.
    pub const OPENED: Self = Self(2);
    /// A batch is full.
    pub const SEALED: Self = Self(4);
    /// A call, about something that other callers may be waiting for.
    pub const STIR: Self = Self(8 | Self::CALL.0);
}

impl BitOr for News {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for News {
    #[inline(always)]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

#[derive(Default)]
pub(crate) struct Bell {
    runner: WakerRegistration,
    unheard: News,
    listening_for: News,
    /// The runner holds no records, unless it has some to hear of.
    pub empty_handed: bool,
}

impl Bell {
    /// Notes the news. If this gives `true`, the caller must wake the runner once it has let go of the lock.
    #[inline(always)]
    #[must_use]
    pub fn ring(&mut self, news: News) -> bool {
        self.unheard |= news;
        self.listening_for.0 & news.0 != 0
    }

    /// Whether there is news that the runner has to be woken for.
    #[inline(always)]
    pub fn has_rung(&self) -> bool {
        self.listening_for.0 & self.unheard.0 != 0
    }

    pub(super) fn take_runner(&mut self) -> WakerRegistration {
        self.listening_for = News::NONE;
        mem::take(&mut self.runner)
    }

    /// The runner is awake, and has seen everything so far. Gives whether it has been stirred.
    pub fn hear(&mut self) -> bool {
        (self.empty_handed, self.listening_for) = (self.is_drained(), News::NONE);
        mem::take(&mut self.unheard).0 & News::STIR.0 == News::STIR.0
    }

    /// Whether every record is known to have its outcome.
    pub fn is_drained(&self) -> bool {
        self.empty_handed && self.has_heard_of_all()
    }

    /// Whether the runner knows of every batch.
    pub fn has_heard_of_all(&self) -> bool {
        self.unheard.0 & (News::OPENED | News::SEALED).0 == 0
    }

    /// Listens for calls and for `news`, unless there is some already.
    pub(super) fn listen(&mut self, news: News, waker: &Waker) -> bool {
        let news = news | News::CALL;
        let quiet = self.unheard.0 & news.0 == 0;
        if quiet {
            self.listening_for = news;
            self.runner.register(waker);
        }
        quiet
    }
}
