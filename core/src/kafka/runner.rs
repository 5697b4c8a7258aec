//! The task that talks to the cluster.

use crate::common::link::{self, Buffers};
use crate::common::storage::{Owned, Ref, Table};
#[cfg(feature = "compression")]
use crate::kafka::compression::Compressor;
use crate::kafka::sender::Sender;
use crate::{Platform, Transport};

/// Connects, sends, retries, keeps deadlines and calls the outcome callback. Run it in one task, from the start: it
/// copes with a network that is not up yet.
///
/// Each `run` method finishes once the producer is closed. Dropping its future closes the sockets and loses nothing,
/// and it can be called again. Dropping the runner closes the producer.
pub struct Runner {
    pub(crate) sender: Owned<Sender>,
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
        link::run_one(&mut *self.sender, &*self.platform, transport, &mut self.buffers[0])
    }

    /// Runs on several sockets, as far as the memory has buffers for them.
    pub async fn run_on<const N: usize>(&mut self, mut transports: [impl Transport; N]) {
        #[cfg(heap)]
        self.make_buffers(N);
        link::run_fixed(&mut *self.sender, &*self.platform, &mut transports, &mut self.buffers).await;
    }

    /// Runs with a socket for each broker that needs one, up to [`Capacity::sockets`](crate::Capacity::sockets).
    #[cfg(heap)]
    pub async fn run_with<T: Transport>(&mut self, mut new_transport: impl FnMut() -> T) {
        let new_socket = || (new_transport(), link::heap_buffers(self.buffer_size, self.scratch_size));
        link::run_growing(&mut *self.sender, &*self.platform, self.buffers.limit(), new_socket).await;
    }

    #[cfg(heap)]
    fn make_buffers(&mut self, sockets: usize) {
        while self.buffers.len() < sockets && !self.buffers.is_full() {
            self.buffers.push(link::heap_buffers(self.buffer_size, self.scratch_size));
        }
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.sender.close();
    }
}

impl core::fmt::Debug for Runner {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Runner").finish_non_exhaustive()
    }
}

#[cfg(feature = "compression")]
impl Runner {
    /// Compresses every batch that shrinks. Call it before the runner first runs. Each socket then has a larger send
    /// buffer, for one whole request.
    #[cfg(heap)]
    pub fn compress_with(&mut self, codec: alloc::boxed::Box<dyn crate::Codec>) {
        self.set_codec(Owned::Heap(codec));
    }

    /// As `compress_with`, with no allocator. Batches are kept small enough to fit a socket's send buffer.
    pub fn compress_with_static(&mut self, codec: &'static mut dyn crate::Codec) {
        self.set_codec(Owned::Static(codec));
    }

    /// Compresses every batch that shrinks with lz4, in static memory. Call it before the runner first runs.
    #[cfg(feature = "lz4")]
    pub fn compress_lz4<const BLOCK: usize>(&mut self, memory: &'static mut crate::Lz4<BLOCK>) {
        self.compress_with_static(memory.codec());
    }

    fn set_codec(&mut self, codec: Owned<dyn crate::Codec>) {
        let (longest_write, framing) = self.sender.write_sizes();
        #[cfg(heap)]
        {
            self.scratch_size = Compressor::scratch_len(longest_write);
        }
        let room = self.buffers.first_mut().map(|buffers| buffers.outgoing.split().0.room());
        self.sender.compressor = Compressor::new(codec, longest_write, room.map(|room| room.saturating_sub(framing)));
    }
}
