//! JoinGroup, versions 2, 4 and 5.

use alloc::string::String;
use alloc::vec::Vec;

use super::embedded::{MemberSubscription, read_bytes};
use super::{read_array, read_text, write_timeout};
use crate::common::codec::Writer;
use crate::common::time::Span;
use crate::kafka::wire::consumer::member::{MemberIdentity, write_nullable};
use crate::kafka::wire::{Api, Decoder};

const KEY: u8 = 11;
pub const V2: Api = Api::classic(KEY, 2);
/// Kafka has this version from 2.2 on. It gives a new member its id before the rebalance, so the member can leave
/// during the rebalance.
pub const V4: Api = Api::classic(KEY, 4);
/// Kafka has this version from 2.3 on. It has static members.
pub const V5: Api = Api::classic(KEY, 5);

pub struct Request<'a> {
    pub api: Api,
    /// Its id is empty in a first join.
    pub member: MemberIdentity<'a>,
    pub session_timeout: Span,
    pub rebalance_timeout: Span,
    /// The names of the assignors that the member offers, best first.
    pub assignors: &'a [&'a str],
    pub subscription: &'a MemberSubscription,
}

impl Request<'_> {
    pub fn write(&self, out: &mut Writer<'_>) {
        out.string(self.member.group_id);
        write_timeout(out, self.session_timeout);
        write_timeout(out, self.rebalance_timeout);
        out.string(self.member.member_id);
        if self.api == V5 {
            write_nullable(out, self.api.encoding, self.member.instance_id);
        }
        out.string("consumer"); // protocol_type
        out.i32(self.assignors.len() as i32);
        for name in self.assignors {
            out.string(name);
            self.subscription.write(out);
        }
    }
}

pub struct Reply {
    pub generation: i32,
    /// The name of the assignor that the group has chosen.
    pub assignor: String,
    pub member_id: String,
    /// The whole group, if this member is to lead it.
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub id: String,
    pub instance_id: Option<String>,
    pub subscription: MemberSubscription,
}

/// Reads the fields after the status. Gives `None` if they are malformed.
pub fn read(reply: &mut Decoder<'_>, api: Api) -> Option<Reply> {
    let (generation, assignor, _leader) = (reply.i32(), read_text(reply)?, reply.string());
    // A member with no id could never sync, and would not know that it has to join again.
    let member_id = read_text(reply).filter(|id| !id.is_empty())?;
    let members = read_array(reply, |reply| {
        let id = read_text(reply)?;
        let instance_id = if api == V5 { Some(read_text(reply)?).filter(|id| !id.is_empty()) } else { None };
        Some(Member { id, instance_id, subscription: MemberSubscription::read(read_bytes(reply)) })
    })?;
    Some(Reply { generation, assignor, member_id, members })
}
