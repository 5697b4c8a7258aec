//! Heartbeat, versions 1 and 3. The reply holds only what [`read_status`](super::read_status) reads.

use crate::common::codec::Writer;
use crate::kafka::wire::Api;
use crate::kafka::wire::consumer::member::MemberIdentity;

const KEY: u8 = 12;

/// Only a static member needs version 3, which came with JoinGroup 5.
pub fn api(member: MemberIdentity<'_>) -> Api {
    Api::classic(KEY, if member.instance_id.is_some() { 3 } else { 1 })
}

pub fn write(out: &mut Writer<'_>, member: MemberIdentity<'_>) {
    member.write(out, api(member).encoding, member.instance_id.is_some());
}
