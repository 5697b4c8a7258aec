//! Waiting and waking, which take the lock for a moment at a time and wake outside it.

use core::future::poll_fn;
use core::mem;
use core::task::{Context, Poll, Waker};

use embassy_sync::waitqueue::MultiWakerRegistration;

use super::receipts::{Cursor, Wakers};
use super::{Flush, Ledger, News, Number, Tracked};
use crate::time::{Span, Timer};
use crate::{Error, Failures, Instant, Outcome, Size, Trouble};

/// The way to a ledger: whatever holds the lock around it, and the clock.
pub(crate) trait Access: Sync {
    fn ledger<R>(&self, work: impl FnOnce(&mut Ledger) -> R) -> R;

    fn now(&self) -> Instant;

    /// Ends a flush. A client that has topics names the one that failed last.
    fn end_flush(&self, flush: &Flush) -> Result<(), Failures> {
        self.ledger(|ledger| ledger.end_flush(flush, false, None))
    }

    #[cold]
    fn notify(&self, news: News) {
        self.ledger(|Ledger { bell, .. }| if bell.ring(news) { bell.take_runner() } else { Default::default() }).wake();
    }

    #[inline(always)]
    fn call_runner(&self) {
        self.notify(News::CALL);
    }

    /// Has the runner wake the waiters, as it does after progress of its own.
    fn stir(&self) {
        self.notify(News::STIR);
    }

    /// Has `waker` woken by calls and by `news`, and `timer` by the waiters' deadlines, unless there is work already.
    fn listen(&self, news: News, waker: &Waker, timer: &mut Timer) -> bool {
        self.ledger(|ledger| !timer.reached(ledger.waiters.earliest) && ledger.bell.listen(news, waker))
    }

    /// Wakes the waiters that are late and, if there has been `progress`, those that it may concern.
    fn wake_waiters(&self, now: Instant, progress: bool) {
        let (mut next, mut due) = (0, None);
        while self.ledger(|Ledger { waiters, orders, .. }| {
            waiters.take_due(&mut next, now, progress, orders.close_by.is_some(), &mut due)
        }) {
            due.take().into_iter().for_each(Waker::wake);
        }
    }

    /// Wakes the calls of `suspend` and `close` that have no place among the waiters. Only a runner that takes those
    /// orders needs to call it.
    fn wake_overflow(&self) {
        self.ledger(|ledger| mem::replace(&mut ledger.overflow, MultiWakerRegistration::new())).wake();
    }

    /// Ends the waits for the receipts from `cursor` on with [`Error::Kept`]. The receipts stay pending.
    fn refuse_receipts(&self, mut cursor: Option<Cursor>, refusal: &Trouble) {
        let mut wakers = Wakers::new();
        while let Some(next) = cursor {
            cursor = self.ledger(|ledger| {
                ledger.refusal = Some(*refusal);
                ledger.receipts.refuse(next, refusal.cause(), &mut wakers)
            });
            wakers.drain(..).for_each(Waker::wake);
        }
    }

    /// Gives each tracked record its outcome, from that of the record at `first_index`.
    fn settle_receipts(&self, tracked: &mut Tracked, first_index: u16, outcome: Outcome) {
        let mut wakers = Wakers::new();
        while !tracked.is_empty() {
            self.ledger(|ledger| ledger.receipts.settle(tracked, first_index, outcome, &mut wakers));
            wakers.drain(..).for_each(Waker::wake);
        }
    }
}

/// One call's place among the waiters. It takes none until it has to wait.
pub(crate) struct Wait<'a, A: Access> {
    access: &'a A,
    limit: Span,
    wants_progress: bool,
    late: bool,
    /// Its number among the waiters. The deadline counts from when it was given one.
    id: Option<Number>,
    deadline: Instant,
}

impl<'a, A: Access> Wait<'a, A> {
    #[inline]
    pub fn new(access: &'a A, limit: Span) -> Self {
        Self { access, limit, wants_progress: true, late: false, id: None, deadline: Instant::ORIGIN }
    }

    /// A wait that something else will wake, and that needs only its deadline kept.
    pub fn deadline_only(access: &'a A, limit: Span) -> Self {
        let mut wait = Self::new(access, limit);
        wait.wants_progress = false;
        wait
    }

    pub fn access(&self) -> &'a A {
        self.access
    }

    /// Its number among the waiters, once it has had to wait.
    pub fn id(&self) -> Option<Number> {
        self.id
    }

    /// Finishes when it is worth looking again at whatever the caller waits for, or fails at the deadline.
    pub fn progress(&mut self) -> impl Future<Output = Result<(), Error>> {
        poll_fn(|cx| self.poll_progress(cx).map(|may_go_on| if may_go_on { Ok(()) } else { Err(self.failure()) }))
    }

    /// As [`Self::progress`], with `false` for a [`Self::failure`].
    /// The waker is always in place again before this is ready, so nothing that happens during the look is missed.
    #[inline(never)]
    pub fn poll_progress(&mut self, cx: &Context<'_>) -> Poll<bool> {
        let now = self.access.now();
        if self.id.is_none() {
            self.deadline = now + self.limit;
        }
        if self.deadline <= now {
            // The caller gets one last look.
            return Poll::Ready(!mem::replace(&mut self.late, true));
        }
        let mut waker = Some(cx.waker().clone());
        let is_earliest = self.access.ledger(|Ledger { waiters, .. }| {
            self.id = self.id.or_else(|| waiters.add(self.deadline, self.wants_progress));
            self.id.is_some_and(|id| waiters.swap_waker(id, &mut waker))
        });
        if is_earliest {
            self.access.call_runner();
        }
        if self.id.is_some() && waker.is_some() { Poll::Pending } else { Poll::Ready(self.id.is_some()) }
    }

    #[cold]
    #[inline(never)]
    pub fn failure(&self) -> Error {
        self.access.ledger(|ledger| match self.late {
            true => Error::TimedOut(ledger.obstacle()),
            false => Error::TooSmall { size: Size::Waits, needed: ledger.waiters.places.len() + 1 },
        })
    }

    #[cold]
    fn leave(&self, id: Number) {
        let (_waker, timer_is_stale) = self.access.ledger(|ledger| ledger.waiters.remove(id));
        if timer_is_stale {
            self.access.call_runner();
        }
    }
}

impl<A: Access> Drop for Wait<'_, A> {
    #[inline]
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.leave(id);
        }
    }
}
