//! The classic group protocol. Its replies are read whole, since a leader needs every member's subscription at once.

use alloc::string::String;
use alloc::vec::Vec;

use super::{Api, Reader, Writer};
use crate::ErrorCode;
use crate::common::time::Span;

pub const JOIN: Api = Api::classic(11, 2);
/// From Kafka 2.2. It gives a new member its id before the rebalance, so that the member can leave during that.
pub const ID_FIRST_JOIN: Api = Api::classic(11, 4);
pub const HEARTBEAT: Api = Api::classic(12, 1);
pub const LEAVE: Api = Api::classic(13, 1);
pub const SYNC: Api = Api::classic(14, 1);

/// The answer to a first join, from version 4. It carries the id to join under.
pub const MEMBER_ID_REQUIRED: ErrorCode = ErrorCode(79);

/// Some partitions of each of some topics.
pub type Assignment = Vec<(String, Vec<i32>)>;

pub struct Member {
    pub id: String,
    pub topics: Vec<String>,
}

pub struct Joined {
    pub generation: i32,
    pub member: String,
    /// The whole group, if this member is to lead it.
    pub members: Vec<Member>,
}

pub fn write_join<'a>(
    out: &mut Writer<'_>,
    (group, member): (&str, &str),
    (session, rebalance): (Span, Span),
    topics: impl Iterator<Item = &'a str> + Clone,
) {
    out.string(group);
    out.i32(session.0 as i32);
    out.i32(rebalance.0 as i32);
    out.string(member);
    out.string("consumer");
    out.i32(1);
    out.string("range");
    write_embedded(out, |out| {
        out.i32(topics.clone().count() as i32);
        topics.for_each(|topic| out.string(topic));
    });
}

/// Writes all of a heartbeat, which is also how a sync starts.
pub fn write_heartbeat(out: &mut Writer<'_>, (group, member): (&str, &str), generation: i32) {
    out.string(group);
    out.i32(generation);
    out.string(member);
}

pub fn write_sync(out: &mut Writer<'_>, who: (&str, &str), generation: i32, assignments: &[(String, Assignment)]) {
    write_heartbeat(out, who, generation);
    out.i32(assignments.len() as i32);
    for (member, assignment) in assignments {
        out.string(member);
        write_embedded(out, |out| {
            out.i32(assignment.len() as i32);
            for (topic, partitions) in assignment {
                out.string(topic);
                out.i32(partitions.len() as i32);
                partitions.iter().for_each(|&partition| out.i32(partition));
            }
        });
    }
}

pub fn write_leave(out: &mut Writer<'_>, (group, member): (&str, &str)) {
    out.string(group);
    out.string(member);
}

/// Reads what each of these replies starts with.
pub fn read_status(reader: &mut Reader<'_>) -> Option<ErrorCode> {
    let _throttle = reader.i32()?;
    reader.i16().map(ErrorCode)
}

pub fn read_joined(reader: &mut Reader<'_>) -> Option<Joined> {
    let (generation, _protocol, _leader) = (reader.i32()?, reader.string()?, reader.string()?);
    // Without an id it could never sync, and would not know itself to be in need of joining again.
    let member = read_text(reader).filter(|id| !id.is_empty())?;
    let members = read_list(reader, |reader| {
        let id = read_text(reader)?;
        // A member whose subscription makes no sense gets nothing, and the others carry on.
        Some(Member { id, topics: read_list(&mut read_embedded(reader)?, read_text).unwrap_or_default() })
    })?;
    Some(Joined { generation, member, members })
}

pub fn read_assignment(reader: &mut Reader<'_>) -> Option<Assignment> {
    let mut reader = read_embedded(reader)?;
    if reader.at_hand().is_empty() {
        return Some(Assignment::new());
    }
    read_list(&mut reader, |reader| Some((read_text(reader)?, read_list(reader, |reader| reader.i32())?)))
}

/// Writes version 0 of a subscription or an assignment.
fn write_embedded(out: &mut Writer<'_>, content: impl FnOnce(&mut Writer<'_>)) {
    let len_at = out.later_i32();
    out.i16(0);
    content(out);
    out.i32(-1); // No user data.
    out.patch_i32(len_at, (out.len() - len_at - 4) as i32);
}

/// Gives what follows the version. Every version starts as version 0 does.
fn read_embedded<'a>(reader: &mut Reader<'a>) -> Option<Reader<'a>> {
    let len = reader.count()?;
    Some(Reader::new(reader.bytes(len as usize)?.get(2..).unwrap_or_default()))
}

fn read_text(reader: &mut Reader<'_>) -> Option<String> {
    str::from_utf8(reader.string()?).ok().map(String::from)
}

fn read_list<T>(reader: &mut Reader<'_>, mut item: impl FnMut(&mut Reader<'_>) -> Option<T>) -> Option<Vec<T>> {
    (0..reader.count()?).map(|_| item(reader)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_join_that_gives_no_member_id_is_malformed() {
        let member = |id: &[u8]| {
            let reply = [b"\0\0\0\x01\0\x05range\0\x01l", id, b"\0\0\0\0"].concat();
            read_joined(&mut Reader::new(&reply)).map(|joined| joined.member)
        };
        assert_eq!([b"\0\x01m".as_slice(), b"\0\0", b"\xff\xff"].map(member), [Some("m".into()), None, None]);
    }
}
