//! The messages that are kept aside while the broker refuses their destinations.
//!
//! A refused message moves from the entry queue to here, and later ones for its destination follow it unsent. So other
//! destinations and declarations go on. To try a destination again, all kept messages pass through the queue anew.

use core::mem;

use super::entry_queue::EntryQueue;
use super::pending::PendingEntries;
use crate::Trouble;
use crate::amqp::entry::Prefix;
use crate::amqp::shared::{OpenBatch, Shared, State};
use crate::common::ledger::{Access, Tracked};

/// The messages are in order, and all are older than any entry in the queue.
#[derive(Default)]
pub(super) struct KeptMessages {
    messages: OpenBatch,
    receipts: Tracked,
    /// The receipts of the messages that are back in the queue, where they come first.
    requeued_receipts: Tracked,
}

impl KeptMessages {
    pub fn is_empty(&self) -> bool {
        self.messages.len == 0
    }

    /// The flush generation of the oldest message.
    pub fn generation(&self) -> Option<u32> {
        self.messages.generation()
    }

    /// Takes over the oldest pending entry. If there is a `refusal`, the wait for the entry's receipt ends with it.
    pub fn keep_oldest(
        &mut self,
        shared: &Shared,
        pending: &mut PendingEntries,
        prefix: &Prefix,
        refusal: Option<&Trouble>,
    ) {
        if prefix.tracked {
            let mut receipt = self.take_oldest_receipt(shared, false);
            if let Some(refusal) = refusal {
                shared.refuse_receipts(shared.ledger(|ledger| ledger.receipts.cursor(&receipt)), refusal);
            }
            shared.ledger(|ledger| ledger.receipts.follow(&mut receipt, 0, &mut self.receipts, 0));
        }
        pending.remove_oldest(prefix, Some(&mut self.messages));
    }

    /// Puts all messages back in the queue, which must be empty.
    pub fn requeue(&mut self, queue: &mut EntryQueue) {
        queue.push(mem::take(&mut self.messages));
        self.requeued_receipts = mem::take(&mut self.receipts);
    }

    /// The receipts of the entries that a spool has put in the queue. With a spool, no message is kept here.
    pub fn queued_receipts(&mut self) -> &mut Tracked {
        &mut self.requeued_receipts
    }

    /// Takes the receipt of the oldest entry in the queue, whether that was requeued or comes from the publishers.
    pub fn take_oldest_receipt(&mut self, shared: &Shared, is_last_entry: bool) -> Tracked {
        let mut receipt = Tracked::default();
        shared.lock(|State { ledger, tracked, open, .. }| {
            let oldest = if self.requeued_receipts.is_empty() { tracked } else { &mut self.requeued_receipts };
            ledger.receipts.follow(oldest, 0, &mut receipt, 0);
            // A caller that has waited for the last receipt must find the publisher idle, so that a flush ends at once.
            ledger.signal.is_idle = is_last_entry && open.len == 0;
        });
        receipt
    }

    /// Ends the wait for every receipt of the publisher with `refusal`, whether its entry is kept here or not.
    pub fn refuse_all_receipts(&self, shared: &Shared, refusal: &Trouble) {
        let cursors = shared.lock(|State { ledger, tracked, .. }| {
            [&self.receipts, &self.requeued_receipts, tracked].map(|receipts| ledger.receipts.cursor(receipts))
        });
        cursors.into_iter().for_each(|cursor| shared.refuse_receipts(cursor, refusal));
    }
}
