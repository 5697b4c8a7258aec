//! The calls that every kind of handle has: flush, close, suspend and resume.

use core::future::poll_fn;
use core::task::Poll;
use core::time::Duration;

use super::{Access, Flush, Ledger, Wait};
use crate::common::linked;
use crate::common::time::Span;
use crate::{Error, Instant, LinkState};

pub(crate) async fn flush(access: &impl Access, limit: Duration) -> Result<(), Error> {
    let mut wait = Wait::new(access, Span::of(limit));
    let flush = access.ledger(|ledger| ledger.begin_flush());
    let is_flushed = || access.ledger(|ledger| ledger.is_flushed(&flush));
    if !is_flushed() {
        access.wake_runner();
    }
    while !is_flushed() {
        if let Some(refusal) = access.ledger(|ledger| ledger.refusal_of(&flush)) {
            return Err(Error::Kept(refusal));
        }
        wait.progress().await?;
    }
    if linked::HAS_SPOOL && access.ledger(|ledger| ledger.is_cut_short(&flush)) {
        return Err(Error::Closed);
    }
    access.end_flush(&flush).map_err(Error::Undelivered)
}

/// Requests a close. Follow it with [`closed`], and then end the flush that this gives.
pub(crate) fn begin_close(access: &impl Access, limit: Duration) -> Flush {
    let deadline = access.now() + Span::of(limit);
    let flush = access.ledger(|ledger| {
        request_by(&mut ledger.control.close_by, deadline);
        ledger.begin_flush()
    });
    access.wake_runner_for_waiters();
    flush
}

pub(crate) fn closed(access: &impl Access) -> impl Future<Output = ()> {
    // Another call of `close` may have returned first, and the client may have been opened again since.
    until(access, |ledger| ledger.link == LinkState::Closed || ledger.control.close_by.is_none())
}

pub(crate) async fn suspend(access: &impl Access, limit: Duration) {
    let deadline = access.now() + Span::of(limit);
    access.ledger(|ledger| request_by(&mut ledger.control.suspend_by, deadline));
    access.wake_runner();
    until(access, |it| matches!(it.link, LinkState::Suspended | LinkState::Closed) || it.control.suspend_by.is_none())
        .await;
}

pub(crate) fn resume(access: &impl Access) {
    access.ledger(|ledger| {
        ledger.control.suspend_by = None;
        ledger.control.resumes = ledger.control.resumes.wrapping_add(1);
        if ledger.link == LinkState::Suspended {
            ledger.link = LinkState::Idle;
        }
    });
    access.wake_runner_for_waiters();
}

/// Waits for something whose deadline the runner keeps.
async fn until(access: &impl Access, reached: impl Fn(&Ledger) -> bool) {
    let mut wait = Wait::new(access, Span::FOREVER);
    poll_fn(|cx| {
        loop {
            let has_place = wait.poll_progress(cx).map(|placed| placed.is_ok());
            let is_reached = access.ledger(|ledger| {
                let is_reached = reached(ledger);
                if !is_reached && has_place == Poll::Ready(false) {
                    ledger.wait_without_place(cx.waker());
                }
                is_reached
            });
            if is_reached {
                return Poll::Ready(());
            } else if has_place != Poll::Ready(true) {
                return Poll::Pending;
            }
        }
    })
    .await;
}

/// Sets the deadline of a request. An earlier deadline from another caller stays.
fn request_by(request: &mut Option<Instant>, deadline: Instant) {
    *request = Some(request.map_or(deadline, |other| other.min(deadline)));
}
