//! The runner's view of the spool: which records are stored, what is due, and the job that is under way.
//!
//! ```text
//!  durable_floor      floor                    stored           next
//!       |  settled, but  |  stored, and some not  |  in the pool  |
//!       |  not durably   |  settled               |  only         |
//! ```
//!
//! The protocol keeps the records and says where the floor is. Its part of a state says what is settled above the floor.

use core::mem;

use super::control::{ControlWriter, RunHead, take_number};
use super::job::{BootClock, Commit, Job, Read, Room};
use super::log::Contents;
use super::mailbox::Gauges;
use super::{Log, Marks, Ordinal, ParkedReceipts, PoolShares, Spooled, Storage};
use crate::common::errors::SpoolFailure;
use crate::common::ledger::WakeReasons;
use crate::common::logging::emit;
use crate::common::pool::{Chain, Pool};
use crate::common::storage::Name;
use crate::common::time::{Span, Timer};
use crate::common::wake;
use crate::{Bytes, Instant, Outcome, Timestamp};

/// The pause before a commit that has failed is tried again.
const RETRY_PAUSE: Span = Span::seconds(1);
/// A commit that is due waits for at most this many reads, so that storing and draining both go on under load.
const READS_IN_A_ROW: u8 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Activity {
    Idle,
    Reading,
    Committing,
    /// The task has been told to end.
    Stopping,
    Stopped,
}

#[repr(C)]
pub(crate) struct Journal {
    activity: Activity,
    reads_in_a_row: u8,
    /// Why the last commit failed.
    failure: Option<SpoolFailure>,
    /// A commit that is under way has an undated run.
    stores_undated_run: bool,
    /// This boot has stored undated runs, and not yet its clock.
    owes_clock: bool,
    /// This boot has written a state. The one that it started from may not read the same next time.
    pub has_own_state: bool,
    /// The ordinal of the next record that is admitted.
    pub next: Ordinal,
    pub stored: Ordinal,
    pub floor: Ordinal,
    pub durable_floor: Ordinal,
    boot_first: Ordinal,
    /// Lost records before this have been counted.
    counted_until: Ordinal,
    /// Admitted records that are not settled.
    backlog: u32,
    /// How many calls of `sync` had begun when the turn began.
    syncs_begun: u32,
    syncs: Marks,
    pub flushes: Marks,
    /// When a new state must be written, if the durable one has fallen behind.
    state_due: Instant,
    retry_at: Instant,
    pub interval: Span,
    room: Room,
    /// When the oldest record was accepted, on this boot's monotonic clock.
    pub oldest: Option<i64>,
    /// A boot's clock that is only in the state. States are overwritten, so it goes with the next records.
    clock: Option<BootClock>,
    control_pages: Pool,
    reading_pages: Pool,
    control_limit: u32,
    pub commit_limit: u32,
    segment_len: u32,
    pub receipts: ParkedReceipts,
}

/// The newest state of a spool that has just been opened.
pub(crate) struct Opened {
    state: Chain,
    len: u32,
    /// Where the protocol's part of the state begins.
    start: u32,
    /// Records may have been sent that the state does not name.
    pub is_state_lost: bool,
}

impl Opened {
    /// The protocol's part of the state. It is empty if there is no state.
    pub fn state(&self) -> Bytes<'_> {
        let mut state = self.state.view(self.len);
        state.split_to(self.start as usize);
        state
    }
}

/// A run that has been read back.
pub(crate) struct StoredRun {
    pub first: Ordinal,
    pub end: Ordinal,
    pub head: RunHead,
    /// The run's boot has ended without ever learning the time.
    pub is_timeless: bool,
    /// The run is too large for the pages that reading has, so only its ordinals are known.
    pub is_unread: bool,
    pub records: Chain,
    pub len: u32,
}

impl StoredRun {
    /// When its first record was accepted, on this boot's monotonic clock, if that is known.
    pub fn accepted_at(&self, wall_origin: Option<Timestamp>) -> Option<i64> {
        match self.head {
            _ if self.is_timeless => None,
            RunHead { is_undated: true, base_time, .. } => Some(base_time),
            RunHead { accepted: 0, .. } => None,
            RunHead { accepted, .. } => Some(i64::from(accepted) * RunHead::UNIT - wall_origin?.0),
        }
    }
}

impl Journal {
    /// Takes its shares of `pages`, and finds out from `log` where the last boot has left off.
    /// Give the state back with [`Self::close_state`].
    pub async fn open<S: Storage>(
        (log, mut contents): (&mut Log<S>, Contents),
        shares: &PoolShares,
        pages: &mut Pool,
        interval: Span,
        client: &impl Spooled,
    ) -> (Self, Opened) {
        let (state, len, state_end) = log.read_state(&mut contents, pages).await.unwrap_or_default();
        let stored = contents.end;
        let start = log.start().await;
        let mut bytes = state.view(len);
        let mut word = || take_number(&mut bytes, 4);
        let (floor, backlog) = match len {
            0 => (start, stored - start),
            _ => (Ordinal(word()), word().saturating_add(stored - state_end)),
        };
        let floor = if floor <= stored && stored - floor <= Ordinal::MAX_DISTANCE { floor } else { start.min(stored) };
        let clock = (bytes.next_byte() != 0).then(|| {
            let mut word = || take_number(&mut bytes, 4);
            BootClock::from_words(Ordinal(word()), [word(), word(), word()])
        });
        let opened = Opened { start: len - bytes.len() as u32, state, len, is_state_lost: contents.is_state_lost };
        let room = log.reclaim(floor).await;
        let journal = Self {
            activity: Activity::Idle,
            reads_in_a_row: 0,
            failure: None,
            stores_undated_run: false,
            owes_clock: false,
            has_own_state: false,
            next: stored,
            stored,
            floor,
            durable_floor: floor,
            boot_first: stored,
            counted_until: floor,
            backlog: backlog.min(stored - floor),
            syncs_begun: 0,
            syncs: Marks::default(),
            flushes: Marks::default(),
            state_due: Instant::NEVER,
            retry_at: Instant::ORIGIN,
            interval,
            room,
            oldest: None,
            clock,
            control_pages: Pool::empty(pages.page_size()),
            reading_pages: Pool::empty(pages.page_size()),
            control_limit: shares.control_len,
            commit_limit: shares.commit,
            segment_len: log.layout().segment_len,
            receipts: ParkedReceipts::default(),
        };
        if contents.damage > 0 {
            journal.report_damage(client, 0);
        }
        (journal, opened)
    }

    /// Frees the state's pages, and takes the journal's shares of `pages`.
    pub fn close_state(&mut self, opened: Opened, shares: &PoolShares, pages: &mut Pool) {
        opened.state.free(pages);
        pages.give(shares.control, &mut self.control_pages);
        pages.give(shares.reading, &mut self.reading_pages);
    }

    pub fn backlog(&self) -> u32 {
        self.backlog
    }

    /// Gives the next `count` records their ordinals, and gives the first.
    pub fn admit(&mut self, count: u16) -> Ordinal {
        let first = self.next;
        self.next = first + count.into();
        self.backlog += u32::from(count);
        first
    }

    /// So many records have got their outcomes. Unless they were never stored, a new state is due within the interval.
    pub fn note_settled(&mut self, count: u32, were_stored: bool, timer: &Timer) {
        self.backlog = self.backlog.saturating_sub(count);
        if were_stored {
            self.state_due = self.state_due.min(timer.after(self.interval));
        }
    }

    /// Every record before `floor` has its outcome.
    pub fn set_floor(&mut self, floor: Ordinal, timer: &Timer) {
        self.floor = floor;
        self.boot_first = self.boot_first.max(floor);
        self.counted_until = self.counted_until.max(floor);
        self.clock.take_if(|clock| clock.end <= floor);
        self.backlog = self.backlog.min(self.next - floor);
        self.note_settled(0, !self.is_committing() && floor.min(self.stored) > self.durable_floor, timer);
    }

    /// The records before `end` have all been settled without being stored.
    pub fn skip_to(&mut self, end: Ordinal) {
        self.stored = end;
        self.durable_floor = end;
    }

    pub fn is_committing(&self) -> bool {
        self.activity == Activity::Committing
    }

    /// Whether the task has ended, and let go of the storage.
    pub fn is_stopped(&self) -> bool {
        self.activity == Activity::Stopped
    }

    /// Whether the durable state knows every outcome.
    pub fn is_state_current(&self) -> bool {
        self.state_due == Instant::NEVER && !self.is_committing()
    }

    /// Whether all that is stored is settled, durably.
    pub fn is_clear(&self) -> bool {
        self.durable_floor == self.stored && self.is_state_current()
    }

    /// Whether a record has no outcome, or the state does not know it yet.
    pub fn is_busy(&self) -> bool {
        self.stored != self.next || !self.is_clear()
    }

    /// Whether a commit can take runs with `len` bytes of records.
    pub fn has_room(&self, len: u32) -> bool {
        u64::from(len + self.control_limit + 256) <= { self.room.bytes }
            && self.next - self.floor < Ordinal::MAX_DISTANCE
    }

    /// Whether any next commit will fit. It may need a new segment, and so may one that is under way.
    pub fn is_sure_of_room(&self) -> bool {
        u64::from(self.segment_len << u32::from(self.is_committing())) <= { self.room.bytes }
    }

    /// If less than a segment is free, gives the floor at which another comes free.
    pub fn shortage(&self) -> Option<Ordinal> {
        (self.room.bytes < self.segment_len.into()).then_some(self.room.grows_at)
    }

    /// The control bytes that a commit's runs may take. The rest is for its state.
    pub fn control_share(&self) -> u32 {
        self.control_limit / 4
    }

    /// Whether a `sync` or a flush has begun whose records may not all have been admitted, after so many `flushes`.
    pub fn has_new_calls(&self, flushes: u32) -> bool {
        self.syncs.is_behind(self.syncs_begun) || self.flushes.is_behind(flushes)
    }

    /// Every record from before the turn began has been admitted. Has the new calls wait for those.
    pub fn mark_calls(&mut self, flushes: u32) {
        self.syncs.mark(self.syncs_begun, self.next);
        self.flushes.mark(flushes, self.next);
    }

    /// Ends the calls whose records are done. Gives whether a `sync` still waits for records to be stored.
    pub fn advance_calls(&mut self, wall_origin: Option<Timestamp>) -> bool {
        if !self.is_committing() {
            if self.owes_clock && wall_origin.is_some() {
                self.owes_clock = false;
                self.clock = Some(BootClock { first: self.boot_first, end: self.stored, origin: wall_origin });
                self.state_due = Instant::ORIGIN;
            }
            if self.state_due != Instant::ORIGIN {
                self.syncs.advance(self.stored);
            }
        }
        self.flushes.advance(self.durable_floor);
        self.syncs.is_waiting()
    }

    /// Whether a state must be written now. One that `is_urgent` does not wait for the interval.
    pub fn is_state_due(&self, is_urgent: bool, timer: &mut Timer) -> bool {
        let is_awaited = self.flushes.done_at(self.floor) != self.flushes.done
            || self.shortage().is_some_and(|grows_at| grows_at <= self.floor);
        self.state_due != Instant::NEVER && (is_urgent || is_awaited || timer.is_past_or_arm(self.state_due))
    }

    /// Takes in what callers and the task have done. Gives a job that has come back.
    /// Call it before taking in the callers' records, so that a `sync` cannot miss one.
    pub fn begin_turn(&mut self, client: &impl Spooled) -> Option<Job> {
        let (job, is_stopped) = client.mailbox(|mailbox, _| {
            self.syncs_begun = mailbox.syncs_begun;
            let is_back = mem::take(&mut mailbox.is_done) || mailbox.is_stopped;
            // A read that the task's end has overtaken stays here with its pages, until the journal is dismantled.
            let is_stopped = mailbox.is_stopped;
            (mailbox.job.take_if(|job| is_back && (!is_stopped || matches!(job, Job::Commit(_)))), is_stopped)
        })?;
        if is_stopped {
            if !matches!(mem::replace(&mut self.activity, Activity::Stopped), Activity::Stopping | Activity::Stopped) {
                self.set_failure(Some(SpoolFailure::Stopped));
            }
            return job;
        }
        if job.is_some() && self.activity != Activity::Stopping {
            self.activity = Activity::Idle;
        }
        job
    }

    /// Tells callers what the spool holds, and which of their calls are done. Gives whether that may end a wait.
    pub fn end_turn(&mut self, client: &impl Spooled) -> bool {
        let records = self.backlog.saturating_sub(self.next - self.stored.max(self.floor));
        let has_ended_sync = client.mailbox(|mailbox, ledger| {
            // A runner may clear its wake-ups after `begin_turn`, so one that came in between has to be renewed.
            if mailbox.is_done || mailbox.is_stopped != self.is_stopped() || mailbox.syncs_begun != self.syncs_begun {
                _ = ledger.signal.notify(WakeReasons::CALL);
            }
            mailbox.gauges = Gauges { records, room: self.room.bytes, oldest: self.oldest, ..mailbox.gauges };
            mem::replace(&mut mailbox.syncs_done, self.syncs.done) != self.syncs.done
        });
        has_ended_sync == Some(true)
    }

    /// Whether [`Self::begin_commit`] may be called now. If the reader `wants_read`, that may go first.
    pub fn can_commit(&self, wants_read: bool, timer: &mut Timer) -> bool {
        self.activity == Activity::Idle
            && !(wants_read && self.reads_in_a_row < READS_IN_A_ROW)
            && timer.is_past_or_arm(self.retry_at)
    }

    /// Begins a commit. Add its runs, call [`Self::begin_state`], add the protocol's state, and then [`Self::commit`].
    pub fn begin_commit(&mut self) -> ControlWriter {
        let writer = ControlWriter::new(self.control_pages.take_all());
        ControlWriter { limit: self.control_limit, end: self.stored, clock: self.clock, ..writer }
    }

    pub fn begin_state(&self, control: &mut ControlWriter) {
        control.words(&[self.floor.0, self.backlog.saturating_sub(self.next - control.end)]);
        control.number(control.clock.is_some().into(), 1);
        if let Some(clock) = control.clock {
            control.number(clock.end.0, 4);
            control.words(&clock.to_words());
        }
    }

    /// Hands the commit to the task, with the `records` of all its runs.
    /// The state is written if it has new outcomes, or if the protocol's part `has_changed`.
    pub fn commit(&mut self, control: ControlWriter, records: Chain, has_changed: bool, client: &impl Spooled) {
        let has_new_state = mem::replace(&mut self.state_due, Instant::NEVER) != Instant::NEVER || has_changed;
        self.control_pages = control.pages;
        self.stores_undated_run = control.has_undated_run;
        self.reads_in_a_row = 0;
        self.activity = Activity::Committing;
        let commit = Commit {
            control: control.draft.finish(),
            control_len: control.len,
            frames: control.frames,
            has_new_state,
            has_clock: self.clock.is_some() && control.clock.is_none(),
            records,
            records_len: control.records_len,
            end: control.end,
            floor: self.floor,
            result: Err(SpoolFailure::Stopped),
        };
        post(client, Some(Job::Commit(commit)));
    }

    /// Takes in a commit that has come back. Gives its records, and whether they are stored.
    pub fn end_commit(&mut self, commit: Commit, timer: &Timer) -> (Chain, bool) {
        commit.control.free(&mut self.control_pages);
        self.set_failure(commit.result.err());
        let Ok(room) = commit.result else {
            self.state_due = Instant::ORIGIN;
            self.retry_at = timer.after(RETRY_PAUSE);
            self.room.bytes *= u64::from(commit.result.err() != Some(SpoolFailure::Full));
            return (commit.records, false);
        };
        self.room = room;
        self.stored = commit.end;
        self.durable_floor = commit.floor;
        self.has_own_state = true;
        self.owes_clock |= self.stores_undated_run;
        self.clock.take_if(|_| commit.has_clock);
        (commit.records, true)
    }

    /// Asks for the run that holds the stored record `wanted`, if the task is free. The last run must have been freed.
    pub fn read(&mut self, wanted: Ordinal, client: &impl Spooled) {
        if self.activity == Activity::Idle {
            self.activity = Activity::Reading;
            self.reads_in_a_row = self.reads_in_a_row.saturating_add(1);
            let read = Read {
                wanted,
                pages: self.reading_pages.take_all(),
                first: wanted,
                end: wanted,
                payload: Chain::default(),
                len: 0,
                origin: None,
                is_undated: false,
            };
            post(client, Some(Job::Read(read)));
        }
    }

    /// Takes in a read that has come back, and puts the run's topic in `name`.
    /// If the run starts after the record that was wanted, the records in between are lost.
    pub fn end_read(&mut self, read: Read, name: &mut Name) -> StoredRun {
        let Read { first, end, mut payload, len, .. } = read;
        let is_unread = payload.is_empty();
        let mut len = if is_unread { 0 } else { len };
        self.reading_pages = read.pages;
        let mut records = payload.view(len);
        let mut head = RunHead::read(&mut records, read.is_undated, name);
        let head_len = len - records.len() as u32;
        payload.drain(head_len, None, &mut self.reading_pages);
        len -= head_len;
        let is_of_earlier_boot = head.is_undated && first < self.boot_first;
        let clock = self.clock.filter(|clock| clock.covers(first));
        let origin = clock.map_or(read.origin, |clock| clock.origin).filter(|_| is_of_earlier_boot);
        if let Some(Timestamp(origin)) = origin {
            let base_time = head.base_time.wrapping_add(origin);
            head = RunHead { base_time, accepted: RunHead::coarse(base_time), is_undated: false };
        }
        let is_timeless = is_of_earlier_boot && origin.is_none();
        StoredRun { first, end, head, is_timeless, is_unread, records: payload, len }
    }

    pub fn free_run(&mut self, run: StoredRun) {
        run.records.free(&mut self.reading_pages);
    }

    /// The records from `first` to `end` cannot be read. Counts those that are new, and fails their receipts.
    pub fn note_lost(&mut self, first: Ordinal, end: Ordinal, client: &impl Spooled) {
        let cause = SpoolFailure::Damaged.into();
        self.receipts.pass(client, first);
        self.receipts.settle_until(client, end, Outcome::Unknown(cause));
        let count = end - first.max(self.counted_until);
        if count > 0 {
            self.counted_until = end;
            self.backlog = self.backlog.saturating_sub(count);
            client.ledger(|ledger| ledger.count_failed(count, u16::MAX, cause, true));
            self.report_damage(client, count);
        }
    }

    /// Has the task end, once it has finished its job.
    pub fn stop(&mut self, client: &impl Spooled) {
        if !matches!(self.activity, Activity::Stopping | Activity::Stopped) {
            self.activity = Activity::Stopping;
            post(client, None);
        }
    }

    /// Gives all the journal's pages, once the task has ended. The records of a commit that was cut short come second.
    pub fn dismantle(&mut self, client: &impl Spooled) -> (Pool, Chain) {
        let (mut pages, mut records) = (self.control_pages.take_all(), Chain::default());
        self.reading_pages.give(u32::MAX, &mut pages);
        match client.mailbox(|mailbox, _| mailbox.job.take()).flatten() {
            Some(Job::Commit(commit)) => {
                commit.control.free(&mut pages);
                records = commit.records;
            }
            Some(Job::Read(mut read)) => {
                read.pages.give(u32::MAX, &mut pages);
                read.payload.free(&mut pages);
            }
            None => {}
        }
        (pages, records)
    }

    /// What keeps the spool from working.
    pub fn failure(&self) -> Option<SpoolFailure> {
        self.failure
    }

    fn set_failure(&mut self, failure: Option<SpoolFailure>) {
        if let Some(new) = failure.filter(|_| failure != self.failure) {
            emit!(error, "{}", new);
        }
        self.failure = failure;
    }

    pub fn report_damage(&self, client: &impl Spooled, lost: u32) {
        emit!(error, "the spool is damaged; {} records are lost", lost);
        client.mailbox(|mailbox, _| {
            mailbox.gauges.damage = mailbox.gauges.damage.saturating_add(1);
            mailbox.gauges.lost = mailbox.gauges.lost.saturating_add(lost);
        });
    }
}

/// Gives the task a job or, given none, tells it to end.
fn post(client: &impl Spooled, job: Option<Job>) {
    let task = client.mailbox(|mailbox, _| {
        match job {
            Some(_) => mailbox.job = job,
            None => mailbox.must_stop = true,
        }
        mem::take(&mut mailbox.task)
    });
    wake::registered(task.unwrap_or_default());
}
