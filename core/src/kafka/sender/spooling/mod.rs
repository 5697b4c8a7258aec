//! The sender's use of a spool.
//!
//! ```text
//! callers --intake--> tail --commit--> storage
//!                       |                 |
//!                       +---- reader <----+
//!                               |
//!                            Routed --> Frozen --commit--> Recorded --> Numbered --> InFlight
//! ```
//!
//! With a spool, callers leave every record unrouted. Their batches become the spool's *runs*. The reader copies each
//! record to its partition: from the tail while it keeps up, and from the storage otherwise. A batch is sent only once a
//! durable state names it, so a later boot can send the same records under the same sequence numbers.

mod cursor;
mod former;
mod reader;
mod restore;
mod state;
mod survey;
mod tail;

use core::mem;

use cursor::Cursor;
use reader::{Reader, Run, Stop};
use restore::{open_topic, restore};
use state::Summary;
use survey::Survey;
use tail::Tail;

use super::flushes::SpooledFlushes;
use super::pipeline::Pipeline;
use super::queues::Queues;
use super::topic::BACKLOG;
use crate::common::errors::SpoolFailure;
use crate::common::ledger::Access;
use crate::common::spool::{Commit, Job, Journal, Opened, Ordinal, Read, RunHead, StoredRun, WindDown};
use crate::common::storage::{Item, Stack, TopicString};
use crate::kafka::accumulator::{Batch, BatchState, Doubt, Generation};
use crate::kafka::client::{Client, Refusal};
use crate::kafka::topic_registry::is_topic_name;
use crate::{Cause, Instant, LinkState, Outcome};

/// Moves records between the callers, the spool and the pipeline.
#[repr(C)]
pub(super) struct Spooler {
    /// The reader stopped for lack of room in the last turn.
    lacks_room: bool,
    /// Records are due to be stored, and the spool has no room for them.
    is_full: bool,
    /// Since the last commit, records may have been sent without being stored.
    sends_unstored: bool,
    /// Why the next run cannot be read. Only a start with more memory ends that.
    unreadable: Option<Cause>,
    cursor: Cursor,
    tail: Tail,
    /// The run that has been read back from the storage, and its topic.
    loaded: Option<(StoredRun, u16)>,
    /// The generation of flushes in which the whole cluster last refused the producer, until a record is settled.
    refused_in: Option<Generation>,
    wind_down: WindDown,
    pub journal: Journal,
}

/// The parts of the sender that a spooler works on.
pub(super) struct Parts<'a> {
    pub pipeline: &'a mut Pipeline,
    pub queues: &'a mut Queues,
    pub client: &'a mut Client,
}

impl Spooler {
    #[inline(never)]
    pub fn new(journal: Journal, opened: &Opened, Parts { pipeline, queues, client }: Parts<'_>) -> Self {
        let (cursor, cluster) = restore(opened, &journal, pipeline, queues, client);
        client.cluster.restore(cluster);
        Self {
            lacks_room: false,
            is_full: false,
            sends_unstored: false,
            unreadable: None,
            cursor,
            tail: Tail::default(),
            loaded: None,
            refused_in: None,
            wind_down: WindDown::default(),
            journal,
        }
    }

    /// Takes in the job that the spool's task has finished.
    pub fn begin_turn(&mut self, parts: &mut Parts<'_>) {
        match self.journal.begin_turn(&*parts.pipeline.intake.shared) {
            Some(Job::Commit(commit)) => self.end_commit(commit, parts),
            Some(Job::Read(read)) => self.end_read(read, parts),
            None => {}
        }
    }

    /// Takes the callers' records, routes what the partitions can take, and starts the job that is due.
    /// `refusal` is one that is about no topic.
    pub fn advance(&mut self, parts: &mut Parts<'_>, refusal: Option<Refusal>) {
        let only_late = parts.client.context.config.stores_only_late();
        self.follow_refusals(parts, refusal);
        let Parts { pipeline, queues, client } = parts;
        let (cursor, journal) = (&mut self.cursor, &mut self.journal);
        let is_half_rebuilt = Survey { cursor, journal, pipeline, client, lacks_room: self.lacks_room }.run(queues);
        let mut is_store_due = self.take_runs(parts);
        let is_direct = only_late && self.journal.is_clear();
        self.sends_unstored |= is_direct;
        while is_direct && let Some(run) = self.tail.pop_oldest(self.journal.floor, parts.client) {
            self.journal.skip_to(tail::end_of(&run));
            free_run(run, parts);
        }
        // No state can be written without the runs that the reader has begun, so those must never find the spool full.
        let reads_tail = (is_direct || !only_late) && self.journal.is_sure_of_room();
        let wants_read = !self.wind_down.is_closing() && self.read(parts, reads_tail, is_half_rebuilt);

        let (cursor, journal) = (&mut self.cursor, &mut self.journal);
        is_store_due |= journal.advance_calls(parts.client.context.wall_origin);
        is_store_due |= !only_late && cursor.scan >= journal.stored && self.tail.is_out_of_reach(cursor.scan);
        is_store_due &= self.tail.len > 0;
        // Dropping starts while there is still room for a commit, so that callers need not wait for it.
        if parts.client.context.config.drops_oldest()
            && self.tail.len > 0
            && !journal.has_room(journal.commit_limit.max(self.tail.len))
            && let Some(grows_at) = journal.shortage()
        {
            parts.client.context.needs_turn |= cursor.drops_until < grows_at;
            cursor.drops_until = cursor.drops_until.max(grows_at);
        }
        let has_room = self.tail.oldest().is_some_and(|run| journal.has_room(run.len));
        self.is_full = is_store_due && !has_room;
        let signals = parts.pipeline.signals();
        let is_urgent = self.wind_down.has_begun() || only_late && journal.floor >= journal.stored;
        let wants_state = signals.wants_state;
        let timer = &mut parts.client.context.timer;
        if (is_store_due && has_room || wants_state || journal.is_state_due(is_urgent, timer))
            && journal.can_commit(wants_read, timer)
        {
            self.commit(parts, is_store_due || !only_late);
        } else if wants_read {
            journal.read(cursor.scan, &*parts.pipeline.intake.shared);
        }
        let signals = parts.pipeline.signals();
        let was_filling = mem::replace(&mut signals.is_filling, wants_read && !self.journal.is_stopped());
        signals.is_direct = only_late && self.journal.is_clear();
        parts.client.context.needs_turn |= was_filling && !signals.is_filling;
    }

    /// Ends the waits for the records that the cluster refuses.
    fn follow_refusals(&mut self, Parts { pipeline, queues, client }: &mut Parts<'_>, of_client: Option<Refusal>) {
        let signals = pipeline.signals();
        let refused_topic = signals.refused_topic.take();
        if signals.settled > 0 {
            self.refused_in = None;
        }
        let of_client = of_client.filter(|refusal| refusal.is_general || client.link_state() != LinkState::Connected);
        if of_client.is_some() {
            self.refused_in = Some(Generation::new(pipeline.intake.generation));
        }
        if let Some(refusal) = of_client.or_else(|| queues.grid.head_mut(refused_topic?).refusals.last) {
            let trouble = client.describe(refusal.cause, refusal.peer, refused_topic);
            self.journal.receipts.pass(&*pipeline.intake.shared, self.cursor.scan);
            self.journal.receipts.refuse(&*pipeline.intake.shared, &trouble, of_client.is_some());
        }
    }

    /// When the oldest record that is not stored yet was accepted.
    pub fn oldest_unstored(&self) -> Option<Instant> {
        self.tail.writing().next().or(self.tail.oldest()).map(|run| run.mark.opened)
    }

    /// Moves the callers' batches to the tail. Gives whether it is time to store them.
    fn take_runs(&mut self, Parts { pipeline, queues, client }: &mut Parts<'_>) -> bool {
        let Self { journal, tail, cursor, .. } = self;
        let (intake, context) = (&mut pipeline.intake, &mut client.context);
        let mut oldest = tail.oldest().map_or(Instant::NEVER, |run| run.mark.opened);
        let mut is_short = intake.shortfall > 0;
        for topic in queues.active() {
            let queue = queues.grid.row(topic).0;
            oldest = queue.backlog.oldest().map_or(oldest, |mark| mark.opened.min(oldest));
            is_short |= queue.is_short;
        }
        let usage = intake.shared.lock(|state| state.accumulator.supply.usage());
        let is_due = is_short
            || self.wind_down.is_closing()
            || context.timer.is_past_or_arm(oldest + journal.interval)
            || !context.config.stores_only_late() && usage.used > usage.capacity / 2;
        // While a commit is under way, the open batches go on filling for the next one.
        let may_seal = !journal.is_committing();
        let seals_all = may_seal && (is_due || journal.has_new_calls(intake.generation));
        let has_caught_up = may_seal && cursor.scan == journal.next;

        let mut next = queues.first_active();
        while let Some(id) = next {
            let topic = &mut queues.topic(id);
            if let Some(open) = topic.queue.backlog.open
                && (seals_all || has_caught_up && topic.queue.router.count > 0 && intake.is_due(topic, open, context))
            {
                intake.seal(topic, BACKLOG);
            }
            while let Some(mut run) = topic.queue.backlog.waiting.pop_front() {
                run.finish();
                let first = journal.admit(run.count);
                run.stored_at.ordinal = first;
                journal.receipts.park(&*intake.shared, &mut run.tracked, first);
                topic.queue.backlog.lane.runs += 1;
                tail.push(run);
            }
            next = queues.next_active(id);
        }
        if seals_all {
            journal.mark_calls(intake.generation);
        }
        is_due || tail.len >= journal.commit_limit
    }

    /// Routes records until the reader has to stop. Gives whether it has stopped for a run that is in the storage.
    fn read(&mut self, parts: &mut Parts<'_>, reads_tail: bool, is_half_rebuilt: bool) -> bool {
        let (start, lacked_room) = (self.cursor.scan, mem::take(&mut self.lacks_room));
        let wants_read = loop {
            let scan = self.cursor.scan;
            if self.loaded.as_ref().is_some_and(|(run, _)| !(run.first..run.end).contains(&scan)) {
                self.free_loaded(parts.queues);
            }
            if reads_tail && self.loaded.is_none() {
                self.tail.begin_reading(scan, &self.journal, parts.client);
            }
            let wall_origin = parts.client.context.wall_origin;
            let run = match (&self.loaded, self.tail.current(scan)) {
                (Some((run, topic)), _) => Run::stored(run, *topic, wall_origin),
                (None, Some(run)) => Run::in_tail(run),
                (None, None) => break scan < self.journal.stored && self.unreadable.is_none(),
            };
            // A stored time is rounded up, so it must not replace the exact one that the same record had in the pool.
            let is_rounded = |(known, stored): (i64, i64)| self.loaded.is_some() && RunHead::is_rounded(known, stored);
            if scan <= self.journal.floor && !self.journal.oldest.zip(run.accepted_at).is_some_and(is_rounded) {
                self.journal.oldest = run.accepted_at;
            }
            let Parts { pipeline, queues, client } = parts;
            let (cursor, journal, end) = (&mut self.cursor, &mut self.journal, run.end);
            match (Reader { cursor, journal, pipeline, queues, client }).read(&run) {
                Ok(()) => _ = self.journal.receipts.pass(&*pipeline.intake.shared, end),
                Err(Stop::Malformed) => self.skip_lost(end, parts),
                Err(stop) => {
                    self.lacks_room = stop == Stop::Room;
                    break false;
                }
            }
        };
        let has_moved = self.cursor.scan != start;
        let is_blocked = is_half_rebuilt && self.lacks_room && lacked_room && !has_moved;
        if is_blocked {
            self.cursor.unblock(parts.queues);
        }
        parts.client.context.needs_turn |= has_moved || self.lacks_room && !lacked_room || is_blocked;
        wants_read
    }

    fn end_read(&mut self, read: Read, parts: &mut Parts<'_>) {
        let (is_wanted, mut name) = (read.wanted == self.cursor.scan, TopicString::new());
        let run = self.journal.end_read(read, &mut name);
        let is_too_large = run.first < run.end && run.is_unread;
        let is_readable = is_too_large || is_topic_name(&name);
        if is_wanted {
            self.skip_lost(if is_readable { run.first } else { run.end }, parts);
        }
        if is_wanted && is_readable {
            let Parts { pipeline, queues, client } = parts;
            let opened = match is_too_large {
                true => Err(SpoolFailure::PoolTooSmall.into()),
                false => open_topic(&name, pipeline, queues, client),
            };
            if let Ok(topic) = opened {
                queues.grid.head_mut(topic).backlog.lane.runs += 1;
                self.loaded = Some((run, topic));
                return;
            }
            self.unreadable = opened.err();
        }
        self.journal.free_run(run);
    }

    /// The records from the reader's place up to `end`, if there are any, are lost.
    fn skip_lost(&mut self, end: Ordinal, parts: &mut Parts<'_>) {
        if self.cursor.scan < end {
            self.journal.note_lost(self.cursor.scan, end, &*parts.pipeline.intake.shared);
            for partition in parts.queues.grid.cells_mut() {
                if partition.lane.next.is_some_and(|next| next < end) {
                    self.cursor.stop_rebuilding(partition);
                }
            }
            // The entries count records, so they cannot do without the lost ones.
            if !self.cursor.former.is_empty() {
                self.cursor.former.clear(&mut parts.pipeline.reserve);
                self.cursor.flag_repeats();
            }
            self.cursor.skip_to(end);
        }
    }

    fn free_loaded(&mut self, queues: &mut Queues) {
        if let Some((run, topic)) = self.loaded.take() {
            queues.grid.head_mut(topic).backlog.lane.runs -= 1;
            self.journal.free_run(run);
        }
    }

    /// Starts a commit with the runs that the reader has begun and, if it `takes_all`, as many more as fit.
    #[inline(never)]
    fn commit(&mut self, Parts { pipeline, queues, client }: &mut Parts<'_>, takes_all: bool) {
        let Self { journal, tail, cursor, .. } = self;
        while takes_all && tail.take_for_commit(journal, client) {}
        let mut has_changed = mem::take(&mut pipeline.signals().wants_state) || self.sends_unstored;
        survey::count_settled(journal, pipeline, client);
        let mut control = journal.begin_commit();
        let records = tail.lend(&mut control, self.sends_unstored, client);
        journal.begin_state(&mut control);

        let may_repeat = |topic| queues.grid.row(topic).1.iter().any(|it| state::may_repeat_after_crash(it, client));
        let repeats_until = if queues.active().any(may_repeat) { cursor.frontier } else { journal.floor };
        let repeats_until = repeats_until.max(cursor.repeats_until);
        Summary { frontier: cursor.frontier, repeats_until, cluster: client.cluster.hash() }.write(&mut control);
        cursor.former.write(&mut control);
        let mut next = queues.first_active();
        while let Some(topic) = next {
            has_changed |= state::write_topic(&mut queues.topic(topic), cursor.frontier, &mut control, client);
            next = queues.next_active(topic);
        }
        state::write_end(&mut control);
        journal.commit(control, records, has_changed, &*pipeline.intake.shared);
    }

    fn end_commit(&mut self, commit: Commit, parts: &mut Parts<'_>) {
        let (mut records, is_stored) = self.journal.end_commit(commit, &parts.client.context.timer);
        if !is_stored {
            return self.tail.keep(records, self.cursor.frontier, parts.client);
        }
        self.sends_unstored = false;
        while let Some(run) = self.tail.take_back(&mut records) {
            free_run(run, parts);
        }
        let mut next = parts.queues.first_active();
        while let Some(topic) = next {
            parts.queues.topic(topic).slots.iter_mut().for_each(state::note_recorded);
            next = parts.queues.next_active(topic);
        }
    }

    /// Every link is closed, for a close or else for a suspension. Gives whether the spool has written all that it must.
    pub fn wind_down(&mut self, is_close: bool, Parts { pipeline, client, .. }: Parts<'_>) -> bool {
        let context = &mut client.context;
        if self.wind_down.begin(is_close, &context.timer) {
            context.needs_turn = true;
            return false;
        }
        let has_more = is_close && self.tail.len > 0 && !self.is_full;
        self.wind_down.is_done(has_more, &mut self.journal, &*pipeline.intake.shared, &mut context.timer)
    }

    /// No suspension or close is under way.
    pub fn carry_on(&mut self) {
        self.wind_down.carry_on();
    }

    /// Frees the batches whose records are stored. The tail goes back to the topics' backlogs, where a close fails it.
    pub fn close(&mut self, Parts { pipeline, queues, client }: &mut Parts<'_>) {
        let Self { journal, cursor, tail, .. } = self;
        for id in queues.grid.rows() {
            let topic = &mut queues.topic(id);
            for slot in 0..topic.slots.len() {
                while let Some(batch) = topic.partition(slot).pop_any(true) {
                    cursor.unload(batch, topic.queue, journal, pipeline);
                }
            }
        }
        let may_be_sent = self.sends_unstored;
        let shared = &*pipeline.intake.shared;
        journal.receipts.rewind(shared);
        journal.receipts.settle_until(shared, journal.stored, Outcome::Unknown(SpoolFailure::LeftStored.into()));
        let is_uncertain = may_be_sent || tail.writing().next().is_some();
        let outcome = if is_uncertain { Outcome::Unknown(Cause::Closed) } else { Outcome::NotWritten(Cause::Closed) };
        journal.receipts.settle_until(shared, journal.next, outcome);
        // The task has the pages of these runs, and may yet store them.
        for run in tail.writing() {
            shared.ledger(|ledger| ledger.count_failed(run.count.into(), run.tp.topic(), Cause::Closed, true));
        }
        shared.ledger(|ledger| ledger.note_records_left());
        journal.stop(shared);

        let mut newest_first = Stack::<Batch>::default();
        while let Some(mut run) = tail.pop_oldest(journal.next, client) {
            if may_be_sent && run.stored_at.ordinal < cursor.frontier {
                run.cast_doubt(Doubt::Open);
            }
            run.state = BatchState::Sealed;
            newest_first.push(run);
        }
        while let Some(run) = newest_first.pop() {
            queues.grid.head_mut(run.tp.topic()).backlog.waiting.push_front(run);
        }
    }

    /// Gives the spool's pages back to the callers, once it is closed and its task has ended.
    pub fn dismantle(mut self, parts: &mut Parts<'_>) {
        self.free_loaded(parts.queues);
        let (pages, mut records) = self.journal.dismantle(&*parts.pipeline.intake.shared);
        while let Some(run) = self.tail.take_back(&mut records) {
            free_run(run, parts);
        }
        self.cursor.former.clear(&mut parts.pipeline.reserve);
        parts.pipeline.reserve.end_spool(pages);
    }

    /// What keeps records from being stored or read back.
    pub fn trouble(&self) -> Option<Cause> {
        self.journal.failure().or(self.is_full.then_some(SpoolFailure::Full)).map(Cause::from).or(self.unreadable)
    }

    /// What flushes have to wait for beyond the partitions' batches.
    pub fn flushes(&self) -> SpooledFlushes {
        let (marks, unread) = (self.journal.flushes, self.cursor.scan);
        SpooledFlushes { marks, floor: self.journal.floor, unread, refused_in: self.refused_in }
    }
}

/// Gives the pages of a run that is stored or settled back to the callers.
fn free_run(run: Item<Batch>, Parts { pipeline, queues, client }: &mut Parts<'_>) {
    let queue = queues.grid.head_mut(run.tp.topic());
    queue.backlog.lane.runs -= 1;
    pipeline.reserve.give_to_callers(run, queue);
    pipeline.room.note_freed(&pipeline.intake.shared, &mut client.context);
}
