//! The runner's side of a requester: it hands each reply to its request, and keeps the requests' deadlines.

use super::pending::{Request, SharedRequests};
use crate::common::ledger::Access;
use crate::common::wake;
use crate::kafka::consumer::received::Origin;
use crate::kafka::consumer::{Flaw, Received, Unreadable};
use crate::kafka::request_manager::PollContext;
use crate::{Error, Producer, Text};

pub(super) struct Dispatcher {
    pub producer: Producer,
    pub pending_requests: SharedRequests,
    pub id_header: Text,
    pub needs_producer_id: bool,
    /// Tells this requester's ids from those of another requester on the same producer.
    pub salt: Option<u32>,
}

/// What the requests need of whoever reads the replies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Demand {
    Idle,
    Replies,
    /// The requester is gone, and no request is pending.
    Closed,
}

impl Dispatcher {
    /// Acts on the deadlines, and lets requests leave if the reader `has_position`, so that no reply can be missed.
    ///
    /// A reader that reads only `on_demand` may give up its position once this has given [`Demand::Idle`].
    pub fn poll(&mut self, poll: &mut PollContext<'_>, has_position: bool, on_demand: bool) -> Demand {
        while let Some((deadline, number)) = self.pending_requests.lock(|pending| pending.first_deadline())
            && poll.client.context.timer.is_past_or_arm(deadline)
        {
            let timed_out = Error::TimedOut(self.producer.shared.ledger(|ledger| ledger.obstacle()));
            // The place may have gone to a new request since the look.
            self.settle(number, &mut |request| {
                (request.deadline == deadline).then(|| Err(request.suspect.map_or(timed_out, Error::Unreadable)))
            });
            poll.result.progress = true;
        }
        let producer_id = if self.needs_producer_id { poll.producer_id } else { Some(0) };
        let salt = *self.salt.get_or_insert_with(|| poll.client.context.random.next());
        let demand = self.pending_requests.lock(|pending| {
            let demand = match pending.open {
                0 if pending.closed => Demand::Closed,
                0 if on_demand => Demand::Idle,
                _ => Demand::Replies,
            };
            let ready = producer_id.filter(|_| has_position && demand == Demand::Replies).map(|id| (id, salt));
            poll.result.progress |= core::mem::replace(&mut pending.ready, ready).is_none() && ready.is_some();
            demand
        });
        poll.result.needs_producer_id |= demand == Demand::Replies && self.needs_producer_id;
        demand
    }

    pub fn dispatch(&self, reply: Received<'_>) {
        let id = reply.header(self.id_header.as_str());
        let waker = self.pending_requests.lock(|pending| {
            let Some(number) = id.and_then(|id| pending.find(id)) else {
                pending.dropped += 1;
                return None;
            };
            pending.settle(number, &mut |request| {
                if reply.body.len() > request.body.room() {
                    let (Origin { tp, offset, .. }, flaw) =
                        (reply.origin, Flaw::ReplyTooLarge(reply.body.len() as u32));
                    return Some(Err(Error::Unreadable(Unreadable { tp, offset, end: offset + 1, flaw })));
                }
                request.body.append(reply.body);
                Some(Ok(reply.origin))
            })
        });
        waker.into_iter().for_each(wake::task);
    }

    /// Gives whether to skip records that cannot be read. They could hold any pending request's reply, so each of those
    /// names them if it times out.
    pub fn take_unreadable(&self, unreadable: Unreadable) -> bool {
        self.settle_all(&mut |request| {
            request.suspect = Some(unreadable);
            None
        });
        // A batch that was damaged in transit may be whole in the next fetch.
        let skips = unreadable.flaw != Flaw::Corrupt;
        self.pending_requests.lock(|pending| pending.dropped += u64::from(skips));
        skips
    }

    pub fn fail_all(&self, error: Error) {
        self.settle_all(&mut |_| Some(Err(error)));
    }

    /// The runner has ended.
    pub fn end(&self) {
        self.fail_all(Error::Closed);
    }

    fn settle_all(&self, decide: &mut dyn FnMut(&mut Request) -> Option<Result<Origin, Error>>) {
        (0..self.pending_requests.lock(|pending| pending.span())).for_each(|number| self.settle(number, decide));
        self.producer.shared.wake_runner_for_waiters();
    }

    fn settle(&self, number: u32, decide: &mut dyn FnMut(&mut Request) -> Option<Result<Origin, Error>>) {
        self.pending_requests.lock(|pending| pending.settle(number, decide)).into_iter().for_each(wake::task);
    }
}
