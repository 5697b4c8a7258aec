//! SyncGroup, version 1.

use alloc::string::String;
use alloc::vec::Vec;

use super::{read_array, read_embedded, read_text, write_embedded};
use crate::common::codec::Writer;
use crate::kafka::wire::{Api, Decoder};

pub const API: Api = Api::classic(14, 1);

/// The partitions of one member, by the names of their topics.
pub type Assignment = Vec<(String, Vec<i32>)>;

pub struct Request<'a> {
    pub group_id: &'a str,
    pub generation_id: i32,
    pub member_id: &'a str,
    /// Each member's id and partitions. Only the leader sends any.
    pub assignments: &'a [(String, Assignment)],
}

impl Request<'_> {
    pub fn write(&self, out: &mut Writer<'_>) {
        out.string(self.group_id);
        out.i32(self.generation_id);
        out.string(self.member_id);
        out.i32(self.assignments.len() as i32);
        for (member_id, assignment) in self.assignments {
            out.string(member_id);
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
}

/// Reads the fields after the status. Gives `None` if they are malformed.
pub fn read(reply: &mut Decoder<'_>) -> Option<Assignment> {
    let assignment = &mut read_embedded(reply)?;
    // A member that the leader has left out gets no bytes.
    if assignment.remaining() == 0 {
        return Some(Assignment::new());
    }
    read_array(assignment, |topic| Some((read_text(topic)?, read_array(topic, |index| Some(index.i32()))?)))
}
