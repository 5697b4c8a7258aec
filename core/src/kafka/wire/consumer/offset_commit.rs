//! OffsetCommit, version 3.

use super::topic_list::{self, Event, PARTITIONS};
use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::kafka::wire::{Api, Decoder};

pub const API: Api = Api::classic(8, 3);

/// A commit's metadata can hold the number of partitions that the topic had when the group began to read it. The
/// metadata is then this prefix and five digits.
const ORIGINAL_COUNT_PREFIX: &[u8] = b"partitions=";
pub(super) const ORIGINAL_COUNT_LEN: usize = ORIGINAL_COUNT_PREFIX.len() + 5;

/// The fields before the list of topics, which ends the request.
pub struct Request<'a> {
    pub group_id: &'a str,
    /// It is -1 for a consumer that is not a member.
    pub generation_id: i32,
    pub member_id: &'a str,
}

impl Request<'_> {
    pub fn write_start(&self, out: &mut Writer<'_>) {
        out.string(self.group_id);
        out.i32(self.generation_id);
        out.string(self.member_id);
        out.i64(-1); // retention_time_ms: the broker's default
    }
}

/// Writes the fields after a partition's index.
pub fn write_partition(out: &mut Writer<'_>, offset: i64, original_count: Option<u16>) {
    out.i64(offset);
    let Some(count) = original_count else { return out.string("") };
    out.i16(ORIGINAL_COUNT_LEN as i16);
    out.bytes(ORIGINAL_COUNT_PREFIX);
    out.bytes(&[10_000, 1000, 100, 10, 1].map(|unit| b'0' + (count / unit % 10) as u8));
}

pub(super) fn parse_original_count(metadata: &[u8]) -> Option<u16> {
    metadata
        .strip_prefix(ORIGINAL_COUNT_PREFIX)?
        .iter()
        .try_fold(0u16, |count, &digit| count.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)? as u16))
}

pub struct Partition {
    pub index: i32,
    pub code: ErrorCode,
}

pub fn read<'a>(reply: &mut Decoder<'a>) -> Option<Event<'a, Partition>> {
    loop {
        let step = reply.next_step()?;
        if step == PARTITIONS && reply.next_item() {
            let partition = Partition { index: reply.i32(), code: reply.error_code() };
            return reply.emit(Event::Partition(partition));
        } else if let Some(event) = topic_list::take_step(reply, step) {
            return reply.emit(event);
        }
    }
}
