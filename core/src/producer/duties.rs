//! What the runner does only once a caller has asked for it. Nothing else names this code, so a firmware that tracks no
//! record, or never suspends or closes, links none of it.

use super::{Engine, Partition, Stage};
use crate::accumulator::{Batch, LaneId};
use crate::cluster::Refusal;
use crate::ledger::Access;
use crate::link::Hangup;
use crate::shared::Shared;
use crate::{LinkState, Trouble};

#[derive(Clone, Copy, Default)]
pub(crate) struct Duties {
    pub(super) tracking: Option<&'static Tracking>,
    pub(super) waits: Option<&'static Waits>,
    /// Gives the state of the links if it has taken charge of them.
    pub(super) obey: Option<fn(&mut Engine) -> Option<LinkState>>,
}

/// Ending the waits for records: flushes and receipts.
pub(super) struct Waits {
    pub end: fn(&mut Engine, LaneId, Refusal),
    pub report: fn(&mut Engine),
}

/// Keeping receipts in step with their records.
pub(super) struct Tracking {
    /// The last record of the second batch has come from the first.
    pub follow: fn(&Shared, &mut Batch, &mut Batch),
    pub settle: fn(&Shared, &mut Batch),
    pub refuse: fn(&Shared, LaneId, &Partition, &Trouble),
}

impl Duties {
    #[inline(always)]
    pub fn track(&mut self) {
        self.tracking = Some(&Tracking { follow, settle, refuse });
        self.tend_waits();
    }

    #[inline(always)]
    pub fn tend_waits(&mut self) {
        self.waits = Some(&Waits { end: Engine::end_waits, report: Engine::report_flushes });
    }

    pub fn obey(&mut self) {
        self.obey = Some(Engine::obey);
    }
}

fn follow(shared: &Shared, from: &mut Batch, to: &mut Batch) {
    if !from.tracked.is_empty() {
        shared
            .ledger(|ledger| ledger.receipts.follow(&mut from.tracked, from.first - 1, &mut to.tracked, to.count - 1));
    }
}

fn settle(shared: &Shared, batch: &mut Batch) {
    let outcome = batch.outcome();
    shared.settle_receipts(&mut batch.tracked, batch.first, outcome);
}

fn refuse(shared: &Shared, lane: LaneId, partition: &Partition, refusal: &Trouble) {
    for batch in partition.batches().filter(|batch| !batch.tracked.is_empty()) {
        shared.refuse_receipts(shared.ledger(|ledger| ledger.receipts.cursor(&batch.tracked)), refusal);
    }
    // The open batch stays open. Sealing it at each refusal would spend a page on every few records.
    let open = shared.lock(|state| state.ledger.receipts.cursor(&state.accumulator.lane(lane).newest()?.tracked));
    shared.refuse_receipts(open, refusal);
}

impl Engine {
    /// Acts on the callers' orders to suspend, resume and close.
    fn obey(&mut self) -> Option<LinkState> {
        let (orders, has_heard_of_all) = self.shared.ledger(|ledger| (ledger.orders, ledger.bell.has_heard_of_all()));
        if core::mem::replace(&mut self.resumes, orders.resumes) != orders.resumes {
            self.cluster.end_back_offs();
            self.findings.again = true;
        }
        let busy = self.findings.busy || !has_heard_of_all;
        let (by, is_close) = orders.ending(busy, &mut self.cluster.timer)?;
        match is_close {
            true => self.cluster.wind_down(if busy { by } else { self.cluster.now() }, Hangup::Closing),
            false => self.cluster.wind_down(by, Hangup::Abandoned),
        }
        Some(match self.cluster.link_state() {
            state @ (LinkState::Idle | LinkState::Down) if is_close => {
                (self.stage, self.findings.again) = (Stage::Ending, true);
                state
            }
            LinkState::Idle | LinkState::Down => LinkState::Suspended,
            state => state,
        })
    }
}
