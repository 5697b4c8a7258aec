//! LeaveGroup, version 1. The reply holds only what [`read_status`](super::read_status) reads.

use crate::common::codec::Writer;
use crate::kafka::wire::Api;
use crate::kafka::wire::consumer::member::MemberIdentity;

pub const API: Api = Api::classic(13, 1);

pub fn write(out: &mut Writer<'_>, member: MemberIdentity<'_>) {
    out.string(member.group_id);
    out.string(member.member_id);
}
