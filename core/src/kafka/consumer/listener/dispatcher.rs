//! Chooses the next record for a handler, and acts on the handler's result. It never calls a handler, and never waits.

use core::task::Context;

use super::dead_letter::{DeadLetter, LetterContext};
use super::destinations::{Destination, Destinations};
use super::heap::{self, RecordCopy};
use super::queue::{Hold, PartitionQueue};
use super::{HandlerError, Retries, hold};
use crate::common::backoff::{Backoff, Random};
use crate::common::ledger::Access;
use crate::common::logging::emit;
use crate::common::storage::Table;
use crate::common::time::Span;
use crate::kafka::consumer::availability::Availability;
use crate::kafka::consumer::counters::ConsumerMetrics;
use crate::kafka::consumer::partition_state::TopicPartition;
use crate::kafka::consumer::received::Origin;
use crate::kafka::consumer::{Consumer, Received};
use crate::{Error, Instant};

/// The most bytes of records that are copied ahead for workers: of one partition, and of all together.
const PARTITION_BYTES: usize = 256 << 10;
const TOTAL_BYTES: usize = 32 << 20;

pub(super) struct Dispatcher {
    pub consumer: Consumer,
    pub retries: Retries,
    /// One for each partition that has work or a failed record, in the order of the partitions.
    pub queues: Table<PartitionQueue>,
    /// The queue that is looked at first. Workers move it on, so that each queue gets its turn.
    pub next_queue: usize,
    pub destinations: Destinations,
    pub random: Random,
    /// When [`Self::poll_queues`] last ran.
    pub polled_at: Instant,
}

/// Who calls the handler.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Caller {
    /// The listener does, so the handler can borrow the consumer's current record.
    Listener,
    /// Workers do, so each record is copied to its partition's queue.
    Workers,
}

/// One call of a handler.
pub(super) struct Job {
    /// Without a copy, the record is the consumer's current one.
    pub copy: Option<RecordCopy>,
    pub origin: Origin,
}

impl Job {
    /// The job's record, which `stored` is but for the count of its failures.
    #[inline]
    pub fn label<'a>(&self, stored: Received<'a>) -> Received<'a> {
        Received { origin: self.origin, ..stored }
    }
}

/// What a listener is to do next.
pub(super) enum Next<T> {
    Ready(T),
    /// Wait for the runner's progress, or until this time.
    Wait(Instant),
}

impl Dispatcher {
    pub fn new(
        consumer: Consumer,
        retries: Retries,
        queues: Table<PartitionQueue>,
        destinations: Table<Destination>,
    ) -> Result<Self, Error> {
        if retries.attempts == 0 {
            return Err(Error::Config("a listener needs at least one attempt"));
        } else if consumer.settings.stores_on_request {
            return Err(Error::Config("a listener commits what it has handled, so it cannot store_on_request"));
        }
        // Making the handles now reports a bad name or a full table before any record fails.
        let mut destinations = Destinations(destinations);
        for (source, name) in (0..).zip(consumer.settings.topics()).filter(|_| !retries.skips()) {
            destinations.open(&consumer.producer, &retries, source, name)?;
        }
        let random = Random::new(consumer.producer.shared.platform.entropy());
        Ok(Self { consumer, retries, queues, next_queue: 0, destinations, random, polled_at: Instant::NEVER })
    }

    pub fn now(&self) -> Instant {
        self.consumer.producer.shared.now()
    }

    #[inline]
    pub fn record<'a>(&'a self, job: &'a Job) -> Received<'a> {
        job.label(job.copy.as_ref().map_or_else(|| self.consumer.record(), |copy| copy.as_received()))
    }

    /// Finds a record that a handler can be given now. It finds the same one until that is started or finished.
    /// `Ready(None)` ends the run.
    pub fn find_job(&mut self, caller: Caller, now: Instant) -> Result<Next<Option<Job>>, Error> {
        loop {
            let availability = self.consumer.peek()?;
            if availability == Availability::NoMore
                && (self.consumer.shared.lock(|state| state.stopped)
                    || !self.queues.iter().any(PartitionQueue::is_held))
            {
                return Ok(Next::Ready(None));
            }
            if let Some(job) = self.queued_job(now) {
                return Ok(Next::Ready(Some(job)));
            }
            if availability == Availability::Record {
                match self.take_record(caller, now)? {
                    Taken::ForHandler(job) => return Ok(Next::Ready(Some(job))),
                    Taken::Elsewhere => continue,
                    Taken::NotYet => {}
                }
            }
            return Ok(Next::Wait(self.next_deadline(now)));
        }
    }

    /// Acts on a handler's result. An error that [`Retries::review`] has made final ends the record's attempts.
    pub fn finish_job(&mut self, job: Job, result: Result<(), HandlerError>) -> Result<(), Error> {
        let Origin { tp, offset, .. } = job.origin;
        let index = match (self.position(tp), &result) {
            (Ok(index), _) => index,
            (Err(_), Ok(())) => {
                self.consumer.finished = true;
                return Ok(());
            }
            (Err(_), Err(_)) => self.open_queue(tp),
        };
        if result.is_err() {
            self.count(|counts| counts.failed_attempts += 1);
        }
        if job.copy.as_ref().is_some_and(|copy| !self.queues[index].starts_with(copy)) {
            return Ok(());
        }
        match result {
            Ok(()) => self.pass(index, &job),
            Err(error) if !error.is_final => {
                let now = self.now();
                self.queues[index].schedule_retry(offset, self.retries.backoff, &mut self.random, now);
            }
            Err(error) => return self.recover(index, job, error),
        }
        Ok(())
    }

    /// Takes in the outcomes of dead letters, sends those that are due, follows rebalances and resumes partitions.
    pub fn poll_queues(&mut self, task: &mut Context<'_>, now: Instant) -> Result<(), Error> {
        self.polled_at = now;
        for index in 0..self.queues.len() {
            let polled = self.poll_letters(index, task, now);
            hold::update(&self.consumer, &mut self.queues[index]);
            self.resume_if_ready(index, now);
            polled?;
        }
        let mut kept = 0;
        for index in 0..self.queues.len() {
            if !self.queues[index].is_unused() {
                self.queues.swap(kept, index);
                kept += 1;
            }
        }
        self.queues.truncate(kept);
        Ok(())
    }

    pub fn next_deadline(&self, now: Instant) -> Instant {
        self.queues.iter().map(|queue| queue.next_deadline(now)).min().unwrap_or(Instant::NEVER)
    }

    pub fn position(&self, tp: TopicPartition) -> Result<usize, usize> {
        self.queues.binary_search_by_key(&(tp.topic, tp.partition), |queue| (queue.tp.topic, queue.tp.partition))
    }

    pub fn count(&self, change: impl FnOnce(&mut ConsumerMetrics)) {
        self.consumer.shared.lock(|state| state.counters.count(change));
    }

    /// Static memory has room for a queue for each of the consumer's partitions.
    pub fn open_queue(&mut self, tp: TopicPartition) -> usize {
        self.position(tp).unwrap_or_else(|index| {
            self.queues.insert(index, PartitionQueue::new(tp));
            index
        })
    }

    fn queued_job(&mut self, now: Instant) -> Option<Job> {
        let (first, count) = (self.next_queue.min(self.queues.len()), self.queues.len());
        (first..count).chain(0..first).find_map(|index| {
            let queue = &mut self.queues[index];
            queue.ready_record(now)?;
            hold::update(&self.consumer, queue);
            let copy = queue.ready_record(now)?.clone();
            let origin = copy.as_received().origin;
            Some(Job { origin: Origin { failures: queue.failures(origin.offset), ..origin }, copy: Some(copy) })
        })
    }

    /// Decides what becomes of the consumer's current record.
    fn take_record(&mut self, caller: Caller, now: Instant) -> Result<Taken, Error> {
        let origin = self.consumer.record().origin;
        let index = match self.position(origin.tp) {
            Err(_) if caller == Caller::Listener => return Ok(Taken::ForHandler(Job { copy: None, origin })),
            position => position.unwrap_or_else(|_| self.open_queue(origin.tp)),
        };
        let limit = if caller == Caller::Workers { self.byte_limit() } else { 0 };
        let queue = &mut self.queues[index];
        hold::update(&self.consumer, queue);
        if let Hold::GivenUp { offset, timestamp } = queue.hold {
            // If the group's offset is still at the dead letter, no other member has done this one's work again.
            if (offset, timestamp) != (origin.offset, origin.timestamp) {
                queue.letters.clear();
                queue.hold = Hold::None;
            } else {
                if hold::begin(&self.consumer, queue) {
                    hold::seek_to_end(&mut self.consumer, queue);
                }
                return Ok(Taken::Elsewhere);
            }
        }
        if queue.follow(origin) {
            hold::update(&self.consumer, queue);
        }
        if !queue.has_room(limit, now) {
            return Ok(self.pause(index, now));
        }
        if queue.letters.back().is_some_and(DeadLetter::needs_record) {
            self.send_letter(index, self.queues[index].letters.len() - 1, now)?;
        } else if caller == Caller::Listener {
            let origin = Origin { failures: queue.failures(origin.offset), ..origin };
            return Ok(Taken::ForHandler(Job { copy: None, origin }));
        } else if let Some(copy) = heap::copy(self.consumer.record())
            && hold::begin(&self.consumer, queue)
        {
            queue.push_record(copy);
            self.finish_current(index);
        }
        Ok(Taken::Elsewhere)
    }

    fn byte_limit(&self) -> usize {
        PARTITION_BYTES.min(TOTAL_BYTES / self.queues.len().max(1))
    }

    /// Has the consumer's current record wait, so that other partitions keep flowing.
    pub fn pause(&mut self, index: usize, now: Instant) -> Taken {
        // Static memory would fetch the record again, which is a waste where no other partition can be waiting.
        if !self.queues.grows() && self.queues.limit() == 1 {
            return Taken::NotYet;
        }
        let queue = &mut self.queues[index];
        // Workers may empty a full queue in a moment. The time of the pause keeps other partitions' fetches short.
        if !queue.is_blocked(now) {
            self.consumer
                .shared
                .with_partition(queue.tp, |partition| partition.resume_at = partition.resume_at.max(now));
        }
        queue.is_paused = self.consumer.set_paused(queue.tp, true).is_ok();
        Taken::Elsewhere
    }

    pub fn resume_if_ready(&mut self, index: usize, now: Instant) {
        // Waiting for half the room makes each pause and resume serve many records.
        let (limit, queue) = (self.byte_limit() / 2, &mut self.queues[index]);
        if queue.is_paused && queue.has_room(limit, now) {
            queue.is_paused = false;
            // A partition that a rebalance has taken is no longer paused.
            _ = self.consumer.set_paused(queue.tp, false);
        }
    }

    fn finish_current(&mut self, index: usize) {
        self.queues[index].end = self.consumer.record().origin.offset + 1;
        self.consumer.finished = true;
    }

    /// Goes on to the record after that of `job`.
    fn pass(&mut self, index: usize, job: &Job) {
        self.queues[index].end_attempts();
        if job.copy.is_none() {
            return self.finish_current(index);
        }
        hold::update(&self.consumer, &mut self.queues[index]);
        if self.queues[index].is_paused {
            self.resume_if_ready(index, self.now());
        }
    }

    /// Gives a record whose attempts are over its dead letter, or skips it.
    fn recover(&mut self, index: usize, job: Job, error: HandlerError) -> Result<(), Error> {
        if self.retries.skips() {
            self.count(|counts| counts.skipped += 1);
            let record = self.record(&job);
            emit!(error, "skipping {}/{} offset {}", record.topic(), record.partition(), record.offset());
            self.pass(index, &job);
            return Ok(());
        }
        let (now, keeps_copies) = (self.now(), self.queues.grows());
        let queue = &mut self.queues[index];
        if job.copy.is_none() && !hold::begin(&self.consumer, queue) {
            // The record is another member's by now. If it comes back, its count goes on.
            queue.schedule_retry(job.origin.offset, Backoff { first: Span(0), max: Span(0) }, &mut self.random, now);
            return Ok(());
        }
        let copy = job.copy.clone().or_else(|| keeps_copies.then(|| heap::copy(self.consumer.record()))?);
        let (place, has_copy) = (queue.letters.len(), copy.is_some());
        heap::push(&mut queue.letters, DeadLetter::new(job.origin, copy, error, now));
        if has_copy {
            self.pass(index, &job);
        } else {
            queue.end_attempts();
            queue.end = job.origin.offset;
        }
        self.send_letter(index, place, now)
    }

    /// Sends the letter at `place` of a held queue, if it is due. One that has no copy is of the current record.
    fn send_letter(&mut self, index: usize, place: usize, now: Instant) -> Result<(), Error> {
        let (Consumer { producer, settings, .. }, queue) = (&self.consumer, &mut self.queues[index]);
        let is_due = |letter: &&mut DeadLetter| letter.send_at().is_some_and(|time| time <= now);
        let is_held = queue.is_held();
        let Some(letter) = queue.letters.get_mut(place).filter(is_due).filter(|_| is_held) else { return Ok(()) };
        let copy = letter.copy.clone();
        let record = copy.as_ref().map_or_else(|| self.consumer.record(), |copy| copy.as_received());
        let topic = self.destinations.open(producer, &self.retries, queue.tp.topic, record.topic());
        let cx = &mut LetterContext { producer, group: settings.group_id(), random: &mut self.random, now };
        letter.send(cx, topic, record)?;
        if copy.is_none() && !letter.needs_record() {
            self.finish_current(index);
        }
        Ok(())
    }

    fn poll_letters(&mut self, index: usize, task: &mut Context<'_>, now: Instant) -> Result<(), Error> {
        let count = self.queues[index].letters.len();
        let polled = self.take_outcomes(index, task, now);
        let queue = &mut self.queues[index];
        let acknowledged = count - queue.letters.len();
        if acknowledged > 0 {
            hold::update(&self.consumer, queue);
            // Committing at once makes it unlikely that a crash repeats a dead letter.
            let commits = self.consumer.settings.auto_commits() && queue.letters.is_empty();
            self.consumer.update(|state| {
                state.counters.count(|counts| counts.dead_letters += acknowledged as u64);
                if commits {
                    state.begin_commit();
                }
            });
        }
        if let Some(letter) = queue.letters.front().filter(|it| it.needs_record() && it.origin.offset < queue.end) {
            queue.end = letter.origin.offset;
            hold::seek_to_end(&mut self.consumer, queue);
        }
        // A partition that has gone waits for nothing.
        polled.or_else(|error| if queue.is_held() { Err(error) } else { Ok(()) })?;
        for place in [0, queue.letters.len().saturating_sub(1)] {
            if self.queues[index].letters.get(place).is_some_and(|letter| letter.copy.is_some()) {
                self.send_letter(index, place, now)?;
            }
        }
        Ok(())
    }

    /// Removes the oldest letters of a queue, as far as they are acknowledged.
    fn take_outcomes(&mut self, index: usize, task: &mut Context<'_>, now: Instant) -> Result<(), Error> {
        let (Consumer { producer, settings, .. }, queue) = (&self.consumer, &mut self.queues[index]);
        let cx = &mut LetterContext { producer, group: settings.group_id(), random: &mut self.random, now };
        while let Some(letter) = queue.letters.front_mut()
            && letter.poll(cx, task)?
        {
            let (topic, offset) = (settings.topics.get(queue.tp.topic).unwrap_or_default(), letter.origin.offset);
            emit!(warn, "{}/{} offset {} is now a dead letter", topic, queue.tp.partition, offset);
            queue.letters.pop_front();
        }
        Ok(())
    }
}

/// What has become of the consumer's current record.
pub(super) enum Taken {
    ForHandler(Job),
    /// It is in a queue, has its dead letter, is paused or is stale. The consumer has moved on.
    Elsewhere,
    /// It stays the current record until its partition is unblocked.
    NotYet,
}
