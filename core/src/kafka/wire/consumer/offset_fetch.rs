//! OffsetFetch, versions 3, 5 and 7. Version 7 is flexible.

use super::offset_commit::{ORIGINAL_COUNT_LEN, parse_original_count};
use super::topic_list::{self, AFTER_TOPICS, Event, OWN_STEPS, PARTITIONS};
use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::kafka::wire::{Api, Decoder, Encoding, NO_EPOCH, Step};

const KEY: u8 = 9;
pub const V3: Api = Api::classic(KEY, 3);
/// This version has leader epochs. Kafka has it from 2.1 on.
pub const V5: Api = Api::classic(KEY, 5);
/// Kafka has this version from 2.5 on.
pub const V7: Api = Api { key: KEY, version: 7, encoding: Encoding::Flexible };

// The first versions that have these fields.
const WITH_LEADER_EPOCH: u8 = 5;
const WITH_REQUIRE_STABLE: u8 = 7;

/// A request. Its partitions are bare indexes.
pub struct Request<'a> {
    pub api: Api,
    pub group_id: &'a str,
}

impl Request<'_> {
    /// Writes the fields before the list of topics.
    pub fn write_start(&self, out: &mut Writer<'_>) {
        self.api.encoding.string(out, self.group_id);
    }

    /// Writes the fields after the list of topics.
    pub fn write_end(&self, out: &mut Writer<'_>) {
        if self.api.version >= WITH_REQUIRE_STABLE {
            // While a transaction has offsets pending, the old ones would have their records read again.
            out.i8(true.into()); // require_stable
        }
        self.api.encoding.end_struct(out);
    }
}

/// What a reply says about one partition, in this order. Metadata of any length lies between the two.
pub enum Partition {
    Committed(Committed),
    /// Unless this is [`ErrorCode::NONE`], the offset means nothing.
    Status(ErrorCode),
}

#[derive(Clone, Copy, Default)]
pub struct Committed {
    pub index: i32,
    /// It is negative if the group has no offset for the partition.
    pub offset: i64,
    /// The leader epoch of the record before the offset, or -1.
    pub leader_epoch: i32,
    /// The number of partitions that the topic had when the group began to read it, if the commit says.
    pub original_count: Option<u16>,
}

const PARTITION_STATUS: Step = OWN_STEPS;

pub fn read<'a>(reply: &mut Decoder<'a>) -> Option<Event<'a, Partition>> {
    loop {
        let event = match reply.next_step()? {
            PARTITIONS if reply.next_item() => {
                let (index, offset) = (reply.i32(), reply.i64());
                let leader_epoch = if reply.version() >= WITH_LEADER_EPOCH { reply.i32() } else { NO_EPOCH };
                let original_count = read_original_count(reply);
                reply.go_to(PARTITION_STATUS);
                Event::Partition(Partition::Committed(Committed { index, offset, leader_epoch, original_count }))
            }
            PARTITION_STATUS => {
                let code = reply.error_code();
                reply.end_struct();
                reply.go_to(PARTITIONS);
                Event::Partition(Partition::Status(code))
            }
            AFTER_TOPICS => {
                reply.finish();
                Event::Status(reply.error_code())
            }
            step => match topic_list::take_step(reply, step) {
                Some(event) => event,
                None => continue,
            },
        };
        return reply.emit(event);
    }
}

/// Reads a commit's metadata. Another client's is skipped, because it may be longer than the receive buffer.
fn read_original_count(reply: &mut Decoder<'_>) -> Option<u16> {
    let len = reply.string_len();
    if len as usize == ORIGINAL_COUNT_LEN {
        parse_original_count(reply.bytes(ORIGINAL_COUNT_LEN))
    } else {
        reply.skip_bytes(len);
        None
    }
}
