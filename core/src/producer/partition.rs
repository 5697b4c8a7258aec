//! One partition's batches, and the rules that keep them in order and free of repeats.
//!
//! A batch's epoch and sequence freeze when it is first sent. It then stays in `sent`, unchanged, until it and all
//! before it have an outcome. If the numbering breaks, the partition *restarts*: it bumps its epoch, which fences off
//! any old request still on its way, and what is left in `sent` goes back to waiting.

use crate::accumulator::{Batch, Mark, Progress};
use crate::cluster::{Cluster, NodeId};
use crate::link::Hangup;
use crate::pool::Chain;
use crate::storage::{Item, Queue, Stack};
use crate::time::{Span, Timer};
use crate::wire::batch::{Identity, sequence_after};
use crate::{Cause, ErrorCode, Instant};

/// How long a success is taken as proof that the broker knows the producer.
const TRUST: Span = Span::seconds(60);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pace {
    /// One batch at a time. A broker that does not know the producer takes any first sequence, so a second batch
    /// could get in ahead of a first that was refused.
    Careful,
    /// Nothing is sent for a while, and then it is careful.
    Pausing,
    /// Several batches may be in flight for a while, and then it is careful.
    Trusting,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Numbering {
    Sound,
    /// A batch has failed. Those behind it that may be in the log are first tried as they are, to find out.
    Gap,
    /// The broker will not take the oldest batch as it is.
    Broken,
}

/// What a partition can send.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turn {
    Nothing,
    /// The oldest sent batch, again.
    Resend,
    /// The oldest waiting batch, which has no sequence yet.
    Fresh,
    /// A piece of that.
    Piece,
    /// The batch that senders are filling.
    Open,
}

#[repr(C)] // Small fields come first, where a device reaches them with its shortest instructions.
pub(crate) struct Partition {
    pace: Pace,
    numbering: Numbering,
    id_spoiled: bool,
    /// Failed attempts of the oldest batch.
    failures: u16,
    pub(super) identity: Identity,
    /// Oldest first.
    sent: Stack<Batch>,
    pub(super) waiting: Queue<Batch>,
    /// The batch that senders are filling.
    pub(super) open: Option<Mark>,
    /// The sequence of the oldest sent batch, or of the next if there is none.
    sequence: i32,
    /// Where everything that is in flight went.
    broker: NodeId,
    pace_until: Instant,
}

impl Default for Partition {
    fn default() -> Self {
        Self {
            sent: Stack::default(),
            waiting: Queue::default(),
            open: None,
            identity: Identity::NONE,
            sequence: 0,
            broker: 0,
            pace: Pace::Careful,
            pace_until: Instant::ORIGIN,
            failures: 0,
            numbering: Numbering::Sound,
            id_spoiled: false,
        }
    }
}

/// Whether a link has the batch: its request is unanswered, or its pages are being written.
fn is_out(batch: &Batch) -> bool {
    matches!(batch.progress, Progress::InFlight(_)) || batch.chain.is_empty()
}

fn is_unresolved(batch: &Batch) -> bool {
    matches!(batch.progress, Progress::Queued | Progress::InFlight(_))
}

impl Partition {
    #[inline(always)]
    pub(super) fn is_busy(&self) -> bool {
        !self.sent.is_empty() || !self.waiting.is_empty() || self.open.is_some()
    }

    pub(super) fn oldest(&self) -> Option<&Mark> {
        self.sent.iter().next().or(self.waiting.front()).map(|batch| &batch.mark).or(self.open.as_ref())
    }

    pub(super) fn has_sent(&self) -> bool {
        !self.sent.is_empty()
    }

    /// The broker that has the oldest batch in flight.
    pub(super) fn held_by(&self) -> Option<NodeId> {
        self.sent.top().filter(|batch| is_out(batch)).map(|_| self.broker)
    }

    /// What the numbering and the pace allow. Any batch that has no sequence yet counts as fresh.
    pub(super) fn turn(&self, leader: NodeId, window: u8, timer: &mut Timer) -> Turn {
        if self.pace == Pace::Pausing && !timer.reached(self.pace_until) || self.numbering == Numbering::Broken {
            return Turn::Nothing;
        }
        let Census { sent, in_flight, out, .. } = self.census();
        let trusted = self.pace == Pace::Trusting && !timer.is_past(self.pace_until) && self.broker == leader;
        match self.sent.top() {
            Some(oldest) if matches!(oldest.progress, Progress::Queued) && !out => Turn::Resend,
            _ if self.numbering == Numbering::Sound && (sent == 0 || trusted && in_flight == sent && sent < window) => {
                Turn::Fresh
            }
            _ => Turn::Nothing,
        }
    }

    /// The batch that `turn` would send, if it is at hand.
    pub(super) fn next(&self, turn: Turn) -> Option<&Batch> {
        match turn {
            Turn::Nothing | Turn::Open => None,
            Turn::Resend => self.sent.iter().next(),
            Turn::Fresh | Turn::Piece => self.waiting.front(),
        }
    }

    pub(super) fn be_careful(&mut self) {
        self.pace = Pace::Careful;
    }

    /// Puts `fresh`, or else the oldest sent batch, in flight. Gives the batch and its sequence.
    #[inline(never)]
    pub(super) fn launch(
        &mut self,
        fresh: Option<Item<Batch>>,
        broker: NodeId,
        request: u8,
    ) -> Option<(&mut Batch, i32)> {
        if self.broker != broker || self.pace == Pace::Pausing {
            (self.broker, self.pace) = (broker, Pace::Careful);
        }
        if let Some(batch) = fresh {
            self.sent.push_bottom(batch);
        }
        let mut sequence = self.sequence;
        for batch in self.sent.iter_mut() {
            if matches!(batch.progress, Progress::Queued) {
                batch.progress = Progress::InFlight(request);
                return Some((batch, sequence));
            }
            sequence = sequence_after(sequence, batch.count);
        }
        None
    }

    /// Takes back the pages of the newest batch that has lent them. If no reply will come, it is delivered.
    pub(super) fn take_back(&mut self, pages: Chain, unanswered: bool) {
        if let Some(batch) = self.sent.iter_mut().filter(|batch| batch.chain.is_empty()).last() {
            batch.chain = pages;
            if unanswered {
                batch.deliver(-1, false);
            }
        }
    }

    /// The batch that an answer from `broker` to `request` is for, and whether all before it are resolved.
    #[inline(never)]
    pub(super) fn answered(&mut self, broker: NodeId, request: u8) -> Option<(&mut Batch, bool)> {
        let unresolved = self.sent.iter_mut().filter(|batch| is_unresolved(batch));
        let (before, batch) = unresolved.enumerate().find(|(_, batch)| !matches!(batch.progress, Progress::Queued))?;
        let is_for_it = matches!(batch.progress, Progress::InFlight(sent_in) if sent_in == request);
        (self.broker == broker && is_for_it).then_some((batch, before == 0))
    }

    /// A batch was delivered. Unless the broker is likely to remember that, it proves nothing.
    pub(super) fn succeeded(&mut self, remembered: bool, timer: &Timer) {
        if self.pace != Pace::Pausing {
            (self.pace, self.pace_until) =
                (if remembered { Pace::Trusting } else { Pace::Careful }, timer.after(TRUST));
        }
    }

    /// The oldest unresolved batch has failed an attempt: pauses, and fails it if it is out of retries.
    pub(super) fn attempt_failed(&mut self, cause: Cause, cluster: &mut Cluster) {
        let Some(batch) = self.sent.iter_mut().find(|batch| is_unresolved(batch)) else { return };
        if self.failures >= cluster.config.retries && cluster.config.retries != u16::MAX {
            batch.progress = Progress::Failed(cause);
        }
        let pause = cluster.config.retry_backoff.after(&mut self.failures, &mut cluster.random);
        (self.pace, self.pace_until) = (Pace::Pausing, cluster.timer.after(pause));
    }

    pub(super) fn break_numbering(&mut self) {
        self.numbering = Numbering::Broken;
    }

    pub(super) fn spoil_id(&mut self) {
        self.id_spoiled = true;
    }

    pub(super) fn link_lost(&mut self, broker: NodeId, how: Hangup, cluster: &mut Cluster) {
        let in_flight = self.sent.iter_mut().filter(|batch| matches!(batch.progress, Progress::InFlight(_)));
        let mut lost = false;
        for batch in in_flight.filter(|_| self.broker == broker) {
            (batch.progress, batch.maybe_written, lost) = (Progress::Queued, true, true);
        }
        match how {
            _ if !lost => {}
            Hangup::Failed(cause) => self.attempt_failed(cause, cluster),
            // A link that we cut short costs no retry, but where none is allowed a record goes out at most once.
            Hangup::Abandoned if cluster.config.retries == 0 => self.attempt_failed(Cause::Disconnected, cluster),
            _ => self.be_careful(),
        }
    }

    /// The oldest sealed batch that no link has.
    pub(super) fn evictable(&self) -> Option<Mark> {
        self.sent.iter().next().filter(|batch| !is_out(batch)).or(self.waiting.front()).map(|batch| batch.mark)
    }

    /// Takes the oldest batch if it has its outcome or, given a `doom`, fails and takes the one that is evictable.
    pub(super) fn pop_ended(&mut self, doom: Option<Cause>) -> Option<Item<Batch>> {
        let Some(oldest) = self.sent.top_mut().filter(|batch| !is_out(batch)) else {
            self.waiting.front_mut()?.progress = Progress::Failed(doom?);
            return self.waiting.pop_front();
        };
        if is_unresolved(oldest) {
            oldest.progress = Progress::Failed(doom?);
        }
        if matches!(oldest.progress, Progress::Failed(_)) && self.numbering == Numbering::Sound {
            self.numbering = Numbering::Gap;
        }
        (self.sequence, self.failures) = (sequence_after(self.sequence, oldest.count), 0);
        self.sent.pop()
    }

    /// Restarts if the numbering calls for it and no link has a batch. The oldest must be unresolved.
    pub(super) fn recover(&mut self, is_memorable: impl FnOnce(&Batch) -> bool) -> Recovery {
        let Census { out: false, delivered, .. } = self.census() else { return Recovery::Done };
        if let Some(oldest) = self.sent.top_mut() {
            // Trying it as it is finds out whether it is in the log. But a broker that has forgotten the producer would
            // write it there, behind any later batch.
            if oldest.maybe_written && self.numbering != Numbering::Broken && (!delivered || is_memorable(oldest)) {
                return Recovery::Done;
            } else if delivered {
                oldest.progress = Progress::Failed(Cause::Broker(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
                return Recovery::Overtaken;
            }
        }
        if self.numbering == Numbering::Sound {
            return Recovery::Done;
        }
        let mut newest_first = self.sent.take().reversed();
        while let Some(mut batch) = newest_first.pop() {
            batch.progress = Progress::Queued;
            batch.may_repeat |= batch.maybe_written;
            self.waiting.push_front(batch);
        }
        (self.numbering, self.sequence) = (Numbering::Sound, 0);
        if self.pace == Pace::Trusting {
            self.be_careful();
        }
        let Identity { id, epoch } = self.identity;
        if core::mem::take(&mut self.id_spoiled) || epoch == i16::MAX {
            self.identity = Identity::NONE;
            return Recovery::Retired(id);
        }
        if !self.identity.is_none() {
            self.identity.epoch += 1;
        }
        Recovery::Done
    }

    fn census(&self) -> Census {
        let mut census = Census::default();
        for batch in self.sent.iter() {
            census.sent += 1;
            census.in_flight += u8::from(matches!(batch.progress, Progress::InFlight(_)));
            census.out |= is_out(batch);
            census.delivered |= matches!(batch.progress, Progress::Delivered);
        }
        census
    }
}

/// What the sent batches come to.
#[derive(Default)]
struct Census {
    sent: u8,
    in_flight: u8,
    /// A link has one.
    out: bool,
    /// One is in the log.
    delivered: bool,
}

pub(super) enum Recovery {
    Done,
    /// The partition has restarted, and is finished with this producer id.
    Retired(i64),
    /// A later batch is in the log, so the oldest cannot be written in order. It has failed, and must be taken first.
    Overtaken,
}

#[cfg(all(test, heap))]
mod tests {
    use alloc::boxed::Box;

    use super::*;
    use crate::memory::heap_pool;
    use crate::pool::Draft;
    use crate::storage::{Node, Owned};

    /// Sends a batch of `count` records, and gives its sequence.
    fn launch(partition: &mut Partition, count: u16) -> i32 {
        let batch = Batch::with_count(count, Draft::with_headroom(0, &mut heap_pool(1, 64)).finish());
        partition.launch(Some(Item(Owned::Heap(Box::new(Node::new(batch))))), 1, 0).unwrap().1
    }

    #[test]
    fn sequences_wrap_both_behind_a_batch_in_flight_and_after_one_is_delivered() {
        for (count, next) in [(5, 3), (1, i32::MAX), (2, 0)] {
            let mut partition = Partition { sequence: 2_147_483_646, ..Partition::default() };
            assert_eq!([count, 7].map(|count| launch(&mut partition, count)), [2_147_483_646, next]);
            partition.answered(1, 0).unwrap().0.deliver(0, true);
            assert!(partition.pop_ended(None).is_some());
            partition.sent.top_mut().unwrap().progress = Progress::Queued;
            assert_eq!(partition.launch(None, 1, 1).unwrap().1, next);
        }
    }
}
