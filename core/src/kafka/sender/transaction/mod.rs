//! The runner's side of transactions. The pipeline delivers the records, and this module decides when it may.
//!
//! Three rules keep a transaction whole:
//!
//! - A commit is sent only once every record is delivered. From then on nothing else is, until the coordinator answers.
//! - Only the coordinator gives out epochs. Where a partition would restart under a new one, the transaction aborts.
//! - If a request may still be on its way, the next transaction runs under a new epoch. In [`Dialect::V2`] each does.

mod coordinator;
mod epoch;
mod exchange;
mod late;
mod markers;
mod partitions;
mod progress;
mod verdict;

use core::mem;

use coordinator::{Coordinator, Request};
use epoch::Epoch;
use late::LateRequests;
use markers::Markers;
use progress::Progress;

use super::partition::Partition;
use super::queues::Queues;
use super::sequencer::Sequencer;
use crate::common::ledger::WakeReasons;
use crate::common::storage::Ref;
use crate::kafka::accumulator::Batch;
use crate::kafka::client::{Client, Refusal};
use crate::kafka::request_manager::PollContext;
use crate::kafka::shared::{Shared, State};
use crate::kafka::transaction_offsets::{IdStatus, OffsetsStage, Permit};
use crate::kafka::transaction_state::{Ending, Phase, TransactionState};
use crate::kafka::wire::Api;
use crate::kafka::wire::transaction::{Dialect, PRODUCE_V12};
use crate::{Cause, ErrorCode, Size, TransactionFailure};

pub(super) struct TransactionManager {
    shared: Ref<Shared>,
    /// The callers' phase, as it stood before this turn took in any batch.
    phase: Phase,
    /// Callers wait to begin.
    is_wanted: bool,
    /// The coordinator gives no epoch, and no caller has asked for one since.
    is_refused: bool,
    is_closing: bool,
    /// How far a consumer's offsets had got when the turn began, and whether a request for them was unanswered.
    offsets: OffsetsStage,
    are_offsets_in_flight: bool,
    /// A batch is ready in this turn, and its partition is not admitted.
    needs_admission: bool,
    /// Slots may change hands, which they can do only between epochs.
    frees_slots: bool,
    coordinator: Coordinator,
    epoch: Epoch,
    late: LateRequests,
    markers: Markers,
    progress: Progress,
}

/// What the pipeline asks of the transaction, and tells it.
impl TransactionManager {
    pub fn new(shared: &Ref<Shared>) -> Self {
        Self {
            shared: shared.clone(),
            phase: Phase::Unready,
            is_wanted: false,
            is_refused: false,
            is_closing: false,
            offsets: OffsetsStage::None,
            are_offsets_in_flight: false,
            needs_admission: false,
            frees_slots: shared.limits.tuning.is_device(),
            coordinator: Coordinator::default(),
            epoch: Epoch::NONE,
            late: LateRequests::default(),
            markers: Markers::default(),
            progress: Progress::default(),
        }
    }

    #[inline(always)]
    fn is_on(&self) -> bool {
        self.shared.config.is_transactional()
    }

    /// Whether the transaction may still commit. A caller may have opened one since the phase was read as ready.
    fn is_sound(&self) -> bool {
        matches!(self.phase, Phase::Ready | Phase::Open | Phase::CommitWanted) && !self.progress.has_failed
    }

    /// Whether `partition` must go on sending although the transaction has failed.
    fn is_resolving(&self, partition: &Partition) -> bool {
        self.progress.must_resolve_doubts() && partition.sent.iter().any(Batch::is_in_doubt)
    }

    /// Whether `partition` may send batches.
    #[inline(always)]
    pub fn admits(&self, partition: &Partition) -> bool {
        !self.is_on()
            || match self.epoch.dialect {
                _ if !self.is_sound() => self.is_resolving(partition),
                Dialect::V1 => partition.is_added.get() == Some(&true),
                Dialect::V2 => !self.markers.holds_batches(),
            }
    }

    /// Says that `partition` has a batch ready in this turn. Gives whether it may send it.
    #[inline(always)]
    pub fn need_admission(&mut self, partition: &Partition) -> bool {
        let is_admitted = self.admits(partition);
        self.needs_admission |= !is_admitted;
        is_admitted
    }

    /// Why the batches of `partition` that no link has must fail now, if they must.
    #[inline(always)]
    pub fn discards(&self, partition: &Partition) -> Option<Cause> {
        (self.is_on() && !self.is_sound() && !self.is_resolving(partition))
            .then_some(Cause::Transaction(TransactionFailure::Aborted))
    }

    /// The version of Produce to use, unless it is the usual one.
    #[inline(always)]
    pub fn produce_api(&self) -> Option<Api> {
        (self.is_on() && self.epoch.dialect == Dialect::V2).then_some(PRODUCE_V12)
    }

    /// Batches have been written to `link`.
    #[inline(always)]
    pub fn note_produce(&mut self, client: &mut Client, link: usize) {
        if self.is_on() {
            let is_verified = client.links.get(link).versions.transactions.verifies_batches;
            self.progress.has_unverified_write |= !is_verified;
            self.progress.note_at_broker(client.now());
        }
    }

    /// `batch` has its outcome.
    #[inline(always)]
    pub fn note_settled(&mut self, batch: &Batch) {
        if self.is_on() {
            self.epoch.count_records(batch.count);
            self.progress.note_settled(batch).into_iter().for_each(|cause| self.fail(cause));
        }
    }

    /// `partition` cannot go on under this epoch.
    pub fn note_numbering_broken(&mut self, partition: &Partition) {
        self.fail(match partition.trouble {
            ErrorCode::NONE => Cause::Disconnected,
            code => Cause::Broker(code),
        });
    }

    /// A record needs a slot, and the transaction has taken all `count` of them.
    #[inline(always)]
    pub fn note_slots_full(&mut self, count: usize) {
        if self.is_on() {
            // Slots that have only just become shared may hold the numbering of an earlier transaction.
            self.epoch.is_spent |= self.epoch.dialect == Dialect::V1;
            self.fail(Cause::too_small(Size::Partitions, count + 1));
        }
    }

    /// The brokers are those of another cluster, which knows neither the epoch nor the transaction.
    #[inline(always)]
    pub fn leave_cluster(&mut self) {
        if self.is_on() {
            self.interrupt(Cause::Transaction(TransactionFailure::NewCluster));
        }
    }

    pub fn note_slots_shared(&mut self) {
        self.frees_slots = true;
    }
}

/// One turn.
impl TransactionManager {
    /// Takes in what callers have done. Call it before the turn takes in batches: once the phase says that no more
    /// records can come, the turn is then sure to see them all.
    #[inline(always)]
    pub fn begin_turn(&mut self, poll: &mut PollContext<'_>) {
        if self.is_on() {
            self.follow_callers(poll);
        }
    }

    fn follow_callers(&mut self, poll: &mut PollContext<'_>) {
        let context = &mut poll.client.context;
        self.coordinator.begin_turn();
        self.needs_admission = false;
        self.markers.begin_turn(context.timer.now);
        if self.is_sound() && self.progress.is_out_of_time(context.config.transaction_limit(), &mut context.timer) {
            self.fail(Cause::Transaction(TransactionFailure::TimedOut));
        }
        self.shared.lock(|State { transaction, ledger, .. }| {
            context.note_progress(ledger.signal.take_reasons());
            self.is_closing = ledger.check_open().is_err();
            if self.is_closing && transaction.is_open() {
                transaction.abort(Cause::Closed);
            }
            if let OffsetsStage::Refused(cause) = transaction.offsets.stage {
                transaction.abort(cause);
                context.note_progress(true);
            }
            let offsets = &mut transaction.offsets;
            if transaction.phase == Phase::Aborting {
                offsets.stage = OffsetsStage::None;
            }
            if mem::take(&mut offsets.was_lost) {
                self.progress.note_offsets_lost();
            }
            (self.offsets, self.are_offsets_in_flight) = (offsets.stage, offsets.is_in_flight);
            transaction.refusal.take_if(|_| offsets.is_id_wanted);
            self.phase = transaction.phase;
            self.is_wanted = transaction.waiting > 0 || offsets.is_id_wanted;
            self.is_refused = transaction.refusal.is_some();
        });
    }

    /// Has the next request to the coordinator written. Call it once the turn has dealt with every topic.
    #[inline(always)]
    pub fn advance(&mut self, queues: &mut Queues, sequencer: &mut Sequencer, poll: &mut PollContext<'_>) {
        if self.is_on() {
            self.take_step(queues, sequencer, poll);
        }
    }

    fn take_step(&mut self, queues: &mut Queues, sequencer: &mut Sequencer, poll: &mut PollContext<'_>) {
        match poll.refusal.and_then(Refusal::general_cause) {
            Some(Cause::Closed) => return self.interrupt(Cause::Closed),
            Some(cause) if self.is_wanted => return self.refuse(cause),
            _ => {}
        }
        let has_offsets = matches!(self.offsets, OffsetsStage::Sendable(_)) || self.are_offsets_in_flight;
        if !self.coordinator.is_awaited() {
            let Some(request) = self.next_request(queues, sequencer, poll) else {
                return poll.producing |= has_offsets;
            };
            self.coordinator.need(request, poll.client);
        }
        // A close waits for a transaction to end, but not for a new epoch.
        poll.producing |= self.progress.is_at_broker() || !self.is_closing;
    }

    /// Takes the steps that need no request. Gives the request that the next step needs.
    fn next_request(
        &mut self,
        queues: &mut Queues,
        sequencer: &mut Sequencer,
        poll: &PollContext<'_>,
    ) -> Option<Request> {
        let (is_drained, needs_features) = (!poll.producing, self.epoch.needs_features(&poll.client.context.timer));
        match self.phase {
            Phase::Failed(_) => None,
            Phase::Unready if !is_drained || self.is_refused => None,
            Phase::Unready if self.is_wanted && needs_features => Some(Request::Features),
            // An epoch is renewed unasked, so that a late request cannot open a transaction that nobody ends.
            Phase::Unready if self.epoch.is_spent => {
                (self.is_wanted || !self.epoch.producer.is_none()).then_some(Request::InitProducerId)
            }
            Phase::Unready if needs_features => None,
            Phase::Unready => {
                self.become_ready(queues, sequencer);
                None
            }
            Phase::Aborting if !is_drained || self.are_offsets_in_flight => None,
            Phase::Aborting if self.progress.has_stray_write() => {
                // An abort would keep the epoch. The next start's abort raises it, which stops the late batch.
                self.give_up(Cause::Transaction(TransactionFailure::BatchInDoubt));
                None
            }
            Phase::Committing if self.progress.has_failed => Some(Request::Abort),
            Phase::Committing => Some(Request::Commit),
            Phase::Aborting if self.progress.is_at_broker() => {
                let may_meet_markers = self.markers.pending.is_some() && !self.progress.is_confirmed;
                Some(if may_meet_markers { Request::AwaitMarkers } else { Request::Abort })
            }
            Phase::Aborting => {
                self.end(None);
                None
            }
            _ if self.progress.has_failed => None,
            _ if self.needs_admission && self.epoch.dialect == Dialect::V1 => Some(Request::AddPartitions),
            _ if self.needs_admission => Some(Request::AwaitMarkers),
            Phase::CommitWanted if matches!(self.offsets, OffsetsStage::Added) => match self.epoch.dialect {
                Dialect::V1 => Some(Request::AddOffsets),
                Dialect::V2 if self.markers.holds_batches() => Some(Request::AwaitMarkers),
                Dialect::V2 => {
                    self.progress.note_at_broker(poll.client.now());
                    self.permit_offsets();
                    None
                }
            },
            Phase::CommitWanted if matches!(self.offsets, OffsetsStage::Sendable(_)) => None,
            Phase::CommitWanted if is_drained && self.progress.is_at_broker() => Some(Request::Commit),
            // The coordinator refuses to end a transaction that it has never heard of.
            Phase::CommitWanted if is_drained => {
                if self.begin_commit() {
                    self.end(Some(Ending::Committed));
                }
                None
            }
            _ => None,
        }
    }

    /// Has the partitions start afresh, and lets a transaction begin.
    fn become_ready(&mut self, queues: &mut Queues, sequencer: &mut Sequencer) {
        let is_new_epoch = mem::take(&mut self.epoch.is_new);
        sequencer.use_producer(self.epoch.producer);
        queues.grid.cells_mut().iter_mut().for_each(|partition| partition.end_transaction(is_new_epoch));
        self.publish(|transaction| {
            transaction.phase = Phase::Ready;
            transaction.offsets.id = IdStatus::Held;
            transaction.offsets.is_id_wanted = false;
        });
    }

    /// Lets the consumer send the transaction's offsets.
    fn permit_offsets(&mut self) {
        let permit = Permit { producer: self.epoch.producer, adds_group: self.epoch.dialect == Dialect::V2 };
        self.publish(|transaction| {
            if transaction.phase == Phase::CommitWanted {
                transaction.offsets.stage = OffsetsStage::Sendable(permit);
            }
        });
    }

    /// Passes the point of no return, unless the transaction has been aborted since the turn began.
    fn begin_commit(&mut self) -> bool {
        self.shared.lock(|State { transaction, .. }| {
            if transaction.phase == Phase::CommitWanted {
                transaction.phase = Phase::Committing;
            }
            self.phase = transaction.phase;
        });
        self.phase == Phase::Committing
    }

    /// Changes what callers see. The runner takes another turn, and wakes them.
    fn publish(&mut self, change: impl FnOnce(&mut TransactionState)) {
        self.shared.lock(|State { transaction, ledger, .. }| {
            change(transaction);
            _ = ledger.signal.notify(WakeReasons::WAITERS);
        });
    }

    /// Forbids the commit.
    #[cold]
    fn fail(&mut self, cause: Cause) {
        if self.is_sound() {
            self.progress.has_failed = true;
            self.publish(|transaction| transaction.abort(cause));
        }
    }

    /// Ends the waits of `begin`. The next call tries again.
    fn refuse(&mut self, cause: Cause) {
        self.publish(|transaction| {
            transaction.refusal = Some(cause);
            transaction.offsets.is_id_wanted = false;
            if transaction.offsets.id != IdStatus::Held {
                transaction.offsets.id = IdStatus::Refused(cause);
            }
        });
    }

    /// The coordinator has no open transaction. The `ending` is for a caller that has none yet.
    fn end(&mut self, ending: Option<Ending>) {
        self.progress = Progress::default();
        self.phase = Phase::Unready;
        self.publish(|transaction| {
            transaction.refusal = None;
            transaction.offsets.end_transaction();
            transaction.ending = transaction.ending.or(ending);
            transaction.phase = Phase::Unready;
        });
    }

    /// Ends the producer's transactions, until the application reclaims the id.
    fn give_up(&mut self, cause: Cause) {
        self.start_over(cause, Phase::Failed(cause));
    }

    /// The coordinator is out of reach for good.
    fn interrupt(&mut self, cause: Cause) {
        self.progress.is_commit_in_doubt |= self.phase == Phase::Committing && self.coordinator.is_awaited();
        self.start_over(cause, Phase::Unready);
    }

    /// Forgets the epoch, and any transaction. The next InitProducerId is that of a new start.
    fn start_over(&mut self, cause: Cause, phase: Phase) {
        let ending = self.progress.ending_without_commit(cause);
        *self = Self { phase, frees_slots: self.frees_slots, late: self.late, ..Self::new(&self.shared) };
        self.publish(|transaction| {
            if transaction.is_undecided() {
                transaction.ending = Some(ending);
            }
            transaction.phase = phase;
            transaction.offsets.end_transaction();
            transaction.offsets.id =
                if phase == Phase::Unready { IdStatus::Unclaimed } else { IdStatus::Refused(cause) };
            // Another holder of the id may move the group's offsets. A handle counts its setback when it is dropped.
            if !transaction.has_handle {
                transaction.offsets.note_setback();
            }
        });
    }
}
