//! The state that a consumer's handle and the runner share. It has its own lock, so reading never holds up senders.

use core::ops::Range;

use super::counters::{self, Counters};
use super::fetch_buffer::FetchBuffer;
use super::partition_state::{FetchPosition, PartitionState, TopicPartition, UNKNOWN, VersionedPartition};
use super::progress::Progress;
use super::rebalance_state::RebalanceState;
use super::topic_names::{TableEntry, TopicNames};
use super::{Subscription, linked};
use crate::common::heap::{Arc, Box};
use crate::common::storage::{Grid, Lock, Ref, Stack};
use crate::kafka::client::NodeId;
use crate::kafka::wire::TopicUuid;
use crate::{Cause, Error, ErrorCode, Instant, Size};

/// What a consumer knows of one topic.
#[derive(Clone, Copy)]
pub(super) struct SubscribedTopic {
    /// How many partitions the topic has. It is zero while the topic cannot be read.
    pub count: u16,
    /// The lowest count that this consumer or its group has seen. A partition beyond it holds only new records.
    pub original_count: u16,
    /// The application has named a partition beyond `count`, so the metadata is to be asked for again.
    pub is_count_doubted: bool,
    /// A Metadata reply has listed the topic's leaders since this consumer started.
    pub has_leaders: bool,
    /// The id of the topic that the positions are in.
    pub uuid: TopicUuid,
    /// The last fetch by that id has succeeded, so a Metadata reply that gives another is not believed yet.
    pub is_uuid_confirmed: bool,
    /// The cluster has kept calling the topic unknown since it was last listed.
    pub was_deleted: bool,
    /// The topic has been made again, and the application is yet to be told.
    pub is_recreation_untold: bool,
    /// A pattern has matched the topic, which has been deleted since. It is not read or asked for.
    pub is_dropped: bool,
}

impl SubscribedTopic {
    pub const UNKNOWN: Self = Self {
        count: 0,
        original_count: u16::MAX,
        is_count_doubted: false,
        has_leaders: false,
        uuid: TopicUuid::NONE,
        is_uuid_confirmed: false,
        was_deleted: false,
        is_recreation_untold: false,
        is_dropped: false,
    };
}

/// The state of the commit that a caller waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CommitStatus {
    Settled,
    Pending,
    Failed(Cause),
}

pub(super) struct SubscriptionState {
    /// The topics, in the subscription's order, and the partitions of each.
    topics: Grid<SubscribedTopic, PartitionState>,
    /// The lowest partition of each topic that has a state.
    first_partition: u16,
    /// Buffers that wait to be read, oldest first.
    pub full_buffers: Stack<FetchBuffer>,
    pub empty_buffers: Stack<FetchBuffer>,
    /// The broker that filled the buffer which the handle is reading.
    pub reading_from: Option<NodeId>,
    /// The partition and the offset of the record that the application is working on.
    pub current_record: Option<(VersionedPartition, i64)>,
    /// The consumer knows which partitions are its own.
    pub assigned: bool,
    /// All of the partitions are being revoked. Their fetched records wait, since some partitions may come back.
    pub revoking: bool,
    pub rebalance: RebalanceState,
    /// Trouble is keeping records from coming. Otherwise a wait that times out has only met a quiet topic.
    pub stalled: bool,
    /// The error that the handle is to return next.
    pub error: Option<Error>,
    /// The runner has made a change that the handle may be waiting for.
    pub wakes_handle: bool,
    pub commit: CommitStatus,
    /// The partition of the last commit that was refused. Once it has been committed, that is no longer reported.
    pub refused_commit: Option<TopicPartition>,
    /// A rebalance has taken a partition whose progress was not committed, and no record has been finished since.
    pub progress_lost: bool,
    /// A rebalance has taken records that were handed over and are in no transaction's offsets. No transaction can take
    /// this consumer's offsets until one has failed, and so has moved it back.
    pub is_transaction_overtaken: bool,
    /// A transaction has the offsets, and its commit has yet to be answered.
    pub is_transaction_ending: bool,
    /// Commits take the offsets that the application has stored, and not those that it has finished with.
    pub stores_on_request: bool,
    pub has_stored: bool,
    /// The topics' names, once a pattern has changed them.
    pub names: Option<Arc<[TableEntry]>>,
    /// The offset that a caller has asked a broker for.
    pub answer: Option<Box<Result<i64, Error>>>,
    pub counters: Counters,
    pub stopped: bool,
    pub close_by: Option<Instant>,
    pub closed: bool,
    /// The close has reached its deadline before the group was left.
    pub failed_to_leave: bool,
}

impl SubscriptionState {
    pub fn new(topics: Grid<SubscribedTopic, PartitionState>, empty_buffers: Stack<FetchBuffer>) -> Self {
        Self {
            topics,
            first_partition: 0,
            full_buffers: Stack::default(),
            empty_buffers,
            reading_from: None,
            current_record: None,
            assigned: false,
            revoking: false,
            rebalance: RebalanceState::INITIAL,
            stalled: true,
            error: None,
            wakes_handle: false,
            commit: CommitStatus::Settled,
            refused_commit: None,
            progress_lost: false,
            is_transaction_overtaken: false,
            is_transaction_ending: false,
            stores_on_request: false,
            has_stored: false,
            names: None,
            answer: None,
            counters: Counters::default(),
            stopped: false,
            close_by: None,
            closed: false,
            failed_to_leave: false,
        }
    }

    /// Adds the next topic of the subscription, with its fixed partitions if it has any.
    pub fn add_topic(&mut self, settings: &Subscription) -> Result<(), Error> {
        let topic = self.topics.rows().end;
        self.topics.push_row(SubscribedTopic::UNKNOWN);
        if self.topics.rows().end == topic {
            return Err(Error::TooSmall { size: Size::Topics, needed: usize::from(topic) + 1 });
        }
        let Some(Range { start, end }) = settings.partitions else { return Ok(()) };
        self.first_partition = start as u16;
        self.grow(topic, end as u16, first_position(settings))
    }

    /// Gives the topic a state for each partition below `end`. The new ones start at `position`.
    pub fn grow(&mut self, topic: u16, end: u16, position: FetchPosition) -> Result<(), Error> {
        let grown = self.topics.grow(topic, end.saturating_sub(self.first_partition), || PartitionState::new(position));
        grown.map_err(|needed| Error::TooSmall { size: Size::Partitions, needed })
    }

    pub fn topic(&mut self, topic: u16) -> &mut SubscribedTopic {
        self.topics.head_mut(topic)
    }

    /// Whether the application is yet to be told of a topic that has been made again.
    pub fn is_recreation_untold(&self) -> bool {
        self.topics.rows().any(|topic| self.topics.row(topic).0.is_recreation_untold)
    }

    /// Notes that the topic has had as few as `count` partitions.
    pub fn lower_original_count(&mut self, topic: u16, count: u16) {
        let topic = self.topic(topic);
        topic.original_count = topic.original_count.min(count);
    }

    /// Takes in a topic's count of partitions, and starts to read those that are now the consumer's.
    pub fn set_count(&mut self, topic: u16, count: u16, settings: &Subscription) -> Result<(), Error> {
        if core::mem::replace(&mut self.topic(topic).count, count) == count || count == 0 {
            return Ok(());
        }
        self.lower_original_count(topic, count);
        if settings.partitions.is_none() {
            self.grow(topic, count, FetchPosition::Unassigned).inspect_err(|_| self.topic(topic).count = 0)?;
        }
        // A table that is too small fails in every turn. To wake for that would spin a task that also runs the runner.
        self.wakes_handle = true;
        if settings.reads_all() {
            for partition in self.topics.row_mut(topic).1.iter_mut().take(count.into()) {
                if partition.position == FetchPosition::Unassigned {
                    partition.seek(first_position(settings));
                }
            }
        }
        Ok(())
    }

    pub fn partition(&mut self, tp: TopicPartition) -> Option<&mut PartitionState> {
        self.topics.row_mut(tp.topic).1.get_mut(usize::from(tp.partition.checked_sub(self.first_partition)?))
    }

    /// A partition that the application names. One that `reads_all` may name it before the topic's count is known.
    pub fn own_partition(
        &mut self,
        tp: TopicPartition,
        reads_all: bool,
        joins: bool,
    ) -> Result<&mut PartitionState, Error> {
        if !reads_all && !self.is_assigned(tp) {
            return Err(Error::NotAssigned);
        }
        let topic = self.topic(tp.topic);
        // A group's leader may know of more partitions than this member does.
        if !joins && (1..=tp.partition).contains(&topic.count) {
            topic.is_count_doubted = true;
            return Err(Error::NoSuchPartition { partition: tp.partition.into(), count: topic.count.into() });
        }
        self.grow(tp.topic, tp.partition + 1, FetchPosition::Unassigned)?;
        self.partition(tp).ok_or(Error::NotAssigned)
    }

    pub fn is_assigned(&mut self, tp: TopicPartition) -> bool {
        self.partition(tp).is_some_and(|partition| partition.position != FetchPosition::Unassigned)
    }

    /// The offset after the partition's last record that was handed over, or else where reading starts.
    pub fn position(&mut self, tp: TopicPartition) -> Option<u64> {
        let current = self.current_record.filter(|&(source, _)| source.tp == tp && self.unless_stale(source).is_some());
        current.map_or(self.partition(tp)?.finished, |(_, offset)| offset + 1).try_into().ok()
    }

    /// The topics' names, if they are no longer those that the subscription started with.
    pub fn newer_names(&self) -> Option<TopicNames> {
        self.names.clone().map(TopicNames::Table)
    }

    pub fn check_open(&self) -> Result<(), Error> {
        if self.close_by.is_some() { Err(Error::Closed) } else { Ok(()) }
    }

    /// The partition that some records are from, unless they are stale.
    #[inline]
    pub fn unless_stale(&mut self, source: VersionedPartition) -> Option<&mut PartitionState> {
        self.partition(source.tp).filter(|partition| partition.version == source.version)
    }

    /// Every partition of every topic.
    pub fn partitions(&mut self) -> &mut [PartitionState] {
        self.topics.cells_mut()
    }

    /// Every partition of `topic`, with its index.
    pub fn partitions_of(&mut self, topic: u16) -> impl Iterator<Item = (u16, &mut PartitionState)> {
        (self.first_partition..u16::MAX).zip(self.topics.row_mut(topic).1)
    }

    /// Ends the request on `link`. The partitions that are still in it are asked for again at `retry_at`.
    pub fn end_request(&mut self, link: usize, retry_at: Instant) {
        for partition in self.partitions().iter_mut().filter(|partition| partition.is_in_flight_on(link)) {
            partition.in_flight_on = None;
            partition.resume_at = partition.resume_at.max(retry_at);
        }
    }

    /// Forgets every position, because the brokers are those of another cluster, and tells the application.
    pub fn leave_cluster(&mut self, settings: &Subscription) {
        // A consumer that has learnt nothing from the old cluster keeps the positions that the application gave it.
        let knows_leaders = self.topics.rows().any(|topic| self.topic(topic).has_leaders);
        if !knows_leaders && self.partitions().iter().all(|partition| partition.committed == UNKNOWN) {
            return;
        }
        for topic in self.topics.rows() {
            let known = self.topic(topic);
            *known = SubscribedTopic { is_dropped: known.is_dropped, ..SubscribedTopic::UNKNOWN };
        }
        let position = if settings.partitions.is_some() { first_position(settings) } else { FetchPosition::Unassigned };
        for partition in self.partitions() {
            let PartitionState { version, is_paused, is_announced, .. } = *partition;
            let version = version.wrapping_add(1);
            *partition = PartitionState { version, is_paused, is_announced, ..PartitionState::new(position) };
        }
        self.rebalance.losses = self.rebalance.losses.wrapping_add(1);
        self.assigned = false;
        if self.commit == CommitStatus::Pending {
            self.commit = CommitStatus::Failed(Cause::OtherCluster);
        }
        // Any error that is waiting is about the old cluster, and this one must not be missed.
        self.error = None;
        self.report(Error::Unavailable(Cause::OtherCluster));
    }

    /// Has the handle return `error`, unless another error is waiting.
    pub fn report(&mut self, error: Error) {
        self.counters.count(|counts| counts.errors += u64::from(self.error.is_none()));
        self.error.get_or_insert(error);
        self.wakes_handle = true;
    }

    /// Takes in the records that the handle has passed without the lock. It passes none unless there is a current one.
    fn catch_up(&mut self, progress: &Progress) {
        let Some((source, known)) = self.current_record else { return };
        let offset = progress.interrupt(known);
        if offset != known {
            self.current_record = Some((source, offset - 1));
            self.finish_record();
            self.current_record = Some((source, offset));
        }
    }

    /// Notes that the application has finished with the current record.
    #[inline]
    pub fn finish_record(&mut self) {
        let Some((source, offset)) = self.current_record.take() else { return };
        self.progress_lost = self.unless_stale(source).map(|partition| partition.finished = offset + 1).is_none();
    }

    /// Keeps commits and rebalances from passing the current record, even once the handle has moved on. Gives `false`
    /// if the record is stale.
    pub fn hold_current_record(&mut self) -> bool {
        linked::HOLDS.link();
        let Some((source, offset)) = self.current_record else { return false };
        let Some(partition) = self.unless_stale(source) else { return false };
        if partition.held_from == UNKNOWN {
            partition.held_from = offset;
        }
        true
    }

    /// Passes over the changes of a rebalance, for an application that takes no events.
    #[cold]
    pub fn skip_rebalance_events(&mut self) {
        self.rebalance.has_changed = false;
        if core::mem::take(&mut self.rebalance.is_observed) {
            self.partitions().iter_mut().for_each(|partition| partition.is_announced = false);
        }
    }

    /// Lets commits include the records before `offset`. Fails unless they have all been handed over.
    pub fn store(&mut self, tp: TopicPartition, offset: i64) -> Result<(), Error> {
        let is_handed_over = self.topics.rows().contains(&tp.topic) && self.position(tp) >= Some(offset as u64);
        let partition = is_handed_over.then(|| self.partition(tp)).flatten().ok_or(Error::NotAssigned)?;
        partition.stored = partition.stored.max(offset);
        self.has_stored = true;
        Ok(())
    }

    /// Whether records have been finished, but the application has never stored one although it has to.
    pub fn lacks_stored_offsets(&mut self) -> bool {
        let is_waiting = linked::STORED_OFFSETS.is_linked() && self.stores_on_request && !self.has_stored;
        is_waiting && self.partitions().iter().any(|partition| partition.finished > partition.stored)
    }

    /// Has the records committed that are finished or stored by now, and no later ones.
    pub fn begin_commit(&mut self) {
        let takes_stored = linked::STORED_OFFSETS.is_linked() && self.stores_on_request;
        if takes_stored && !self.has_stored {
            return;
        }
        for partition in self.partitions() {
            let offset = if takes_stored { partition.stored } else { partition.done_until() };
            if offset != UNKNOWN {
                partition.plan_commit(offset);
            }
        }
    }

    /// Gives whether some offset has yet to be committed. If none has, this ends the commit that a caller waits for.
    pub fn poll_commit(&mut self) -> bool {
        let is_open = self.partitions().iter().any(PartitionState::awaits_commit);
        if self.commit == CommitStatus::Pending && !is_open {
            let overtaken = CommitStatus::Failed(Cause::Broker(ErrorCode::REBALANCE_IN_PROGRESS));
            self.commit = if core::mem::take(&mut self.progress_lost) { overtaken } else { CommitStatus::Settled };
        }
        is_open
    }

    /// Gives the state of the commit that a caller waits for. A failure is given only once.
    pub fn take_commit_status(&mut self) -> CommitStatus {
        self.error.take_if(|error| matches!(error, Error::NotCommitted(_)));
        self.progress_lost &= self.commit == CommitStatus::Pending;
        core::mem::replace(&mut self.commit, CommitStatus::Settled)
    }

    /// Has the consumer closed by `deadline`. If it `commits`, the close first commits all that is finished.
    pub fn begin_close(&mut self, deadline: Instant, commits: bool) {
        if self.close_by.is_none() {
            if commits {
                self.begin_commit();
            }
            self.commit = CommitStatus::Pending;
            // A partition that a rebalance has taken is another member's by now, so it does not fail the close.
            self.progress_lost = false;
            self.poll_commit();
        }
        self.close_by = Some(self.close_by.map_or(deadline, |other| other.min(deadline)));
        self.current_record = None;
    }

    /// How many fetch buffers from `broker` the handle has yet to finish.
    pub fn buffers_from(&self, broker: NodeId) -> usize {
        self.full_buffers.iter().filter(|buffer| buffer.broker == broker).count()
            + usize::from(self.reading_from == Some(broker))
    }
}

/// Where a partition starts when it becomes the consumer's.
pub(super) fn first_position(settings: &Subscription) -> FetchPosition {
    if settings.has_group() { FetchPosition::Committed } else { FetchPosition::Start }
}

/// A [`SubscriptionState`] behind its lock.
#[derive(Clone)]
pub(super) struct SharedState {
    pub state: Ref<Lock<SubscriptionState>>,
    /// Static memory has none, since a critical section costs little.
    pub progress: Option<Arc<Progress>>,
}

impl SharedState {
    #[inline(always)]
    pub fn lock<R>(&self, work: impl FnOnce(&mut SubscriptionState) -> R) -> R {
        self.state.lock(|state| {
            if let Some(progress) = &self.progress {
                state.catch_up(progress);
            }
            work(state)
        })
    }

    /// Tells this consumer from any other.
    pub fn address(&self) -> usize {
        core::ptr::from_ref(&*self.state).addr()
    }

    pub fn with_partition<R>(&self, tp: TopicPartition, work: impl FnOnce(&mut PartitionState) -> R) -> Option<R> {
        self.lock(|state| state.partition(tp).map(work))
    }

    /// Counts a fetch that has ended with these bytes in its buffer.
    #[inline]
    pub fn count_fetch(&self, buffer: &[u8]) {
        if Counters::are_linked() {
            let records = counters::records_in(buffer);
            self.lock(|state| {
                state.counters.count(|counts| {
                    counts.fetches += 1;
                    counts.records += records;
                    counts.bytes += buffer.len() as u64;
                });
            });
        }
    }

    pub fn topics(&self) -> Range<u16> {
        self.lock(|state| state.topics.rows())
    }

    /// A copy of what is known of a topic, and the range of its partitions that have a state.
    pub fn topic(&self, topic: u16) -> (SubscribedTopic, Range<u16>) {
        self.lock(|state| {
            let (&topic, partitions) = state.topics.row(topic);
            (topic, state.first_partition..state.first_partition + partitions.len() as u16)
        })
    }
}
