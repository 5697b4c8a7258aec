//! The table of requests that wait for their replies.

use core::task::Waker;

use super::Replies;
use crate::common::storage::{Lock, Ref, Slab, Table};
use crate::kafka::consumer::Unreadable;
use crate::kafka::consumer::received::Origin;
use crate::{Error, Instant};

pub(super) type Id = heapless::Vec<u8, { Replies::MAX_ID_LEN }, u8>;

pub(super) type SharedRequests = Ref<Lock<PendingRequests>>;

pub(super) struct Request {
    /// The correlation id. It is `None` until the request can be sent.
    pub id: Option<Id>,
    pub deadline: Instant,
    pub waker: Option<Waker>,
    /// The buffer for the reply's key, value and headers.
    pub body: Table<u8>,
    pub outcome: Option<Result<Origin, Error>>,
    /// Records that could not be read while the request waited. One of them may have been its reply.
    pub suspect: Option<Unreadable>,
}

pub(super) struct PendingRequests {
    pub requests: Slab<Request>,
    /// Requests that have no outcome yet.
    pub open: u32,
    /// No deadline that is still to be acted on comes before this.
    pub earliest: Instant,
    pub buffers: ReplyBuffers,
    /// What default ids start with. It is `None` while a reply could be missed, and no request is sent then.
    pub ready: Option<[u8; 12]>,
    pub count: u32,
    pub dropped: u64,
    /// The requester is gone, or the runner is.
    pub closed: bool,
}

impl PendingRequests {
    pub fn new(requests: Slab<Request>, buffers: ReplyBuffers) -> Self {
        Self { requests, open: 0, earliest: Instant::NEVER, buffers, ready: None, count: 0, dropped: 0, closed: false }
    }

    pub fn add(&mut self, deadline: Instant) -> Result<u32, Error> {
        if self.closed {
            return Err(Error::Closed);
        }
        let body = if self.requests.is_full() { None } else { self.buffers.take() };
        let request = body.map(|body| Request { id: None, deadline, waker: None, body, outcome: None, suspect: None });
        let number = request.and_then(|request| self.requests.insert(request)).ok_or(Error::TooManyRequests)?;
        self.open += 1;
        self.earliest = self.earliest.min(deadline);
        Ok(number)
    }

    pub fn remove(&mut self, number: u32) -> Option<Request> {
        let request = self.requests.remove(number)?;
        self.open -= u32::from(request.outcome.is_none());
        Some(request)
    }

    /// The request that waits for a reply with this id.
    pub fn find(&mut self, id: &[u8]) -> Option<u32> {
        let waits = |request: &mut Request| request.id.as_deref() == Some(id) && request.outcome.is_none();
        (0..self.requests.span()).find(|&number| self.requests.get_mut(number).is_some_and(waits))
    }

    /// Gives a request the outcome that `decide` finds for it, unless it has one. Gives the waker of its task.
    pub fn settle(
        &mut self,
        number: u32,
        decide: impl FnOnce(&mut Request) -> Option<Result<Origin, Error>>,
    ) -> Option<Waker> {
        let request = self.requests.get_mut(number).filter(|request| request.outcome.is_none())?;
        request.outcome = Some(decide(request)?);
        self.open -= 1;
        request.waker.take()
    }
}

/// Where a request gets the buffer for its reply.
pub(super) enum ReplyBuffers {
    /// The buffers that are not in use.
    Fixed(Table<Table<u8>>),
    #[cfg(heap)]
    Heap,
}

impl ReplyBuffers {
    fn take(&mut self) -> Option<Table<u8>> {
        match self {
            Self::Fixed(free) => free.pop(),
            #[cfg(heap)]
            Self::Heap => Some(Table::heap(0, usize::MAX)),
        }
    }

    /// Takes back a fixed buffer. One on the heap is left with the caller, to be freed outside the lock.
    pub fn give_back(&mut self, buffer: &mut Option<Table<u8>>) {
        if let (Self::Fixed(free), Some(mut buffer)) = (self, buffer.take_if(|buffer| !buffer.grows())) {
            buffer.truncate(0);
            free.push(buffer);
        }
    }
}
