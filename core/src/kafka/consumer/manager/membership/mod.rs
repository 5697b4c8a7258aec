//! Being a member of a group. The rest of the consumer knows only [`MembershipManager`], and none of its requests.
//!
//! | part | job |
//! |---|---|
//! | [`classic`], with [`leader`] and [`assignor`] | the classic protocol |
//! | [`consumer_protocol`] | the protocol of KIP-848 |
//! | [`owned`] | starting to read partitions, and giving them up once the application has finished with them |
//! | [`poll_timer`] | finding out that the application has hung |
//!
//! The runner does all of it, so heartbeats go on while the application is busy.

mod assignor;
mod classic;
mod consumer_protocol;
mod leader;
mod owned;
mod poll_timer;
mod protocol;

use alloc::boxed::Box;
use alloc::vec::Vec;

use classic::ClassicProtocol;
use consumer_protocol::ConsumerProtocol;
use owned::OwnedPartitions;
use poll_timer::PollTimer;
use protocol::{Intent, Parts, Protocol};

use super::context::Context;
use super::coordinator::CoordinatorManager;
use super::request::{CommitVerdict, Request};
use crate::common::link::Outgoing;
use crate::common::logging::emit;
use crate::kafka::consumer::subscription::heap::GroupProtocol;
use crate::kafka::consumer::{Subscription, linked};
use crate::kafka::wire::Decoder;
use crate::kafka::wire::consumer::group;
use crate::kafka::wire::consumer::member::MemberIdentity;
use crate::{Cause, ErrorCode};

/// It is empty for a consumer that joins no group.
pub(super) struct MembershipManager(Option<Box<Member>>);

struct Member {
    protocol: Box<dyn Protocol>,
    owned: OwnedPartitions,
    poll_timer: PollTimer,
    intent: Intent,
    /// The bytes of the reply so far.
    reply: Vec<u8>,
}

impl MembershipManager {
    pub fn new(settings: &Subscription) -> Self {
        Self((linked::MEMBERSHIP.is_linked() && settings.joins).then(|| {
            let protocol: Box<dyn Protocol> = match settings.heap.group.protocol.unwrap_or_default() {
                GroupProtocol::Classic => Box::new(ClassicProtocol::new(settings)),
                GroupProtocol::Consumer => Box::<ConsumerProtocol>::default(),
            };
            let (owned, poll_timer, reply) = Default::default();
            Box::new(Member { protocol, owned, poll_timer, intent: Intent::Read, reply })
        }))
    }

    /// Acts on the deadlines, which also pass while a request is in flight.
    pub fn begin_turn(&mut self, cx: &mut Context<'_>, is_closing: bool) {
        let Some(Member { protocol, owned, poll_timer, intent, .. }) = self.member_mut() else { return };
        if protocol.is_unsupported() {
            emit!(
                warn,
                "the broker lacks the consumer protocol, so {} is joined as a classic group",
                cx.settings.group_id()
            );
            owned.lose(cx, "the protocol has changed");
            *protocol = Box::new(ClassicProtocol::new(cx.settings));
        }
        if is_closing {
            *intent = Intent::Close;
            return;
        }
        *intent = if poll_timer.has_expired(cx) { Intent::StayOut } else { Intent::Read };
        let reason = if *intent == Intent::StayOut || owned.is_revocation_overdue(cx) {
            "the application has taken longer than max.poll.interval.ms"
        } else if !protocol.waits_for_group() && owned.has_session_ended(cx) {
            "the coordinator has not answered within session.timeout.ms"
        } else {
            return owned.poll_settled(cx);
        };
        owned.lose(cx, reason);
        protocol.restart();
    }

    /// Chooses the next request for the coordinator. `for_offsets` is the one that the commit manager wants.
    ///
    /// It must not be called while a request to the coordinator is in flight.
    pub fn poll(&mut self, cx: &mut Context<'_>, for_offsets: Option<Request>) -> Option<Request> {
        let Some(member) = self.member_mut() else { return for_offsets };
        let request = member.protocol.poll(cx, &mut member.owned, for_offsets, member.intent);
        member.owned.poll_settled(cx);
        request
    }

    /// Writes the request that [`Self::poll`] has chosen.
    pub fn write(
        &mut self,
        cx: &mut Context<'_>,
        coordinator: &mut CoordinatorManager,
        link: usize,
        out: &mut Outgoing,
    ) -> bool {
        self.member_mut()
            .is_some_and(|it| it.protocol.write(cx, Parts { owned: &mut it.owned, coordinator }, link, out))
    }

    /// Collects the reply, and acts on it once it is whole.
    pub fn receive(
        &mut self,
        cx: &mut Context<'_>,
        coordinator: &mut CoordinatorManager,
        decoder: &mut Decoder<'_>,
    ) -> Result<(), Cause> {
        let Member { protocol, owned, reply, .. } = self.member_mut().ok_or(Cause::Malformed)?;
        let Some(body) = group::collect(decoder, reply) else { return Ok(()) };
        protocol.take_reply(cx, Parts { owned, coordinator }, &body).ok_or(Cause::Malformed)
    }

    /// The link of the request in flight has closed.
    pub fn request_lost(&mut self) {
        if let Some(member) = self.member_mut() {
            member.reply = Vec::new();
            member.protocol.request_lost();
        }
    }

    /// Gives up the partitions, and joins the group of the same name in another cluster as a new member.
    pub fn leave_cluster(&mut self, cx: &Context<'_>) {
        if let Some(member) = self.member_mut() {
            member.owned.lose(cx, "the brokers belong to another cluster");
            *self = Self::new(cx.settings);
        }
    }

    /// Acts on an error in the reply to a commit, and gives what is to become of the commit.
    pub fn take_commit_error(&mut self, cx: &mut Context<'_>, code: ErrorCode) -> CommitVerdict {
        self.member_mut().map_or(CommitVerdict::Refused, |it| it.protocol.take_commit_error(cx, &mut it.owned, code))
    }

    /// Tells the group that the subscription's topics have changed.
    pub fn resubscribe(&mut self) {
        if let Some(member) = self.member_mut() {
            member.protocol.resubscribe();
        }
    }

    /// Under which name, generation and ids the consumer has its partitions. Any commit of their offsets carries it.
    pub fn identity<'a>(&'a self, cx: &Context<'a>) -> MemberIdentity<'a> {
        match self.protocol() {
            Some(member) => protocol::identity(cx, member.generation_and_id()),
            None => MemberIdentity::outside(cx.settings.group_id()),
        }
    }

    /// Whether the coordinator may count this consumer among the members, and has yet to be told that it leaves.
    pub fn has_to_leave(&self) -> bool {
        self.protocol().is_some_and(Protocol::has_to_leave)
    }

    /// Whether a consumer that is closing should hang up rather than wait for the reply.
    pub fn should_abandon_request(&self, is_closed: bool) -> bool {
        self.protocol().is_some_and(|it| it.waits_for_group() && (is_closed || it.can_close_without_reply()))
    }

    fn protocol(&self) -> Option<&dyn Protocol> {
        self.0.as_ref().filter(|_| linked::MEMBERSHIP.is_linked()).map(|member| &*member.protocol)
    }

    fn member_mut(&mut self) -> Option<&mut Member> {
        self.0.as_deref_mut().filter(|_| linked::MEMBERSHIP.is_linked())
    }
}
