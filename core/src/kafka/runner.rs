//! The task that talks to the cluster.

use crate::common::gated::Gated;
use crate::common::heap;
use crate::common::link::{self, Buffers};
use crate::common::storage::{Owned, Ref, Table};
use crate::kafka::protocol::KafkaProtocol;
use crate::{Error, Platform, Transport};

/// Connects, sends, retries, keeps deadlines and calls the outcome callback. Run it in one task, from the start: it
/// copes with a network that is not up yet.
///
/// Each `run` method finishes once the producer is closed. Dropping its future closes the sockets and loses nothing,
/// and it can be called again. Dropping the runner closes the producer.
pub struct Runner {
    pub(crate) protocol: Owned<KafkaProtocol>,
    pub(crate) platform: Ref<dyn Platform>,
    pub(crate) buffers: Table<Buffers>,
    pub(crate) buffer_sizes: Gated<BufferSizes, { heap::IS_PRESENT as usize }>,
}

/// The sizes of the buffers to make on the heap for a new socket.
#[derive(Clone, Copy, Default)]
pub(crate) struct BufferSizes {
    pub each: usize,
    /// What the send buffer needs beyond that, for compressed batches.
    pub scratch: usize,
}

impl Runner {
    /// Runs on one socket. If there are several leaders, they take turns.
    pub fn run(&mut self, transport: impl Transport) -> impl Future<Output = ()> {
        self.make_buffers(1);
        link::run_one(&mut *self.protocol, &*self.platform, transport, &mut self.buffers[0])
    }

    /// Runs on several sockets, as far as the memory has buffers for them.
    pub async fn run_on<const N: usize>(&mut self, mut transports: [impl Transport; N]) {
        self.make_buffers(N);
        link::run_fixed(&mut *self.protocol, &*self.platform, &mut transports, &mut self.buffers).await;
    }

    /// Runs with a socket for each broker that needs one, up to [`Capacity::sockets`](crate::Capacity::sockets).
    #[cfg(heap)]
    pub async fn run_with<T: Transport>(&mut self, mut new_transport: impl FnMut() -> T) {
        let BufferSizes { each, scratch } = self.buffer_sizes.get().copied().unwrap_or_default();
        let new_socket = || (new_transport(), link::allocate::heap_buffers(each, scratch));
        link::allocate::run_growing(&mut *self.protocol, &*self.platform, self.buffers.limit(), new_socket).await;
    }

    /// Opens a closed producer again, in the same memory and with the same settings. Then run the runner again.
    ///
    /// The pool is empty, and the producer takes a new id. Its handles, topics and consumers all work again.
    ///
    /// Fails with [`Error::Config`] until a call of [`close`](crate::Producer::close) has returned, and any
    /// [`Undelivered`](crate::Undelivered) from it has been dropped. A producer with a spool needs `reopen_with_spool`.
    pub fn reopen(&mut self) -> Result<(), Error> {
        if self.protocol.sender.was_spooled() {
            return Err(Error::Config("the producer had a spool; use reopen_with_spool"));
        }
        self.protocol.clear()?;
        self.protocol.reopen();
        Ok(())
    }

    /// Memory on the heap gets its buffers only when it is known how many sockets there are.
    fn make_buffers(&mut self, _sockets: usize) {
        #[cfg(heap)]
        while let Some(sizes) =
            self.buffer_sizes.get().filter(|_| self.buffers.len() < _sockets.min(self.buffers.limit()))
        {
            self.buffers.push(link::allocate::heap_buffers(sizes.each, sizes.scratch));
        }
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.protocol.close();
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
    pub fn compress_with(&mut self, codec: heap::Box<dyn crate::Codec>) {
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
        use crate::kafka::compression::Compressor;
        use crate::kafka::wire::produce;

        let shared = self.protocol.sender.shared();
        let longest_write = shared.config.max_request_size.min(shared.limits.pool) as usize;
        let framing = produce::framing_len(shared.config.first_client_id(), shared.config.transactional_name());
        if let Some(sizes) = self.buffer_sizes.get_mut() {
            sizes.scratch = Compressor::scratch_len(longest_write);
        }
        let room = self.buffers.first_mut().map(|buffers| buffers.outgoing.split().0.room().saturating_sub(framing));
        *self.protocol.sender.compressor() = Compressor::new(codec, longest_write, room);
    }
}
