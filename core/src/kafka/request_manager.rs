//! How consumers use a producer's runner, and so share its sockets, metadata and security.

use crate::Cause;
use crate::common::codec::Writer;
use crate::common::storage::Owned;
use crate::kafka::client::{Client, NodeId};
use crate::kafka::wire::Decoder;

/// What the runner and its request managers tell each other in one turn.
pub(crate) struct PollContext<'a> {
    pub client: &'a mut Client,
    /// Some record has no outcome yet.
    pub producing: bool,
    /// The producer is suspended or closing, so no link may be opened.
    pub offline: bool,
    /// A failure of the cluster that no retry will mend.
    pub refusal: Option<Cause>,
    pub result: PollResult,
}

/// What request managers ask of the runner.
#[derive(Clone, Copy, Default)]
pub(crate) struct PollResult {
    /// Waiters may be able to go on.
    pub progress: bool,
    /// The last trouble may not be over.
    pub stalled: bool,
}

/// Makes requests of its own on the client's links. A link carries one manager's request at a time.
pub(crate) trait RequestManager: Send {
    /// The managers after this one.
    fn rest(&mut self) -> &mut RequestManagers;

    /// Acts on deadlines, and tells the client what is needed. Gives `false` once it has left for good.
    fn advance(&mut self, context: &mut PollContext<'_>) -> bool;

    /// Writes a request for `link`, if it has one.
    fn write(&mut self, client: &mut Client, link: usize, out: &mut Writer<'_>) -> bool;

    /// Takes one step through a reply. Gives `false` if the reply is not its own, or more bytes are needed.
    fn receive(&mut self, client: &mut Client, link: usize, reply: &mut Decoder<'_>) -> Result<bool, Cause>;

    fn closed(&mut self, link: usize);

    /// A Metadata reply has named the leader of a partition. The client already has the topic's new count.
    fn partition_leader(&mut self, client: &mut Client, topic: u16, partition: u16, leader: NodeId);

    /// A Metadata reply did not list `broker`, so it leads no partition.
    fn broker_gone(&mut self, broker: NodeId);

    /// The runner has ended.
    fn end(&mut self) {}
}

/// A list that takes no memory beyond its managers' own.
#[derive(Default)]
pub(crate) struct RequestManagers(Option<Owned<dyn RequestManager>>);

impl RequestManagers {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn add(&mut self, mut manager: Owned<dyn RequestManager>) {
        manager.rest().0 = self.0.take();
        self.0 = Some(manager);
    }

    pub fn admit(&mut self, arrivals: &mut Self) {
        while let Some(mut manager) = arrivals.0.take() {
            arrivals.0 = manager.rest().0.take();
            self.add(manager);
        }
    }

    /// Polls each manager. The order is reversed each time, so that none keeps a shared link from the others.
    pub fn advance(&mut self, context: &mut PollContext<'_>) {
        let mut waiting = self.0.take();
        while let Some(mut manager) = waiting {
            waiting = manager.rest().0.take();
            if manager.advance(context) {
                self.add(manager);
            }
        }
    }

    /// Calls `visit` for one manager after another, until it gives `true`.
    pub fn any(&mut self, visit: &mut dyn FnMut(&mut dyn RequestManager) -> bool) -> bool {
        let mut next = &mut self.0;
        while let Some(manager) = next {
            if visit(&mut **manager) {
                return true;
            }
            next = &mut manager.rest().0;
        }
        false
    }
}
