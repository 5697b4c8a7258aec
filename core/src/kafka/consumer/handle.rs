//! The handle that the application reads from.

use core::time::Duration;
use core::{fmt, mem};

use super::availability::{self, Availability};
use super::batch_buffer::BatchBuffer;
use super::cursor::{Cursor, Step};
use super::parked::ParkedFetches;
use super::partition_state::{FetchPosition, PartitionState, TopicPartition, UNKNOWN};
use super::subscription_state::{CommitStatus, SharedState, SubscriptionState};
use super::transactional::Setbacks;
use super::{OffsetStore, Position, Received, Stopper, Subscription, Unreadable, linked};
use crate::common::heap::Box;
use crate::common::ledger::{Access, Wait};
use crate::common::time::Span;
use crate::{Error, Instant, LinkState, Producer};

/// Hands out the records of a [`Subscription`], in order within each partition.
///
/// A record is *finished* once the application asks for the next, commits or closes, and only finished records are
/// ever committed. So each is seen at least once, even if the program dies while working on it.
///
/// No error ends a consumer: after any but [`Error::Closed`] it can be asked again. Dropping any of its futures loses
/// nothing. Dropping the consumer closes it in the background, and leaves the last record unfinished.
pub struct Consumer {
    pub(super) producer: Producer,
    pub(super) settings: Subscription,
    pub(super) shared: SharedState,
    cursor: Cursor,
    /// Static memory has none, and fetches a paused partition's records again.
    pub(super) parked: Option<Box<ParkedFetches>>,
    pub(super) batch: Option<Box<BatchBuffer>>,
    /// The record that the cursor is at counts as finished at the next call.
    pub(super) finished: bool,
    /// The state's `rebalance.is_observed`, which only the handle changes. This copy needs no lock.
    pub(super) takes_events: bool,
    pub(super) setbacks: Setbacks,
}

impl Consumer {
    pub(super) fn from_parts(producer: &Producer, settings: Subscription, shared: SharedState) -> Self {
        Self {
            producer: producer.clone(),
            settings,
            shared,
            cursor: Cursor::default(),
            parked: None,
            batch: None,
            finished: false,
            takes_events: false,
            setbacks: Setbacks::so_far(&producer.shared),
        }
    }

    /// Waits for the next record. Gives `None` once the consumer has been [stopped](Self::stopper), or has caught up
    /// under [`Subscription::stop_at_end`].
    #[expect(clippy::should_implement_trait, reason = "an iterator cannot lend its items")]
    #[inline]
    pub fn next(&mut self) -> impl Future<Output = Result<Option<Received<'_>>, Error>> {
        self.next_within(Duration::MAX)
    }

    /// As [`next`](Self::next), but fails with [`Error::TimedOut`] at `limit`, which may be zero.
    #[inline]
    pub async fn next_within(&mut self, limit: Duration) -> Result<Option<Received<'_>>, Error> {
        if self.advance_at_once() {
            return Ok(Some(self.record()));
        }
        let mut availability = self.peek()?;
        if availability == Availability::NothingYet {
            let shared = self.producer.shared.clone();
            let mut wait = shared.wait_for_records(Span::of(limit));
            while availability == Availability::NothingYet {
                wait.progress().await.map_err(|error| self.explain_timeout(error))?;
                availability = self.peek()?;
            }
        }
        self.finished = availability == Availability::Record;
        Ok(self.finished.then(|| self.record()))
    }

    /// Moves a partition. Fails with [`Error::NotAssigned`] unless this consumer reads it.
    ///
    /// A partition that does not exist gives [`Error::NoSuchPartition`]: here or, while the topic's partitions are not
    /// yet known, once from [`next`](Self::next).
    #[inline]
    pub fn seek(&mut self, topic: &str, partition: u32, to: Position) -> Result<(), Error> {
        to.link();
        let tp = self.find(topic, partition)?;
        self.move_to(tp, to.into())?;
        // A listener's work on the records before the seek is void.
        self.shared.with_partition(tp, |partition| partition.held_from = UNKNOWN);
        Ok(())
    }

    /// The offset after a partition's last record that was handed over, or else where reading starts. It makes no
    /// request, and gives `None` while a broker has yet to say. Fails with [`Error::NotAssigned`] once the consumer
    /// knows that it does not read the partition.
    pub fn position(&self, topic: &str, partition: u32) -> Result<Option<u64>, Error> {
        let tp = self.find(topic, partition)?;
        let (position, is_others) =
            self.shared.lock(|state| (state.position(tp), state.assigned && !state.is_assigned(tp)));
        if is_others { Err(Error::NotAssigned) } else { Ok(position) }
    }

    /// Stops handing over and fetching a partition's records, until [`resume`](Self::resume). The pause outlasts a
    /// seek, and ends if a rebalance takes the partition. Fails as [`seek`](Self::seek) does.
    ///
    /// On the heap, records that have been fetched are kept. In static memory they are fetched again.
    pub fn pause(&mut self, topic: &str, partition: u32) -> Result<(), Error> {
        let tp = self.find(topic, partition)?;
        self.set_paused(tp, true)
    }

    /// Goes on with a partition from where it was [paused](Self::pause).
    pub fn resume(&mut self, topic: &str, partition: u32) -> Result<(), Error> {
        let tp = self.find(topic, partition)?;
        self.set_paused(tp, false)
    }

    /// Gives up on records that cannot be read, and goes on after them.
    pub fn skip(&mut self, unreadable: &Unreadable) -> Result<(), Error> {
        self.shared.topics().contains(&unreadable.tp.topic).then_some(()).ok_or(Error::NotAssigned)?;
        self.move_to(unreadable.tp, FetchPosition::At(unreadable.end))
    }

    /// Commits every record that has been handed over or, under [`Subscription::store_on_request`], stored. Waits up
    /// to `limit` for the broker to confirm it.
    ///
    /// Fails with [`Error::NotCommitted`] if the broker refuses, or a rebalance has taken a partition first.
    pub async fn commit(&mut self, limit: Duration) -> Result<(), Error> {
        self.begin_commit(CommitStatus::Pending)?;
        self.until(Span::of(limit), |state| state.commit != CommitStatus::Pending).await
    }

    /// As [`commit`](Self::commit), without waiting. If the broker refuses, [`next`](Self::next) says so.
    pub fn commit_in_background(&mut self) -> Result<(), Error> {
        self.begin_commit(CommitStatus::Settled)
    }

    /// Commits an offset for each of some partitions, and waits up to `limit` for the broker to confirm them. Each is a
    /// topic, a partition and the offset of the **next** record to read. No position moves.
    ///
    /// An automatic commit replaces these offsets, so turn those off with [`Subscription::commit_interval`]. Unless
    /// this consumer reads all of the partitions, the call commits nothing and fails with [`Error::NotAssigned`].
    pub async fn commit_offsets(
        &mut self,
        offsets: &[(impl AsRef<str>, u32, u64)],
        limit: Duration,
    ) -> Result<(), Error> {
        self.check_own_commits()?;
        let deadline = self.producer.shared.now() + Span::of(limit);
        for (topic, partition, _) in offsets {
            let tp = self.find(topic.as_ref(), *partition)?;
            // The broker would put off a commit for a partition that does not exist, and with it all later commits.
            self.wait_until(deadline, |state| self.settings.joins || state.topic(tp.topic).count > 0).await?;
            self.change_partition(tp, |_| ())?;
        }
        // What earlier rebalances have taken is no part of this commit.
        self.update(|state| state.progress_lost = false);
        for (topic, partition, offset) in offsets {
            let (tp, offset) = (self.find(topic.as_ref(), *partition)?, (*offset).try_into().unwrap_or(i64::MAX));
            self.change_partition(tp, |partition| {
                partition.plan_commit(offset);
                partition.stored = offset;
            })?;
        }
        self.update(|state| state.check_open().map(|()| state.commit = CommitStatus::Pending))?;
        self.until(self.time_left(deadline), |state| state.commit != CommitStatus::Pending).await
    }

    /// The handle that marks records as done. Fails with [`Error::Config`] unless the subscription has a group and
    /// [stores offsets on request](Subscription::store_on_request).
    pub fn offset_store(&self) -> Result<OffsetStore, Error> {
        self.check_group()?;
        if !self.settings.stores_on_request {
            return Err(Error::Config("every record that is handed over counts as stored; set store_on_request"));
        }
        Ok(OffsetStore(self.shared.clone()))
    }

    /// Commits, unless that is [left to the application](Subscription::commit_interval), and leaves the group, all
    /// within `limit`. The producer stays open. Once polled, the close goes on even if this future is dropped.
    ///
    /// Fails with [`Error::TimedOut`] if either is not done by then.
    pub async fn close(&mut self, limit: Duration) -> Result<(), Error> {
        self.begin_close(self.producer.shared.now() + Span::of(limit));
        self.until(Span::FOREVER, |state| state.closed).await?;
        if self.shared.lock(|state| mem::take(&mut state.failed_to_leave)) {
            return Err(Error::TimedOut(self.producer.trouble()));
        }
        Ok(())
    }

    /// As [`close`](Self::close), but the last record or batch stays unfinished, so whoever comes next gets it again.
    pub fn abandon(&mut self, limit: Duration) -> impl Future<Output = Result<(), Error>> {
        (self.finished, self.batch) = (false, None);
        self.close(limit)
    }

    /// A handle with which another task, a thread or an interrupt can end this consumer's records.
    pub fn stopper(&self) -> Stopper {
        Stopper { producer: self.producer.clone(), shared: self.shared.clone() }
    }

    /// The producer that this consumer is attached to. It knows the state of the connections.
    pub fn producer(&self) -> &Producer {
        &self.producer
    }

    /// Goes to the next [`record`](Self::record) if that takes no lock and no wait. It spares an adapter the future.
    #[doc(hidden)]
    #[inline(always)]
    pub fn advance_at_once(&mut self) -> bool {
        self.end_batch();
        self.advance_unlocked()
    }

    /// The record that the consumer is at.
    #[doc(hidden)]
    #[inline]
    pub fn record(&self) -> Received<'_> {
        let (origin, body) = self.cursor.record();
        Received { topics: &self.settings.topics, origin, body }
    }

    /// Goes to the next record if the current one is finished. Otherwise this finds the current record again.
    #[inline]
    pub(super) fn peek(&mut self) -> Result<Availability, Error> {
        loop {
            match self.peek_or_rebalance()? {
                Availability::Rebalance => _ = self.skip_rebalance_events(),
                availability => return Ok(availability),
            }
        }
    }

    /// Passes over the changes of a rebalance. Gives how often the consumer has lost its partitions.
    pub(super) fn skip_rebalance_events(&mut self) -> u32 {
        self.takes_events = false;
        self.shared.lock(|state| {
            state.skip_rebalance_events();
            state.rebalance.losses
        })
    }

    /// Goes from a finished record to the next of its batch, unless that needs [`Self::peek`].
    #[inline(always)]
    pub(super) fn advance_unlocked(&mut self) -> bool {
        self.follow_transactions();
        let Some(progress) = self.shared.progress.as_ref().filter(|_| self.finished) else { return false };
        self.cursor.advance_if(|offset| progress.advance(offset))
    }

    /// As [`Self::peek`], but a change in the partitions comes before any record, until it has been dealt with.
    pub(super) fn peek_or_rebalance(&mut self) -> Result<Availability, Error> {
        self.follow_transactions();
        let mut finishing = self.pass_finished();
        loop {
            let step = self.cursor.step(&self.settings);
            if matches!(step, Step::End | Step::FetchStart(_)) && self.redirect_cursor(step) {
                continue;
            }
            let now = if let Step::Flawed(..) = step { self.producer.shared.now() } else { Instant::ORIGIN };
            let mut wakes_runner = false;
            let availability = self.shared.lock(|state| {
                wakes_runner = linked::MEMBERSHIP.is_linked() && state.rebalance.note_poll();
                if mem::take(&mut finishing) {
                    state.finish_record();
                }
                state.current_record = None;
                let availability =
                    availability::find(&mut self.cursor, state, &self.settings, step, now, &mut wakes_runner);
                if let (Some(progress), Some((_, offset))) = (&self.shared.progress, state.current_record) {
                    progress.begin(offset);
                }
                availability
            });
            if wakes_runner {
                self.producer.shared.wake_runner();
            }
            match availability {
                Some(Ok(Availability::NothingYet)) if self.producer.link_state() == LinkState::Closed => {
                    return Err(Error::Closed);
                }
                Some(availability) => return availability,
                None => {}
            }
        }
    }

    /// Pauses or resumes a partition. If its current record is unfinished, a resume hands that over again.
    pub(super) fn set_paused(&mut self, tp: TopicPartition, is_paused: bool) -> Result<(), Error> {
        linked::PAUSES.link();
        let must_fetch_again = is_paused && self.parked.is_none();
        self.change_partition(tp, |partition| {
            if !mem::replace(&mut partition.is_paused, is_paused) && must_fetch_again {
                partition.rewind();
            }
        })?;
        if is_paused {
            self.shared.lock(|state| state.current_record.take_if(|(source, _)| source.tp == tp));
            if let Some(parked) = &mut self.parked {
                parked.pause(tp, &mut self.cursor, &self.shared);
            }
        }
        Ok(())
    }

    /// Does what is due between two completed fetches. Gives whether the parked fetches have moved the cursor.
    fn redirect_cursor(&mut self, step: Step) -> bool {
        if let Step::FetchStart(source) = step
            && self.settings.heap.has_pattern()
            && self.settings.topics.get(source.tp.topic).is_none()
            && let Some(names) = self.shared.lock(|state| state.newer_names())
        {
            self.settings.topics = names;
        }
        let parked = self.parked.as_mut().filter(|_| linked::PAUSES.is_linked());
        let has_moved = parked.is_some_and(|parked| parked.redirect(step, &mut self.cursor, &self.shared));
        if has_moved {
            self.producer.shared.wake_runner();
        }
        has_moved
    }

    /// Moves a transactional consumer back if a transaction has failed since the last call. Gives whether it has.
    #[inline]
    pub(super) fn follow_transactions(&mut self) -> bool {
        let has_moved = self.settings.is_transactional()
            && self.setbacks.follow(&self.producer.shared, &self.shared, self.batch.as_deref_mut());
        if has_moved {
            self.pass_finished();
            self.producer.shared.wake_runner();
        }
        has_moved
    }

    /// Changes the state and wakes the runner. If the current record counts as finished, that is noted first.
    pub(super) fn update<R>(&mut self, change: impl FnOnce(&mut SubscriptionState) -> R) -> R {
        self.follow_transactions();
        self.end_batch();
        let finishing = self.pass_finished();
        let result = self.shared.lock(|state| {
            if finishing {
                state.finish_record();
            }
            change(state)
        });
        self.producer.shared.wake_runner();
        result
    }

    #[inline]
    pub(super) fn end_batch(&mut self) {
        if let Some(batch) = self.batch.as_mut().filter(|_| linked::HOLDS.is_linked()) {
            batch.end(&self.shared);
        }
    }

    /// Drops the producer's trouble from a timeout, if that concerns its own records or a fault that is over for now.
    pub(super) fn explain_timeout(&self, error: Error) -> Error {
        match error {
            Error::TimedOut(trouble) => Error::TimedOut(trouble.filter(|_| self.shared.lock(|state| state.stalled))),
            error => error,
        }
    }

    #[inline]
    fn pass_finished(&mut self) -> bool {
        if self.finished {
            self.cursor.pass_record();
        }
        mem::take(&mut self.finished)
    }

    /// The partition that the application names.
    pub(super) fn find(&self, topic: &str, partition: u32) -> Result<TopicPartition, Error> {
        let newer_names = || self.shared.lock(|state| state.newer_names())?.find(topic.as_bytes());
        let topic = self.settings.find(topic.as_bytes()).or_else(newer_names).ok_or(Error::NotAssigned)?;
        let partition = u16::try_from(partition).ok().filter(|&index| index < u16::MAX).ok_or(Error::NotAssigned)?;
        Ok(TopicPartition { topic, partition })
    }

    /// Changes a partition that this consumer reads, or will read once it knows the topic's partitions.
    fn change_partition<R>(
        &mut self,
        tp: TopicPartition,
        change: impl FnOnce(&mut PartitionState) -> R,
    ) -> Result<R, Error> {
        let (reads_all, joins) = (self.settings.reads_all(), self.settings.joins);
        self.update(|state| state.own_partition(tp, reads_all, joins).map(change))
    }

    fn move_to(&mut self, tp: TopicPartition, position: FetchPosition) -> Result<(), Error> {
        let (reads_all, joins) = (self.settings.reads_all(), self.settings.joins);
        self.update(|state| {
            state.own_partition(tp, reads_all, joins)?.seek(position);
            state.error.take_if(|error| match error {
                Error::Unreadable(stale) => stale.tp == tp,
                // If it is about another topic, it comes again.
                Error::NoOffset { partition, .. } => *partition == tp.partition.into(),
                _ => false,
            });
            Ok(())
        })
    }

    pub(super) fn check_group(&self) -> Result<(), Error> {
        let missing = Error::Config("offsets are committed under a group's name; set group or commit_as");
        self.settings.has_group().then_some(()).ok_or(missing)
    }

    fn check_own_commits(&self) -> Result<(), Error> {
        if self.settings.is_transactional() {
            return Err(Error::Config("a transactional consumer commits only through Transaction::add_offsets"));
        }
        self.check_group()
    }

    fn begin_commit(&mut self, awaited: CommitStatus) -> Result<(), Error> {
        self.check_own_commits()?;
        self.update(|state| {
            state.check_open()?;
            // Otherwise a program that does not know of the setting would commit nothing, in silence.
            if state.lacks_stored_offsets() {
                return Err(Error::Config(
                    "no offset is stored; use offset_store, or leave enable.auto.offset.store on",
                ));
            }
            state.begin_commit();
            state.commit = awaited;
            Ok(())
        })
    }

    pub(super) fn begin_close(&mut self, deadline: Instant) {
        let commits = self.settings.auto_commits();
        self.update(|state| state.begin_close(deadline, commits));
    }

    /// Waits until the state has `reached` some point.
    pub(super) async fn wait_until(
        &self,
        deadline: Instant,
        mut reached: impl FnMut(&mut SubscriptionState) -> bool,
    ) -> Result<(), Error> {
        let mut wait = Wait::new(&*self.producer.shared, self.time_left(deadline));
        while !self.shared.lock(|state| state.check_open().map(|()| reached(state)))? {
            if self.producer.link_state() == LinkState::Closed {
                return Err(Error::Closed);
            }
            wait.progress().await?;
        }
        Ok(())
    }

    pub(super) fn time_left(&self, deadline: Instant) -> Span {
        deadline.since(self.producer.shared.now())
    }

    /// Waits until the state has `reached` some point, and gives the result of the last commit.
    async fn until(&self, limit: Span, reached: fn(&SubscriptionState) -> bool) -> Result<(), Error> {
        let mut wait = Wait::new(&*self.producer.shared, limit);
        loop {
            let ended = self.producer.link_state() == LinkState::Closed;
            let commit = self.shared.lock(|state| (ended || reached(state)).then(|| state.take_commit_status()));
            match commit {
                Some(CommitStatus::Settled) => return Ok(()),
                Some(CommitStatus::Failed(cause)) => return Err(Error::NotCommitted(cause)),
                Some(CommitStatus::Pending) if ended => return Err(Error::Closed),
                Some(CommitStatus::Pending) => return Err(Error::TimedOut(self.producer.trouble())),
                None => wait.progress().await?,
            }
        }
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        (self.finished, self.batch) = (false, None);
        self.begin_close(self.producer.shared.now() + self.producer.shared.config.request_timeout);
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Consumer").field(&self.settings).finish()
    }
}
