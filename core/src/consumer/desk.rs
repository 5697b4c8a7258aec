//! All that a consumer and the runner have in common. It has a lock of its own, so reading never holds up senders.

use core::ops::Range;

use super::tray::Tray;
use super::{Position, Subscription};
use crate::cluster::NodeId;
use crate::storage::{Grid, Lock, Ref, Stack};
use crate::{Cause, Error, ErrorCode, Instant, Size};

/// An offset that is not known.
pub(super) const UNKNOWN: i64 = -1;

/// A partition, of a topic that is given by its place in the subscription.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(super) struct Place {
    pub topic: u16,
    pub partition: u16,
}

/// Marks fetched records, which are stale once their partition has been moved or taken away.
#[derive(Clone, Copy, Default)]
pub(super) struct Tag {
    pub place: Place,
    pub epoch: u32,
}

/// Where a partition's next fetch starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    /// Nowhere: another member has it.
    Unassigned,
    Committed,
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

/// What is known of one partition.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub epoch: u32,
    pub next: Next,
    /// The application has finished with every record before this offset.
    pub done: i64,
    pub committed: i64,
    /// What is to be committed next, and what the commit in flight says.
    pub to_commit: i64,
    pub committing: i64,
    /// Where the log ended at the last fetch.
    pub end: i64,
    /// Nothing is asked for it before this.
    pub resume_at: Instant,
    pub failures: u16,
    /// The link that carries a request to find or fetch `next`.
    pub asked_on: Option<u16>,
}

impl Slot {
    pub fn new(next: Next) -> Self {
        Self {
            epoch: 0,
            next,
            done: if let Next::At(offset) = next { offset } else { UNKNOWN },
            committed: UNKNOWN,
            to_commit: UNKNOWN,
            committing: UNKNOWN,
            end: UNKNOWN,
            resume_at: Instant::ORIGIN,
            failures: 0,
            asked_on: None,
        }
    }

    /// Goes somewhere else, and makes all that has been fetched or asked for stale.
    pub fn seek(&mut self, next: Next) {
        let Self { committed, to_commit, committing, .. } = *self;
        *self = Self { epoch: self.epoch.wrapping_add(1), committed, to_commit, committing, ..Self::new(next) };
    }

    #[cfg(heap)]
    pub fn is_dirty(&self) -> bool {
        self.done != UNKNOWN && self.done != self.committed
    }

    pub fn awaits_commit(&self) -> bool {
        self.to_commit != UNKNOWN && self.to_commit != self.committed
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

pub(super) struct State {
    /// A row for each topic, headed by the producer's number for it.
    slots: Grid<u16, Slot>,
    /// The partition that each row starts with.
    first: u16,
    /// Oldest first.
    pub full: Stack<Tray>,
    pub empty: Stack<Tray>,
    /// The broker that filled the consumer's tray.
    pub reading_from: Option<NodeId>,
    /// The record that the application is working on.
    pub in_hand: Option<(Tag, i64)>,
    /// It is known which partitions are this consumer's.
    pub assigned: bool,
    /// The partitions are about to be given up, so no more records are handed over.
    pub revoking: bool,
    /// What the consumer is to report next.
    pub fault: Option<Error>,
    pub commit: Commit,
    /// A rebalance has taken a partition whose progress was not committed.
    pub progress_lost: bool,
    pub stopped: bool,
    pub close_by: Option<Instant>,
    pub closed: bool,
}

impl State {
    pub fn new(slots: Grid<u16, Slot>, empty: Stack<Tray>) -> Self {
        Self {
            slots,
            first: 0,
            full: Stack::default(),
            empty,
            reading_from: None,
            in_hand: None,
            assigned: false,
            revoking: false,
            fault: None,
            commit: Commit::Settled,
            progress_lost: false,
            stopped: false,
            close_by: None,
            closed: false,
        }
    }

    /// Adds the next topic of the subscription, with its fixed partitions if it has any.
    pub fn add_topic(&mut self, id: u16, settings: &Subscription) -> Result<(), Error> {
        let topic = self.slots.rows().end;
        self.slots.push_row(id);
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

    pub fn slot(&mut self, place: Place) -> Option<&mut Slot> {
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

    /// How many trays from `broker` the consumer has yet to finish.
    pub fn trays_from(&self, broker: NodeId) -> usize {
        self.full.iter().filter(|tray| tray.broker == broker).count() + usize::from(self.reading_from == Some(broker))
    }
}

impl Subscription {
    /// Where a partition starts when it becomes this consumer's.
    pub(super) fn opening(&self) -> Next {
        if self.group.is_some() { Next::Committed } else { self.start.into() }
    }
}

#[derive(Clone)]
pub(super) struct Desk(pub Ref<Lock<State>>);

impl Desk {
    #[inline(always)]
    pub fn lock<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        self.0.lock(work)
    }

    pub fn with_slot<R>(&self, place: Place, work: impl FnOnce(&mut Slot) -> R) -> Option<R> {
        self.lock(|state| state.slot(place).map(work))
    }

    pub fn topics(&self) -> Range<u16> {
        self.lock(|state| state.slots.rows())
    }

    /// The producer's number for a topic, and the partitions of it that have slots.
    pub fn topic(&self, topic: u16) -> (u16, Range<u16>) {
        self.lock(|state| {
            let (&id, slots) = state.slots.row(topic);
            (id, state.first..state.first + slots.len() as u16)
        })
    }
}
