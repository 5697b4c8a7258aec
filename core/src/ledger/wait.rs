//! Waiting and waking, which take the lock for a moment at a time and wake outside it.

use core::future::poll_fn;
use core::mem;
use core::task::{Context, Poll};

use super::waiters::Wakers;
use super::{Ledger, News, Tracked};
use crate::time::Span;
use crate::{Error, Instant, Outcome, Size};

/// The way to a ledger: whatever holds the lock around it, and the clock.
pub(crate) trait Access: Sync {
    fn ledger<R>(&self, work: impl FnOnce(&mut Ledger) -> R) -> R;

    fn now(&self) -> Instant;

    #[cold]
    fn wake_runner(&self) {
        self.ledger(|ledger| ledger.bell.take_runner()).wake();
    }

    fn call_runner(&self) {
        if self.ledger(|ledger| ledger.bell.ring(News::CALL)) {
            self.wake_runner();
        }
    }

    /// Has the runner wake the waiters, as it does after progress of its own.
    fn stir(&self) {
        self.ledger(|ledger| ledger.waiters.stirred = true);
        self.call_runner();
    }

    /// Wakes the waiters that are late and, if there has been `progress`, those that it may concern.
    /// Gives the next deadline.
    fn wake_waiters(&self, now: Instant, progress: bool) -> Instant {
        let (mut next, mut wakers) = (0, Wakers::new());
        loop {
            let (more, earliest) = self.ledger(|Ledger { waiters, .. }| {
                (waiters.take_due(&mut next, now, progress, &mut wakers), waiters.earliest)
            });
            wake_all(&mut wakers);
            if !more {
                return earliest;
            }
        }
    }

    /// Gives each tracked record its outcome, from that of the record at `first_index`.
    fn settle_receipts(&self, tracked: &mut Tracked, first_index: u16, outcome: Outcome) {
        let mut wakers = Wakers::new();
        while !tracked.is_empty() {
            self.ledger(|ledger| ledger.receipts.settle(tracked, first_index, outcome, &mut wakers));
            wake_all(&mut wakers);
        }
    }
}

fn wake_all(wakers: &mut Wakers) {
    wakers.iter().for_each(|waker| waker.wake_by_ref());
    wakers.clear();
}

/// One call's place among the waiters. It takes none until it has to wait.
pub(crate) struct Wait<'a, A: Access> {
    access: &'a A,
    limit: Span,
    wants_progress: bool,
    late: bool,
    /// Its number among the waiters, and its deadline.
    place: Option<(u32, Instant)>,
}

impl<'a, A: Access> Wait<'a, A> {
    #[inline]
    pub fn new(access: &'a A, limit: Span) -> Self {
        Self { access, limit, wants_progress: true, late: false, place: None }
    }

    /// A wait that something else will wake, and that needs only its deadline kept.
    pub fn deadline_only(access: &'a A, limit: Span) -> Self {
        Self { access, limit, wants_progress: false, late: false, place: None }
    }

    /// Finishes when it is worth looking again at whatever the caller waits for, or fails at the deadline.
    pub fn progress(&mut self) -> impl Future<Output = Result<(), Error>> {
        poll_fn(|cx| self.poll_progress(cx))
    }

    /// The waker is always in place again before this is ready, so nothing that happens during the look is missed.
    pub fn poll_progress(&mut self, cx: &Context<'_>) -> Poll<Result<(), Error>> {
        let (now, access) = (self.access.now(), self.access);
        let deadline = self.place.map_or(now + self.limit, |(_, deadline)| deadline);
        if deadline <= now {
            // The caller gets one last look.
            let looked = mem::replace(&mut self.late, true);
            return Poll::Ready(if looked { Err(Error::TimedOut(access.ledger(|it| it.obstacle()))) } else { Ok(()) });
        }
        let mut waker = Some(cx.waker().clone());
        let joined = access.ledger(|Ledger { waiters, .. }| {
            let sooner = deadline < waiters.earliest;
            let id = self.place.map(|(id, _)| id).or_else(|| waiters.add(deadline, self.wants_progress));
            let Some((id, waiter)) = id.and_then(|id| Some((id, waiters.slots.get_mut(id)?))) else {
                return Err(waiters.slots.span());
            };
            mem::swap(&mut waiter.waker, &mut waker);
            self.place = Some((id, deadline));
            Ok(sooner)
        });
        match joined {
            Ok(true) => access.call_runner(),
            Ok(false) => {}
            Err(taken) => return Poll::Ready(Err(Error::TooSmall { size: Size::Waits, needed: taken as usize + 1 })),
        }
        if waker.is_some() { Poll::Pending } else { Poll::Ready(Ok(())) }
    }

    #[cold]
    fn leave(&self, id: u32) {
        let (_waiter, timer_is_stale) = self.access.ledger(|Ledger { waiters, .. }| {
            let earliest = waiters.earliest;
            (waiters.remove(id), waiters.earliest != earliest)
        });
        if timer_is_stale {
            self.access.call_runner();
        }
    }
}

impl<A: Access> Drop for Wait<'_, A> {
    #[inline]
    fn drop(&mut self) {
        if let Some((id, _)) = self.place {
            self.leave(id);
        }
    }
}
