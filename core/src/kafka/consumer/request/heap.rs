//! A requester whose memory is on the heap.

use alloc::boxed::Box;
use alloc::sync::Arc;

use embassy_sync::blocking_mutex::Mutex;
use embassy_sync::blocking_mutex::raw::RawMutex;

use super::pending::{PendingRequests, ReplyBuffers, SharedRequests};
use super::{Replies, Requester};
use crate::common::storage::{Owned, Ref, Slab, Table};
use crate::kafka::consumer::{Decompress, heap};
use crate::{Error, Topic};

impl Requester {
    /// Attaches a requester on the heap to the producer of `requests`, with locks of kind `M`. It fetches all the time.
    pub fn with_heap<M: RawMutex + Send + Sync + 'static>(requests: &Topic, replies: Replies) -> Result<Self, Error> {
        let parts = heap::build::<M>(requests.producer(), replies.subscription()?)?;
        let pending = PendingRequests::new(Slab::new(Table::heap(0, replies.max_pending)), ReplyBuffers::Heap);
        let pending_requests: SharedRequests = Ref::Heap(Arc::new(Mutex::<M, _>::new(pending)));
        let (requester, dispatcher) = Self::assemble(requests, replies, parts, pending_requests, false)?;
        requests.producer().shared.attach(Owned::Heap(Box::new(dispatcher)))?;
        Ok(requester)
    }
}

impl Replies {
    /// How many requests can be pending at once, on the heap. The default is 4,096.
    pub fn max_pending(self, requests: usize) -> Self {
        Self { max_pending: requests, ..self }
    }

    /// As [`Subscription::decompress_with`](crate::consumer::Subscription::decompress_with).
    pub fn decompress_with(self, decompress: Decompress) -> Self {
        Self { subscription: self.subscription.decompress_with(decompress), ..self }
    }
}
