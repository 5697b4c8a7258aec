//! The runner's side of having guests.

use super::Engine;
use crate::Cause;
use crate::common::codec::Writer;
use crate::common::ledger::Access;
use crate::kafka::request_manager::{Visit, Wishes};

impl Engine {
    /// Gives whether a guest is held up by trouble.
    pub(super) fn tend_guests(&mut self, refusal: Option<Cause>) -> bool {
        if self.guests.is_empty() {
            return false;
        }
        let orders = self.shared.ledger(|ledger| ledger.orders);
        let mut visit = Visit {
            cluster: &mut self.cluster,
            producing: self.findings.busy,
            offline: orders.suspend_by.is_some() || orders.close_by.is_some(),
            refusal,
            wishes: Wishes::default(),
        };
        self.guests.advance(&mut visit);
        self.findings.progress |= visit.wishes.progress;
        visit.wishes.stalled
    }

    pub(super) fn write_for_guest(&mut self, link: usize, out: &mut Writer<'_>) -> bool {
        self.guests.any(&mut |guest| guest.write(&mut self.cluster, link, out))
    }

    /// Gives `false` if more bytes are needed.
    pub(super) fn receive_for_guest(&mut self, link: usize, input: &mut &[u8]) -> Result<bool, Cause> {
        let mut stepped = Ok(false);
        self.guests.any(&mut |guest| {
            stepped = guest.receive(&mut self.cluster, link, input);
            stepped != Ok(false)
        });
        stepped
    }

    /// Tells every guest that a link has closed or, given none, that the runner has ended.
    pub(super) fn tell_guests_closed(&mut self, link: Option<usize>) {
        self.guests.any(&mut |guest| {
            match link {
                Some(link) => guest.closed(link),
                None => guest.end(),
            }
            false
        });
    }
}
