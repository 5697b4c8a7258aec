//! All that a consumer and the runner have in common. It has a lock of its own, so reading never holds up senders.

use core::ops::Range;

use super::fetch_buffer::FetchBuffer;
use super::{Position, Subscription};
pub(super) use crate::common::errors::TopicPartition;
use crate::common::storage::{Grid, Lock, Ref, Stack};
use crate::kafka::client::{NO_LEADER, NodeId};
use crate::{Cause, Error, ErrorCode, Instant, Size};

/// An offset that is not known.
pub(super) const UNKNOWN: i64 = -1;

/// Marks fetched records, which are stale once their partition has been moved or taken away.
#[derive(Clone, Copy, Default)]
pub(super) struct Tag {
    pub place: TopicPartition,
    pub epoch: u32,
}

/// Where a partition's next fetch starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    /// Nowhere: another member has it, or it does not exist.
    Unassigned,
    Committed,
    /// Where a partition with no committed offset starts. That depends on whether the partition is new.
    Start,
    Earliest,
    Latest,
    /// This offset has proved to be outside the log, at one end or the other.
    Lost(i64),
    At(i64),
}

impl From<Position> for Next {
    fn from(position: Position) -> Self {
        match position {
            Position::Earliest => Self::Earliest,
            Position::Latest => Self::Latest,
            Position::Offset(offset) => Self::At(offset.try_into().unwrap_or(i64::MAX)),
        }
    }
}

/// How far the renewal of a committed offset has come. A broker forgets an offset that is not written again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Refresh {
    Idle,
    /// The broker's offset is to be read first, since another consumer may have moved it.
    Check,
    Checking,
    Write,
}

/// What is known of one topic.
#[derive(Clone, Copy)]
pub(super) struct TopicRow {
    /// A Metadata reply has listed its leaders since this consumer started.
    pub has_leaders: bool,
    /// Its partitions: zero while it cannot be read.
    pub count: u16,
    /// The fewest partitions that this consumer or its group has known it to have. All that the others hold is new.
    pub original_count: u16,
    /// The application has named a partition beyond `count`, so that is to be asked for again.
    pub is_count_doubted: bool,
}

/// What is known of one partition.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub leader: NodeId,
    pub epoch: u32,
    pub next: Next,
    /// The application has finished with every record before this offset.
    pub done: i64,
    pub committed: i64,
    /// What is to be committed next, and what the commit in flight says.
    pub to_commit: i64,
    pub committing: i64,
    /// This consumer has committed an offset for it.
    pub has_committed: bool,
    pub refresh: Refresh,
    /// Where the log ended at the last fetch.
    pub end: i64,
    /// Nothing is asked for it before this.
    pub resume_at: Instant,
    pub failures: u16,
    /// What its leader last answered.
    pub code: ErrorCode,
    /// Its last fetch was throttled, or lost with its link.
    pub was_interrupted: bool,
    /// The link that carries a request to find or fetch `next`.
    pub asked_on: Option<u16>,
}

impl Slot {
    pub fn new(next: Next) -> Self {
        Self {
            leader: NO_LEADER,
            epoch: 0,
            next,
            done: if let Next::At(offset) = next { offset } else { UNKNOWN },
            committed: UNKNOWN,
            to_commit: UNKNOWN,
            committing: UNKNOWN,
            has_committed: false,
            refresh: Refresh::Idle,
            end: UNKNOWN,
            resume_at: Instant::ORIGIN,
            failures: 0,
            code: ErrorCode::NONE,
            was_interrupted: false,
            asked_on: None,
        }
    }

    /// Goes somewhere else, and makes all that has been fetched or asked for stale.
    pub fn seek(&mut self, next: Next) {
        let (epoch, Self { leader, committed, to_commit, committing, has_committed, refresh, .. }) =
            (self.epoch.wrapping_add(1), *self);
        *self = Self { leader, epoch, committed, to_commit, committing, has_committed, refresh, ..Self::new(next) };
    }

    /// Stops reading and committing the partition.
    pub fn unassign(&mut self) {
        self.seek(Next::Unassigned);
        (self.committed, self.to_commit, self.refresh) = (UNKNOWN, UNKNOWN, Refresh::Idle);
    }

    /// Has the committed offset written again, unless a newer one is on its way.
    pub fn begin_refresh(&mut self) {
        self.refresh = Refresh::Write;
        if self.to_commit == UNKNOWN {
            self.to_commit = self.committed;
        }
    }

    #[cfg(heap)]
    pub fn is_dirty(&self) -> bool {
        self.done != UNKNOWN && self.done != self.committed
    }

    pub fn awaits_commit(&self) -> bool {
        self.to_commit != UNKNOWN && (self.to_commit != self.committed || self.refresh == Refresh::Write)
    }

    /// Whether the application has finished with all that has been fetched.
    pub fn is_drained(&self) -> bool {
        self.next == Next::At(self.done)
    }

    pub fn is_at_end(&self) -> bool {
        self.next == Next::Unassigned || self.end != UNKNOWN && self.done >= self.end
    }
}

/// The commit that a caller waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Commit {
    Settled,
    Wanted,
    Failed(Cause),
}

pub(super) struct SubscriptionState {
    /// A row for each topic.
    slots: Grid<TopicRow, Slot>,
    /// The partition that each row starts with.
    first: u16,
    /// Oldest first.
    pub full: Stack<FetchBuffer>,
    pub empty: Stack<FetchBuffer>,
    /// The broker that filled the consumer's fetch buffer.
    pub reading_from: Option<NodeId>,
    /// The record that the application is working on.
    pub in_hand: Option<(Tag, i64)>,
    /// It is known which partitions are this consumer's.
    pub assigned: bool,
    /// The partitions are about to be given up, so no more records are handed over.
    pub revoking: bool,
    /// Trouble is keeping records from coming. Otherwise a wait that times out has only met a quiet topic.
    pub stalled: bool,
    /// What the consumer is to report next.
    pub fault: Option<Error>,
    pub commit: Commit,
    /// A rebalance has taken a partition whose progress was not committed.
    pub progress_lost: bool,
    pub stopped: bool,
    pub close_by: Option<Instant>,
    pub closed: bool,
    /// The close has reached its deadline before the group was left.
    pub failed_to_leave: bool,
}

impl SubscriptionState {
    pub fn new(slots: Grid<TopicRow, Slot>, empty: Stack<FetchBuffer>) -> Self {
        Self {
            slots,
            first: 0,
            full: Stack::default(),
            empty,
            reading_from: None,
            in_hand: None,
            assigned: false,
            revoking: false,
            stalled: true,
            fault: None,
            commit: Commit::Settled,
            progress_lost: false,
            stopped: false,
            close_by: None,
            closed: false,
            failed_to_leave: false,
        }
    }

    /// Adds the next topic of the subscription, with its fixed partitions if it has any.
    pub fn add_topic(&mut self, settings: &Subscription) -> Result<(), Error> {
        let topic = self.slots.rows().end;
        self.slots.push_row(TopicRow {
            has_leaders: false,
            count: 0,
            original_count: u16::MAX,
            is_count_doubted: false,
        });
        if self.slots.rows().end == topic {
            return Err(Error::TooSmall { size: Size::Topics, needed: usize::from(topic) + 1 });
        }
        let Some(Range { start, end }) = settings.partitions else { return Ok(()) };
        self.first = start as u16;
        self.grow(topic, end as u16, settings.opening())
    }

    /// Gives the topic a slot for each partition below `end`. New ones start at `next`.
    pub fn grow(&mut self, topic: u16, end: u16, next: Next) -> Result<(), Error> {
        let grown = self.slots.grow(topic, end.saturating_sub(self.first), || Slot::new(next));
        grown.map_err(|needed| Error::TooSmall { size: Size::Partitions, needed })
    }

    pub fn row(&mut self, topic: u16) -> &mut TopicRow {
        self.slots.head_mut(topic)
    }

    /// Notes that the topic has had as few as `count` partitions.
    pub fn lower_original_count(&mut self, topic: u16, count: u16) {
        let row = self.row(topic);
        row.original_count = row.original_count.min(count);
    }

    /// Takes in a topic's count of partitions, and opens those that are now the consumer's.
    pub fn set_count(&mut self, topic: u16, count: u16, settings: &Subscription) -> Result<(), Error> {
        if core::mem::replace(&mut self.row(topic).count, count) == count || count == 0 {
            return Ok(());
        }
        self.lower_original_count(topic, count);
        if settings.partitions.is_none() {
            self.grow(topic, count, Next::Unassigned).inspect_err(|_| self.row(topic).count = 0)?;
        }
        if settings.reads_all() {
            let existing = self.slots.row_mut(topic).1.iter_mut().take(count.into());
            existing.filter(|slot| slot.next == Next::Unassigned).for_each(|slot| slot.seek(settings.opening()));
        }
        Ok(())
    }

    pub fn slot(&mut self, place: TopicPartition) -> Option<&mut Slot> {
        self.slots.row_mut(place.topic).1.get_mut(usize::from(place.partition.checked_sub(self.first)?))
    }

    /// The slot that these records are from, unless they are stale.
    #[inline]
    pub fn current(&mut self, tag: Tag) -> Option<&mut Slot> {
        self.slot(tag.place).filter(|slot| slot.epoch == tag.epoch)
    }

    pub fn slots(&mut self) -> &mut [Slot] {
        self.slots.cells_mut()
    }

    /// Notes that the application has finished with the record in its hand.
    #[inline]
    pub fn finish_record(&mut self) {
        let Some((tag, offset)) = self.in_hand.take() else { return };
        match self.current(tag) {
            Some(slot) => slot.done = offset + 1,
            None => self.progress_lost = true,
        }
    }

    /// Has all that is finished by now committed, and nothing that is finished later.
    pub fn begin_commit(&mut self) {
        self.slots().iter_mut().filter(|slot| slot.done != UNKNOWN).for_each(|slot| slot.to_commit = slot.done);
    }

    /// Gives whether some commit has yet to be confirmed. If none has, the awaited one is over.
    pub fn tend_commit(&mut self) -> bool {
        let is_open = self.slots().iter().any(Slot::awaits_commit);
        if self.commit == Commit::Wanted && !is_open {
            let overtaken = Commit::Failed(Cause::Broker(ErrorCode::REBALANCE_IN_PROGRESS));
            self.commit = if core::mem::take(&mut self.progress_lost) { overtaken } else { Commit::Settled };
        }
        is_open
    }

    /// How many fetch buffers from `broker` the consumer has yet to finish.
    pub fn buffers_from(&self, broker: NodeId) -> usize {
        self.full.iter().filter(|buffer| buffer.broker == broker).count()
            + usize::from(self.reading_from == Some(broker))
    }
}

impl Subscription {
    /// Where a partition starts when it becomes this consumer's.
    pub(super) fn opening(&self) -> Next {
        if self.group.is_some() { Next::Committed } else { Next::Start }
    }
}

#[derive(Clone)]
pub(super) struct SharedState(pub Ref<Lock<SubscriptionState>>);

impl SharedState {
    #[inline(always)]
    pub fn lock<R>(&self, work: impl FnOnce(&mut SubscriptionState) -> R) -> R {
        self.0.lock(work)
    }

    pub fn with_slot<R>(&self, place: TopicPartition, work: impl FnOnce(&mut Slot) -> R) -> Option<R> {
        self.lock(|state| state.slot(place).map(work))
    }

    pub fn topics(&self) -> Range<u16> {
        self.lock(|state| state.slots.rows())
    }

    /// What is known of a topic, and the partitions of it that have slots.
    pub fn topic(&self, topic: u16) -> (TopicRow, Range<u16>) {
        self.lock(|state| {
            let (&row, slots) = state.slots.row(topic);
            (row, state.first..state.first + slots.len() as u16)
        })
    }
}
