//! The users of the client: the sender, consumers and metadata queries. They share its sockets, metadata and logins.

use crate::common::gated::Gated;
use crate::common::link::Outgoing;
use crate::common::storage::Owned;
use crate::kafka::client::{Client, ClosedLink, HAS_MANAGERS, MetadataUpdate, Refusal};
use crate::kafka::wire::Decoder;

/// Makes requests on the client's links, and reads their replies.
pub(crate) trait RequestManager: Send {
    /// Acts on deadlines, and tells the client what is needed in this turn. Gives `false` once it has finished for good.
    fn advance(&mut self, poll: &mut PollContext<'_>) -> bool;

    /// Writes a request for `link`, if it has one.
    fn write(&mut self, client: &mut Client, link: usize, out: &mut Outgoing) -> bool;

    /// Reads what has arrived of the reply on `link`, if the request was its own. Gives whether it was.
    fn receive(&mut self, client: &mut Client, link: usize, reply: &mut Decoder<'_>) -> bool;

    /// Takes in one thing that a Metadata reply says.
    fn update_metadata(&mut self, client: &mut Client, update: MetadataUpdate);

    /// A link has ended, so its requests will get no reply.
    fn closed(&mut self, client: &mut Client, link: &ClosedLink);
}

/// A request manager that joins a runner which is running already. A link carries one request of such managers at a time.
pub(crate) trait Attached: RequestManager {
    /// The managers after this one in its list.
    fn rest(&mut self) -> &mut RequestManagers;

    /// The runner has ended.
    fn end(&mut self) {}
}

/// What the runner and its request managers tell each other in one turn.
pub(crate) struct PollContext<'a> {
    pub client: &'a mut Client,
    /// A refusal that is about no topic. In the last turn this is [`Cause::Closed`](crate::Cause::Closed).
    pub refusal: Option<Refusal>,
    /// The producer is suspended or closing, so no link may be opened.
    pub offline: bool,
    /// The sender has a record that has no outcome yet. The sender is polled first, and sets this.
    pub producing: bool,
    /// The sender's producer id, which is unique in the cluster.
    pub producer_id: Option<i64>,
    pub result: PollResult,
}

impl<'a> PollContext<'a> {
    pub fn new(client: &'a mut Client, refusal: Option<Refusal>) -> Self {
        Self { client, refusal, offline: false, producing: false, producer_id: None, result: PollResult::default() }
    }
}

/// What request managers ask of the runner.
#[derive(Clone, Copy, Default)]
pub(crate) struct PollResult {
    /// Waiting callers may be able to go on.
    pub progress: bool,
    /// The last trouble may not be over.
    pub stalled: bool,
    pub needs_producer_id: bool,
}

/// A list that takes no memory beyond its managers' own.
#[derive(Default)]
pub(crate) struct RequestManagers(Gated<Option<Owned<dyn Attached>>, { HAS_MANAGERS as usize }>);

impl RequestManagers {
    pub fn add(&mut self, mut manager: Owned<dyn Attached>) {
        *manager.rest() = core::mem::take(self);
        self.0 = Gated::new(Some(manager));
    }

    fn pop(&mut self) -> Option<Owned<dyn Attached>> {
        let mut manager = self.0.get_mut()?.take()?;
        *self = core::mem::take(manager.rest());
        Some(manager)
    }

    /// Adds the `arrivals`, and gives whether there were any.
    pub fn admit(&mut self, mut arrivals: Self) -> bool {
        let has_any = arrivals.0.as_ref().is_some();
        while let Some(manager) = arrivals.pop() {
            self.add(manager);
        }
        has_any
    }

    /// Polls each manager. The order is reversed each time, so that none keeps a shared link from the others.
    pub fn advance(&mut self, poll: &mut PollContext<'_>) {
        let mut waiting = core::mem::take(self);
        while let Some(mut manager) = waiting.pop() {
            if manager.advance(poll) {
                self.add(manager);
            }
        }
    }

    /// Tells each manager that the runner has ended.
    pub fn end(&mut self) {
        self.for_each(|manager| manager.end());
    }

    pub fn for_each(&mut self, mut visit: impl FnMut(&mut dyn Attached)) {
        self.any(&mut |manager| {
            visit(manager);
            false
        });
    }

    /// Calls `visit` for one manager after another, until it gives `true`.
    pub fn any(&mut self, visit: &mut dyn FnMut(&mut dyn Attached) -> bool) -> bool {
        let mut next = self;
        while let Some(manager) = next.0.as_mut() {
            if visit(&mut **manager) {
                return true;
            }
            next = manager.rest();
        }
        false
    }
}
