//! JoinGroup, versions 2 and 4, which have the same fields.

use alloc::string::String;
use alloc::vec::Vec;

use super::{read_array, read_embedded, read_text, write_embedded};
use crate::common::codec::Writer;
use crate::common::time::Span;
use crate::kafka::wire::{Api, Decoder};

const KEY: u8 = 11;
pub const V2: Api = Api::classic(KEY, 2);
/// Kafka has this version from 2.2 on. It gives a new member its id before the rebalance, so the member can leave
/// during the rebalance.
pub const V4: Api = Api::classic(KEY, 4);

pub struct Request<'a> {
    pub group_id: &'a str,
    pub session_timeout: Span,
    pub rebalance_timeout: Span,
    /// It is empty in a first join.
    pub member_id: &'a str,
}

impl Request<'_> {
    /// Writes a request that subscribes to `topics`, and offers the range strategy.
    pub fn write<'t>(&self, out: &mut Writer<'_>, topics: impl Iterator<Item = &'t str> + Clone) {
        out.string(self.group_id);
        out.i32(self.session_timeout.0 as i32);
        out.i32(self.rebalance_timeout.0 as i32);
        out.string(self.member_id);
        out.string("consumer"); // protocol_type
        out.i32(1); // The number of protocols.
        out.string("range");
        write_embedded(out, |out| {
            out.i32(topics.clone().count() as i32);
            topics.for_each(|topic| out.string(topic));
        });
    }
}

pub struct Reply {
    pub generation_id: i32,
    pub member_id: String,
    /// The whole group, if this member is to lead it.
    pub members: Vec<Member>,
}

pub struct Member {
    pub id: String,
    pub topics: Vec<String>,
}

/// Reads the fields after the status. Gives `None` if they are malformed.
pub fn read(reply: &mut Decoder<'_>) -> Option<Reply> {
    let (generation_id, _protocol_name, _leader) = (reply.i32(), reply.string(), reply.string());
    // A member with no id could never sync, and would not know that it has to join again.
    let member_id = read_text(reply).filter(|id| !id.is_empty())?;
    let members = read_array(reply, |reply| {
        let id = read_text(reply)?;
        // A member whose subscription is malformed gets no partitions, and the others carry on.
        Some(Member { id, topics: read_array(&mut read_embedded(reply)?, read_text).unwrap_or_default() })
    })?;
    Some(Reply { generation_id, member_id, members })
}
