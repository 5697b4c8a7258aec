//! The runner's side of a health check: each broker that the client uses must show life within a limit.
//!
//! The check asks each link for Metadata about no topic, so no topic can spoil it. The answer may wait behind records.
//! So after half of the limit, a link that keeps its usual pace passes without one. For a link that is overdue, the
//! check opens a second link, and a login there passes too.

use alloc::boxed::Box;
use alloc::sync::Weak;
use alloc::vec::Vec;

use once_cell::race::OnceBox;

use crate::common::link::Outgoing;
use crate::common::peer::Peer;
use crate::common::time::Span;
use crate::kafka::client::{Client, ClosedLink, MetadataUpdate, NodeId, Refusal};
use crate::kafka::request_manager::{Attached, PollContext, RequestManager, RequestManagers};
use crate::kafka::wire::Decoder;
use crate::kafka::wire::metadata::{self, Event};
use crate::{Cause, Error, Instant, Trouble};

/// Where the runner leaves the result.
pub(super) type Verdict = OnceBox<Result<(), Error>>;

/// A Metadata request that is in flight.
struct Question {
    link: usize,
    peer: Peer,
    /// The brokers that the reply has listed so far, of those that are silent or have failed.
    listed: Vec<NodeId>,
    lists_any: bool,
}

pub(super) struct HealthCheck {
    rest: RequestManagers,
    /// The caller withdraws the check by dropping this.
    verdict: Weak<Verdict>,
    halfway: Instant,
    deadline: Instant,
    has_begun: bool,
    /// The peers that have shown life.
    alive: Vec<Peer>,
    /// The brokers that have yet to.
    silent: Vec<NodeId>,
    questions: Vec<Question>,
    second_links: Vec<(usize, Peer)>,
}

impl HealthCheck {
    pub fn new(now: Instant, limit: Span, verdict: Weak<Verdict>) -> Self {
        Self {
            rest: RequestManagers::default(),
            verdict,
            halfway: now + Span(limit.0 / 2),
            deadline: now + limit,
            has_begun: false,
            alive: Vec::new(),
            silent: Vec::new(),
            questions: Vec::new(),
            second_links: Vec::new(),
        }
    }

    /// Whether a sign of life from `peer` would be news.
    fn awaits(&self, peer: Peer) -> bool {
        self.alive.is_empty() || self.silent.contains(&peer.0)
    }

    fn note_alive(&mut self, peer: Peer) {
        self.silent.retain(|&broker| broker != peer.0);
        self.alive.push(peer);
    }

    /// Gives the result once there is one. Until then, it asks for the links that the check needs.
    fn judge(&mut self, poll: &mut PollContext<'_>) -> Option<Result<(), Error>> {
        if let Some(cause) = poll.refusal.and_then(Refusal::general_cause) {
            return Some(Err(Error::Unavailable(cause)));
        }
        let client = &mut *poll.client;
        if !core::mem::replace(&mut self.has_begun, true) {
            self.silent
                .extend((0..client.links.len()).filter_map(|link| client.links.shared_peer(link)?.broker().ok()));
        }
        if !poll.offline && client.context.timer.is_past_or_arm(self.halfway) {
            self.look_past_queues(client);
        }
        if !self.alive.is_empty() && self.silent.is_empty() {
            return Some(Ok(()));
        } else if client.context.timer.is_past_or_arm(self.deadline) {
            return Some(Err(Error::TimedOut(Some(self.trouble(client)))));
        }
        if self.alive.is_empty() {
            client.links.need_any_broker();
        }
        self.silent.iter().for_each(|&broker| _ = client.share_link(broker));
        poll.result.stalled = true;
        None
    }

    /// Tells a slow link from a dead broker, where no answer has come.
    fn look_past_queues(&mut self, client: &mut Client) {
        while let Some(index) = self.second_links.iter().position(|&(link, _)| client.links.has_logged_in(link)) {
            let (link, peer) = self.second_links.swap_remove(index);
            client.hang_up(link);
            self.note_alive(peer);
        }
        for link in 0..client.links.len() {
            let is_awaited = |&peer: &Peer| self.awaits(peer) && client.links.has_logged_in(link);
            let Some(peer) = client.links.shared_peer(link).filter(is_awaited) else { continue };
            if !client.links.is_overdue(link, &client.context) {
                self.note_alive(peer);
            } else if self.second_links.iter().all(|&(_, to)| to != peer)
                && client.has_socket_to_spare()
                && client.is_worth_trying(peer.0)
            {
                self.second_links.extend(client.links.open_second(peer, &client.context).map(|link| (link, peer)));
            }
        }
    }

    /// Names a peer that has not answered, and the cause if one is known.
    fn trouble(&self, client: &Client) -> Trouble {
        let links = &client.links;
        let mut connected = (0..links.len()).filter(|&link| links.has_logged_in(link));
        if let Some(peer) = connected.find_map(|link| links.shared_peer(link).filter(|&peer| self.awaits(peer))) {
            return client.describe(Cause::NoReply, Some(peer), None);
        }
        match client.health.fault() {
            Some(fault) if fault.peer.map_or(self.alive.is_empty(), |peer| self.awaits(peer)) => {
                client.describe(fault.cause, fault.peer, None)
            }
            _ => client.describe(Cause::StillConnecting, self.silent.first().copied().map(Peer), None),
        }
    }

    /// The cluster's list decides which brokers count. One that has left it does not. One that has failed does, although
    /// it has no link between two attempts.
    fn take_answer(&mut self, question: Question) {
        if question.lists_any {
            self.silent = question.listed;
            self.silent.retain(|&broker| !self.alive.contains(&Peer(broker)));
        }
        self.note_alive(question.peer);
    }

    fn is_wanted(&self) -> bool {
        self.verdict.upgrade().is_some_and(|verdict| verdict.get().is_none())
    }
}

impl RequestManager for HealthCheck {
    fn advance(&mut self, poll: &mut PollContext<'_>) -> bool {
        if self.is_wanted() {
            let Some(result) = self.judge(poll) else { return true };
            self.verdict.upgrade().into_iter().for_each(|verdict| _ = verdict.set(Box::new(result)));
            poll.result.progress = true;
        }
        self.second_links.drain(..).for_each(|(link, _)| poll.client.hang_up(link));
        // A reply has to be read, whether or not the caller still waits.
        !self.questions.is_empty()
    }

    fn write(&mut self, client: &mut Client, link: usize, out: &mut Outgoing) -> bool {
        let Some(peer) = client.links.shared_peer(link).filter(|&peer| self.awaits(peer)) else { return false };
        if !self.is_wanted() || !client.takes_managed_request(link) {
            return false;
        }
        self.questions.push(Question { link, peer, listed: Vec::new(), lists_any: false });
        client.write_managed_request(link, (metadata::API, Span(0)), &mut out.split().0, &mut |_, out| {
            metadata::Request::begin(out, metadata::API).end(out, false);
            true
        })
    }

    fn receive(&mut self, client: &mut Client, link: usize, reply: &mut Decoder<'_>) -> bool {
        let Some(index) = self.questions.iter().position(|question| question.link == link) else { return false };
        let question = &mut self.questions[index];
        while let Some(event) = metadata::read(reply) {
            let Event::Broker { id, host, port } = event else { continue };
            question.lists_any = true;
            if (self.silent.contains(&id) || client.links.has_failed(id)) && !question.listed.contains(&id) {
                question.listed.push(id);
                // An idle producer has no other way to learn that the broker has moved.
                client.learn_address(id, host, port).unwrap_or_else(|cause| reply.fail(cause));
            }
        }
        if reply.is_finished() {
            let question = self.questions.swap_remove(index);
            self.take_answer(question);
        }
        true
    }

    fn update_metadata(&mut self, _: &mut Client, update: MetadataUpdate) {
        if let MetadataUpdate::BrokerGone(gone) = update {
            self.silent.retain(|&broker| broker != gone);
        }
    }

    fn closed(&mut self, _: &mut Client, closed: &ClosedLink) {
        self.questions.retain(|question| question.link != closed.link);
        self.second_links.retain(|&(link, _)| link != closed.link);
    }
}

impl Attached for HealthCheck {
    fn rest(&mut self) -> &mut RequestManagers {
        &mut self.rest
    }
}
