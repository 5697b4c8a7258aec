//! What the runner knows of one transaction, and the rules that follow from that.

use crate::common::time::{Span, Timer};
use crate::kafka::accumulator::{Batch, BatchState};
use crate::kafka::transaction_state::Ending;
use crate::{Cause, Instant};

#[derive(Default)]
pub(super) struct Progress {
    /// When the first request left that may have opened the transaction at the coordinator.
    opened_at: Option<Instant>,
    /// The transaction has been open at the coordinator.
    pub is_confirmed: bool,
    /// A record has failed, or the transaction cannot commit for another reason.
    pub has_failed: bool,
    /// A request was left unanswered, so a broker may still carry it out.
    pub has_lost_request: bool,
    /// A batch or offsets have gone to a broker that would add a late copy to the next transaction.
    pub has_unverified_write: bool,
    /// Such a batch has been given up while a late copy may be on its way.
    has_stray_batch: bool,
    has_lost_offsets: bool,
    /// The coordinator may have accepted a commit without saying so.
    pub is_commit_in_doubt: bool,
}

impl Progress {
    pub fn note_at_broker(&mut self, now: Instant) {
        self.opened_at.get_or_insert(now);
    }

    pub fn is_at_broker(&self) -> bool {
        self.opened_at.is_some()
    }

    /// Whether the transaction is so close to its `timeout` that it must abort. An abort that comes before the
    /// coordinator's keeps the producer from being fenced.
    pub fn is_out_of_time(&self, timeout: Span, timer: &mut Timer) -> bool {
        self.opened_at.is_some_and(|at| timer.is_past_or_arm(at + Span(timeout.0 - timeout.0 / 16)))
    }

    /// Whether the coordinator may have aborted the transaction for its `timeout`.
    pub fn may_have_timed_out(&self, timeout: Span, now: Instant) -> bool {
        self.opened_at.is_some_and(|at| at + timeout <= now)
    }

    /// Whether batches in doubt must be sent until they succeed, even to abort. A late copy is then only a repeat.
    pub fn must_resolve_doubts(&self) -> bool {
        self.has_lost_request && self.has_unverified_write
    }

    pub fn note_offsets_lost(&mut self) {
        self.has_lost_request = true;
        self.has_lost_offsets = true;
    }

    /// Whether a late request could bring something of this transaction into the next, if this one were aborted.
    /// Offsets have no sequence numbers, so sending them again does not make a late copy harmless.
    pub fn has_stray_write(&self) -> bool {
        self.has_stray_batch || self.has_lost_offsets && self.has_unverified_write
    }

    /// Takes in a batch that has its outcome. Gives the cause, if it has failed.
    pub fn note_settled(&mut self, batch: &Batch) -> Option<Cause> {
        self.is_confirmed |= matches!(batch.state, BatchState::Delivered(_));
        let BatchState::Failed(cause) = batch.state else { return None };
        // A broker that refuses the epoch refuses a late copy too.
        let is_fenced = matches!(cause, Cause::Broker(code) if code.spoils_producer_id());
        self.has_stray_batch |= batch.may_be_written() && self.must_resolve_doubts() && !is_fenced;
        Some(cause)
    }

    /// The ending of a transaction whose commit will never be confirmed.
    pub fn ending_without_commit(&self, cause: Cause) -> Ending {
        if self.is_commit_in_doubt { Ending::Unknown(cause) } else { Ending::Aborted(cause) }
    }
}
