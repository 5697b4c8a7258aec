//! Carrying out the callers' requests to suspend, resume and close.

use super::{Sender, Stage};
use crate::LinkState;
use crate::common::ledger::Access;
use crate::common::link::Hangup;

impl Sender {
    /// Gives the state of the links if such a request has taken charge of them.
    pub(super) fn apply_control_requests(&mut self) -> Option<LinkState> {
        let (control, has_seen_all_batches) =
            self.shared.ledger(|ledger| (ledger.control, ledger.signal.has_seen_all_batches()));
        if core::mem::replace(&mut self.resumes, control.resumes) != control.resumes {
            self.client.end_back_offs();
            self.turn.again = true;
        }
        let busy = self.turn.busy || !has_seen_all_batches;
        let (by, is_close) = control.ending(busy, &mut self.client.timer)?;
        match is_close {
            true => self.client.wind_down(if busy { by } else { self.client.now() }, Hangup::Closing),
            false => self.client.wind_down(by, Hangup::Abandoned),
        }
        Some(match self.client.link_state() {
            state @ (LinkState::Idle | LinkState::Down) if is_close => {
                (self.stage, self.turn.again) = (Stage::Ending, true);
                state
            }
            LinkState::Idle | LinkState::Down => LinkState::Suspended,
            state => state,
        })
    }
}
