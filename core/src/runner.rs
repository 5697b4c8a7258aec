//! The task that talks to the cluster.

use crate::link::{self, Buffers};
use crate::producer::Engine;
use crate::storage::{Owned, Ref, Table};
use crate::{Platform, Transport};

/// Connects, sends, retries, keeps deadlines and calls the outcome callback. Run it in one task, from the start: it
/// copes with a network that is not up yet.
///
/// Each `run` method finishes once the producer is closed. Dropping its future closes the sockets and loses nothing,
/// and it can be called again. Dropping the runner closes the producer.
pub struct Runner {
    pub(crate) engine: Owned<Engine>,
    pub(crate) platform: Ref<dyn Platform>,
    pub(crate) buffers: Table<Buffers>,
    /// The size of the buffers to make for a new socket.
    #[cfg(heap)]
    pub(crate) buffer_size: usize,
    /// What its send buffer needs beyond that, for compressed batches.
    #[cfg(heap)]
    pub(crate) scratch_size: usize,
}

impl Runner {
    /// Runs on one socket. If there are several leaders, they take turns.
    pub fn run(&mut self, transport: impl Transport) -> impl Future<Output = ()> {
        #[cfg(heap)]
        self.make_buffers(1);
        link::run_one(&mut *self.engine, &*self.platform, transport, &mut self.buffers[0])
    }

    /// Runs on several sockets, as far as the memory has buffers for them.
    pub async fn run_on<const N: usize>(&mut self, mut transports: [impl Transport; N]) {
        #[cfg(heap)]
        self.make_buffers(N);
        link::run_fixed(&mut *self.engine, &*self.platform, &mut transports, &mut self.buffers).await;
    }

    /// Runs with a socket for each broker that needs one, up to [`Capacity::sockets`](crate::Capacity::sockets).
    #[cfg(heap)]
    pub async fn run_with<T: Transport>(&mut self, mut new_transport: impl FnMut() -> T) {
        let new_socket = || (new_transport(), crate::memory::heap_buffers(self.buffer_size, self.scratch_size));
        link::run_growing(&mut *self.engine, &*self.platform, self.buffers.limit(), new_socket).await;
    }

    #[cfg(heap)]
    fn make_buffers(&mut self, sockets: usize) {
        while self.buffers.len() < sockets && !self.buffers.is_full() {
            self.buffers.push(crate::memory::heap_buffers(self.buffer_size, self.scratch_size));
        }
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.engine.close();
    }
}

impl core::fmt::Debug for Runner {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Runner").finish_non_exhaustive()
    }
}
