//! Giving each entry its outcome, or keeping it aside after a refusal. Every entry leaves the queue here.

use super::confirms::EntryState;
use super::context::Context;
use super::kept::KeptMessages;
use super::lanes::Lanes;
use super::pending::PendingEntries;
use super::recovery::LastingRefusal;
use super::refused::{RefusedDestination, RefusedDestinations};
use super::transaction::TxChannel;
use crate::amqp::destination::Destination;
use crate::amqp::entry::{Entry, Kind, Prefix};
use crate::amqp::shared::{OpenBatch, Shared};
use crate::amqp::{Outcome, Settled};
use crate::common::errors::TopicName;
use crate::common::ledger::{Access, Flushed};
use crate::common::logging::emit;
use crate::common::spool::IfSpooled;
use crate::common::storage::Table;
use crate::{Cause, Error};

pub(super) struct Settler {
    pub refused: RefusedDestinations,
    pub kept: KeptMessages,
    /// With a spool, refused messages stay there, and are not kept in the pool.
    pub lanes: IfSpooled<Lanes>,
    /// The cause of the last failure. A failure is logged only if its cause is another.
    last_failure: Option<Cause>,
}

impl Settler {
    pub fn new(refused: Table<RefusedDestination>, entropy: u32) -> Self {
        let refused = RefusedDestinations::new(refused, entropy);
        Self { refused, kept: KeptMessages::default(), lanes: IfSpooled::default(), last_failure: None }
    }

    /// Settles the oldest entries, up to the first that has no answer. Given a `fail_with`, it goes on and fails those
    /// too, and moves their messages to `leftovers` if there are such. Gives whether the broker had ended any entry.
    pub fn settle(
        &mut self,
        context: &mut Context,
        pending: &mut PendingEntries,
        transaction: &mut TxChannel,
        fail_with: Option<Cause>,
        mut leftovers: Option<&mut OpenBatch>,
    ) -> bool {
        let (shared, now) = (&*context.shared, context.timer.now);
        let mut has_ended_any = false;
        while !pending.is_oldest_partly_written()
            && let Some(entry) = pending.queue.oldest()
        {
            let slot = pending.confirms.oldest();
            let prefix = &Prefix { maybe_written: entry.prefix.maybe_written || slot.maybe_written, ..entry.prefix };
            let is_message = prefix.kind == Kind::Confirmed;
            if matches!(slot.state, EntryState::Ended(_) | EntryState::Refused(_)) && prefix.kind != Kind::Transacted {
                pending.bytes.answered(prefix.entry_len(), now);
            }
            let is_held = self.lanes.get().is_some_and(|lanes| lanes.is_held(entry));
            let outcome = match (slot.state, fail_with) {
                (EntryState::Unsent | EntryState::Ended(_), _) if is_held => {
                    let is_queued = matches!(slot.state, EntryState::Ended(Outcome::Confirmed { .. }));
                    self.leave_in_spool(shared, entry, prefix.maybe_written || is_queued);
                    pending.remove_oldest(prefix, None);
                    continue;
                }
                (EntryState::Ended(outcome), _) => {
                    has_ended_any = true;
                    if prefix.kind == Kind::Declaration {
                        self.refused.note_declared(now);
                    } else if is_message && !self.refused.is_empty() && self.refused.end_probe(&Destination::of(entry))
                    {
                        pending.confirms.slow_start();
                    }
                    outcome
                }
                // The kept messages are older, so this one has to fail after them.
                (_, Some(_)) if is_message && !self.kept.is_empty() => {
                    self.kept.keep_oldest(shared, pending, prefix, None);
                    continue;
                }
                (_, Some(cause)) => Outcome::failed(cause, prefix.maybe_written),
                (EntryState::Refused(reason), _) if shared.config.discard_refused => {
                    Outcome::failed(reason.into(), prefix.maybe_written)
                }
                (EntryState::Refused(_) | EntryState::Withheld, _) => {
                    let destination = Destination::of(entry);
                    if let EntryState::Refused(reason) = slot.state {
                        self.refused.add(&destination, reason, context.control.generation, now);
                    }
                    if self.lanes.is_some() {
                        self.leave_in_spool(shared, entry, prefix.maybe_written);
                        pending.remove_oldest(prefix, None);
                        continue;
                    }
                    let refusal = if prefix.tracked { self.refused.refusal_for_receipt(&destination) } else { None };
                    self.kept.keep_oldest(shared, pending, prefix, refusal);
                    continue;
                }
                _ if prefix.kind == Kind::Transacted && transaction.is_aborted() => Outcome::Refused(Cause::Closed),
                _ => break,
            };
            if is_message {
                self.report(shared, entry, outcome);
            } else if prefix.kind == Kind::Transacted && slot.state == EntryState::Unsent {
                transaction.count_handled();
                if let Some(cause) = fail_with {
                    transaction.fail(shared, Error::NotWritten(cause));
                }
            }
            self.lanes.get_mut().into_iter().for_each(|lanes| lanes.settled += 1);
            if prefix.tracked {
                let is_last = self.kept.is_empty() && !self.lanes.is_some() && pending.queue.has_only(prefix);
                shared.settle_receipts(&mut self.kept.take_oldest_receipt(shared, is_last), 0, outcome.for_ledger());
                // If the receipt was dropped, its place is free now, and a publisher may be waiting for one.
                context.progress = true;
            }
            let is_left_over = is_message && !matches!(slot.state, EntryState::Ended(_));
            pending.remove_oldest(prefix, leftovers.as_deref_mut().filter(|_| is_left_over));
        }
        has_ended_any
    }

    /// Has the oldest entry read back again at its destination's next attempt.
    fn leave_in_spool(&mut self, shared: &Shared, entry: Entry<'_>, maybe_written: bool) {
        let Some(lanes) = self.lanes.get_mut() else { return };
        lanes.hold(entry, maybe_written);
        lanes.has_new_refusal |= self.refused.refusal_for_receipt(&Destination::of(entry)).is_some();
        if entry.prefix.tracked {
            let mut receipt = self.kept.take_oldest_receipt(shared, false);
            shared.ledger(|ledger| ledger.receipts.follow(&mut receipt, 0, &mut lanes.left_receipts, 0));
        }
    }

    /// Runs the outcome callback for a message, and counts a failure for the next flush.
    fn report(&mut self, shared: &Shared, entry: Entry<'_>, outcome: Outcome) {
        if let Some(callback) = &shared.config.on_outcome {
            shared.platform.shield(&mut || callback(&Settled { outcome, entry }));
        }
        let (crate::Outcome::NotWritten(cause) | crate::Outcome::Unknown(cause)) = outcome.for_ledger() else { return };
        let failure = Destination::of(entry).trouble(cause);
        let name = TopicName::new(failure.topic().unwrap_or_default());
        shared.lock(|state| {
            state.last_failed = name;
            state.ledger.count_failed(1, 0, cause, matches!(outcome, Outcome::Unknown(_)));
        });
        if self.last_failure.replace(cause) != Some(cause) {
            emit!(warn, "messages are failing: {}", failure);
        }
    }

    /// Requeues the kept messages if a destination is due for another attempt, and the queue has drained.
    pub fn retry_refused(&mut self, context: &mut Context, pending: &mut PendingEntries) {
        if self.refused.poll_retry(&mut context.timer, pending.queue.is_empty()) {
            self.kept.requeue(&mut pending.queue);
            // Retries that follow each other closely must not starve new messages.
            pending.take_open_batch(&context.shared);
        }
    }

    /// How far flushes have got, given the flush generations of the oldest entry and of the oldest that is not kept.
    pub fn flushed(&self, [settled, oldest_pending]: [u32; 2], of_connection: Option<&LastingRefusal>) -> Flushed {
        // Generations wrap, so they are compared by how far they are ahead of `settled`.
        let lead = |generation: u32| (generation.wrapping_sub(settled) as i32).max(0);
        // Refused destinations end a flush only if each has been refused since it began, and no other entry is older.
        let leads = self.refused.generations().map(|generation| generation.map_or(0, lead));
        let by_destinations = leads.fold(lead(oldest_pending), i32::min);
        let by_connection = of_connection.map_or(0, |refusal| lead(refusal.generation));
        Flushed {
            settled,
            refused: settled.wrapping_add_signed(by_destinations.max(by_connection)),
            refusal: of_connection.map(|refusal| &refusal.trouble).or_else(|| self.refused.lasting_refusal()).copied(),
        }
    }
}
