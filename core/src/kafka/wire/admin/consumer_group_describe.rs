//! ConsumerGroupDescribe, version 0, for a group under the consumer protocol (KIP-848). It is flexible.

use super::fields::{DescribedGroup, DescribedMember, begin_only_item, enter_only_item};
use crate::common::codec::Writer;
use crate::kafka::wire::consumer::group::embedded::NamedPartitions;
use crate::kafka::wire::consumer::group::{leave_struct, read_array, read_text};
use crate::kafka::wire::{Api, Decoder, Encoding};

pub const API: Api = Api { key: 69, version: 0, encoding: Encoding::Flexible };

pub fn write(out: &mut Writer<'_>, group_id: &str) {
    begin_only_item(out, API);
    API.encoding.string(out, group_id);
    out.i8(false.into()); // include_authorized_operations
    API.encoding.end_struct(out);
}

pub fn read(reply: &mut Decoder<'_>) -> Option<DescribedGroup> {
    enter_only_item(reply)?;
    let (code, _message, _group_id, state) = (reply.error_code(), reply.string(), reply.string(), read_text(reply)?);
    let (_group_epoch, _assignment_epoch, _assignor) = (reply.i32(), reply.i32(), reply.string());
    Some(DescribedGroup { code, state, members: read_array(reply, read_member)? })
}

fn read_member(member: &mut Decoder<'_>) -> Option<DescribedMember> {
    let (id, instance_id, _rack, _epoch) = (read_text(member)?, read_text(member)?, member.string(), member.i32());
    let (client_id, host) = (read_text(member)?, read_text(member)?);
    let (_topics, _pattern) = (read_array(member, |topic| read_text(topic).map(drop))?, member.string());
    let (partitions, _target) = (read_assignment(member)?, read_assignment(member)?);
    leave_struct(member)?;
    Some(DescribedMember { id, instance_id, client_id, host, partitions })
}

fn read_assignment(member: &mut Decoder<'_>) -> Option<NamedPartitions> {
    let topics = read_array(member, |topic| {
        let (_uuid, name) = (topic.uuid(), read_text(topic)?);
        let partitions = read_array(topic, |index| Some(index.i32()))?;
        leave_struct(topic).map(|()| (name, partitions))
    })?;
    leave_struct(member).map(|()| topics)
}
