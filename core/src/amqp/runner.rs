//! The task that talks to the broker.

use core::fmt;

use super::protocol::PublisherProtocol;
use crate::Transport;
use crate::common::link::{self, Buffers};
use crate::common::platform::BasicPlatform;
use crate::common::storage::{Owned, Ref};

/// Connects, publishes, reconnects, keeps deadlines and calls the outcome callback. Run it in one task, from the
/// start: it copes with a network that is not up yet. Dropping it closes the publisher.
pub struct Runner {
    pub(super) protocol: Owned<PublisherProtocol>,
    pub(super) platform: Ref<dyn BasicPlatform>,
    pub(super) buffers: Buffers,
}

impl Runner {
    /// Runs until the publisher is closed. Dropping the future closes the socket and loses nothing but an open
    /// transaction, and it can be called again.
    pub fn run(&mut self, transport: impl Transport) -> impl Future<Output = ()> {
        link::run_one(&mut *self.protocol, &*self.platform, transport, &mut self.buffers)
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.protocol.close();
    }
}

impl fmt::Debug for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runner").finish_non_exhaustive()
    }
}
