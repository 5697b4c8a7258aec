//! What callers and the runner tell each other, whatever the protocol: requests, outcomes and wake-ups.
//! All of it lives under the lock.

#[cfg(heap)]
pub(crate) mod allocate;
pub(crate) mod calls;
mod number;
mod progress;
mod receipts;
mod signal;
mod ticket;
mod wait;
mod waiters;

pub(crate) use number::Number;
pub(crate) use progress::Progress;
pub(crate) use receipts::{Receipts, Stub, Tracked};
pub(crate) use signal::{RunnerSignal, WakeReasons};
pub(crate) use ticket::Ticket;
pub(crate) use wait::{Access, Wait};
pub(crate) use waiters::{Need, SendQueue, Waiter};
use waiters::{Scan, Waiters};

use core::task::Waker;

use crate::common::errors::TopicName;
use crate::common::gated::Gated;
use crate::common::storage::{Names, Slot, Table};
use crate::common::time::Timer;
use crate::common::tuning::Tuning;
use crate::common::{linked, wake};
use crate::{Cause, Error, Failures, Instant, LinkState, Trouble};

/// What the application has asked of the runner.
#[derive(Clone, Copy, Default)]
pub(crate) struct ControlRequests {
    /// Counts flushes. Records belong to the generation in which their batch was opened.
    pub generation: u32,
    /// Deliver until then, and close. [`Instant::NEVER`] is a close without a limit.
    pub close_by: Option<Instant>,
    /// Have every socket closed by then.
    pub suspend_by: Option<Instant>,
    /// Counts calls of `resume`, each of which ends any back-off.
    pub resumes: u8,
}

impl ControlRequests {
    /// When every link must have ended, if that has been asked for, and whether the end is a close.
    /// A close leaves a runner that is `busy` to go on until its deadline.
    pub fn ending(&self, busy: bool, timer: &mut Timer) -> Option<(Instant, bool)> {
        let close_by = self.close_by.filter(|&by| timer.is_past_or_arm(by) || !busy || self.suspend_by.is_some());
        Some((close_by.into_iter().chain(self.suspend_by).min()?, close_by.is_some()))
    }
}

/// Records that have failed since the start.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(Rust, packed(4))] // An alignment of 8 would pad all that holds a ledger.
pub(crate) struct Tally {
    not_written: u64,
    unknown: u64,
}

/// How things stand at the end of one of the runner's turns.
pub(crate) struct Status {
    pub link: LinkState,
    /// The count of the callers' resumes that the runner has acted on.
    pub resumes: u8,
    pub trouble: Option<Trouble>,
    /// When that trouble is over, unless the runner says otherwise before.
    pub trouble_until: Instant,
}

/// How far flushes have got.
#[derive(Clone, Copy, Default)]
pub(crate) struct Flushed {
    /// Every record of an earlier generation has its outcome.
    pub settled: u32,
    /// Every record of an earlier generation has its outcome, or was refused after the flush of this one began.
    pub refused: u32,
    /// A refusal that still holds records.
    pub refusal: Option<Trouble>,
}

#[repr(C)] // What is used most comes first, where a device reaches it with its shortest instructions.
pub(crate) struct Ledger {
    pub link: LinkState,
    pub tuning: Tuning,
    /// A call of `close` has returned.
    pub is_close_reported: bool,
    has_left_records: Gated<bool, { linked::HAS_SPOOL as usize }>,
    pub signal: RunnerSignal,
    pub control: ControlRequests,
    pub waiters: Waiters,
    /// Calls of `suspend` and `close` that found no place among the waiters. They cannot fail for that.
    overflow: heapless::Vec<Waker, 4, u8>,
    pub trouble: Option<Trouble>,
    trouble_until: Instant,
    flushed: Flushed,
    failed: Tally,
    last_cause: Cause,
    pub last_failed_topic: u16,
    /// How much of `failed` a flush has reported.
    reported: Tally,
    pub receipts: Receipts,
}

/// A flush under way.
#[derive(Clone, Copy)]
pub(crate) struct Flush {
    generation: u32,
    /// Kept for each flush, so that two at once both report a failure.
    reported: Tally,
}

impl Ledger {
    /// A ledger that is tuned for a device.
    pub fn new(waiters: Table<Waiter>, receipts: Table<Slot<Stub>>) -> Self {
        Self {
            control: ControlRequests::default(),
            tuning: Tuning::Device,
            is_close_reported: false,
            has_left_records: Gated::default(),
            signal: RunnerSignal::default(),
            waiters: Waiters::new(waiters),
            overflow: heapless::Vec::new(),
            receipts: Receipts::new(receipts),
            link: LinkState::Idle,
            trouble: None,
            trouble_until: Instant::NEVER,
            flushed: Flushed::default(),
            failed: Tally::default(),
            reported: Tally::default(),
            last_cause: Cause::Closed,
            last_failed_topic: 0,
        }
    }

    #[inline(always)]
    pub fn check_open(&self) -> Result<(), Error> {
        if self.control.close_by.is_some() { Err(Error::Closed) } else { Ok(()) }
    }

    /// Whether some task waits for the runner.
    pub fn is_awaited(&mut self) -> bool {
        !self.waiters.is_empty() || self.receipts.is_any_awaited()
    }

    /// Lets callers send again, after a close that has been reported.
    pub fn reopen(&mut self) {
        self.control = ControlRequests { close_by: None, suspend_by: None, ..self.control };
        (self.link, self.trouble) = (LinkState::Idle, None);
        (self.is_close_reported, self.has_left_records) = Default::default();
        // A spool may have records, so a flush must ask the runner.
        self.signal.is_idle = false;
    }

    /// Takes in the runner's status. Gives whether waiters may go on.
    pub fn update(&mut self, status: &Status) -> bool {
        let link = match status.link {
            // A suspension that has ended since the runner looked must not pass for the next one.
            LinkState::Suspended if linked::CONTROL.is_linked() && self.control.resumes != status.resumes => {
                LinkState::Idle
            }
            link => link,
        };
        // A close has given up the records, and reports what stood in their way before.
        if link != LinkState::Closed {
            self.trouble = status.trouble;
            self.trouble_until = status.trouble_until;
        }
        core::mem::replace(&mut self.link, link) != link
    }

    /// Takes in how far flushes have got. Gives whether that has changed.
    pub fn update_flushes(&mut self, flushed: &Flushed) -> bool {
        let before = core::mem::replace(&mut self.flushed, *flushed);
        before.settled != flushed.settled || before.refused != flushed.refused
    }

    /// Has `waker` woken at the runner's next progress. If even that takes too many, it is woken at once, to poll.
    fn wait_without_place(&mut self, waker: &Waker) {
        if !self.overflow.iter().any(|known| known.will_wake(waker))
            && let Err(waker) = self.overflow.push(waker.clone())
        {
            wake::task(waker);
        }
    }

    /// Takes one step through the waiters, and gives whether there may be more.
    fn scan(&mut self, scan: &mut Scan) -> bool {
        scan.due = if scan.progress.is_some() && scan.next == 0 { self.overflow.pop() } else { None };
        scan.due.is_some() || self.waiters.take_due(scan, self.control.close_by.is_some(), self.tuning)
    }

    pub fn count_failed(&mut self, records: u32, topic: u16, cause: Cause, maybe_written: bool) {
        match maybe_written {
            true => self.failed.unknown += u64::from(records),
            false => self.failed.not_written += u64::from(records),
        }
        self.last_cause = cause;
        self.last_failed_topic = topic;
    }

    /// Has no later flush or close report the records that have failed so far.
    pub fn dismiss_failures(&mut self) {
        self.reported = self.failed;
    }

    pub fn begin_flush(&mut self) -> Flush {
        linked::FLUSHES.link();
        // With nothing to wait for, a flush does not need the runner, and succeeds however short its limit.
        self.control.generation = self.control.generation.wrapping_add(u32::from(!self.signal.is_drained()));
        Flush { generation: self.control.generation, reported: self.reported }
    }

    pub fn is_flushed(&self, flush: &Flush) -> bool {
        self.flushed.settled.wrapping_sub(flush.generation) as i32 >= 0 || self.link == LinkState::Closed
    }

    /// The client is closing, and has left its stored records in the spool.
    pub fn note_records_left(&mut self) {
        self.has_left_records = Gated::new(true);
    }

    /// Whether a close has ended `flush`, with some of its records still in the spool.
    #[inline(always)]
    pub fn is_cut_short(&self, flush: &Flush) -> bool {
        self.has_left_records.get() == Some(&true) && (self.flushed.settled.wrapping_sub(flush.generation) as i32) < 0
    }

    /// The refusal that ends `flush`, if all that it still waits for has been refused since it began.
    pub fn refusal_of(&self, flush: &Flush) -> Option<Trouble> {
        self.flushed.refusal.filter(|_| self.flushed.refused.wrapping_sub(flush.generation) as i32 >= 0)
    }

    /// Ends a flush, with the failures that had not been reported when it began.
    pub fn end_flush(&mut self, flush: &Flush, is_close: bool, names: Option<&Names>) -> Result<(), Failures> {
        // A close hands records back with its report, so once there may be any, that report is left to it.
        if is_close || self.control.close_by.is_none() {
            self.reported = self.failed;
        }
        if self.failed == flush.reported {
            return Ok(());
        }
        Err(Failures {
            not_written: self.failed.not_written - flush.reported.not_written,
            unknown: self.failed.unknown - flush.reported.unknown,
            cause: self.last_cause,
            topic: names.map_or(TopicName::NONE, |names| TopicName::new(names.get(self.last_failed_topic))),
        })
    }

    /// The runner's last trouble, unless that is over by `now`.
    pub fn trouble_at(&self, now: Instant) -> Option<Trouble> {
        self.trouble.filter(|_| now < self.trouble_until)
    }

    /// What keeps records from being delivered, as far as is known.
    pub fn obstacle(&self) -> Option<Trouble> {
        if self.control.suspend_by.is_some() { Some(Trouble::new(Cause::Suspended)) } else { self.trouble }
    }
}
