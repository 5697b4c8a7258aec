//! One partition's batches, and the rules that keep them in order and free of repeats.
//!
//! A batch's epoch and sequence freeze when it is first sent. It then stays in `sent`, unchanged, until it and all
//! before it have an outcome. If the numbering breaks, the partition *restarts*: it bumps its epoch, which fences off
//! any old request still on its way, and what is left in `sent` goes back to waiting.
//!
//! A restart would repeat a batch that the broker holds. So each batch in doubt is first tried as it is. A broker that
//! has restarted recognises only the newest batch, and a success for that one settles those before it.

use crate::common::link::Hangup;
use crate::common::pool::Chain;
use crate::common::storage::{Item, Queue, Stack};
use crate::common::time::{Span, Timer};
use crate::kafka::accumulator::{Batch, Doubt, Mark, Progress, RecordCursor};
use crate::kafka::client::{Cluster, Lost, NodeId};
use crate::kafka::wire::batch::Identity;
use crate::{Cause, ErrorCode, Instant};

/// A batch in doubt is sent as it is until this many attempts in a row have not got through.
const LOSSES_BEFORE_PROBE: u8 = 4;

/// A batch whose probe the broker has turned down this often, and that still does not get through, is split. The
/// broker may hold it, so its records are flagged as possible repeats.
const MAX_PROBES: u8 = 3;

/// A partition restarts once its sequence numbers pass this, so that none wraps. Older Redpanda refuses a batch in
/// which they do.
const LAST_SEQUENCE: i32 = i32::MAX - u16::MAX as i32;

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
    /// The oldest batch is in doubt and never gets through, so its first record goes alone, under the same sequence
    /// number. The broker takes that *probe* only if it does not hold the batch, and can never take the batch after it.
    Probing,
}

/// What a partition can send.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turn {
    Nothing,
    /// A sent batch, again.
    Resend,
    /// The oldest waiting batch, which has no sequence yet.
    Fresh,
    /// A piece of that.
    Piece,
    /// The batch that senders are filling.
    Open,
}

/// The sent batch that an answer is for.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    index: u8,
    /// An earlier batch has yet to be tried again, so an error may be no more than the echo of that one's.
    pub is_echo: bool,
    /// Every earlier batch has its outcome.
    is_oldest: bool,
}

/// What becomes of a batch that got an error.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    /// It goes again as it is, after a pause.
    Retry,
    /// It goes again under a new epoch, after a pause.
    Renumber,
    NewProducerId,
    /// It goes again at once, in smaller batches.
    Split,
    /// It holds a bad record, which is found by halving.
    Bisect,
    /// It holds bad records, which the broker is about to name.
    AwaitRecordErrors,
    Fail,
}

pub(crate) struct Partition {
    pace: Pace,
    numbering: Numbering,
    id_spoiled: bool,
    /// The broker has refused a lone record as corrupt because it had no key.
    pub(super) needs_keys: bool,
    /// Attempts in a row that were lost, or found corrupt.
    losses: u8,
    pub(super) refused_probes: u8,
    /// Failed attempts of the oldest batch.
    failures: u16,
    /// The most records that a new batch may have. It halves while a bad record is sought, and doubles on success.
    pub(super) max_records: u16,
    /// The broker's last error, until a batch succeeds or fails.
    pub(super) trouble: Option<ErrorCode>,
    pub(super) identity: Identity,
    /// Oldest first.
    sent: Stack<Batch>,
    pub(super) waiting: Queue<Batch>,
    /// The batch that senders are filling.
    pub(super) open: Option<Mark>,
    /// The generation of flushes in which its records were last refused, until a batch succeeds.
    pub(super) refused_in: Option<u32>,
    next_sequence: i32,
    /// Where everything that is in flight went.
    broker: NodeId,
    pace_until: Instant,
    /// The low bits of the lowest offset that the oldest batch can have, by the last one that the broker gave.
    next_offset: u32,
}

impl Default for Partition {
    fn default() -> Self {
        Self {
            pace: Pace::Careful,
            numbering: Numbering::Sound,
            id_spoiled: false,
            needs_keys: false,
            losses: 0,
            refused_probes: 0,
            failures: 0,
            max_records: u16::MAX,
            trouble: None,
            identity: Identity::NONE,
            sent: Stack::default(),
            waiting: Queue::default(),
            open: None,
            refused_in: None,
            next_sequence: 0,
            broker: 0,
            pace_until: Instant::ORIGIN,
            next_offset: 0,
        }
    }
}

/// Whether a link has the batch: its request is not fully answered, or its pages are being written.
fn is_out(batch: &Batch) -> bool {
    matches!(batch.progress, Progress::InFlight(_) | Progress::Marking) || batch.chain.is_empty()
}

fn is_unresolved(batch: &Batch) -> bool {
    !matches!(batch.progress, Progress::Delivered | Progress::Failed(_))
}

impl Partition {
    #[inline(always)]
    pub(super) fn is_busy(&self) -> bool {
        self.has_batches() || self.open.is_some()
    }

    /// Whether the runner holds any of its batches.
    #[inline(always)]
    pub(super) fn has_batches(&self) -> bool {
        !self.sent.is_empty() || !self.waiting.is_empty()
    }

    pub(super) fn oldest(&self) -> Option<&Mark> {
        self.sent.iter().next().or(self.waiting.front()).map(|batch| &batch.mark).or(self.open.as_ref())
    }

    pub(super) fn has_sent(&self) -> bool {
        !self.sent.is_empty()
    }

    /// The batches that the runner holds, in no particular order.
    pub(super) fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.sent.iter().chain(self.waiting.items())
    }

    pub(super) fn sent_mut(&mut self) -> impl Iterator<Item = &mut Batch> {
        self.sent.iter_mut()
    }

    /// The broker that has the oldest batch in flight.
    pub(super) fn held_by(&self) -> Option<NodeId> {
        self.sent.top().filter(|batch| is_out(batch)).map(|_| self.broker)
    }

    /// What the numbering and the pace allow. Any batch that has no sequence yet counts as fresh.
    pub(super) fn turn(&self, leader: NodeId, window: u8, timer: &mut Timer) -> Turn {
        if self.pace == Pace::Pausing && !timer.reached(self.pace_until) {
            return Turn::Nothing;
        }
        let Census { sent, in_flight, out } = self.census();
        let trusted = self.pace == Pace::Trusting && !timer.is_past(self.pace_until) && self.broker == leader;
        let takes_more = self.numbering == Numbering::Sound && self.next_sequence <= LAST_SEQUENCE;
        if !out && self.next_resend().is_some() {
            Turn::Resend
        } else if takes_more && (sent == 0 || trusted && in_flight == sent && sent < window) {
            Turn::Fresh
        } else {
            Turn::Nothing
        }
    }

    /// The sent batch that is to go again as it is. Once the numbering has broken, only those in doubt are worth it,
    /// and none behind a batch that is not in the log.
    fn next_resend(&self) -> Option<&Batch> {
        let mut is_broken = self.numbering == Numbering::Gap;
        for batch in self.sent.iter() {
            match batch.progress {
                Progress::Queued if !is_broken || batch.is_in_doubt() => return Some(batch),
                Progress::Rejected if batch.is_in_doubt() && !self.is_probing() => is_broken = true,
                _ => break,
            }
        }
        None
    }

    /// The batch that `turn` would send, if it is at hand.
    pub(super) fn next(&self, turn: Turn) -> Option<&Batch> {
        match turn {
            Turn::Nothing | Turn::Open => None,
            Turn::Resend => self.next_resend(),
            Turn::Fresh | Turn::Piece => self.waiting.front(),
        }
    }

    pub(super) fn be_careful(&mut self) {
        self.pace = Pace::Careful;
    }

    /// The batch that is to go again is too large for the link, or keeps being found corrupt. Gives whether it has been
    /// withdrawn, to be split after a restart.
    pub(super) fn shrink_resend(&mut self) -> bool {
        let may_probe =
            self.numbering != Numbering::Gap && !self.identity.is_none() && self.refused_probes < MAX_PROBES;
        let Some((index, batch)) =
            self.sent.iter_mut().enumerate().find(|(_, it)| matches!(it.progress, Progress::Queued))
        else {
            return false;
        };
        if batch.is_in_doubt() && (self.losses < LOSSES_BEFORE_PROBE || self.numbering == Numbering::Probing) {
            return false;
        } else if batch.is_in_doubt() && may_probe && index == 0 {
            self.numbering = Numbering::Probing;
            return false;
        }
        batch.progress = Progress::Rejected;
        true
    }

    pub(super) fn is_probing(&self) -> bool {
        self.numbering == Numbering::Probing
    }

    /// Takes the oldest sent batch out, whose probe has succeeded. Follow it with [`Self::end_probe`].
    pub(super) fn take_probed(&mut self) -> Option<Item<Batch>> {
        self.sent.pop()
    }

    /// Puts back the probed batch. Unless its first record `is_settled`, the probe goes again.
    pub(super) fn end_probe(&mut self, mut batch: Item<Batch>, is_settled: bool, remembered: bool) {
        batch.progress = if is_settled { Progress::Rejected } else { Progress::Queued };
        self.sent.push(batch);
        if is_settled {
            self.numbering = Numbering::Gap;
            for batch in self.sent.iter_mut() {
                batch.may_repeat |= core::mem::take(&mut batch.doubt) != Doubt::None && !remembered;
            }
        }
    }

    /// Puts `fresh`, or else the batch that is to go again, in flight.
    #[inline(never)]
    pub(super) fn launch(&mut self, fresh: Option<Item<Batch>>, broker: NodeId, request: u8) -> Option<&mut Batch> {
        if self.broker != broker || self.pace == Pace::Pausing {
            (self.broker, self.pace) = (broker, Pace::Careful);
        }
        if let Some(mut batch) = fresh {
            batch.sequence = self.next_sequence;
            self.next_sequence += i32::from(batch.count);
            self.sent.push_bottom(batch);
        }
        let batch = self.sent.iter_mut().find(|batch| matches!(batch.progress, Progress::Queued))?;
        batch.progress = Progress::InFlight(request);
        Some(batch)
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

    /// The batch that an answer from `broker` to `request` is for.
    #[inline(never)]
    pub(super) fn answered(&self, broker: NodeId, request: u8) -> Option<Attempt> {
        let mut attempt = Attempt { index: 0, is_echo: false, is_oldest: true };
        for batch in self.sent.iter() {
            if let Progress::InFlight(sent_in) = batch.progress {
                return (self.broker == broker && sent_in == request).then_some(attempt);
            }
            attempt.index += 1;
            attempt.is_oldest &= !is_unresolved(batch);
            attempt.is_echo |=
                is_unresolved(batch) && !(matches!(batch.progress, Progress::Rejected) && batch.is_in_doubt());
        }
        None
    }

    pub(super) fn batch(&mut self, attempt: Attempt) -> Option<&mut Batch> {
        self.sent.iter_mut().nth(attempt.index.into())
    }

    /// A batch was delivered. Unless the broker is likely to remember that, it proves nothing about later ones.
    pub(super) fn succeeded(&mut self, attempt: Attempt, offset: i64, remembered: bool, timer: &Timer) {
        let Some(batch) = self.batch(attempt) else { return };
        batch.deliver(offset, remembered);
        self.max_records = self.max_records.saturating_mul(2);
        if self.pace != Pace::Pausing {
            self.pace = if remembered { Pace::Trusting } else { Pace::Careful };
            self.pace_until = timer.after(TRUST);
        }
    }

    /// Acts on the `verdict` for a batch that got the error `code`.
    pub(super) fn failed(&mut self, attempt: Attempt, code: ErrorCode, mut verdict: Verdict, cluster: &mut Cluster) {
        if self.is_probing() && code == ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER {
            // Most likely the broker holds the whole batch. But some brokers say this of a producer that they have
            // forgotten, so only the whole batch can tell.
            self.numbering = Numbering::Sound;
            self.refused_probes += 1;
            verdict = Verdict::Retry;
        }
        let Some(batch) = self.batch(attempt) else { return };
        let count = batch.count;
        batch.progress = match verdict {
            Verdict::Retry => Progress::Queued,
            Verdict::Fail if attempt.is_oldest => Progress::Failed(Cause::Broker(code)),
            Verdict::AwaitRecordErrors => Progress::Marking,
            _ => Progress::Rejected,
        };
        if attempt.is_echo {
            return;
        }
        match verdict {
            Verdict::Bisect | Verdict::AwaitRecordErrors => {
                batch.rejection = code;
                self.max_records = count / 2;
            }
            Verdict::Fail if code == ErrorCode::CORRUPT_MESSAGE && count == 1 => {
                self.needs_keys = true;
                self.max_records = u16::MAX;
            }
            Verdict::Retry | Verdict::Renumber | Verdict::NewProducerId => {
                self.id_spoiled |= verdict == Verdict::NewProducerId;
                self.attempt_failed(Cause::Broker(code), cluster);
            }
            Verdict::Split | Verdict::Fail => {}
        }
        self.losses = if code == ErrorCode::CORRUPT_MESSAGE { self.losses.saturating_add(1) } else { 0 };
        self.trouble = matches!(verdict, Verdict::Retry | Verdict::Renumber | Verdict::NewProducerId).then_some(code);
    }

    /// Marks the record at `index` of the batch whose bad records are being named.
    pub(super) fn mark_bad(&mut self, index: u16, cursor: &mut RecordCursor) {
        // Pages that are still being written cannot be marked, and the batch is halved instead.
        if self.marking().is_some_and(|batch| !batch.chain.is_empty() && batch.mark_bad(cursor, index).is_some()) {
            self.max_records = u16::MAX;
        }
    }

    pub(super) fn end_marking(&mut self) {
        if let Some(batch) = self.marking() {
            batch.progress = Progress::Rejected;
        }
    }

    fn marking(&mut self) -> Option<&mut Batch> {
        self.sent.iter_mut().find(|batch| matches!(batch.progress, Progress::Marking))
    }

    /// An attempt has failed: pauses, and fails the oldest unresolved batch if that is out of retries.
    fn attempt_failed(&mut self, cause: Cause, cluster: &mut Cluster) {
        let Some(batch) = self.sent.iter_mut().find(|batch| is_unresolved(batch)) else { return };
        if cluster.config.retry_limit().is_some_and(|limit| self.failures >= limit) {
            batch.progress = Progress::Failed(cause);
        }
        let pause = cluster.config.retry_backoff.after(&mut self.failures, &mut cluster.random);
        (self.pace, self.pace_until) = (Pace::Pausing, cluster.timer.after(pause));
    }

    pub(super) fn link_lost(&mut self, lost: &Lost, how: Hangup, cluster: &mut Cluster) {
        if self.broker != lost.broker {
            return;
        }
        self.end_marking();
        let mut had_in_flight = false;
        for batch in self.sent.iter_mut() {
            if let Progress::InFlight(request) = batch.progress {
                had_in_flight = true;
                batch.progress = Progress::Queued;
                if lost.may_have_arrived(request) {
                    batch.cast_doubt(Doubt::Open);
                }
            }
        }
        match how {
            _ if !had_in_flight => {}
            Hangup::Failed(cause) => {
                self.losses = self.losses.saturating_add(1);
                self.attempt_failed(cause, cluster);
            }
            // A link that we cut short costs no retry, but where none is allowed a record goes out at most once.
            Hangup::Abandoned if cluster.config.retry_limit() == Some(0) => {
                self.attempt_failed(Cause::Disconnected, cluster)
            }
            _ => self.be_careful(),
        }
    }

    /// Has the sent batches go back to waiting, as their topic has fewer partitions now. A batch that may be in the
    /// new topic stays, unless its partition `is_gone` for certain. Gives whether that is done.
    pub(super) fn withdraw_sent(&mut self, is_gone: bool, is_certain: bool, needs_turn: &mut bool) -> bool {
        for batch in self.sent.iter() {
            if is_out(batch) || batch.doubt == Doubt::Open && !(is_gone && is_certain) {
                return !is_gone && !is_out(batch);
            }
        }
        self.sent.iter_mut().filter(|batch| is_unresolved(batch)).for_each(|batch| batch.progress = Progress::Rejected);
        *needs_turn |= self.has_sent();
        self.sent.is_empty()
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
        let oldest = self.sent.pop()?;
        if matches!(oldest.progress, Progress::Delivered) {
            let offset = oldest.offset().map_or(self.next_offset, |offset| offset as u32);
            self.next_offset = offset.wrapping_add(oldest.count.into());
            self.refused_in = None;
        } else {
            self.numbering = Numbering::Gap;
        }
        self.refused_probes = 0;
        (self.failures, self.losses, self.trouble) = (0, 0, None);
        Some(oldest)
    }

    /// Restarts if the numbering calls for it and no link has a batch. The oldest must be unresolved.
    pub(super) fn recover(&mut self, is_memorable: impl FnOnce(&Batch) -> bool) -> Recovery {
        if self.census().out {
            return Recovery::Done;
        }
        if let Some(has_room) = self.room_before_delivered()
            && let Some(oldest) = self.sent.top_mut()
        {
            // A broker that has forgotten the producer would write the oldest batch behind the later one.
            match oldest.progress {
                _ if !oldest.is_in_doubt() || !has_room || !is_memorable(oldest) => {
                    oldest.progress = Progress::Failed(Cause::Broker(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
                }
                // Trying it as it is gives its offset.
                Progress::Queued => return Recovery::Done,
                _ => oldest.deliver(-1, true),
            }
            return Recovery::Resolved;
        }
        let is_sound = self.numbering == Numbering::Sound && self.next_sequence <= LAST_SEQUENCE;
        if self.next_resend().is_some() || self.sent.is_empty() && is_sound {
            return Recovery::Done;
        }
        self.restart()
    }

    /// Whether the offset of the first delivered batch leaves room in the log for those before it, if there is one.
    fn room_before_delivered(&self) -> Option<bool> {
        let mut lowest = self.next_offset;
        for batch in self.sent.iter() {
            if matches!(batch.progress, Progress::Delivered) {
                return Some(batch.offset().is_none_or(|offset| (offset as u32).wrapping_sub(lowest) as i32 >= 0));
            }
            lowest = lowest.wrapping_add(batch.count.into());
        }
        None
    }

    fn restart(&mut self) -> Recovery {
        let mut newest_first = self.sent.take().reversed();
        while let Some(mut batch) = newest_first.pop() {
            batch.progress = Progress::Queued;
            batch.may_repeat |= core::mem::take(&mut batch.doubt) != Doubt::None;
            self.waiting.push_front(batch);
        }
        (self.numbering, self.next_sequence, self.losses) = (Numbering::Sound, 0, 0);
        self.refused_probes = 0;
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
}

pub(super) enum Recovery {
    Done,
    /// The partition has restarted, and is finished with this producer id.
    Retired(i64),
    /// A later batch is in the log, which has decided the oldest one's outcome. That must be taken first.
    Resolved,
}

#[cfg(all(test, heap))]
mod tests {
    use alloc::boxed::Box;

    use super::*;
    use crate::common::pool::Draft;
    use crate::common::pool::heap_pool;
    use crate::common::storage::{Node, Owned};

    /// Sends a batch of `count` records, and gives its epoch and sequence.
    fn launch(partition: &mut Partition, count: u16) -> (i16, i32) {
        let batch = Batch::with_count(count, Draft::with_headroom(0, &mut heap_pool(1, 64)).finish());
        let epoch = partition.identity.epoch;
        (epoch, partition.launch(Some(Item(Owned::Heap(Box::new(Node::new(batch))))), 1, 0).unwrap().sequence)
    }

    #[test]
    fn a_new_epoch_begins_before_a_sequence_would_wrap() {
        let (identity, mut timer) = (Identity { id: 7, epoch: 0 }, Timer::new(Instant::ORIGIN));
        let mut partition = Partition { identity, next_sequence: LAST_SEQUENCE - 1, ..Partition::default() };
        for (count, numbered) in [(1, (0, LAST_SEQUENCE - 1)), (u16::MAX, (0, LAST_SEQUENCE)), (5, (1, 0))] {
            assert!(partition.turn(1, 5, &mut timer) == Turn::Fresh);
            assert_eq!(launch(&mut partition, count), numbered);
            assert!(count != u16::MAX || partition.turn(1, 5, &mut timer) == Turn::Nothing);
            partition.succeeded(partition.answered(1, 0).unwrap(), 0, true, &timer);
            assert!(partition.pop_ended(None).is_some());
            partition.recover(|_| true);
        }
    }
}
