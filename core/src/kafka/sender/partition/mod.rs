//! One partition's batches, and the rules that keep them in order and free of repeats.
//!
//! A batch's epoch and sequence freeze when it is first sent. It then stays in `sent`, unchanged, until it and all
//! before it have an outcome. If the numbering breaks, the partition *restarts*: it gets a new epoch, which has the broker
//! reject any old request that is still on its way, and what is left in `sent` goes back to waiting.
//!
//! A restart would repeat a batch that the broker holds. So each batch in doubt is first tried as it is. A broker that
//! has restarted recognises only the newest batch, and a success for that one settles those before it.

mod spooled;

use super::lane::Lane;
use super::search::Search;
use super::sent::{Attempt, SentBatches, SentSummary, is_out, is_unresolved};
use crate::common::gated::Gated;
use crate::common::link::Hangup;
use crate::common::linked;
use crate::common::spool::SpoolField;
use crate::common::storage::{Item, Queue};
use crate::common::time::{Span, Timer};
use crate::kafka::accumulator::{Batch, BatchState, Generation, Mark, RecordCursor, TopicPartition};
use crate::kafka::client::{ClosedLink, NodeId};
use crate::kafka::context::Context;
use crate::kafka::wire::batch::ProducerIdAndEpoch;
use crate::{Cause, Config, ErrorCode, Instant};

/// A batch in doubt is sent as it is until this many attempts in a row have not got through.
const LOSSES_BEFORE_PROBE: u8 = 4;

/// A partition restarts once its sequence numbers pass this, so that none wraps. Older Redpanda refuses a batch in
/// which they do.
const LAST_SEQUENCE: i32 = i32::MAX - u16::MAX as i32;

/// How long a success is taken as proof that the broker knows the producer.
const DEDUP_PROOF_LIFETIME: Span = Span::seconds(60);

/// Brokers forget a producer a day after the timestamp of its last batch. This leaves an hour for clocks to differ.
const DEDUP_WINDOW_MILLIS: i64 = 23 * 3_600_000;

/// The leader of a partition that has taken its slot since the last Metadata reply.
const UNKNOWN_LEADER: NodeId = -2;

/// Whether a broker that has appended `batch` still knows the producer by it. It does while a transaction is open.
pub(super) fn within_dedup_window(batch: &Batch, context: &Context) -> bool {
    context.config.is_transactional()
        || batch.has_wall_time() && context.wall_time().is_some_and(|now| batch.max_time() > now - DEDUP_WINDOW_MILLIS)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum InFlightLimit {
    /// One batch at a time. A broker that does not know the producer takes any first sequence, so a second batch
    /// could get in ahead of a first that was rejected.
    One,
    /// Nothing is sent for a while, and then one batch at a time.
    Zero,
    /// Several batches may be in flight for a while, and then one batch at a time.
    Several,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Numbering {
    Sound,
    /// A batch has failed. Those behind it that may be in the log are first tried as they are, to find out.
    Gap,
    /// The oldest batch is in doubt and never gets through, so its first record goes alone, under the same sequence
    /// number. The broker takes that *probe* only if it does not hold the batch, and can never take the batch after it.
    ///
    /// A broker that turns the probe down holds the batch or, if it is Redpanda, may have forgotten the producer. A
    /// second probe under sequence number 0 tells which: only a broker that has forgotten takes that.
    Probing,
}

/// What a partition can send.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NextBatch {
    Nothing,
    /// A batch that has its sequence number, as one that is resent does.
    Numbered,
    /// The oldest waiting batch, which has no sequence yet.
    New,
    /// A piece of the oldest waiting batch.
    Piece,
    /// The batch that callers are filling.
    Open,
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

impl Verdict {
    fn pauses(self) -> bool {
        matches!(self, Self::Retry | Self::Renumber | Self::NewProducerId)
    }
}

/// What a partition that restarts needs from the sequencer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Restart {
    NewEpoch,
    NewProducerId,
}

/// The first records of a batch, which are sent without the others.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    pub sequence: i32,
    pub count: u16,
}

/// A batch that is going into a request.
pub(super) struct Attempted<'a> {
    pub batch: &'a mut Batch,
    pub producer: ProducerIdAndEpoch,
    pub probe: Option<Probe>,
}

/// What a slot holds. A topic's backlog is one too, which never sends.
#[repr(C)]
pub(crate) struct Partition {
    in_flight_limit: InFlightLimit,
    numbering: Numbering,
    next_restart: Restart,
    /// The broker has rejected a lone record as corrupt because it had no key.
    pub(super) needs_keys: bool,
    /// Attempts in a row that were lost, or found corrupt.
    losses: u8,
    /// The broker has turned down the first probe for the oldest batch.
    pub(super) is_probed: bool,
    /// The first batch of this epoch had one record. A second probe with one record would have the same sequence range,
    /// so the broker would take it for a duplicate.
    began_with_one: bool,
    /// The coordinator has added the partition to the open transaction.
    pub(super) is_added: Gated<bool, { linked::HAS_TRANSACTIONS as usize }>,
    /// Failed attempts of the oldest batch.
    failures: u16,
    /// The most records that a new batch may have. It halves while a bad record is sought, and doubles on success.
    pub(super) max_records: u16,
    /// The broker's last error, or none once a batch has succeeded or failed.
    pub(super) trouble: ErrorCode,
    pub(super) producer: ProducerIdAndEpoch,
    pub(super) tp: TopicPartition,
    /// It is negative if there is none, or it is not known yet.
    pub(super) leader: NodeId,
    pub(super) sent: SentBatches,
    pub(super) waiting: Queue<Batch>,
    /// The batch that callers are filling.
    pub(super) open: Option<Mark>,
    /// The generation of flushes in which its records were last refused, until a batch succeeds.
    pub(super) refused_in: Option<Generation>,
    pub(super) next_sequence: i32,
    /// Where everything that is in flight went.
    broker: NodeId,
    limit_until: Instant,
    /// The low bits of the offset after the last delivered batch. No later batch can have a lower offset.
    pub(super) next_offset: u32,
    pub(super) lane: SpoolField<Lane>,
    pub(super) search: Search,
}

impl Partition {
    #[inline(never)]
    pub(super) fn new(tp: TopicPartition) -> Self {
        Self {
            in_flight_limit: InFlightLimit::One,
            numbering: Numbering::Sound,
            next_restart: Restart::NewEpoch,
            needs_keys: false,
            losses: 0,
            is_probed: false,
            began_with_one: false,
            is_added: Gated::default(),
            failures: 0,
            max_records: u16::MAX,
            trouble: ErrorCode::NONE,
            producer: ProducerIdAndEpoch::NONE,
            tp,
            leader: UNKNOWN_LEADER,
            sent: SentBatches::default(),
            waiting: Queue::default(),
            open: None,
            refused_in: None,
            next_sequence: 0,
            broker: 0,
            limit_until: Instant::ORIGIN,
            next_offset: 0,
            lane: SpoolField::default(),
            search: Search::default(),
        }
    }

    #[inline(always)]
    pub(super) fn is_busy(&self) -> bool {
        self.has_batches() || self.open.is_some() || self.lane.if_linked().is_some_and(Lane::is_busy)
    }

    /// Whether the slot may not go to another partition. A transaction's producer cannot number its batches anew.
    #[inline(always)]
    pub(super) fn keeps_slot(&self, config: &Config) -> bool {
        self.is_busy() || config.is_transactional() && self.next_sequence > 0
    }

    /// Whether the runner holds any of its batches.
    #[inline(always)]
    pub(super) fn has_batches(&self) -> bool {
        !self.sent.is_empty() || !self.waiting.is_empty()
    }

    pub(super) fn oldest(&self) -> Option<&Mark> {
        self.sent.oldest().or(self.waiting.front()).map(|batch| &batch.mark).or(self.open.as_ref())
    }

    pub(super) fn has_sent(&self) -> bool {
        !self.sent.is_empty()
    }

    /// The batches that the runner holds, in no particular order.
    pub(super) fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.sent.iter().chain(self.waiting.items())
    }

    /// The broker that has the oldest batch in flight.
    pub(super) fn held_by(&self) -> Option<NodeId> {
        self.sent.oldest().filter(|batch| is_out(batch)).map(|_| self.broker)
    }

    /// What the numbering and the in-flight limit allow. Any batch that has no sequence yet counts as new.
    pub(super) fn next_batch(&self, Context { timer, config, .. }: &mut Context) -> NextBatch {
        if self.in_flight_limit == InFlightLimit::Zero && !timer.is_past_or_arm(self.limit_until) {
            return NextBatch::Nothing;
        }
        let SentSummary { sent, in_flight, out } = self.sent.summary();
        let may_pipeline = self.in_flight_limit == InFlightLimit::Several
            && !timer.is_past(self.limit_until)
            && self.broker == self.leader;
        let takes_more = self.takes_more();
        if !out && self.next_resend().is_some() {
            NextBatch::Numbered
        } else if takes_more && (sent == 0 || may_pipeline && in_flight == sent && sent < config.max_in_flight) {
            NextBatch::New
        } else {
            NextBatch::Nothing
        }
    }

    /// Whether new batches can go on with the present numbering.
    #[inline(always)]
    pub(super) fn takes_more(&self) -> bool {
        self.is_numbering_sound() && !self.lane.if_linked().is_some_and(Lane::is_restoring)
    }

    #[inline(always)]
    fn is_numbering_sound(&self) -> bool {
        self.numbering == Numbering::Sound && self.next_sequence <= LAST_SEQUENCE
    }

    fn next_resend(&self) -> Option<&Batch> {
        self.sent.next_resend(self.numbering == Numbering::Gap, self.is_probing())
    }

    /// The batch that `choice` would send, if it is at hand.
    pub(super) fn batch(&self, choice: NextBatch) -> Option<&Batch> {
        match choice {
            NextBatch::Nothing | NextBatch::Open | NextBatch::Piece => None,
            NextBatch::Numbered => self.next_resend(),
            NextBatch::New => self.waiting.front(),
        }
    }

    pub(super) fn limit_to_one(&mut self) {
        self.in_flight_limit = InFlightLimit::One;
    }

    /// The batch that is to go again is too large for the link or the topic, or keeps being found corrupt. Gives whether
    /// it has been withdrawn, to be split after a restart.
    pub(super) fn shrink_resend(&mut self, config: &Config) -> bool {
        let may_probe = self.may_probe(config);
        let Some((index, batch)) =
            self.sent.iter_mut().enumerate().find(|(_, it)| matches!(it.state, BatchState::Numbered))
        else {
            return false;
        };
        if batch.is_in_doubt() && (self.losses < LOSSES_BEFORE_PROBE || self.numbering == Numbering::Probing) {
            return false;
        } else if batch.is_in_doubt() && may_probe && index == 0 {
            self.numbering = Numbering::Probing;
            return false;
        }
        batch.state = BatchState::Rejected;
        true
    }

    /// A probe that succeeds is followed by a new epoch, which would end a transaction anyway.
    #[inline(always)]
    pub(super) fn may_probe(&self, config: &Config) -> bool {
        self.numbering != Numbering::Gap && !self.producer.is_none() && !config.is_transactional()
    }

    /// Lets a batch of several records be split although the broker may have it. Its records are then flagged.
    pub(super) fn give_up_doubt(&mut self, attempt: Attempt) {
        let Some(batch) = self.sent.get_mut(attempt).filter(|batch| batch.count > 1) else { return };
        batch.drop_sequence(false);
        if self.is_probing() {
            self.numbering = Numbering::Sound;
        }
    }

    /// The probe that is to be sent, if one is.
    fn probe(&self) -> Option<Probe> {
        let oldest = self.sent.oldest().filter(|_| self.is_probing())?;
        // A probe must be smaller than the batch, which never gets through.
        let takes_two = self.began_with_one && oldest.count > 2;
        Some(match self.is_probed {
            true => Probe { sequence: 0, count: 1 + u16::from(takes_two) },
            false => Probe { sequence: oldest.sequence, count: 1 },
        })
    }

    pub(super) fn is_probing(&self) -> bool {
        self.numbering == Numbering::Probing
    }

    /// The second probe has succeeded at `offset`. Normally the broker has then forgotten the producer, and the batches
    /// are numbered anew. If the offset is an old one, the broker has matched the probe with the epoch's first batch.
    /// It therefore remembers the producer, and holds the oldest batch.
    #[inline(never)]
    pub(super) fn end_second_probe(&mut self, offset: i64) {
        let Some(batch) = self.sent.oldest_mut() else { return };
        if self.began_with_one && batch.count == 2 && ((offset as u32).wrapping_sub(self.next_offset) as i32) < 0 {
            self.numbering = Numbering::Sound;
            batch.deliver(-1, true);
        } else {
            batch.state = BatchState::Rejected;
        }
    }

    /// Puts back the oldest batch, whose probe has succeeded. Unless its first record `is_settled`, the probe goes again.
    pub(super) fn end_probe(&mut self, mut batch: Item<Batch>, is_settled: bool, remembered: bool) {
        batch.state = if is_settled { BatchState::Rejected } else { BatchState::Numbered };
        self.sent.push_oldest(batch);
        if is_settled {
            self.numbering = Numbering::Gap;
            for batch in self.sent.iter_mut() {
                batch.drop_sequence(remembered);
            }
        }
    }

    /// Gives the first sequence number of a new batch of `count` records.
    pub(super) fn take_sequences(&mut self, count: u16) -> i32 {
        let first = self.next_sequence;
        if first == 0 {
            self.began_with_one = count == 1;
        }
        self.next_sequence += i32::from(count);
        first
    }

    /// Puts the oldest numbered batch in flight to `broker`, in the request whose correlation id ends in this byte.
    #[inline(always)]
    pub(super) fn begin_attempt(&mut self, broker: NodeId, request: u8) -> Option<Attempted<'_>> {
        if self.broker != broker || self.in_flight_limit == InFlightLimit::Zero {
            self.broker = broker;
            self.in_flight_limit = InFlightLimit::One;
        }
        let (producer, probe) = (self.producer, self.probe());
        let batch = self.sent.iter_mut().find(|batch| matches!(batch.state, BatchState::Numbered))?;
        batch.state = BatchState::InFlight(request);
        Some(Attempted { batch, producer, probe })
    }

    /// The batch that an answer from `broker` to `request` is for.
    #[inline(never)]
    pub(super) fn answered(&self, broker: NodeId, request: u8) -> Option<Attempt> {
        self.sent.answered(request).filter(|_| self.broker == broker)
    }

    /// A batch was delivered. Unless the broker is likely to remember that, it proves nothing about later ones.
    pub(super) fn succeeded(&mut self, attempt: Attempt, offset: i64, remembered: bool, timer: &Timer) {
        let Some(batch) = self.sent.get_mut(attempt) else { return };
        batch.deliver(offset, remembered);
        self.max_records = self.max_records.saturating_mul(2);
        if self.in_flight_limit != InFlightLimit::Zero {
            self.in_flight_limit = if remembered { InFlightLimit::Several } else { InFlightLimit::One };
            self.limit_until = timer.after(DEDUP_PROOF_LIFETIME);
        }
    }

    /// Acts on the `verdict` for a batch that got the error `code`.
    pub(super) fn failed(&mut self, attempt: Attempt, code: ErrorCode, mut verdict: Verdict, context: &mut Context) {
        let is_out_of_order = code == ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER;
        if is_out_of_order && self.is_probing() {
            self.numbering = Numbering::Sound;
            if !self.is_repeating_probe() {
                if core::mem::replace(&mut self.is_probed, true) {
                    return self.sent.oldest_mut().into_iter().for_each(|batch| batch.deliver(-1, true));
                }
                // The batch has got through once, so it is worth trying again for its offset.
                verdict = Verdict::Retry;
            }
        } else if is_out_of_order && attempt.is_oldest && self.lane.if_linked().is_some() && self.repeat_probe() {
            verdict = Verdict::Retry;
        }
        let Some(batch) = self.sent.get_mut(attempt) else { return };
        let count = batch.count;
        batch.state = match verdict {
            Verdict::Retry => BatchState::Numbered,
            Verdict::Fail if attempt.is_oldest => BatchState::Failed(Cause::Broker(code)),
            Verdict::AwaitRecordErrors => BatchState::Marking,
            _ => BatchState::Rejected,
        };
        if attempt.follows_failure {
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
            Verdict::NewProducerId => self.next_restart = Restart::NewProducerId,
            _ => {}
        }
        self.losses = match code {
            ErrorCode::CORRUPT_MESSAGE => self.losses.saturating_add(1),
            // No further attempt would get through.
            ErrorCode::MESSAGE_TOO_LARGE if verdict == Verdict::Retry => LOSSES_BEFORE_PROBE,
            _ => 0,
        };
        self.trouble = ErrorCode::NONE;
        if verdict.pauses() {
            self.trouble = code;
            self.attempt_failed(Cause::Broker(code), context);
        }
    }

    /// Marks the record at `index` of the batch whose bad records are being named.
    pub(super) fn mark_bad(&mut self, index: u16, cursor: &mut RecordCursor) {
        // Pages that are still being written cannot be marked, and the batch is halved instead.
        if self.sent.marking().is_some_and(|batch| !batch.chain.is_empty() && batch.mark_bad(cursor, index).is_some()) {
            self.max_records = u16::MAX;
        }
    }

    /// An attempt has failed: pauses, and fails the oldest unresolved batch if that is out of retries.
    fn attempt_failed(&mut self, cause: Cause, context: &mut Context) {
        let Some(batch) = self.sent.iter_mut().find(|batch| is_unresolved(batch)) else { return };
        if context.config.retry_limit().is_some_and(|limit| self.failures >= limit) {
            batch.state = BatchState::Failed(cause);
        }
        self.in_flight_limit = InFlightLimit::Zero;
        self.limit_until = context.retry_at(&mut self.failures);
    }

    /// Queues the batches that were in flight on a link that has ended, to be sent again.
    pub(super) fn link_lost(&mut self, lost: &ClosedLink, context: &mut Context) {
        if self.broker != lost.broker {
            return;
        }
        let had_in_flight = self.sent.requeue(lost);
        match lost.how {
            _ if !had_in_flight => {}
            Hangup::Failed(cause) => {
                self.losses = self.losses.saturating_add(1);
                self.attempt_failed(cause, context);
            }
            // A link that we cut short costs no retry, but where none is allowed a record goes out at most once.
            Hangup::Abandoned if context.config.retry_limit() == Some(0) => {
                self.attempt_failed(Cause::Disconnected, context)
            }
            _ => self.limit_to_one(),
        }
    }

    /// The brokers are those of another cluster, where neither the leader nor the numbering holds.
    pub(super) fn leave_cluster(&mut self, context: &Context) {
        // A later batch that the old cluster has taken shows that it holds those before it. See `recover`.
        if linked::HAS_PROVISIONING && self.sent.room_before_delivered(self.next_offset) == Some(true) {
            let earlier = self.sent.iter_mut().take_while(|batch| !matches!(batch.state, BatchState::Delivered(_)));
            let is_held =
                |batch: &&mut Batch| batch.is_in_doubt() && !is_out(batch) && within_dedup_window(batch, context);
            earlier.filter(is_held).for_each(|batch| batch.deliver(-1, true));
        }
        self.leader = UNKNOWN_LEADER;
        self.needs_keys = false;
        self.abandon_numbering();
    }

    /// Gives up the producer id. Batches that were in doubt under it may be repeated.
    fn abandon_numbering(&mut self) {
        let lane = self.lane.if_linked_mut().filter(|lane| lane.is_restoring());
        if self.producer.is_none() && self.sent.is_empty() && lane.is_none() {
            return;
        }
        if let Some(lane) = lane {
            *lane = Lane { may_repeat: true, in_doubt: Default::default(), rebuilt: 0, ..*lane };
        }
        self.sent.iter_mut().chain(self.waiting.items_mut()).for_each(|batch| batch.drop_sequence(false));
        self.numbering = Numbering::Gap;
        self.next_restart = Restart::NewProducerId;
    }

    /// The oldest sealed batch that no link has.
    pub(super) fn evictable(&self) -> Option<Mark> {
        self.sent.oldest().filter(|batch| !is_out(batch)).or(self.waiting.front()).map(|batch| batch.mark)
    }

    /// Takes the oldest batch that no link has, if that batch has its outcome.
    /// Given a `fail_with`, a batch that has no outcome fails with that cause, and is taken too.
    pub(super) fn pop_ended(&mut self, fail_with: Option<Cause>) -> Option<Item<Batch>> {
        let Some(oldest) = self.sent.oldest_mut().filter(|batch| !is_out(batch)) else {
            let cause = fail_with?;
            if self.lane.if_linked().is_some() {
                self.prepare_to_drop_waiting();
            }
            self.waiting.front_mut()?.state = BatchState::Failed(cause);
            return self.waiting.pop_front();
        };
        if is_unresolved(oldest) {
            oldest.state = BatchState::Failed(fail_with?);
        }
        let oldest = self.sent.pop_oldest()?;
        if matches!(oldest.state, BatchState::Delivered(_)) {
            let offset = oldest.offset().map_or(self.next_offset, |offset| offset as u32);
            self.next_offset = offset.wrapping_add(oldest.count.into());
            self.refused_in = None;
        } else {
            self.numbering = Numbering::Gap;
        }
        self.is_probed = false;
        self.failures = 0;
        self.losses = 0;
        self.trouble = ErrorCode::NONE;
        Some(oldest)
    }

    /// Restarts if the numbering calls for it and no link has a batch. The oldest must be unresolved.
    pub(super) fn recover(&mut self, context: &Context) -> Recovery {
        if self.sent.summary().out {
            return Recovery::Done;
        }
        if let Some(has_room) = self.sent.room_before_delivered(self.next_offset)
            && let Some(oldest) = self.sent.oldest_mut()
        {
            // A broker that has forgotten the producer would write the oldest batch behind the later one.
            match oldest.state {
                _ if !oldest.is_in_doubt() || !has_room || !within_dedup_window(oldest, context) => {
                    oldest.state = BatchState::Failed(Cause::Broker(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
                }
                // Trying it as it is gives its offset.
                BatchState::Numbered => return Recovery::Done,
                _ => oldest.deliver(-1, true),
            }
            return Recovery::Resolved;
        }
        if self.next_resend().is_some() || self.sent.is_empty() && self.is_numbering_sound() {
            return Recovery::Done;
        }
        // After the last epoch a restart takes a new id, and the broker would still accept delayed requests under the old
        // one. If those can follow a dropped batch, renumbering the batches in doubt could reorder them.
        let may_drop = context.config.drops_oldest();
        let may_still_land = self.numbering == Numbering::Gap && self.producer.epoch == i16::MAX;
        if let Some(oldest) = self.sent.oldest_mut().filter(|batch| may_drop && may_still_land && batch.is_in_doubt()) {
            oldest.state = BatchState::Failed(Cause::Dropped);
            return Recovery::Resolved;
        }
        if context.config.is_transactional() && self.rewind() {
            return Recovery::Done;
        }
        self.restart()
    }

    /// Has the sent batches numbered anew under the same epoch, if the broker holds none of them. Gives whether it has.
    fn rewind(&mut self) -> bool {
        let is_clear = self.is_numbering_sound() && !self.sent.iter().any(Batch::may_be_written);
        let Some(oldest) = self.sent.oldest().filter(|_| is_clear) else { return false };
        self.next_sequence = oldest.sequence;
        self.sent.return_to(&mut self.waiting);
        true
    }

    /// Whether `broker` has yet to answer for one of its batches.
    pub(super) fn is_in_flight_to(&self, broker: NodeId) -> bool {
        self.broker == broker && self.sent.summary().in_flight > 0
    }

    /// Makes the partition ready for the next transaction. It must hold no batches.
    pub(super) fn end_transaction(&mut self, is_new_epoch: bool) {
        self.is_added = Gated::default();
        if is_new_epoch {
            self.producer = ProducerIdAndEpoch::NONE;
            self.restart();
        }
    }

    fn restart(&mut self) -> Recovery {
        if self.lane.if_linked().is_some() {
            self.forget_recorded();
        }
        self.sent.return_to(&mut self.waiting);
        self.numbering = Numbering::Sound;
        self.next_sequence = 0;
        self.losses = 0;
        self.is_probed = false;
        if self.in_flight_limit == InFlightLimit::Several {
            self.limit_to_one();
        }
        Recovery::Restarted(core::mem::replace(&mut self.next_restart, Restart::NewEpoch))
    }
}

pub(super) enum Recovery {
    Done,
    /// The partition starts again at sequence 0, so the sequencer must change its epoch or its producer id.
    Restarted(Restart),
    /// The oldest batch has got its outcome, which must be taken first.
    Resolved,
}

#[cfg(all(test, heap))]
mod tests {
    use alloc::sync::Arc;

    use super::*;
    use crate::common::pool::{Draft, allocate::heap_pool};
    use crate::common::storage::Ref;

    /// Sends a batch of `count` records, and gives its sequence number.
    fn send(partition: &mut Partition, count: u16) -> i32 {
        let mut batch = Item::boxed(Batch::default());
        batch.count = count;
        batch.chain = Draft::with_headroom(0, &mut heap_pool(1, 64)).finish();
        batch.sequence = partition.take_sequences(count);
        batch.state = BatchState::Numbered;
        partition.sent.push_newest(batch);
        partition.begin_attempt(1, 0).unwrap().batch.sequence
    }

    #[test]
    fn a_partition_restarts_before_a_sequence_would_wrap() {
        let context = &mut Context::new(Ref::Heap(Arc::new(Config::new("kafka"))), 0);
        let mut partition =
            Partition { leader: 1, next_sequence: LAST_SEQUENCE - 1, ..Partition::new(TopicPartition::default()) };
        for (count, sequence, restarts) in
            [(1, LAST_SEQUENCE - 1, false), (u16::MAX, LAST_SEQUENCE, true), (5, 0, false)]
        {
            assert!(partition.next_batch(context) == NextBatch::New);
            assert_eq!(send(&mut partition, count), sequence);
            assert!(!restarts || partition.next_batch(context) == NextBatch::Nothing);
            partition.succeeded(partition.answered(1, 0).unwrap(), 0, true, &context.timer);
            assert!(partition.pop_ended(None).is_some());
            assert_eq!(matches!(partition.recover(context), Recovery::Restarted(Restart::NewEpoch)), restarts);
        }
    }
}
