//! ListOffsets, version 2.

use super::NOT_A_BROKER;
use super::topic_list::{self, Event, PARTITIONS};
use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::kafka::wire::{Api, Decoder};

pub const API: Api = Api::classic(2, 2);

/// The timestamp that asks for the start of a log.
pub const EARLIEST: i64 = -2;
/// The timestamp that asks for the end of a log.
pub const LATEST: i64 = -1;

/// Writes the fields before the list of topics, which ends the request.
pub fn write_start(out: &mut Writer<'_>, read_committed: bool) {
    out.i32(NOT_A_BROKER);
    out.i8(read_committed.into());
}

/// Writes the fields after a partition's index.
pub fn write_partition(out: &mut Writer<'_>, timestamp: i64) {
    out.i64(timestamp);
}

pub struct Partition {
    pub index: i32,
    pub code: ErrorCode,
    pub offset: i64,
}

pub fn read<'a>(reply: &mut Decoder<'a>) -> Option<Event<'a, Partition>> {
    loop {
        let step = reply.next_step()?;
        if step == PARTITIONS && reply.next_item() {
            let (index, code, _timestamp, offset) = (reply.i32(), reply.error_code(), reply.i64(), reply.i64());
            return reply.emit(Event::Partition(Partition { index, code, offset }));
        } else if let Some(event) = topic_list::take_step(reply, step) {
            return reply.emit(event);
        }
    }
}
