//! Links whose buffers and futures are on the heap.

use alloc::{boxed::Box, vec::Vec};
use core::future::poll_fn;
use core::task::Context;

use super::driver::Scheduler;
use super::socket::serve;
use super::{Buffers, Incoming, Outgoing, Protocol, Transport};
use crate::Platform;
use crate::common::bootstrap::MAX_HOST_LEN;
use crate::common::storage::{Buffer, Owned, Table};

/// Buffers of `size` bytes on the heap. The send buffer has `scratch` more, for compressed batches.
pub(crate) fn heap_buffers(size: usize, scratch: usize) -> Buffers {
    /// Each loan follows at least this much framing: a partition's number and length, and a batch header.
    const LEAST_FRAMING_LEN: usize = 69;

    let buffer = |size| Buffer::Heap(bytes::BytesMut::zeroed(size));
    let loans = size / LEAST_FRAMING_LEN;
    Buffers {
        host: Owned::Heap(Box::new(heapless::String::<MAX_HOST_LEN, u8>::new())),
        incoming: Incoming::new(buffer(size)),
        outgoing: Outgoing::new(buffer(size + scratch), Table::heap(loans, loans)),
    }
}

impl Outgoing {
    /// Has an empty write hold `len` bytes. Unlike [`Self::reserve`], this also replaces a static buffer that is too small.
    pub fn make_room(&mut self, len: usize) {
        if self.buffer.len() < len {
            self.buffer = Buffer::Heap(bytes::BytesMut::zeroed(len));
        }
    }
}

/// Runs `protocol` until it finishes, making up to `limit` links as it needs them.
pub(crate) async fn run_growing<T: Transport>(
    protocol: &mut impl Protocol,
    platform: &dyn Platform,
    limit: usize,
    mut new_socket: impl FnMut() -> (T, Buffers),
) {
    let scheduler = &Scheduler::new(protocol, platform, limit);
    let mut links = Vec::new();
    let mut poll_links = |cx: &mut Context<'_>| {
        for link in links.len()..scheduler.driver.ask(|protocol| protocol.links()) {
            let (mut transport, mut buffers) = new_socket();
            links.push(Box::pin(async move { serve(&scheduler.driver, &mut transport, link, &mut buffers).await }));
        }
        links.iter_mut().for_each(|link| _ = link.as_mut().poll(cx));
    };
    poll_fn(|cx| scheduler.poll(cx, &mut poll_links)).await;
}
