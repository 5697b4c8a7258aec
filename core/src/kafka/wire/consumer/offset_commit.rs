//! OffsetCommit, versions 3, 6, 7 and 9. Version 9 is flexible.

use super::member::MemberIdentity;
use super::topic_list::{self, Event, PARTITIONS};
use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::kafka::wire::{Api, Decoder, Encoding};

const KEY: u8 = 8;
pub const V3: Api = Api::classic(KEY, 3);
/// Kafka has this version from 2.1 on. It has leader epochs.
pub const V6: Api = Api::classic(KEY, 6);
/// Kafka has this version from 2.3 on. It has static members.
pub const V7: Api = Api::classic(KEY, 7);
/// A member needs this version under the consumer protocol.
pub const V9: Api = Api { key: KEY, version: 9, encoding: Encoding::Flexible };

/// The versions that this module speaks, oldest first.
pub const VERSIONS: [Api; 4] = [V3, V6, V7, V9];

/// A commit's metadata can hold the number of partitions that the topic had when the group began to read it. The
/// metadata is then this prefix and five digits.
const ORIGINAL_COUNT_PREFIX: &[u8] = b"partitions=";
pub(super) const ORIGINAL_COUNT_LEN: usize = ORIGINAL_COUNT_PREFIX.len() + 5;

pub struct Request<'a> {
    pub api: Api,
    pub member: MemberIdentity<'a>,
}

impl Request<'_> {
    /// Writes the fields before the list of topics.
    pub fn write_start(&self, out: &mut Writer<'_>) {
        self.member.write(out, self.api.encoding, self.api.version >= V7.version);
        if self.api == V3 {
            out.i64(-1); // retention_time_ms: the broker's default
        }
    }

    /// Writes the fields after a partition's index. `leader_epoch` is that of the record before the offset, or -1.
    pub fn write_partition(&self, out: &mut Writer<'_>, offset: i64, leader_epoch: i32, original_count: Option<u16>) {
        out.i64(offset);
        if self.api.version >= V6.version {
            out.i32(leader_epoch);
        }
        let metadata = original_count.map(format_original_count);
        self.api.encoding.string(out, metadata.as_ref().and_then(|it| str::from_utf8(it).ok()).unwrap_or(""));
        self.api.encoding.end_struct(out);
    }

    /// Writes the fields after the list of topics.
    pub fn write_end(&self, out: &mut Writer<'_>) {
        self.api.encoding.end_struct(out);
    }
}

fn format_original_count(count: u16) -> [u8; ORIGINAL_COUNT_LEN] {
    let digits = [10_000, 1000, 100, 10, 1].map(|unit| b'0' + (count / unit % 10) as u8);
    let mut bytes = ORIGINAL_COUNT_PREFIX.iter().copied().chain(digits);
    core::array::from_fn(|_| bytes.next().unwrap_or_default())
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
            reply.end_struct();
            return reply.emit(Event::Partition(partition));
        } else if let Some(event) = topic_list::take_step(reply, step) {
            return reply.emit(event);
        }
    }
}
