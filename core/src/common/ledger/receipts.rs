//! The outcomes of tracked records. Untracked records cost nothing here.

use core::task::{Poll, Waker};

use super::Number;
use crate::common::gated::Gated;
use crate::common::storage::{Slab, Slot, Table};
use crate::common::tuning::{MAX_WAKERS_AT_ONCE, Tuning};
use crate::common::{heap, linked};
use crate::{Cause, Error, Outcome, Size};

/// As many wakers as are taken in one stretch under the lock.
pub(super) type Wakers = heapless::Vec<Waker, MAX_WAKERS_AT_ONCE>;

/// The wakers of the receipts that have been settled in one such stretch.
#[derive(Default)]
pub(super) struct SettledWakers {
    pub due: Wakers,
    /// These are only to be dropped, outside the lock.
    unneeded: Gated<Wakers, { heap::IS_PRESENT as usize }>,
}

/// The runner's half of a receipt. Whichever half is done with it last frees it, so its number is never stale.
pub(crate) enum Stub {
    Pending {
        waker: Option<Waker>,
        abandoned: bool,
        /// A delivery does not wake the caller.
        is_quiet: Gated<bool, { heap::IS_PRESENT as usize }>,
        index: u16,
        next: u32,
        /// A refusal that the caller has not been told of yet.
        refusal: Option<Cause>,
        /// The record's place in the spool, once it has one.
        ordinal: Gated<u32, { linked::HAS_SPOOL as usize }>,
    },
    Done(Outcome),
}

/// The tracked records of one batch, in order: a ring of stubs, held by its last.
#[derive(Default)]
pub(crate) struct Tracked(Number);

impl Tracked {
    pub fn is_empty(&self) -> bool {
        self.0 == 0
    }

    fn last(&self) -> Option<u32> {
        (self.0 as usize).checked_sub(1).map(|last| last as u32)
    }
}

/// A place in a ring of stubs. It stays valid between two holds of the lock, because only the runner removes them.
pub(crate) struct Cursor {
    next: u32,
    last: u32,
}

pub(crate) struct Receipts {
    stubs: Slab<Stub>,
    abandoned: u32,
}

impl Receipts {
    pub(super) fn new(stubs: Table<Slot<Stub>>) -> Self {
        Self { stubs: Slab::new(stubs), abandoned: 0 }
    }

    /// Whether a tracked send has to wait for a stub that was abandoned.
    pub fn must_wait(&self) -> bool {
        linked::RECEIPTS.is_linked() && self.stubs.is_full() && self.abandoned > 0
    }

    /// Whether a task waits for some receipt.
    pub fn is_any_awaited(&mut self) -> bool {
        (0..self.stubs.span()).any(|id| matches!(self.stubs.get_mut(id), Some(Stub::Pending { waker: Some(_), .. })))
    }

    /// Whether [`Self::issue`] will succeed.
    pub fn check_room(&self) -> Result<(), Error> {
        match self.stubs.is_full() {
            false => Ok(()),
            true if self.abandoned > 0 => Err(Error::Full),
            true => Err(Error::TooSmall { size: Size::Waits, needed: self.stubs.span() as usize + 1 }),
        }
    }

    /// Starts to track the record at `index` of a batch, which must come after those tracked so far.
    pub fn issue(&mut self, tracked: &mut Tracked, index: u16) -> Option<u32> {
        let ordinal = Gated::default();
        let id = self.stubs.insert(Stub::Pending {
            waker: None,
            abandoned: false,
            is_quiet: Gated::default(),
            index,
            next: 0,
            refusal: None,
            ordinal,
        })?;
        self.push(tracked, id, index);
        Some(id)
    }

    /// Follows a record from one batch to another, if it is the first that is tracked there.
    pub fn follow(&mut self, from: &mut Tracked, from_index: u16, to: &mut Tracked, to_index: u16) {
        if let Some((id, _)) = self.pop(from, Some(from_index)) {
            self.push(to, id, to_index);
        }
    }

    /// Moves the first receipt of `from` to the end of `to`, for the record at `index` there.
    pub fn move_first(&mut self, from: &mut Tracked, to: &mut Tracked, index: u16) {
        if let Some((id, _)) = self.pop(from, None) {
            self.push(to, id, index);
        }
    }

    /// Puts all of `rest` at the end of `tracked`.
    pub fn append(&mut self, tracked: &mut Tracked, rest: Tracked) {
        let Some(last) = rest.last() else { return };
        if let Some(joint) = tracked.last()
            && let Some(&mut first) = self.links(joint).map(|links| links.0)
            && let Some(first_of_rest) = self.links(last).map(|links| core::mem::replace(links.0, first))
            && let Some((next, _)) = self.links(joint)
        {
            *next = first_of_rest;
        }
        *tracked = rest;
    }

    /// Moves the first receipt of a batch to the end of `to`, and gives it an ordinal. The batch starts at `first`.
    pub fn park(&mut self, from: &mut Tracked, first: u32, to: &mut Tracked) {
        let Some((id, index)) = self.pop(from, None) else { return };
        self.push(to, id, 0);
        if let Some(Stub::Pending { ordinal, .. }) = self.stubs.get_mut(id) {
            *ordinal = Gated::new(first.wrapping_add(index.into()));
        }
    }

    /// The ordinal of the first receipt of `tracked`.
    pub fn first_ordinal(&mut self, tracked: &Tracked) -> Option<u32> {
        let first = *self.links(tracked.last()?)?.0;
        let Stub::Pending { ordinal, .. } = self.stubs.get_mut(first)? else { return None };
        ordinal.get().copied()
    }

    /// Settles the next few tracked records, given the outcome of the record at `first_index`.
    pub(super) fn settle(
        &mut self,
        tracked: &mut Tracked,
        first_index: u16,
        outcome: Outcome,
        wakers: &mut SettledWakers,
        tuning: Tuning,
    ) {
        for _ in 0..tuning.wakers_at_once() {
            let Some((id, index)) = self.pop(tracked, None) else { return };
            let Some(stub) = self.stubs.get_mut(id) else { return };
            match core::mem::replace(stub, Stub::Done(outcome.nth(index - first_index))) {
                Stub::Pending { waker: Some(waker), is_quiet, .. } => {
                    let is_unneeded = is_quiet.get() == Some(&true) && matches!(outcome, Outcome::Delivered(_));
                    _ = wakers.unneeded.get_mut().filter(|_| is_unneeded).unwrap_or(&mut wakers.due).push(waker);
                }
                Stub::Pending { abandoned: true, .. } => {
                    self.stubs.remove(id);
                    self.abandoned -= 1;
                }
                _ => {}
            }
        }
    }

    /// The start of `tracked`, unless that is empty.
    pub fn cursor(&mut self, tracked: &Tracked) -> Option<Cursor> {
        let last = tracked.last()?;
        Some(Cursor { next: *self.links(last)?.0, last })
    }

    /// Tells the next few receipts of a refusal. Gives where to go on, unless that was all.
    pub(super) fn refuse(
        &mut self,
        mut cursor: Cursor,
        cause: Cause,
        wakers: &mut Wakers,
        tuning: Tuning,
    ) -> Option<Cursor> {
        for _ in 0..tuning.wakers_at_once() {
            let Stub::Pending { waker, next, refusal, .. } = self.stubs.get_mut(cursor.next)? else { return None };
            *refusal = Some(cause);
            wakers.extend(waker.take());
            if cursor.next == cursor.last {
                return None;
            }
            cursor.next = *next;
        }
        Some(cursor)
    }

    /// Takes the outcome and frees the stub, or takes a refusal if one `may_stand`, or swaps `waker` with the one that
    /// is kept.
    pub fn poll(&mut self, id: u32, may_stand: bool, waker: &mut Option<Waker>) -> Poll<Result<Outcome, Cause>> {
        match self.stubs.get_mut(id) {
            Some(&mut Stub::Done(outcome)) => {
                self.stubs.remove(id);
                return Poll::Ready(Ok(outcome));
            }
            Some(Stub::Pending { waker: kept, refusal, .. }) => match refusal.take().filter(|_| may_stand) {
                Some(cause) => return Poll::Ready(Err(cause)),
                None => core::mem::swap(kept, waker),
            },
            None => {}
        }
        Poll::Pending
    }

    /// Has only a failure or a refusal wake whoever waits for this outcome.
    pub fn quieten(&mut self, id: u32) {
        if let Some(Stub::Pending { is_quiet, .. }) = self.stubs.get_mut(id) {
            *is_quiet = Gated::new(true);
        }
    }

    /// Nobody will ask for this outcome. Gives its waker, to be dropped outside the lock.
    pub fn abandon(&mut self, id: u32) -> Option<Waker> {
        if let Stub::Pending { waker, abandoned, .. } = self.stubs.get_mut(id)? {
            *abandoned = true;
            self.abandoned += 1;
            return waker.take();
        }
        self.stubs.remove(id);
        None
    }

    fn links(&mut self, id: u32) -> Option<(&mut u32, &mut u16)> {
        match self.stubs.get_mut(id)? {
            Stub::Pending { next, index, .. } => Some((next, index)),
            Stub::Done(_) => None,
        }
    }

    fn push(&mut self, tracked: &mut Tracked, id: u32, index: u16) {
        let last = tracked.last().and_then(|last| self.links(last));
        let first = last.map_or(id, |(next, _)| core::mem::replace(next, id));
        if let Some(links) = self.links(id) {
            *links.0 = first;
            *links.1 = index;
        }
        *tracked = Tracked((id + 1) as Number);
    }

    /// Unlinks the first stub, unless it has another index than `only`.
    fn pop(&mut self, tracked: &mut Tracked, only: Option<u16>) -> Option<(u32, u16)> {
        let last = tracked.last()?;
        let first = *self.links(last)?.0;
        let (&mut second, &mut index) = self.links(first)?;
        if only.is_some_and(|only| only != index) {
            return None;
        }
        *self.links(last)?.0 = second;
        if first == last {
            *tracked = Tracked::default();
        }
        Some((first, index))
    }
}
