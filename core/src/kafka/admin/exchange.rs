//! The runner's side of a chore: one attempt at one request, whose reply is kept whole.

use alloc::boxed::Box;
use alloc::sync::Weak;
use alloc::vec;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering};

use once_cell::race::OnceBox;

use crate::common::codec::Writer;
use crate::common::link::{Hangup, Outgoing};
use crate::common::peer::Peer;
use crate::common::time::Span;
use crate::kafka::client::{Client, ClosedLink, MetadataUpdate, Refusal};
use crate::kafka::request_manager::{Attached, PollContext, RequestManager, RequestManagers};
use crate::kafka::wire::consumer::group;
use crate::kafka::wire::{Api, Decoder, REQUEST_HEADER_LEN};
use crate::{BrokerMetadata, Cause, Trouble};

/// An encoder leaves out a topic that does not fit. One that ends with this much room has left out none.
const SPARE_ROOM: usize = 512;

/// A request's body in each version that would do, best first.
#[derive(Clone)]
pub(super) struct Request {
    bodies: Vec<(Api, Vec<u8>)>,
    /// Whether it changes anything in the cluster.
    pub is_change: bool,
}

impl Request {
    pub fn new(versions: &[Api], write: impl Fn(&mut Writer<'_>, Api)) -> Self {
        let encode = |&api: &Api| {
            let mut size = 2 * SPARE_ROOM;
            loop {
                let (mut body, mut len) = (vec![0; size], 0);
                write(&mut Writer::new(&mut body, &mut len), api);
                if len + SPARE_ROOM <= size {
                    body.truncate(len);
                    return (api, body);
                }
                size = 2 * len.max(size);
            }
        };
        Self { bodies: versions.iter().map(encode).collect(), is_change: false }
    }

    pub fn changing(self, is_change: bool) -> Self {
        Self { is_change, ..self }
    }
}

pub(super) enum Answer {
    Reply(Api, Vec<u8>),
    /// The broker could not be reached, or the link ended before the reply.
    NoReply(Option<Trouble>),
    /// Another attempt would fare no better.
    Failed(Cause),
}

/// What the caller and the runner share. The caller withdraws the request by dropping it.
#[derive(Default)]
pub(super) struct Mailbox {
    is_taken: AtomicBool,
    pub answer: OnceBox<Answer>,
}

impl Mailbox {
    /// Takes the request, for the runner to send it or for the caller to withdraw it. Only the first call gives `true`.
    pub fn take_request(&self) -> bool {
        !self.is_taken.swap(true, Ordering::Relaxed)
    }
}

pub(super) struct Exchange {
    rest: RequestManagers,
    request: Request,
    /// Without one, any broker will do.
    broker: Option<BrokerMetadata>,
    has_told_address: bool,
    mailbox: Weak<Mailbox>,
    /// The broker's link in this turn.
    link: Option<usize>,
    in_flight: Option<(usize, Api)>,
    reply: Vec<u8>,
    answer: Option<Answer>,
}

impl Exchange {
    pub fn new(request: Request, broker: Option<BrokerMetadata>, mailbox: Weak<Mailbox>) -> Self {
        Self {
            rest: RequestManagers::default(),
            request,
            broker,
            has_told_address: false,
            mailbox,
            link: None,
            in_flight: None,
            reply: Vec::new(),
            answer: None,
        }
    }

    /// Tells the client what the request needs in this turn. Gives an answer if it cannot be sent.
    fn reserve(&mut self, client: &mut Client) -> Option<Answer> {
        let Some(BrokerMetadata { id, host, port }) = &self.broker else {
            client.links.need_any_broker();
            return None;
        };
        if !core::mem::replace(&mut self.has_told_address, true)
            && let Err(cause) = client.learn_address(*id, host.as_bytes(), (*port).into())
        {
            return Some(Answer::Failed(cause));
        }
        if !client.knows(*id) || !client.is_worth_trying(*id) {
            return Some(Answer::NoReply(None));
        }
        self.link = client.share_link(*id).filter(|&link| client.takes_managed_request(link));
        None
    }
}

impl RequestManager for Exchange {
    fn advance(&mut self, poll: &mut PollContext<'_>) -> bool {
        self.link = None;
        // The reply has to be read, whether or not the caller still waits.
        if self.in_flight.is_some() {
            return true;
        }
        let Some(mailbox) = self.mailbox.upgrade() else { return false };
        let answer = self.answer.take().or(poll.refusal.and_then(Refusal::general_cause).map(Answer::Failed));
        let Some(answer) = answer.or_else(|| if poll.offline { None } else { self.reserve(poll.client) }) else {
            poll.result.stalled = true;
            return true;
        };
        _ = mailbox.answer.set(Box::new(answer));
        poll.result.progress = true;
        false
    }

    fn write(&mut self, client: &mut Client, link: usize, out: &mut Outgoing) -> bool {
        let is_chosen =
            if self.broker.is_some() { self.link == Some(link) } else { client.links.is_least_loaded(link) };
        if !is_chosen || self.in_flight.is_some() || self.answer.is_some() || !client.takes_managed_request(link) {
            return false;
        }
        let offered = client.links.get(link).versions.admin;
        let Some((api, body)) = self.request.bodies.iter().find(|(api, _)| offered.offers(*api)) else {
            self.answer = Some(Answer::Failed(Cause::Unsupported));
            client.context.needs_turn = true;
            return false;
        };
        if !self.mailbox.upgrade().is_some_and(|mailbox| mailbox.take_request()) {
            return false;
        }
        self.in_flight = Some((link, *api));
        // A flexible header ends with one more byte.
        out.reserve(REQUEST_HEADER_LEN + client.context.config.active_client_id().len() + 1 + body.len());
        client.write_managed_request(link, (*api, Span(0)), &mut out.split().0, &mut |_, out| {
            out.bytes(body);
            true
        })
    }

    fn receive(&mut self, client: &mut Client, link: usize, reply: &mut Decoder<'_>) -> bool {
        let Some((_, api)) = self.in_flight.filter(|&(own, _)| own == link) else { return false };
        if let Some(body) = group::collect(reply, &mut self.reply) {
            (self.in_flight, self.answer) = (None, Some(Answer::Reply(api, body)));
        }
        client.note_managed_reply(link);
        true
    }

    fn update_metadata(&mut self, _: &mut Client, _: MetadataUpdate) {}

    fn closed(&mut self, client: &mut Client, closed: &ClosedLink) {
        let is_lost = self.in_flight.take_if(|(link, _)| *link == closed.link).is_some();
        let peer = self.broker.as_ref().map(|broker| Peer(broker.id));
        match closed.how {
            Hangup::Failed(cause) if is_lost || self.answer.is_none() && peer == Some(Peer(closed.broker)) => {
                self.answer = Some(Answer::NoReply(Some(client.describe(cause, peer, None))));
            }
            _ if is_lost => self.answer = Some(Answer::NoReply(None)),
            _ => {}
        }
    }
}

impl Attached for Exchange {
    fn rest(&mut self) -> &mut RequestManagers {
        &mut self.rest
    }
}
