//! A partition's batches that have a sequence number, and no outcome that has been handed out.

use crate::common::linked;
use crate::common::pool::Chain;
use crate::common::storage::{Item, Queue, Stack};
use crate::common::time::Span;
use crate::kafka::accumulator::{Batch, BatchState, Doubt};
use crate::kafka::client::ClosedLink;

/// A request of a lost connection may reach the broker this much later. TCP gives up after about 15 minutes.
pub(super) const LONGEST_DELAY: Span = Span::seconds(30 * 60);

/// The sent batch that an answer is for.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    index: usize,
    /// An earlier batch has failed and is not resent yet. That alone makes the broker reject this batch, so the error
    /// says nothing about this batch.
    pub follows_failure: bool,
    /// Every earlier batch has its outcome.
    pub is_oldest: bool,
}

/// What the sent batches come to.
#[derive(Default)]
pub(super) struct SentSummary {
    pub sent: u8,
    pub in_flight: u8,
    /// A link has one.
    pub out: bool,
}

/// Whether a link has the batch: its request is not fully answered, or its pages are being written.
pub(super) fn is_out(batch: &Batch) -> bool {
    matches!(batch.state, BatchState::InFlight(_) | BatchState::Marking) || batch.chain.is_empty()
}

pub(super) fn is_unresolved(batch: &Batch) -> bool {
    !matches!(batch.state, BatchState::Delivered(_) | BatchState::Failed(_))
}

/// Oldest first.
#[derive(Default)]
pub(super) struct SentBatches(Stack<Batch>);

impl SentBatches {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Batch> {
        self.0.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Batch> {
        self.0.iter_mut()
    }

    pub fn oldest(&self) -> Option<&Batch> {
        self.iter().next()
    }

    pub fn oldest_mut(&mut self) -> Option<&mut Batch> {
        self.0.top_mut()
    }

    pub fn pop_oldest(&mut self) -> Option<Item<Batch>> {
        self.0.pop()
    }

    pub fn push_oldest(&mut self, batch: Item<Batch>) {
        self.0.push(batch);
    }

    pub fn push_newest(&mut self, batch: Item<Batch>) {
        self.0.push_bottom(batch);
    }

    pub fn summary(&self) -> SentSummary {
        let mut summary = SentSummary::default();
        for batch in self.iter() {
            summary.sent += 1;
            summary.in_flight += u8::from(matches!(batch.state, BatchState::InFlight(_)));
            summary.out |= is_out(batch);
        }
        summary
    }

    /// The batch that is to go again as it is. Once the numbering `is_broken`, only those in doubt are worth it, and
    /// none behind a batch that is not in the log.
    pub fn next_resend(&self, mut is_broken: bool, is_probing: bool) -> Option<&Batch> {
        for batch in self.iter() {
            match batch.state {
                BatchState::Numbered if !is_broken || batch.is_in_doubt() => return Some(batch),
                BatchState::Rejected if batch.is_in_doubt() && !is_probing => is_broken = true,
                _ => break,
            }
        }
        None
    }

    /// Takes back the pages of the newest batch that has lent them. If no reply will come, it is delivered.
    pub fn take_back(&mut self, pages: Chain, unanswered: bool) {
        if let Some(batch) = self.iter_mut().filter(|batch| batch.chain.is_empty()).last() {
            batch.chain = pages;
            if linked::WEAKER_DELIVERY.is_linked() && unanswered {
                batch.deliver(-1, false);
            }
        }
    }

    /// The batch that an answer to `request` is for. Answers come in order, so only the oldest in flight can be.
    pub fn answered(&self, request: u8) -> Option<Attempt> {
        let mut attempt = Attempt { index: 0, follows_failure: false, is_oldest: true };
        for batch in self.iter() {
            if let BatchState::InFlight(sent_in) = batch.state {
                return (sent_in == request).then_some(attempt);
            }
            attempt.index += 1;
            attempt.is_oldest &= !is_unresolved(batch);
            attempt.follows_failure |=
                is_unresolved(batch) && !(matches!(batch.state, BatchState::Rejected) && batch.is_in_doubt());
        }
        None
    }

    pub fn get_mut(&mut self, attempt: Attempt) -> Option<&mut Batch> {
        self.iter_mut().nth(attempt.index)
    }

    /// The batch whose bad records the broker is naming.
    pub fn marking(&mut self) -> Option<&mut Batch> {
        self.iter_mut().find(|batch| matches!(batch.state, BatchState::Marking))
    }

    pub fn end_marking(&mut self) {
        if let Some(batch) = self.marking() {
            batch.state = BatchState::Rejected;
        }
    }

    /// Queues the batches that were in flight on a link that has ended. Gives whether there were any.
    pub fn requeue(&mut self, lost: &ClosedLink) -> bool {
        self.end_marking();
        let mut had_in_flight = false;
        for batch in self.iter_mut() {
            if let BatchState::InFlight(request) = batch.state {
                had_in_flight = true;
                batch.state = BatchState::Numbered;
                if lost.may_have_arrived(request) {
                    batch.cast_doubt(Doubt::Open);
                }
            }
        }
        had_in_flight
    }

    /// Has the batches go back to waiting, as their topic has fewer partitions now. A batch that may be in the new
    /// topic stays, unless its partition `is_gone` for certain. Gives whether the topic's unsent records may be routed
    /// again now.
    pub fn withdraw(&mut self, is_gone: bool, is_certain: bool, needs_turn: &mut bool) -> bool {
        for batch in self.iter() {
            if is_out(batch) || batch.doubt == Doubt::Open && !(is_gone && is_certain) {
                return !is_gone && !is_out(batch);
            }
        }
        self.iter_mut().filter(|batch| is_unresolved(batch)).for_each(|batch| batch.state = BatchState::Rejected);
        *needs_turn |= !self.is_empty();
        self.is_empty()
    }

    /// Whether the offset of the first delivered batch leaves room in the log for those before it, if there is one.
    /// `lowest` has the low bits of the lowest offset that the oldest batch can have.
    pub fn room_before_delivered(&self, mut lowest: u32) -> Option<bool> {
        for batch in self.iter() {
            if matches!(batch.state, BatchState::Delivered(_)) {
                return Some(batch.offset().is_none_or(|offset| (offset as u32).wrapping_sub(lowest) as i32 >= 0));
            }
            lowest = lowest.wrapping_add(batch.count.into());
        }
        None
    }

    /// Moves every batch to the front of `waiting`, to be numbered anew. One that is in doubt may then repeat.
    pub fn return_to(&mut self, waiting: &mut Queue<Batch>) {
        let mut newest_first = self.0.take().reversed();
        while let Some(mut batch) = newest_first.pop() {
            batch.state = BatchState::Routed;
            batch.drop_sequence(false);
            waiting.push_front(batch);
        }
    }
}
