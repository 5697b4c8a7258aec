//! What the handle does under the lock at each step of its cursor, and what it then has for the application.

use super::cursor::{Cursor, Step};
use super::partition_state::{FetchPosition, VersionedPartition};
use super::subscription_state::SubscriptionState;
use super::{Subscription, Unreadable, linked};
use crate::common::time::Span;
use crate::{Error, Instant};

/// The pause before records that cannot be decoded are fetched again.
const UNREADABLE_PAUSE: Span = Span::seconds(1);

/// What there is to read.
#[derive(PartialEq, Eq)]
pub(super) enum Availability {
    Record,
    NothingYet,
    NoMore,
    /// Partitions have come, are going or have gone. Only `Consumer::peek_or_rebalance` gives this.
    Rebalance,
}

/// Gives what to tell the application, or `None` if the cursor is to take another step. A close, a stop, a rebalance and
/// an error each come before any record.
#[inline(always)]
pub(super) fn find(
    cursor: &mut Cursor,
    state: &mut SubscriptionState,
    settings: &Subscription,
    step: Step,
    now: Instant,
    wakes_runner: &mut bool,
) -> Option<Result<Availability, Error>> {
    let is_member = linked::MEMBERSHIP.is_linked();
    if state.close_by.is_some() {
        return Some(Err(Error::Closed));
    } else if state.stopped {
        return Some(Ok(Availability::NoMore));
    } else if is_member && state.rebalance.has_changed {
        return Some(Ok(Availability::Rebalance));
    } else if state.error.is_some() {
        return state.error.take().map(Err);
    } else if is_member && state.revoking {
        return Some(Ok(Availability::NothingYet));
    }
    match step {
        Step::End => next_buffer(cursor, state, settings, wakes_runner).map(Ok),
        Step::FetchStart(source) | Step::Record(source, _) | Step::FetchEnd(source, _) | Step::Flawed(source, ..) => {
            take_step(cursor, state, source, step, now)
        }
    }
}

/// Exchanges the fetch buffer that has been read for the next. Gives what to tell the application if there is none.
fn next_buffer(
    cursor: &mut Cursor,
    state: &mut SubscriptionState,
    settings: &Subscription,
    wakes_runner: &mut bool,
) -> Option<Availability> {
    // The records of a topic that was made again are in later buffers, and must not overtake the report.
    if state.is_recreation_untold() {
        *wakes_runner = true;
        return Some(Availability::NothingYet);
    }
    let next = state.full_buffers.pop();
    state.reading_from = next.as_ref().map(|buffer| buffer.broker);
    if let Some(read) = cursor.swap(next) {
        state.empty_buffers.push(read);
        *wakes_runner = true;
    }
    if state.reading_from.is_some() {
        return None;
    }
    let settled = settings.stops_at_end && state.assigned;
    Some(if settled && state.partitions().iter().all(|partition| partition.is_at_end()) {
        Availability::NoMore
    } else {
        Availability::NothingYet
    })
}

/// Acts on a step within a completed fetch. Gives what to tell the application, if anything.
#[inline(always)]
fn take_step(
    cursor: &mut Cursor,
    state: &mut SubscriptionState,
    source: VersionedPartition,
    step: Step,
    now: Instant,
) -> Option<Result<Availability, Error>> {
    let mut availability = None;
    match (state.unless_stale(source).filter(|partition| !partition.is_going()), step) {
        (Some(_), Step::FetchStart(_)) => return None,
        (Some(_), Step::Record(_, offset)) => {
            state.current_record = Some((source, offset));
            return Some(Ok(Availability::Record));
        }
        (Some(partition), Step::FetchEnd(_, until)) => partition.finished = until,
        (Some(partition), Step::Flawed(_, flaw, end)) => {
            let offset = partition.finished;
            partition.seek(FetchPosition::At(offset));
            partition.resume_at = now + UNREADABLE_PAUSE;
            let end = end.max(offset.saturating_add(1));
            availability = Some(Err(Error::Unreadable(Unreadable { tp: source.tp, offset, end, flaw })));
        }
        _ => {}
    }
    cursor.leave_fetch();
    availability
}
