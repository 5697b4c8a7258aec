//! Waiting and waking, which take the lock for a moment at a time and wake outside it.

use core::future::poll_fn;
use core::mem;
use core::task::{Context, Poll, Waker};

use super::receipts::Wakers;
use super::{Ledger, News, Tracked};
use crate::time::{Span, Timer};
use crate::{Error, Instant, Outcome, Size};

/// The way to a ledger: whatever holds the lock around it, and the clock.
pub(crate) trait Access: Sync {
    fn ledger<R>(&self, work: impl FnOnce(&mut Ledger) -> R) -> R;

    fn now(&self) -> Instant;

    #[cold]
    fn notify(&self, news: News) {
        self.ledger(|Ledger { bell, .. }| if bell.ring(news) { bell.take_runner() } else { Default::default() }).wake();
    }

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
        let mut next = 0;
        while let Some(due) = self.ledger(|ledger| ledger.waiters.take_due(&mut next, now, progress)) {
            due.into_iter().for_each(Waker::wake);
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
    /// Its number among the waiters.
    id: Option<u32>,
}

impl<'a, A: Access> Wait<'a, A> {
    #[inline]
    pub fn new(access: &'a A, limit: Span) -> Self {
        Self { access, limit, wants_progress: true, late: false, id: None }
    }

    /// A wait that something else will wake, and that needs only its deadline kept.
    pub fn deadline_only(access: &'a A, limit: Span) -> Self {
        Self { access, limit, wants_progress: false, late: false, id: None }
    }

    /// Finishes when it is worth looking again at whatever the caller waits for, or fails at the deadline.
    pub fn progress(&mut self) -> impl Future<Output = Result<(), Error>> {
        poll_fn(|cx| self.poll_progress(cx))
    }

    /// The waker is always in place again before this is ready, so nothing that happens during the look is missed.
    pub fn poll_progress(&mut self, cx: &Context<'_>) -> Poll<Result<(), Error>> {
        if self.late {
            return Poll::Ready(Err(Error::TimedOut(self.access.ledger(|ledger| ledger.obstacle()))));
        }
        let (now, mut waker) = (self.access.now(), Some(cx.waker().clone()));
        let mut sooner = false;
        let taken = self.access.ledger(|Ledger { waiters, .. }| {
            if self.id.is_none() && self.limit > Span(0) {
                let deadline = now + self.limit;
                sooner = deadline < waiters.earliest;
                self.id = waiters.add(deadline, self.wants_progress);
            }
            if let Some(waiter) = self.id.and_then(|id| waiters.slots.get_mut(id)) {
                mem::swap(&mut waiter.waker, &mut waker);
                self.late = waiter.deadline <= now;
            }
            waiters.slots.span()
        });
        if sooner {
            self.access.call_runner();
        }
        self.late |= self.limit == Span(0);
        match self.id {
            // The caller gets one last look.
            _ if self.late => Poll::Ready(Ok(())),
            None => Poll::Ready(Err(Error::TooSmall { size: Size::Waits, needed: taken as usize + 1 })),
            Some(_) if waker.is_some() => Poll::Pending,
            Some(_) => Poll::Ready(Ok(())),
        }
    }

    #[cold]
    fn leave(&self, id: u32) {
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
