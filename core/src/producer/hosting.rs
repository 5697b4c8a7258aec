//! The runner's side of having guests.

use super::Engine;
use crate::Cause;
use crate::guest::{Visit, Wishes};
use crate::link::Outgoing;

impl Engine {
    /// Gives whether a guest needs the producer id, and whether one is held up by trouble.
    pub(super) fn tend_guests(&mut self, refusal: Option<Cause>) -> (bool, bool) {
        let mut visit = Visit {
            cluster: &mut self.cluster,
            producing: self.findings.busy,
            offline: self.orders.suspend_by.is_some() || self.orders.close_by.is_some(),
            refusal,
            producer_id: self.producer_id.current.map(|identity| identity.id),
            wishes: Wishes::default(),
        };
        self.guests.advance(&mut visit);
        self.findings.progress |= visit.wishes.progress;
        (visit.wishes.producer_id, visit.wishes.stalled)
    }

    pub(super) fn write_for_guest(&mut self, link: usize, out: &mut Outgoing) -> bool {
        self.guests.any(&mut |guest| guest.write(&mut self.cluster, link, &mut out.writer()))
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
