//! ConsumerGroupHeartbeat, version 0: the one request of the consumer protocol (KIP-848).
//!
//! In version 1 the member makes up its own id. A device may have no random numbers to make that unique.

use alloc::string::String;
use alloc::vec::Vec;

use super::{leave_struct, read_array, read_text, write_timeout};
use crate::common::codec::Writer;
use crate::common::time::Span;
use crate::kafka::wire::consumer::member::{MemberIdentity, write_nullable};
use crate::kafka::wire::{Api, Decoder, Encoding, TopicUuid};

const ENCODING: Encoding = Encoding::Flexible;
/// Kafka has this request from 4.0 on.
pub const API: Api = Api { key: 68, version: 0, encoding: ENCODING };

// Member epochs that have a meaning of their own.
pub const JOIN: i32 = 0;
pub const LEAVE: i32 = -1;
/// A static member leaves, and the group keeps its partitions for it.
pub const LEAVE_FOR_NOW: i32 = -2;

/// Partitions, by the ids of their topics.
pub type PartitionsById = Vec<(TopicUuid, Vec<i32>)>;

/// The fields that a heartbeat may leave out while they are unchanged.
pub struct Details<'a> {
    pub rebalance_timeout: Span,
    pub topics: Vec<&'a str>,
    /// The name of one of the broker's assignors.
    pub assignor: Option<&'a str>,
    pub owned: PartitionsById,
}

pub fn write(out: &mut Writer<'_>, member: MemberIdentity<'_>, details: Option<&Details<'_>>) {
    ENCODING.string(out, member.group_id);
    ENCODING.string(out, member.member_id);
    out.i32(member.generation);
    write_nullable(out, ENCODING, member.instance_id);
    write_nullable(out, ENCODING, None); // rack_id
    if let Some(details) = details {
        write_timeout(out, details.rebalance_timeout);
        write_array(out, &details.topics, |out, topic| ENCODING.string(out, topic));
        write_nullable(out, ENCODING, details.assignor);
        write_array(out, &details.owned, |out, (topic, partitions)| {
            out.bytes(&topic.0);
            write_array(out, partitions, |out, &partition| out.i32(partition));
            ENCODING.end_struct(out);
        });
    } else {
        out.i32(-1);
        out.bytes(&[0; 3]); // Three nulls.
    }
    ENCODING.end_struct(out);
}

fn write_array<T>(out: &mut Writer<'_>, items: &[T], write_item: impl Fn(&mut Writer<'_>, &T)) {
    let array = ENCODING.begin_array(out);
    items.iter().for_each(|item| write_item(out, item));
    array.end(out, items.len() as u32);
}

pub struct Reply {
    /// It may be empty, unless this is the reply to a join.
    pub member_id: String,
    pub member_epoch: i32,
    pub heartbeat_interval: Span,
    /// All the partitions that the member is to have, if they have changed.
    pub assignment: Option<PartitionsById>,
}

/// Reads the fields after the status. Gives `None` if they are malformed.
pub fn read(reply: &mut Decoder<'_>) -> Option<Reply> {
    let (_error_message, member_id) = (reply.string(), read_text(reply)?);
    let (member_epoch, heartbeat_interval) = (reply.i32(), Span(reply.i32().max(0) as u32));
    let has_assignment = reply.u8() as i8 >= 0;
    let assignment = if has_assignment { Some(read_array(reply, read_topic)?) } else { None };
    reply.emit(Reply { member_id, member_epoch, heartbeat_interval, assignment })
}

fn read_topic(reply: &mut Decoder<'_>) -> Option<(TopicUuid, Vec<i32>)> {
    let id = reply.uuid();
    let partitions = read_array(reply, |index| Some(index.i32()))?;
    leave_struct(reply).map(|()| (id, partitions))
}
