//! The runner's side of a requester: it reads the replies, hands each to its request, and keeps their deadlines.

use super::pending::{Request, SharedRequests};
use crate::common::ledger::Access;
use crate::common::link::Outgoing;
use crate::common::time::Span;
use crate::common::wake;
use crate::kafka::client::{Client, ClosedLink, MetadataUpdate, Purpose};
use crate::kafka::consumer::handle::Availability;
use crate::kafka::consumer::manager::ConsumerManager;
use crate::kafka::consumer::partition_state::FetchPosition;
use crate::kafka::consumer::received::Origin;
use crate::kafka::consumer::{Consumer, Flaw, Unreadable};
use crate::kafka::request_manager::{Attached, PollContext, RequestManager, RequestManagers};
use crate::kafka::wire::Decoder;
use crate::{Error, Instant, Text};

/// After so long without a request, finding the log's end again is cheaper than reading others' replies up to it.
const POSITION_KEPT: Span = Span::seconds(1);

pub(super) struct ReplyDispatcher {
    pub manager: ConsumerManager,
    pub consumer: Consumer,
    pub pending_requests: SharedRequests,
    pub id_header: Text,
    pub needs_producer_id: bool,
    /// Whether it fetches only while a request is pending, to spare a battery and a shared socket.
    pub on_demand: bool,
    /// When a request was last pending.
    pub last_wanted: Instant,
    /// Tells this requester's ids from those of another requester on the same producer.
    pub salt: Option<u32>,
}

impl ReplyDispatcher {
    fn dispatch_replies(&mut self) {
        loop {
            match self.consumer.peek() {
                Ok(Availability::Record) => self.dispatch_reply(),
                Ok(_) | Err(Error::Closed) => return,
                Err(Error::Unreadable(unreadable)) => self.skip_unreadable(unreadable),
                // The log has been cut, and the consumer has moved by itself.
                Err(Error::OutOfRange { .. }) => {}
                Err(error) => self.settle_all(&mut |_| Some(Err(error))),
            }
        }
    }

    fn dispatch_reply(&mut self) {
        let reply = self.consumer.record();
        let id = reply.header(self.id_header.as_str());
        let waker = self.pending_requests.lock(|pending| {
            let Some(number) = id.and_then(|id| pending.find(id)) else {
                pending.dropped += 1;
                return None;
            };
            pending.settle(number, |request| {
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
        self.consumer.finished = true;
    }

    /// The record could be any pending request's reply, so each of them names it if it times out.
    fn skip_unreadable(&mut self, unreadable: Unreadable) {
        self.settle_all(&mut |request| {
            request.suspect = Some(unreadable);
            None
        });
        // A batch that was damaged in transit may be whole in the next fetch.
        if unreadable.flaw != Flaw::Corrupt {
            self.pending_requests.lock(|pending| pending.dropped += 1);
            _ = self.consumer.skip(&unreadable);
        }
    }

    fn expire(&mut self, client: &mut Client) {
        let now = client.now();
        if self.pending_requests.lock(|pending| pending.earliest) <= now {
            self.pending_requests.lock(|pending| pending.earliest = Instant::NEVER);
            let timed_out = Error::TimedOut(self.consumer.producer.shared.ledger(|ledger| ledger.obstacle()));
            let mut earliest = Instant::NEVER;
            self.settle_all(&mut |request| {
                if request.deadline > now {
                    earliest = earliest.min(request.deadline);
                    return None;
                }
                Some(Err(request.suspect.map_or(timed_out, Error::Unreadable)))
            });
            self.pending_requests.lock(|pending| pending.earliest = pending.earliest.min(earliest));
        }
        client.context.timer.is_past_or_arm(
            self.pending_requests.lock(|pending| if pending.open > 0 { pending.earliest } else { Instant::NEVER }),
        );
    }

    fn settle_all(&mut self, decide: &mut dyn FnMut(&mut Request) -> Option<Result<Origin, Error>>) {
        for number in 0..self.pending_requests.lock(|pending| pending.requests.span()) {
            let waker = self.pending_requests.lock(|pending| pending.settle(number, &mut *decide));
            waker.into_iter().for_each(wake::task);
        }
        self.consumer.producer.shared.wake_runner_for_waiters();
    }

    /// What default ids start with, once the replies' position is known.
    fn id_prefix(&mut self, context: &mut PollContext<'_>) -> Option<[u8; 12]> {
        let has_position = self.consumer.shared.lock(|state| {
            state.assigned
                && state
                    .partitions()
                    .iter()
                    .all(|partition| matches!(partition.position, FetchPosition::At(_) | FetchPosition::Unassigned))
        });
        let producer_id = if self.needs_producer_id { context.producer_id? } else { 0 };
        let salt = *self.salt.get_or_insert_with(|| context.client.context.random.next());
        let mut start = [0; 12];
        start[..8].copy_from_slice(&producer_id.to_be_bytes());
        start[8..].copy_from_slice(&salt.to_be_bytes());
        has_position.then_some(start)
    }
}

impl RequestManager for ReplyDispatcher {
    fn advance(&mut self, context: &mut PollContext<'_>) -> bool {
        self.dispatch_replies();
        self.expire(context.client);
        let now = context.client.now();
        let is_stale = self.manager.is_paused && self.last_wanted + POSITION_KEPT <= now;
        let ready = self.id_prefix(context).filter(|_| !is_stale);
        // This takes the lock once, so that no request is sent between the check and the loss of the position.
        let (wanted, closed, has_changed) = self.pending_requests.lock(|pending| {
            let wanted = pending.open > 0 || !self.on_demand;
            let ready = ready.filter(|_| wanted);
            (wanted, pending.closed && pending.open == 0, core::mem::replace(&mut pending.ready, ready) != ready)
        });
        if wanted && is_stale {
            self.consumer.shared.lock(|state| {
                let read =
                    state.partitions().iter_mut().filter(|partition| partition.position != FetchPosition::Unassigned);
                read.for_each(|partition| partition.seek(FetchPosition::Latest));
            });
        }
        if wanted || !self.manager.is_paused {
            self.last_wanted = now;
        }
        self.manager.is_paused = !wanted;
        if closed && self.consumer.shared.lock(|state| state.close_by.is_none()) {
            self.consumer.begin_close(now);
        }
        context.result.progress |= has_changed;
        if wanted && !closed {
            // No request leaves before the reply topic exists, so no responder would ever create it.
            context.client.need_topic(self.manager.topics()[0].id, Purpose::Writing);
            if self.needs_producer_id {
                context.result.needs_producer_id = true;
            }
        }
        self.manager.advance(context)
    }

    fn write(&mut self, client: &mut Client, link: usize, out: &mut Outgoing) -> bool {
        self.manager.write(client, link, out)
    }

    fn receive(&mut self, client: &mut Client, link: usize, reply: &mut Decoder<'_>) -> bool {
        self.manager.receive(client, link, reply)
    }

    fn update_metadata(&mut self, client: &mut Client, update: MetadataUpdate) {
        self.manager.update_metadata(client, update);
    }

    fn closed(&mut self, client: &mut Client, link: &ClosedLink) {
        self.manager.closed(client, link);
    }
}

impl Attached for ReplyDispatcher {
    fn rest(&mut self) -> &mut RequestManagers {
        self.manager.rest()
    }

    fn end(&mut self) {
        self.pending_requests.lock(|pending| pending.closed = true);
        self.settle_all(&mut |_| Some(Err(Error::Closed)));
    }
}
