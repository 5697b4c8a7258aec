//! Stands in for `searcher` in a build that cannot fetch. A batch in doubt is sent again without a look at the log.

use super::lane::SpoolSignals;
use super::partition::Partition;
use super::queues::Queues;
use super::sent::Attempt;
use crate::common::codec::Writer;
use crate::kafka::client::{Client, ClosedLink, NodeId};
use crate::kafka::context::Context;
use crate::kafka::shared::Shared;
use crate::kafka::wire::Decoder;

pub(super) struct Searcher {}

impl Searcher {
    pub fn new(_: &Shared) -> Self {
        Self {}
    }

    pub fn begin_turn(&mut self) {}

    pub fn holds(&self, _: &Partition, _: &Context) -> bool {
        false
    }

    pub fn advance(&mut self, _: &mut Partition, _: u16, _: Option<&mut SpoolSignals>, _: &mut Client) -> bool {
        false
    }

    pub fn write(&self, _: &mut Queues, _: &mut Client, _: usize, _: NodeId, _: &mut Writer<'_>) -> bool {
        false
    }

    pub fn receive(&self, _: &mut Queues, _: &mut Client, _: usize, _: &mut Decoder<'_>) -> bool {
        false
    }

    pub fn note_success(&self, _: &mut Partition, _: Attempt, _: i64, _: &Context) {}

    pub fn note_error(&self, _: &mut Partition, _: crate::ErrorCode, _: &Context) {}

    pub fn link_lost(&self, _: &mut Partition, _: &ClosedLink, _: &mut Context) {}
}
