//! How callers wake the runner, and only when it would have something to do.

use core::mem;
use core::ops::BitOr;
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
}

impl BitOr for News {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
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
        self.unheard = self.unheard | news;
        self.listening_for.0 & news.0 != 0
    }

    pub fn take_runner(&mut self) -> WakerRegistration {
        self.listening_for = News::NONE;
        mem::take(&mut self.runner)
    }

    /// The runner is awake, and has seen everything so far.
    pub fn hear(&mut self) {
        self.empty_handed = self.is_drained();
        (self.unheard, self.listening_for) = (News::NONE, News::NONE);
    }

    /// Whether every record is known to have its outcome.
    pub fn is_drained(&self) -> bool {
        self.empty_handed && self.unheard.0 & (News::OPENED | News::SEALED).0 == 0
    }

    /// Listens for calls and for `news`, unless there is some already.
    pub fn listen(&mut self, news: News, waker: &Waker) -> bool {
        let news = news | News::CALL;
        let quiet = self.unheard.0 & news.0 == 0;
        if quiet {
            self.listening_for = news;
            self.runner.register(waker);
        }
        quiet
    }
}
