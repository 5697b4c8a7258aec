//! The runner's side of a requester: it reads the replies, hands each to its request, and keeps their deadlines.

use super::pending::{Request, SharedRequests};
use crate::common::codec::Writer;
use crate::common::ledger::Access;
use crate::common::time::Span;
use crate::kafka::client::{Client, NodeId, Purpose};
use crate::kafka::consumer::engine::Engine;
use crate::kafka::consumer::handle::Availability;
use crate::kafka::consumer::received::Origin;
use crate::kafka::consumer::subscription_state::Next;
use crate::kafka::consumer::{Consumer, Flaw, Unreadable};
use crate::kafka::request_manager::{PollContext, RequestManager, RequestManagers};
use crate::kafka::wire::Decoder;
use crate::{Cause, Error, Instant};

/// After so long without a request, finding the log's end again is cheaper than reading others' replies up to it.
const POSITION_KEPT: Span = Span::seconds(1);

pub(super) struct ReplyDispatcher {
    pub engine: Engine,
    pub consumer: Consumer,
    pub pending_requests: SharedRequests,
    pub id_header: &'static str,
    pub needs_producer_id: bool,
    /// Whether it fetches only while a request is pending, to spare a battery and a shared socket.
    pub on_demand: bool,
    /// When it last had a request.
    pub last_wanted: Instant,
    /// Tells its ids from those of another requester on the same producer.
    pub salt: Option<u32>,
}

impl ReplyDispatcher {
    fn sort_replies(&mut self) {
        loop {
            match self.consumer.peek() {
                Ok(Availability::Record) => self.sort_reply(),
                Ok(_) | Err(Error::Closed) => return,
                Err(Error::Unreadable(unreadable)) => self.pass_over(unreadable),
                // The log has been cut, and the consumer has moved by itself.
                Err(Error::OutOfRange { .. }) => {}
                Err(error) => self.settle_all(&mut |_| Some(Err(error))),
            }
        }
    }

    fn sort_reply(&mut self) {
        let reply = self.consumer.record();
        let id = reply.header(self.id_header);
        let waker = self.pending_requests.lock(|pending| {
            let Some(number) = id.and_then(|id| pending.find(id)) else {
                pending.dropped += 1;
                return None;
            };
            pending.settle(number, |request| {
                if reply.body.len() > request.body.room() {
                    let (Origin { place, offset, .. }, flaw) =
                        (reply.origin, Flaw::ReplyTooLarge(reply.body.len() as u32));
                    return Some(Err(Error::Unreadable(Unreadable { place, offset, end: offset + 1, flaw })));
                }
                request.body.append(reply.body);
                Some(Ok(reply.origin))
            })
        });
        waker.into_iter().for_each(|waker| waker.wake());
        self.consumer.finished = true;
    }

    /// Whose reply it was cannot be told, so each request that times out from here on names it as the likely cause.
    fn pass_over(&mut self, unreadable: Unreadable) {
        self.settle_all(&mut |request| {
            request.suspect = Some(unreadable);
            None
        });
        // What was damaged on the way may be whole the next time.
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
        client.timer.is_past_or_arm(
            self.pending_requests.lock(|pending| if pending.open > 0 { pending.earliest } else { Instant::NEVER }),
        );
    }

    fn settle_all(&mut self, decide: &mut dyn FnMut(&mut Request) -> Option<Result<Origin, Error>>) {
        for number in 0..self.pending_requests.lock(|pending| pending.requests.span()) {
            let waker = self.pending_requests.lock(|pending| pending.settle(number, &mut *decide));
            waker.into_iter().for_each(|waker| waker.wake());
        }
        self.consumer.producer.shared.wake_runner_for_waiters();
    }

    /// What default ids start with, once the replies' position is known.
    fn readiness(&mut self, context: &mut PollContext<'_>) -> Option<[u8; 12]> {
        let has_position = self.consumer.shared.lock(|state| {
            state.assigned && state.slots().iter().all(|slot| matches!(slot.next, Next::At(_) | Next::Unassigned))
        });
        let producer_id = if self.needs_producer_id { context.client.producer_id.id()? } else { 0 };
        let salt = *self.salt.get_or_insert_with(|| context.client.random.next());
        let mut start = [0; 12];
        start[..8].copy_from_slice(&producer_id.to_be_bytes());
        start[8..].copy_from_slice(&salt.to_be_bytes());
        has_position.then_some(start)
    }
}

impl RequestManager for ReplyDispatcher {
    fn rest(&mut self) -> &mut RequestManagers {
        self.engine.rest()
    }

    fn advance(&mut self, context: &mut PollContext<'_>) -> bool {
        self.sort_replies();
        self.expire(context.client);
        let now = context.client.now();
        let is_stale = self.engine.paused && self.last_wanted + POSITION_KEPT <= now;
        let ready = self.readiness(context).filter(|_| !is_stale);
        // In one stretch, so that no request leaves on a position that is being given up.
        let (wanted, closed, news) = self.pending_requests.lock(|pending| {
            let wanted = pending.open > 0 || !self.on_demand;
            let ready = ready.filter(|_| wanted);
            (wanted, pending.closed && pending.open == 0, core::mem::replace(&mut pending.ready, ready) != ready)
        });
        if wanted && is_stale {
            self.consumer.shared.lock(|state| {
                let read = state.slots().iter_mut().filter(|slot| slot.next != Next::Unassigned);
                read.for_each(|slot| slot.seek(Next::Latest));
            });
        }
        if wanted || !self.engine.paused {
            self.last_wanted = now;
        }
        self.engine.paused = !wanted;
        if closed && self.consumer.shared.lock(|state| state.close_by.is_none()) {
            self.consumer.begin_close(now);
        }
        context.result.progress |= news;
        if wanted && !closed {
            // No request leaves before the reply topic exists, so no responder would ever create it.
            context.client.need_topic(self.engine.topic_id(0), Purpose::Writing);
            if self.needs_producer_id {
                context.client.need_producer_id();
            }
        }
        self.engine.advance(context)
    }

    fn write(&mut self, client: &mut Client, link: usize, out: &mut Writer<'_>) -> bool {
        self.engine.write(client, link, out)
    }

    fn receive(&mut self, client: &mut Client, link: usize, reply: &mut Decoder<'_>) -> Result<bool, Cause> {
        self.engine.receive(client, link, reply)
    }

    fn closed(&mut self, link: usize) {
        self.engine.closed(link);
    }

    fn partition_leader(&mut self, client: &mut Client, topic: u16, partition: u16, leader: NodeId) {
        self.engine.partition_leader(client, topic, partition, leader);
    }

    fn broker_gone(&mut self, broker: NodeId) {
        self.engine.broker_gone(broker);
    }

    fn end(&mut self) {
        self.pending_requests.lock(|pending| pending.closed = true);
        self.settle_all(&mut |_| Some(Err(Error::Closed)));
    }
}
