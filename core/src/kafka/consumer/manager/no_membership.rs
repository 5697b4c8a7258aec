//! The stand-in for `membership` where there is no heap. Such a consumer is never a member of its group.

use super::context::Context;
use super::coordinator::CoordinatorManager;
use super::request::{CommitVerdict, Request};
use crate::common::link::Outgoing;
use crate::kafka::consumer::Subscription;
use crate::kafka::wire::Decoder;
use crate::kafka::wire::consumer::member::MemberIdentity;
use crate::{Cause, ErrorCode};

pub(super) struct MembershipManager(());

impl MembershipManager {
    pub fn new(_: &Subscription) -> Self {
        Self(())
    }

    pub fn begin_turn(&mut self, _: &mut Context<'_>, _is_closing: bool) {}

    pub fn poll(&mut self, _: &mut Context<'_>, for_offsets: Option<Request>) -> Option<Request> {
        for_offsets
    }

    pub fn write(&mut self, _: &mut Context<'_>, _: &mut CoordinatorManager, _link: usize, _: &mut Outgoing) -> bool {
        false
    }

    pub fn receive(
        &mut self,
        _: &mut Context<'_>,
        _: &mut CoordinatorManager,
        _: &mut Decoder<'_>,
    ) -> Result<(), Cause> {
        Err(Cause::Malformed)
    }

    pub fn resubscribe(&mut self) {}

    pub fn request_lost(&mut self) {}

    pub fn leave_cluster(&mut self, _: &Context<'_>) {}

    pub fn take_commit_error(&mut self, _: &mut Context<'_>, _: ErrorCode) -> CommitVerdict {
        CommitVerdict::Refused
    }

    pub fn identity<'a>(&self, cx: &Context<'a>) -> MemberIdentity<'a> {
        MemberIdentity::outside(cx.settings.group_id())
    }

    pub fn has_to_leave(&self) -> bool {
        false
    }

    pub fn should_abandon_request(&self, _is_closed: bool) -> bool {
        false
    }
}
