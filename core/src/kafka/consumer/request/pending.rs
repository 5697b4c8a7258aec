//! The table of requests that wait for their replies.

use core::task::Waker;

use super::Replies;
use crate::common::heap::Box;
use crate::common::storage::{Lock, Ref, Slab, Table};
use crate::kafka::consumer::Unreadable;
use crate::kafka::consumer::received::Origin;
use crate::{Error, Instant};

pub(super) type Id = heapless::Vec<u8, { Replies::MAX_ID_LEN }, u8>;

pub(super) type SharedRequests = Ref<Lock<PendingRequests>>;

pub(super) struct Request {
    /// The correlation id. It is empty until the request can be sent.
    pub id: Id,
    pub deadline: Instant,
    pub waker: Option<Waker>,
    /// The buffer for the reply's key, value and headers.
    pub body: Table<u8>,
    pub outcome: Option<Result<Origin, Error>>,
    /// Records that could not be read while the request waited. One of them may have been its reply.
    pub suspect: Option<Unreadable>,
}

/// Finds the open requests by id and by deadline. Static memory has none, and looks through its few requests.
pub(super) trait RequestIndex: Send {
    fn insert(&mut self, number: u32, request: &Request);

    fn remove(&mut self, number: u32, request: &Request);

    fn find(&self, id: &[u8]) -> Option<u32>;

    fn first_deadline(&self) -> Option<(Instant, u32)>;
}

pub(super) struct PendingRequests {
    requests: Slab<Request>,
    index: Option<Box<dyn RequestIndex>>,
    /// Requests that have no outcome yet.
    pub open: u32,
    pub buffers: ReplyBuffers,
    /// The producer id and the salt that default ids start with. It is `None` while a reply could be missed, and no
    /// request is sent then.
    pub ready: Option<(i64, u32)>,
    pub count: u32,
    pub dropped: u64,
    /// The requester is gone.
    pub closed: bool,
}

impl PendingRequests {
    pub fn new(requests: Slab<Request>, index: Option<Box<dyn RequestIndex>>, buffers: ReplyBuffers) -> Self {
        Self { requests, index, open: 0, buffers, ready: None, count: 0, dropped: 0, closed: false }
    }

    /// Every request's number is below this.
    pub fn span(&self) -> u32 {
        self.requests.span()
    }

    pub fn get_mut(&mut self, number: u32) -> Option<&mut Request> {
        self.requests.get_mut(number)
    }

    pub fn add(&mut self, deadline: Instant) -> Result<u32, Error> {
        if self.closed {
            return Err(Error::Closed);
        }
        let body = if self.requests.is_full() { None } else { self.buffers.take() };
        let request =
            body.map(|body| Request { id: Id::new(), deadline, waker: None, body, outcome: None, suspect: None });
        let number = request.and_then(|request| self.requests.insert(request)).ok_or(Error::TooManyRequests)?;
        self.open += 1;
        self.identify(number, &Id::new());
        Ok(number)
    }

    /// Has replies with this id go to a request, unless that has its outcome already.
    pub fn identify(&mut self, number: u32, id: &Id) {
        if let Some(request) = self.requests.get_mut(number).filter(|request| request.outcome.is_none()) {
            request.id.clone_from(id);
            self.index.iter_mut().for_each(|index| index.insert(number, request));
        }
    }

    pub fn remove(&mut self, number: u32) -> Option<Request> {
        let request = self.requests.remove(number)?;
        if request.outcome.is_none() {
            self.open -= 1;
            self.index.iter_mut().for_each(|index| index.remove(number, &request));
        }
        Some(request)
    }

    /// The request that waits for a reply with this id.
    pub fn find(&mut self, id: &[u8]) -> Option<u32> {
        match &self.index {
            _ if id.is_empty() => None,
            Some(index) => index.find(id),
            None => (0..self.span()).find(|&number| self.get_open(number).is_some_and(|request| request.id == id)),
        }
    }

    /// The earliest deadline of an open request, and that request.
    pub fn first_deadline(&mut self) -> Option<(Instant, u32)> {
        match &self.index {
            Some(index) => index.first_deadline(),
            None => (0..self.span())
                .filter_map(|number| Some((self.get_open(number)?.deadline, number)))
                .reduce(|first, other| if other.0 < first.0 { other } else { first }),
        }
    }

    /// Gives a request the outcome that `decide` finds for it, unless it has one. Gives the waker of its task.
    pub fn settle(
        &mut self,
        number: u32,
        decide: &mut dyn FnMut(&mut Request) -> Option<Result<Origin, Error>>,
    ) -> Option<Waker> {
        let request = self.requests.get_mut(number).filter(|request| request.outcome.is_none())?;
        request.outcome = Some(decide(request)?);
        self.open -= 1;
        self.index.iter_mut().for_each(|index| index.remove(number, request));
        request.waker.take()
    }

    fn get_open(&mut self, number: u32) -> Option<&mut Request> {
        self.requests.get_mut(number).filter(|request| request.outcome.is_none())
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
