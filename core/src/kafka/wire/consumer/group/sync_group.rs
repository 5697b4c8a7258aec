//! SyncGroup, versions 1 and 3.

use alloc::string::String;

use super::embedded::{Assignment, read_bytes};
use crate::common::codec::Writer;
use crate::kafka::wire::consumer::member::MemberIdentity;
use crate::kafka::wire::{Api, Decoder};

const KEY: u8 = 14;

/// Only a static member needs version 3, which came with JoinGroup 5.
pub fn api(member: MemberIdentity<'_>) -> Api {
    Api::classic(KEY, if member.instance_id.is_some() { 3 } else { 1 })
}

/// `assignments` has each member's id and partitions. Only the leader sends any.
pub fn write(out: &mut Writer<'_>, member: MemberIdentity<'_>, assignments: &[(String, Assignment)]) {
    member.write(out, api(member).encoding, member.instance_id.is_some());
    out.i32(assignments.len() as i32);
    for (member_id, assignment) in assignments {
        out.string(member_id);
        assignment.write(out);
    }
}

/// Reads the fields after the status. Gives `None` if they are malformed.
pub fn read(reply: &mut Decoder<'_>) -> Option<Assignment> {
    let bytes = read_bytes(reply);
    Assignment::read(reply.emit(bytes)?)
}
