//! The stand-in for `membership` where there is no heap. Such a consumer is never a member of its group.

use super::context::Context;
use super::coordinator::CoordinatorManager;
use super::request::Request;
use crate::common::codec::Writer;
use crate::kafka::wire::Decoder;
use crate::{Cause, ErrorCode};

#[derive(Default)]
pub(super) struct MembershipManager(());

impl MembershipManager {
    pub fn poll(&mut self, _: &mut Context<'_>, for_offsets: Option<Request>, _is_closing: bool) -> Option<Request> {
        for_offsets
    }

    pub fn write(&mut self, _: &mut Context<'_>, _link: usize, _: &mut Writer<'_>) -> bool {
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

    pub fn request_lost(&mut self) {}

    pub fn take_rebalance_error(&mut self, _: &Context<'_>, _: ErrorCode) -> bool {
        false
    }

    pub fn generation_and_id(&self) -> (i32, &str) {
        (-1, "")
    }

    pub fn may_be_member(&self) -> bool {
        false
    }

    pub fn should_abandon_request(&self, _is_closed: bool) -> bool {
        false
    }
}
