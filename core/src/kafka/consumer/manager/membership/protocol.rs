//! What the two group protocols have in common.

use super::owned::OwnedPartitions;
use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::common::link::Outgoing;
use crate::common::time::Span;
use crate::kafka::consumer::manager::context::Context;
use crate::kafka::consumer::manager::coordinator::CoordinatorManager;
use crate::kafka::consumer::manager::request::{CommitVerdict, Request};
use crate::kafka::wire::Api;
use crate::kafka::wire::consumer::member::MemberIdentity;

/// What the consumer wants of its group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    Read,
    /// The application has stopped polling, so others are to get its partitions.
    StayOut,
    /// The consumer makes its last commit, and leaves.
    Close,
}

/// What a protocol acts on when it writes a request or reads a reply.
pub(super) struct Parts<'a> {
    pub owned: &'a mut OwnedPartitions,
    pub coordinator: &'a mut CoordinatorManager,
}

/// A member's side of a group protocol. It has at most one request in flight.
pub(super) trait Protocol: Send {
    /// Chooses the next request for the coordinator. `for_offsets` is the one that the commit manager wants.
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        owned: &mut OwnedPartitions,
        for_offsets: Option<Request>,
        intent: Intent,
    ) -> Option<Request>;

    /// Writes the request that [`Self::poll`] has chosen. Gives whether it did.
    fn write(&mut self, cx: &mut Context<'_>, parts: Parts<'_>, link: usize, out: &mut Outgoing) -> bool;

    /// Acts on the whole body of the reply. Gives `None` if that is malformed.
    fn take_reply(&mut self, cx: &mut Context<'_>, parts: Parts<'_>, body: &[u8]) -> Option<()>;

    /// The link of the request in flight has closed.
    fn request_lost(&mut self);

    /// Acts on an error in the reply to a commit. The reply repeats the error for each partition.
    fn take_commit_error(
        &mut self,
        cx: &mut Context<'_>,
        owned: &mut OwnedPartitions,
        code: ErrorCode,
    ) -> CommitVerdict;

    /// The member has given up its partitions unasked, and has to tell the coordinator.
    fn restart(&mut self);

    /// The subscription's topics have changed.
    fn resubscribe(&mut self);

    /// The generation or the epoch in which the member got its partitions, and the member's id.
    fn generation_and_id(&self) -> (i32, &str);

    /// Whether the coordinator may count this consumer among the members, and has yet to be told that it leaves.
    fn has_to_leave(&self) -> bool;

    /// Whether the coordinator may hold the request in flight until the other members have sent theirs.
    fn waits_for_group(&self) -> bool {
        false
    }

    /// Whether a member that is closing has no use for the reply that it [waits for](Self::waits_for_group).
    fn can_close_without_reply(&self) -> bool {
        false
    }

    /// Whether the coordinator has turned out to lack this protocol.
    fn is_unsupported(&self) -> bool {
        false
    }
}

/// Writes a request of any size, by calling `body` once to measure it and once more to write it.
///
/// Other members decide how large a leader's request is. A leader that could not send it would stall the whole group.
pub(super) fn write_request(
    cx: &mut Context<'_>,
    link: usize,
    (api, wait): (Api, Span),
    out: &mut Outgoing,
    body: &dyn Fn(&Context<'_>, &mut Writer<'_>),
) -> bool {
    let mut len = 0;
    let counter = &mut Writer::new(&mut [], &mut len);
    cx.client.begin_request(link, api, counter);
    body(cx, counter);
    out.make_room(len);
    cx.write_request(link, api, wait, &mut out.split().0, &mut |cx, out| {
        body(cx, out);
        true
    })
}

pub(super) fn identity<'a>(cx: &Context<'a>, (generation, member_id): (i32, &'a str)) -> MemberIdentity<'a> {
    let (group_id, instance_id) = (cx.settings.group_id(), cx.settings.heap.group.instance_id());
    MemberIdentity { group_id, generation, member_id, instance_id }
}
