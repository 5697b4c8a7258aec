//! Stands in for `transaction` in a build without transactions.

use super::partition::Partition;
use super::queues::Queues;
use super::sequencer::Sequencer;
use crate::Cause;
use crate::common::codec::Writer;
use crate::common::storage::Ref;
use crate::kafka::accumulator::Batch;
use crate::kafka::client::{Client, ClosedLink, NodeId};
use crate::kafka::request_manager::PollContext;
use crate::kafka::shared::Shared;
use crate::kafka::wire::{Api, Decoder};

pub(super) struct TransactionManager {}

impl TransactionManager {
    pub fn new(_: &Ref<Shared>) -> Self {
        Self {}
    }

    pub fn begin_turn(&mut self, _: &mut PollContext<'_>) {}

    pub fn advance(&mut self, _: &mut Queues, _: &mut Sequencer, _: &mut PollContext<'_>) {}

    pub fn admits(&self, _: &Partition) -> bool {
        true
    }

    pub fn need_admission(&mut self, _: &Partition) -> bool {
        true
    }

    pub fn discards(&self, _: &Partition) -> Option<Cause> {
        None
    }

    pub fn produce_api(&self) -> Option<Api> {
        None
    }

    pub fn note_produce(&mut self, _: &mut Client, _: usize) {}

    pub fn note_settled(&mut self, _: &Batch) {}

    pub fn note_numbering_broken(&mut self, _: &Partition) {}

    pub fn note_slots_full(&mut self, _: usize) {}

    pub fn leave_cluster(&mut self) {}

    pub fn note_slots_shared(&mut self) {}

    pub fn write(&mut self, _: &mut Queues, _: &mut Client, _: usize, _: &mut Writer<'_>) -> bool {
        false
    }

    pub fn receive(&mut self, _: &mut Queues, _: &mut Client, _: usize, _: &mut Decoder<'_>) -> bool {
        false
    }

    pub fn broker_gone(&mut self, _: NodeId) {}

    pub fn closed(&mut self, _: &mut Queues, _: &mut Client, _: &ClosedLink) {}
}
