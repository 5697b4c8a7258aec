//! Waiting and waking, which take the lock for a moment at a time and wake outside it.

use core::future::poll_fn;
use core::mem;
use core::task::{Context, Poll, Waker, ready};

use super::receipts::{Cursor, SettledWakers, Wakers};
use super::waiters::Scan;
use super::{Flush, Ledger, Number, Progress, Tracked, WakeReasons};
use crate::common::time::{Span, Timer};
use crate::common::{linked, wake};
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
    fn wake_runner_for(&self, reasons: WakeReasons) {
        wake::registered(self.ledger(
            |Ledger { signal, .. }| if signal.notify(reasons) { signal.take_runner() } else { Default::default() },
        ));
    }

    #[inline(always)]
    fn wake_runner(&self) {
        self.wake_runner_for(WakeReasons::CALL);
    }

    /// Has the runner wake the waiters, as it does after progress of its own.
    fn wake_runner_for_waiters(&self) {
        self.wake_runner_for(WakeReasons::WAITERS);
    }

    /// Has `waker` woken by calls and by `reasons`, and `timer` by the waiters' deadlines, unless there is work already.
    fn listen(&self, reasons: WakeReasons, waker: &Waker, timer: &mut Timer) -> bool {
        self.ledger(|ledger| {
            let is_due = linked::TIMED_WAITS.is_linked() && timer.is_past_or_arm(ledger.waiters.earliest);
            !is_due && ledger.signal.listen(reasons, waker)
        })
    }

    /// Wakes the waiters that are late and those that the `progress` may concern.
    fn wake_waiters(&self, now: Instant, progress: Progress) {
        let mut scan = Scan { now, progress, next: 0, due: None };
        while linked::TIMED_WAITS.is_linked() && self.ledger(|ledger| ledger.scan(&mut scan)) {
            scan.due.take().into_iter().for_each(wake::task);
        }
    }

    /// Ends the waits for the receipts from `cursor` on with [`Error::Kept`]. The receipts stay pending.
    fn refuse_receipts(&self, mut cursor: Option<Cursor>, refusal: &Trouble) {
        let mut wakers = Wakers::new();
        while let Some(next) = cursor {
            cursor = self.ledger(|ledger| {
                ledger.flushed.refusal = Some(*refusal);
                ledger.receipts.refuse(next, refusal.cause(), &mut wakers, ledger.tuning)
            });
            wakers.drain(..).for_each(wake::task);
        }
    }

    /// Gives each tracked record its outcome, from that of the record at `first_index`.
    fn settle_receipts(&self, tracked: &mut Tracked, first_index: u16, outcome: Outcome) {
        while !tracked.is_empty() {
            let mut wakers = SettledWakers::default();
            self.ledger(|ledger| ledger.receipts.settle(tracked, first_index, outcome, &mut wakers, ledger.tuning));
            wakers.due.drain(..).for_each(wake::task);
        }
    }
}

/// All of the waiters' places are taken.
pub(crate) struct NoPlace {
    places: usize,
}

impl From<NoPlace> for Error {
    fn from(full: NoPlace) -> Self {
        Self::TooSmall { size: Size::Waits, needed: full.places + 1 }
    }
}

/// One call's place among the waiters. It takes none until the call has to wait.
pub(crate) struct Registration<'a, A: Access> {
    pub access: &'a A,
    pub id: Option<Number>,
}

impl<A: Access> Registration<'_, A> {
    /// Leaves the task's waker with the waiters. Is ready if there was none before, because then a wake-up may have been
    /// missed or has just come, and the caller should look again.
    #[inline(never)]
    pub fn register(&mut self, cx: &Context<'_>) -> Poll<Result<Number, NoPlace>> {
        let mut waker = Some(cx.waker().clone());
        let places = self.access.ledger(|Ledger { waiters, .. }| {
            self.id = waiters.swap_waker(self.id, &mut waker);
            waiters.places.len()
        });
        match self.id {
            None => Poll::Ready(Err(NoPlace { places })),
            Some(id) if waker.is_none() => Poll::Ready(Ok(id)),
            Some(_) => Poll::Pending,
        }
    }

    #[cold]
    fn leave(&self, id: Number) {
        let (_waker, timer_is_stale) = self.access.ledger(|ledger| ledger.waiters.remove(id));
        if timer_is_stale {
            self.access.wake_runner();
        }
    }
}

impl<A: Access> Drop for Registration<'_, A> {
    #[inline]
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.leave(id);
        }
    }
}

/// A wait with a deadline, which the runner keeps.
pub(crate) struct Wait<'a, A: Access> {
    pub place: Registration<'a, A>,
    limit: Span,
    wants: Progress,
    late: bool,
    /// It counts from when the wait took its place.
    deadline: Instant,
}

impl<'a, A: Access> Wait<'a, A> {
    #[inline]
    pub fn new(access: &'a A, limit: Span) -> Self {
        Self::wanting(Progress::ANY, access, limit)
    }

    /// A wait that only some kinds of progress concern.
    #[inline]
    pub fn wanting(wants: Progress, access: &'a A, limit: Span) -> Self {
        Self { wants, ..Self::deadline_only(access, limit) }
    }

    /// A wait that something else will wake, and that needs only its deadline kept.
    #[inline]
    pub fn deadline_only(access: &'a A, limit: Span) -> Self {
        linked::TIMED_WAITS.link();
        Self::for_room(access, limit)
    }

    /// As [`Self::deadline_only`], for a send. Whoever has set its `limit` has linked the timed waits.
    #[inline]
    pub fn for_room(access: &'a A, limit: Span) -> Self {
        Self {
            place: Registration { access, id: None },
            limit,
            wants: Progress::NONE,
            late: false,
            deadline: Instant::ORIGIN,
        }
    }

    /// Finishes when it is worth looking again at whatever the caller waits for, or fails at the deadline.
    pub fn progress(&mut self) -> impl Future<Output = Result<(), Error>> {
        poll_fn(|cx| self.poll_progress(cx))
    }

    /// As [`Self::progress`].
    /// The waker is always in place again before this is ready, so nothing that happens during the look is missed.
    #[inline(never)]
    pub fn poll_progress(&mut self, cx: &Context<'_>) -> Poll<Result<(), Error>> {
        let access = self.place.access;
        let now = access.now();
        if self.place.id.is_none() {
            self.deadline = now + self.limit;
        }
        if self.deadline <= now {
            // The caller gets one last look.
            return Poll::Ready(match mem::replace(&mut self.late, true) {
                false => Ok(()),
                true => Err(Error::TimedOut(access.ledger(|ledger| ledger.obstacle()))),
            });
        }
        let id = ready!(self.place.register(cx))?;
        let is_earliest = access.ledger(|ledger| ledger.waiters.watch(id, self.deadline, self.wants));
        if is_earliest {
            access.wake_runner();
        }
        Poll::Ready(Ok(()))
    }
}
