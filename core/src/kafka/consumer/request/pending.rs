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
    /// `None` until it can be sent.
    pub id: Option<Id>,
    pub deadline: Instant,
    pub waker: Option<Waker>,
    /// Room for the reply's key, value and headers.
    pub body: Table<u8>,
    pub outcome: Option<Result<Origin, Error>>,
    /// Something that could not be read while it waited, and may have been its reply.
    pub suspect: Option<Unreadable>,
}

pub(super) struct PendingRequests {
    pub requests: Slab<Request>,
    /// Requests that have no outcome yet.
    pub open: u32,
    /// No deadline that is still to be acted on comes before this.
    pub earliest: Instant,
    /// The rooms for replies that are not in use. On the heap there are none, and each is made when it is needed.
    pub rooms: Option<Table<Table<u8>>>,
    /// What default ids start with, once a request may leave: a reply from then on cannot be missed.
    pub ready: Option<[u8; 12]>,
    pub count: u32,
    pub dropped: u64,
    /// The requester is gone, or the runner is.
    pub closed: bool,
}

impl PendingRequests {
    pub fn new(requests: Slab<Request>, rooms: Option<Table<Table<u8>>>) -> Self {
        Self { requests, open: 0, earliest: Instant::NEVER, rooms, ready: None, count: 0, dropped: 0, closed: false }
    }

    pub fn add(&mut self, deadline: Instant) -> Result<u32, Error> {
        if self.closed {
            return Err(Error::Closed);
        }
        let body = match &mut self.rooms {
            _ if self.requests.is_full() => None,
            Some(rooms) => rooms.pop(),
            #[cfg(heap)]
            None => Some(Table::heap(0, usize::MAX)),
            #[cfg(not(heap))]
            None => None,
        };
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

    /// Gives a request the outcome that `decide` finds for it, unless it has one. Gives whom to wake.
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

    pub fn give_back(&mut self, room: &mut Option<Table<u8>>) {
        if let Some(rooms) = &mut self.rooms
            && let Some(mut room) = room.take()
        {
            room.truncate(0);
            rooms.push(room);
        }
    }
}
