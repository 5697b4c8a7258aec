//! Carrying out the callers' orders to suspend, resume and close.

use super::{Engine, Stage};
use crate::LinkState;
use crate::common::ledger::Access;
use crate::common::link::Hangup;

impl Engine {
    /// Gives the state of the links if an order has taken charge of them.
    pub(super) fn obey(&mut self) -> Option<LinkState> {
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
