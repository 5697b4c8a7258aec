//! The receipts of records that have been handed to the spool, and are in no batch on its way to the broker.

use core::mem;

use super::Ordinal;
use crate::common::ledger::{Access, Tracked};
use crate::common::linked;
use crate::{Outcome, Trouble};

/// Each receipt knows its record's ordinal. Both lists are in that order, and each step takes the lock once.
#[derive(Default)]
pub(crate) struct ParkedReceipts {
    /// Those of records that the reader has passed over.
    behind: Tracked,
    /// Those of records that the reader has yet to reach.
    ahead: Tracked,
}

impl ParkedReceipts {
    /// Takes the receipts of a run that starts at `first`.
    pub fn park(&mut self, client: &impl Access, tracked: &mut Tracked, first: Ordinal) {
        while linked::RECEIPTS.is_linked() && !tracked.is_empty() {
            self.park_next(client, tracked, first);
        }
    }

    /// Takes the first of the receipts of a run that starts at `first`.
    pub fn park_next(&mut self, client: &impl Access, tracked: &mut Tracked, first: Ordinal) {
        client.ledger(|ledger| ledger.receipts.park(tracked, first.0, &mut self.ahead));
    }

    /// Moves the receipt of the record at `ordinal`, if it has one, to `index` of a batch. Gives whether it has.
    #[inline]
    pub fn take(&mut self, client: &impl Access, ordinal: Ordinal, tracked: &mut Tracked, index: u16) -> bool {
        let is_next = self.pass(client, ordinal) == Some(ordinal);
        if is_next {
            client.ledger(|ledger| ledger.receipts.move_first(&mut self.ahead, tracked, index));
        }
        is_next
    }

    /// The reader has passed over all records before `ordinal`. Gives the ordinal of the next receipt.
    #[inline]
    pub fn pass(&mut self, client: &impl Access, ordinal: Ordinal) -> Option<Ordinal> {
        loop {
            match first_of(client, &self.ahead)? {
                first if first < ordinal => move_first(client, &mut self.ahead, &mut self.behind),
                first => return Some(first),
            }
        }
    }

    /// Takes back the receipts of a batch whose records will be read again.
    pub fn put_back(&mut self, client: &impl Access, tracked: &mut Tracked) {
        if linked::RECEIPTS.is_linked() && !tracked.is_empty() {
            // The batch's records may lie on either side of the reader. The next `pass` sorts that out.
            self.rewind(client);
            merge(client, &mut self.ahead, tracked);
        }
    }

    /// The reader starts again further back.
    pub fn rewind(&mut self, client: &impl Access) {
        merge(client, &mut self.ahead, &mut self.behind);
    }

    /// Gives `outcome` to the receipts that the reader has yet to reach, up to `end`.
    pub fn settle_until(&mut self, client: &impl Access, end: Ordinal, outcome: Outcome) {
        while first_of(client, &self.ahead).is_some_and(|first| first < end) {
            let mut receipt = Tracked::default();
            move_first(client, &mut self.ahead, &mut receipt);
            client.settle_receipts(&mut receipt, 0, outcome);
        }
    }

    /// Ends the waits for the records that were passed over or, if the refusal `is_general`, for all.
    pub fn refuse(&self, client: &impl Access, refusal: &Trouble, is_general: bool) {
        for tracked in [&self.behind, &self.ahead].into_iter().take(1 + usize::from(is_general)) {
            if linked::RECEIPTS.is_linked() && !tracked.is_empty() {
                client.refuse_receipts(client.ledger(|ledger| ledger.receipts.cursor(tracked)), refusal);
            }
        }
    }
}

#[inline]
fn first_of(client: &impl Access, tracked: &Tracked) -> Option<Ordinal> {
    if !linked::RECEIPTS.is_linked() || tracked.is_empty() {
        return None;
    }
    client.ledger(|ledger| ledger.receipts.first_ordinal(tracked)).map(Ordinal)
}

fn move_first(client: &impl Access, from: &mut Tracked, to: &mut Tracked) {
    client.ledger(|ledger| ledger.receipts.move_first(from, to, 0));
}

/// Moves all of `other` to its places in `list`.
fn merge(client: &impl Access, list: &mut Tracked, other: &mut Tracked) {
    if !linked::RECEIPTS.is_linked() || other.is_empty() {
        return;
    }
    let mut rest = mem::take(list);
    loop {
        match (first_of(client, &rest), first_of(client, other)) {
            (Some(own), Some(next)) => move_first(client, if own < next { &mut rest } else { other }, list),
            (own, _) => {
                let left = if own.is_some() { rest } else { mem::take(other) };
                return client.ledger(|ledger| ledger.receipts.append(list, left));
            }
        }
    }
}
