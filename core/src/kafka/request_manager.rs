//! The seam through which consumers ride on a producer's runner, and so share its sockets, metadata and security.

use crate::Cause;
use crate::common::codec::Writer;
use crate::common::storage::Owned;
use crate::kafka::client::Cluster;

/// What the runner and its guests tell each other in one turn.
pub(crate) struct Visit<'a> {
    pub cluster: &'a mut Cluster,
    /// Some record has no outcome yet.
    pub producing: bool,
    /// The producer is suspended or closing, so no link may be opened.
    pub offline: bool,
    /// A failure of the cluster that no retry will mend.
    pub refusal: Option<Cause>,
    pub wishes: Wishes,
}

/// What guests ask of the runner.
#[derive(Clone, Copy, Default)]
pub(crate) struct Wishes {
    /// Waiters may be able to go on.
    pub progress: bool,
    /// The last trouble may not be over.
    pub stalled: bool,
}

/// Makes requests of its own on the cluster's links. A link carries one guest's request at a time.
pub(crate) trait Guest: Send {
    /// The guests after this one.
    fn rest(&mut self) -> &mut Guests;

    /// Acts on deadlines, and tells the cluster what is needed. Gives `false` once it has left for good.
    fn advance(&mut self, visit: &mut Visit<'_>) -> bool;

    /// Writes a request for `link`, if it has one.
    fn write(&mut self, cluster: &mut Cluster, link: usize, out: &mut Writer<'_>) -> bool;

    /// Takes one step through a reply. Gives `false` if the reply is not its own, or more bytes are needed.
    fn receive(&mut self, cluster: &mut Cluster, link: usize, input: &mut &[u8]) -> Result<bool, Cause>;

    fn closed(&mut self, link: usize);

    /// The runner has ended.
    fn end(&mut self) {}
}

/// A list that takes no memory beyond its guests' own.
#[derive(Default)]
pub(crate) struct Guests(Option<Owned<dyn Guest>>);

impl Guests {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn add(&mut self, mut guest: Owned<dyn Guest>) {
        guest.rest().0 = self.0.take();
        self.0 = Some(guest);
    }

    pub fn admit(&mut self, arrivals: &mut Self) {
        while let Some(mut guest) = arrivals.0.take() {
            arrivals.0 = guest.rest().0.take();
            self.add(guest);
        }
    }

    /// Gives each guest its turn. The order is reversed each time, so that none keeps a shared link from the others.
    pub fn advance(&mut self, visit: &mut Visit<'_>) {
        let mut waiting = self.0.take();
        while let Some(mut guest) = waiting {
            waiting = guest.rest().0.take();
            if guest.advance(visit) {
                self.add(guest);
            }
        }
    }

    /// Calls `visit` for one guest after another, until it gives `true`.
    pub fn any(&mut self, visit: &mut dyn FnMut(&mut dyn Guest) -> bool) -> bool {
        let mut next = &mut self.0;
        while let Some(guest) = next {
            if visit(&mut **guest) {
                return true;
            }
            next = &mut guest.rest().0;
        }
        false
    }
}
