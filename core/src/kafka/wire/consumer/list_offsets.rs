//! ListOffsets, versions 2 and 4.

use super::NOT_A_BROKER;
use super::topic_list::{self, Event, PARTITIONS};
use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::kafka::wire::{Api, Decoder, NO_EPOCH};

pub const API: Api = Api::classic(2, 2);
/// This version has leader epochs.
pub const V4: Api = Api::classic(2, 4);

/// The timestamp that asks for the start of a log.
pub const EARLIEST: i64 = -2;
/// The timestamp that asks for the end of a log.
pub const LATEST: i64 = -1;

/// Writes the fields before the list of topics, which ends the request.
pub fn write_start(out: &mut Writer<'_>, read_committed: bool) {
    out.i32(NOT_A_BROKER);
    out.i8(read_committed.into());
}

/// Writes the field that version 4 has between a partition's index and its timestamp.
pub fn write_leader_epoch(out: &mut Writer<'_>, api: Api, current_leader_epoch: i32) {
    if api == V4 {
        out.i32(current_leader_epoch);
    }
}

/// Writes the last field of a partition.
pub fn write_partition(out: &mut Writer<'_>, timestamp: i64) {
    out.i64(timestamp);
}

pub struct Partition {
    pub index: i32,
    pub code: ErrorCode,
    pub offset: i64,
    /// The epoch that the offset belongs to.
    pub leader_epoch: i32,
}

pub fn read<'a>(reply: &mut Decoder<'a>) -> Option<Event<'a, Partition>> {
    loop {
        let step = reply.next_step()?;
        if step == PARTITIONS && reply.next_item() {
            let (index, code, _timestamp, offset) = (reply.i32(), reply.error_code(), reply.i64(), reply.i64());
            let leader_epoch = if reply.version() >= V4.version { reply.i32() } else { NO_EPOCH };
            return reply.emit(Event::Partition(Partition { index, code, offset, leader_epoch }));
        } else if let Some(event) = topic_list::take_step(reply, step) {
            return reply.emit(event);
        }
    }
}
