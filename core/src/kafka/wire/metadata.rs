//! Metadata, version 5.

use super::{Api, Writer};

pub const KEY: u8 = 3;
pub const API: Api = Api { key: KEY, version: 5 };

/// The least that one partition takes in a reply.
const MIN_PARTITION_LEN: u32 = 22;

/// Adds a topic to a request, which starts with their count, if it fits.
pub fn write_topic(out: &mut Writer<'_>, name: &str) -> bool {
    let fits = out.room() > 2 + name.len();
    if fits {
        out.string(name);
    }
    fits
}

pub fn write_end(out: &mut Writer<'_>, auto_create: bool) {
    out.i8(auto_create.into());
}

/// The count that stands for every topic.
#[cfg(all(feature = "metadata", heap))]
pub const ALL_TOPICS: i32 = -1;

/// The partitions that a topic has `listed`, unless the `remaining` bytes of the reply cannot hold so many.
#[inline(always)]
pub fn partition_count(listed: i32, remaining: u32) -> Option<u32> {
    Some(listed.max(0) as u32).filter(|&count| count <= remaining / MIN_PARTITION_LEN)
}
