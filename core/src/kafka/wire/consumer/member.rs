//! The fields that tell a coordinator which member a request is from.

use crate::common::codec::Writer;
use crate::kafka::wire::Encoding;

/// A consumer's place in its group. A coordinator checks it before it takes a heartbeat or an offset.
#[derive(Clone, Copy)]
pub struct MemberIdentity<'a> {
    pub group_id: &'a str,
    /// The generation or, under the consumer protocol, the member epoch. It is -1 for a consumer that is not a member.
    pub generation: i32,
    pub member_id: &'a str,
    pub instance_id: Option<&'a str>,
}

impl<'a> MemberIdentity<'a> {
    /// The identity of a consumer that only keeps its offsets in the group.
    pub fn outside(group_id: &'a str) -> Self {
        Self { group_id, generation: -1, member_id: "", instance_id: None }
    }

    /// Writes the fields in the order of SyncGroup, Heartbeat and OffsetCommit.
    pub(super) fn write(&self, out: &mut Writer<'_>, encoding: Encoding, has_instance_id: bool) {
        encoding.string(out, self.group_id);
        out.i32(self.generation);
        encoding.string(out, self.member_id);
        if has_instance_id {
            write_nullable(out, encoding, self.instance_id);
        }
    }
}

pub(super) fn write_nullable(out: &mut Writer<'_>, encoding: Encoding, text: Option<&str>) {
    match text {
        Some(text) => encoding.string(out, text),
        None if encoding.is_flexible() => out.i8(0),
        None => out.i16(-1),
    }
}
