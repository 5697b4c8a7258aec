//! Polling the request managers, and passing requests and replies between them and the client.

use super::Sender;
use crate::Cause;
use crate::common::codec::Writer;
use crate::common::ledger::Access;
use crate::kafka::request_manager::{PollContext, PollResult};
use crate::kafka::wire::Decoder;

impl Sender {
    /// Gives whether a manager is held up by trouble.
    pub(super) fn poll_managers(&mut self, refusal: Option<Cause>) -> bool {
        if self.managers.is_empty() {
            return false;
        }
        let control = self.shared.ledger(|ledger| ledger.control);
        let mut context = PollContext {
            client: &mut self.client,
            producing: self.turn.busy,
            offline: control.suspend_by.is_some() || control.close_by.is_some(),
            refusal,
            result: PollResult::default(),
        };
        self.managers.advance(&mut context);
        self.turn.progress |= context.result.progress;
        context.result.stalled
    }

    pub(super) fn write_for_manager(&mut self, link: usize, out: &mut Writer<'_>) -> bool {
        self.managers.any(&mut |manager| manager.write(&mut self.client, link, out))
    }

    /// Gives `false` if more bytes are needed.
    pub(super) fn receive_for_manager(&mut self, link: usize, reply: &mut Decoder<'_>) -> Result<bool, Cause> {
        let mut stepped = Ok(false);
        self.managers.any(&mut |manager| {
            stepped = manager.receive(&mut self.client, link, reply);
            stepped != Ok(false)
        });
        stepped
    }

    /// Passes one partition of a Metadata reply to every manager.
    pub(super) fn tell_managers_leader(&mut self, link: usize, index: i32, leader: i32) {
        let Some((topic, partition, leader)) = self.client.listed_partition(link, index, leader) else { return };
        self.managers.any(&mut |manager| {
            manager.partition_leader(&mut self.client, topic, partition, leader);
            false
        });
    }

    /// Tells every manager of a broker that the last Metadata reply did not list.
    pub(super) fn tell_managers_broker_gone(&mut self) {
        let Some(broker) = self.client.gone_broker.take() else { return };
        self.managers.any(&mut |manager| {
            manager.broker_gone(broker);
            false
        });
    }

    /// Tells every manager that a link has closed or, given none, that the runner has ended.
    pub(super) fn tell_managers_closed(&mut self, link: Option<usize>) {
        self.managers.any(&mut |manager| {
            match link {
                Some(link) => manager.closed(link),
                None => manager.end(),
            }
            false
        });
    }
}
