//! DescribeGroups, versions 2 and 4, for a group under the classic protocol.

use alloc::string::String;

use super::fields::{DescribedGroup, DescribedMember, begin_only_item, enter_only_item};
use crate::common::codec::Writer;
use crate::kafka::wire::consumer::group::embedded::{Assignment, read_bytes};
use crate::kafka::wire::consumer::group::{read_array, read_text};
use crate::kafka::wire::{Api, Decoder};

pub const V2: Api = Api::classic(15, 2);
/// This version has static members. Kafka has it from 2.4 on.
pub const V4: Api = Api::classic(15, 4);

/// The state of a group that the coordinator does not know under this protocol.
pub const DEAD: &str = "Dead";

pub fn write(out: &mut Writer<'_>, api: Api, group_id: &str) {
    begin_only_item(out, api);
    out.string(group_id);
    if api == V4 {
        out.i8(false.into()); // include_authorized_operations
    }
}

pub fn read(reply: &mut Decoder<'_>) -> Option<DescribedGroup> {
    enter_only_item(reply)?;
    let (code, _group_id, state) = (reply.error_code(), reply.string(), read_text(reply)?);
    let (is_of_consumers, _assignor) = (reply.string() == b"consumer", reply.string());
    let members = read_array(reply, |member| {
        let id = read_text(member)?;
        let instance_id = if member.version() == V4.version { read_text(member)? } else { String::new() };
        let (client_id, host, _subscription) = (read_text(member)?, read_text(member)?, read_bytes(member));
        // The broker passes on whatever a group's leader has sent. One bad assignment must not hide the group.
        let assignment = Some(read_bytes(member)).filter(|_| is_of_consumers).and_then(Assignment::read);
        Some(DescribedMember {
            id,
            instance_id,
            client_id,
            host,
            partitions: assignment.unwrap_or_default().partitions,
        })
    })?;
    Some(DescribedGroup { code, state, members })
}
