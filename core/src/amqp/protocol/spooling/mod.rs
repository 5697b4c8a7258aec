//! The publisher's use of a spool.
//!
//! ```text
//! publishers --> open batch --> tail --commit--> storage --reader--> entry queue --lease--> broker
//! ```
//!
//! Every entry is stored, gives its pages back to the publishers, and is read back when its turn comes. The
//! publisher's part of a state has the [`Lease`]'s bound, and then the [`Lanes`].

mod reader;
mod tail;

use core::mem;

use reader::Reader;
use tail::Tail;

use super::context::Context;
use super::lanes::Lanes;
use super::lease::Lease;
use super::pending::PendingEntries;
use super::settler::Settler;
use crate::amqp::shared::State;
use crate::common::errors::SpoolFailure;
use crate::common::ledger::{Access, WakeReasons};
use crate::common::spool::{IfSpooled, Job, Journal, Opened, Ordinal, WindDown, take_number};
use crate::{Cause, Instant, Outcome, Timestamp};

/// The bytes of a state without lanes: the bound, the main lane and the count of the others.
const MIN_STATE_LEN: usize = 9;

/// Moves entries between the publishers, the spool and the entry queue.
pub(super) struct Spooler {
    pub journal: Journal,
    pub wind_down: WindDown,
    tail: Tail,
    reader: Reader,
    /// When the runner first saw the publishers' open batch.
    opened_at: Instant,
    /// Entries are due to be stored, and the spool has no room for them.
    is_full: bool,
    /// While the reader goes back for another attempt: where the main lane was. The next attempt waits until the reader
    /// is past that, so attempts that follow each other closely cannot starve the main lane.
    pass_end: Option<Ordinal>,
}

/// The parts of the protocol that a spooler works on.
pub(super) struct Parts<'a> {
    pub context: &'a mut Context,
    pub pending: &'a mut PendingEntries,
    pub settler: &'a mut Settler,
}

impl Spooler {
    /// Goes on from the `opened` state.
    pub fn new(
        journal: Journal,
        opened: &Opened,
        run_limit: u32,
        Parts { context, pending, settler }: Parts<'_>,
    ) -> Self {
        let (floor, stored, mut state) = (journal.floor, journal.stored, opened.state());
        let (mut lanes, mut bound) = (Lanes::new(floor), floor);
        if !state.is_empty() {
            let is_whole = state.len() >= MIN_STATE_LEN;
            bound = floor + (Ordinal(take_number(&mut state, 4)) - floor).min(stored - floor);
            if !(is_whole && lanes.restore(state, stored)) {
                journal.report_damage(&*context.shared, 0);
                bound = stored;
            }
        }
        if opened.is_state_lost {
            bound = stored;
        }
        lanes.flag_repeats(bound);
        settler.lanes.insert(lanes);
        pending.lease.insert(Lease::new(floor, bound, pending.confirms.max_in_flight()));
        Self {
            journal,
            wind_down: WindDown::default(),
            tail: Tail::new(run_limit),
            reader: Reader::new(floor),
            opened_at: Instant::NEVER,
            is_full: false,
            pass_end: None,
        }
    }

    /// Takes in the job that the spool's task has finished.
    pub fn begin_turn(&mut self, Parts { context, pending, .. }: &mut Parts<'_>) {
        match self.journal.begin_turn(&*context.shared) {
            Some(Job::Commit(commit)) => {
                let len = commit.records_len;
                let (entries, is_stored) = self.journal.end_commit(commit, &context.timer);
                self.tail.take_back(entries, if is_stored { len } else { 0 }, &context.shared);
                pending.lease.get_mut().filter(|_| is_stored).into_iter().for_each(Lease::end_commit);
                context.progress = true;
            }
            Some(Job::Read(read)) => self.reader.end_read(read, &mut self.journal, &context.shared),
            None => {}
        }
    }

    /// Fills the entry queue, takes the publishers' entries, and starts the job that is due.
    pub fn advance(&mut self, parts: &mut Parts<'_>, is_connected: bool) {
        let wall_origin = wall_origin(parts.context);
        self.follow_outcomes(parts);
        self.retry_refused(parts);
        let wants_read = self.read(parts, wall_origin);
        self.follow_outcomes(parts);
        self.refuse_receipts(parts);
        self.take_entries(parts, is_connected);

        let Self { journal, tail, wind_down, .. } = self;
        let Parts { context, pending, settler } = parts;
        let (Some(lease), Some(lanes)) = (pending.lease.get_mut(), settler.lanes.get()) else { return };
        journal.advance_calls(wall_origin);
        if journal.floor >= journal.stored {
            journal.oldest = Some(tail.accepted_at.as_millis() as i64);
        } else if let Some((oldest, accepted_at)) = pending.queue.oldest_stored()
            && oldest <= journal.floor
        {
            journal.oldest = accepted_at;
        }
        if !journal.is_committing() {
            self.is_full = tail.lacks_room(journal);
        }
        let needs_bound = match is_connected {
            true => !pending.queue.is_empty() && lease.is_running_out(journal.stored),
            false => wind_down.has_begun() && lease.is_ahead(),
        };
        let timer = &mut context.timer;
        if (tail.len > 0 && !self.is_full || needs_bound || journal.is_state_due(wind_down.has_begun(), timer))
            && journal.can_commit(wants_read, timer)
        {
            let mut control = journal.begin_commit();
            let entries = tail.lend(&mut control, journal, wall_origin);
            let (bound, is_bound_new) = lease.begin_commit(control.end, is_connected);
            journal.begin_state(&mut control);
            control.number(bound.0, 4);
            lanes.write(&mut control);
            journal.commit(control, entries, is_bound_new, &*context.shared);
        } else if wants_read {
            journal.read(self.reader.scan, &*context.shared);
        }
    }

    /// Tells the lanes, the journal and the lease how far the entries are settled.
    fn follow_outcomes(&mut self, Parts { context, pending, settler }: &mut Parts<'_>) {
        let (Some(lease), Some(lanes)) = (pending.lease.get_mut(), settler.lanes.get_mut()) else { return };
        lanes.advance(pending.queue.oldest_stored().map_or(self.reader.first_unqueued(), |(oldest, _)| oldest));
        let settled = mem::take(&mut lanes.settled);
        self.journal.note_settled(settled, settled > 0, &context.timer);
        self.journal.set_floor(lanes.floor(), &context.timer);
        lease.follow(lanes.floor());
    }

    /// Has the reader go back for the destinations that are due for another attempt, once the queue has drained.
    fn retry_refused(&mut self, Parts { context, pending, settler }: &mut Parts<'_>) {
        let Some(lanes) = settler.lanes.get_mut() else { return };
        let scan = self.reader.scan;
        self.pass_end.take_if(|end| scan > *end || scan >= self.journal.stored || lanes.are_all_held());
        let is_drained = pending.queue.is_empty() && !self.reader.has_copies() && self.pass_end.is_none();
        if settler.refused.poll_retry(&mut context.timer, is_drained) {
            lanes.release(&settler.refused);
            self.pass_end = Some(lanes.main_next());
            self.reader.scan = lanes.first_wanted();
            self.journal.receipts.put_back(&*context.shared, &mut lanes.left_receipts);
            self.journal.receipts.rewind(&*context.shared);
        }
    }

    /// Copies what it can to the entry queue. Gives whether the reader has stopped for a run that is in the storage.
    fn read(&mut self, Parts { context, pending, settler }: &mut Parts<'_>, wall_origin: Option<Timestamp>) -> bool {
        let is_paused = self.wind_down.is_closing()
            || settler.lanes.get().is_some_and(Lanes::are_all_held)
            || settler.refused.is_retry_due() && self.pass_end.is_none();
        let start = self.reader.scan;
        let wants_read = !is_paused
            && self.reader.read(&mut self.journal, settler, pending.queue.spare(), &context.shared, wall_origin);
        context.again |= self.reader.scan != start;
        if self.reader.has_copies() && !pending.queue.is_full() && pending.is_all_written() {
            self.reader.queue_copies(&mut pending.queue);
            context.again = true;
        }
        wants_read
    }

    /// After a lasting refusal, ends the waits for the receipts of the held lanes.
    fn refuse_receipts(&mut self, Parts { context, settler, .. }: &mut Parts<'_>) {
        let (shared, receipts) = (&*context.shared, &mut self.journal.receipts);
        let Some(lanes) = settler.lanes.get_mut() else { return };
        receipts.put_back(shared, &mut lanes.left_receipts);
        receipts.pass(shared, self.reader.scan);
        if mem::take(&mut lanes.has_new_refusal)
            && let Some(refusal) = settler.refused.lasting_refusal()
        {
            receipts.refuse(shared, refusal, lanes.are_all_held());
        }
    }

    /// Moves the publishers' open batch to the tail, if it is time to store that.
    fn take_entries(&mut self, Parts { context, pending, .. }: &mut Parts<'_>, is_connected: bool) {
        let Self { journal, tail, reader, .. } = self;
        let Context { shared, timer, control, .. } = context;
        if pending.has_open_batch {
            self.opened_at = self.opened_at.min(timer.now);
        }
        // While a commit is under way, the open batch goes on filling for the next one.
        if journal.is_committing() {
            return;
        }
        let is_link_waiting = is_connected && reader.scan >= journal.stored && !reader.has_copies();
        let is_due = pending.has_open_batch
            && tail.len == 0
            && (is_link_waiting
                || timer.is_past_or_arm(self.opened_at + journal.interval)
                || shared.lock(|State { supply, .. }| supply.is_half_used() || supply.shortfall() > 0));
        if is_due || journal.has_new_calls(control.generation) || self.wind_down.is_closing() {
            pending.has_open_batch = false;
            tail.take_open_batch(mem::replace(&mut self.opened_at, Instant::NEVER).min(timer.now), journal, shared);
            journal.mark_calls(control.generation);
        }
    }

    /// Whether the spool has taken an entry that has no outcome yet.
    pub fn has_entries(&self) -> bool {
        self.journal.floor != self.journal.next
    }

    /// What publishers must wake the runner for.
    pub fn wake_reasons(&self) -> WakeReasons {
        let can_take = self.tail.len == 0 && !self.journal.is_committing();
        if can_take { WakeReasons::OPENED | WakeReasons::SEALED } else { WakeReasons::OPENED }
    }

    /// The connection is closed, for a close or else for a suspension. Gives whether the spool has written all it must.
    pub fn wind_down(&mut self, is_close: bool, Parts { context, pending, .. }: Parts<'_>) -> bool {
        if self.wind_down.begin(is_close, &context.timer) {
            context.again = true;
            return false;
        }
        let has_entries = pending.has_open_batch || self.tail.len > 0 && !self.is_full;
        let has_more = is_close && has_entries || pending.lease.get().is_some_and(Lease::is_ahead);
        self.wind_down.is_done(has_more, &mut self.journal, &*context.shared, &mut context.timer)
    }

    /// Leaves the stored entries in the spool. The tail takes their place in the queue, where a close fails it.
    pub fn close(&mut self, parts: &mut Parts<'_>) {
        self.follow_outcomes(parts);
        self.refuse_receipts(parts);
        let Parts { context, pending, settler } = parts;
        let (shared, journal, queued_receipts) = (&*context.shared, &mut self.journal, settler.kept.queued_receipts());
        while let Some(prefix) = pending.queue.oldest().map(|entry| entry.prefix) {
            pending.remove_oldest(&prefix, None);
        }
        // Moving the tail's messages needs a page, and the reader may have taken the last.
        self.reader.free_copies(pending.queue.spare());
        let left_stored = Outcome::Unknown(SpoolFailure::LeftStored.into());
        shared.settle_receipts(queued_receipts, 0, left_stored);
        journal.receipts.rewind(shared);
        journal.receipts.settle_until(shared, journal.stored, left_stored);
        if let Some((entries, len)) = self.tail.close() {
            pending.queue.push_chain(entries, len, None);
            while let Some(ordinal) = journal.receipts.pass(shared, journal.stored) {
                journal.receipts.take(shared, ordinal, queued_receipts, 0);
            }
        } else {
            // The task has the pages of these entries, and may yet store them.
            journal.receipts.settle_until(shared, journal.next, Outcome::Unknown(Cause::Closed));
            shared.ledger(|ledger| ledger.count_failed(journal.next - journal.stored, 0, Cause::Closed, true));
        }
        shared.ledger(|ledger| ledger.note_records_left());
        journal.stop(shared);
        pending.lease = IfSpooled::default();
        settler.lanes = IfSpooled::default();
    }

    /// What keeps entries from being stored or read back.
    pub fn trouble(&self) -> Option<Cause> {
        let unreadable = self.reader.is_run_too_large.then_some(SpoolFailure::PoolTooSmall);
        self.journal.failure().or(unreadable).or(self.is_full.then_some(SpoolFailure::Full)).map(Cause::from)
    }

    /// The flush generation of the oldest entry whose outcome is not durable, and that of the oldest which is not held.
    pub fn generations(&self, lanes: Option<&Lanes>) -> [u32; 2] {
        let Journal { flushes, floor, next, .. } = &self.journal;
        // A flush that waits only for a state to be written must not end with a later message's refusal.
        let lanes = lanes.filter(|_| flushes.done_at(*floor) == flushes.done);
        let not_held = lanes.map(|lanes| if lanes.are_all_held() { *next } else { lanes.first_wanted() });
        [flushes.done, not_held.map_or(flushes.done, |ordinal| flushes.done_at(ordinal))]
    }
}

/// The wall time at which this boot's monotonic clock read zero, if the platform knows the time.
fn wall_origin(Context { shared, timer, .. }: &Context) -> Option<Timestamp> {
    let now = shared.platform.spool_clock().filter(|now| now.is_plausible())?;
    Some(Timestamp(now.0.min(i64::MAX / 2) - timer.now.as_millis() as i64))
}
