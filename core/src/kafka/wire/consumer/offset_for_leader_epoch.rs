//! OffsetForLeaderEpoch, version 2. The request is only a list of topics.

use super::topic_list::{self, Event, PARTITIONS};
use crate::ErrorCode;
use crate::common::codec::Writer;
use crate::kafka::wire::{Api, Decoder};

pub const API: Api = Api::classic(23, 2);

/// Writes the fields after a partition's index. They ask where `leader_epoch` ends in the leader's log.
pub fn write_partition(out: &mut Writer<'_>, current_leader_epoch: i32, leader_epoch: i32) {
    out.i32(current_leader_epoch);
    out.i32(leader_epoch);
}

#[derive(Clone, Copy)]
pub struct Partition {
    pub code: ErrorCode,
    pub index: i32,
    /// The log's last epoch that is not above the one asked for. It is negative if the log has not reached that one.
    pub leader_epoch: i32,
    /// The offset after the last record of that epoch.
    pub end_offset: i64,
}

pub fn read<'a>(reply: &mut Decoder<'a>) -> Option<Event<'a, Partition>> {
    loop {
        let step = reply.next_step()?;
        if step == PARTITIONS && reply.next_item() {
            let (code, index, leader_epoch, end_offset) = (reply.error_code(), reply.i32(), reply.i32(), reply.i64());
            return reply.emit(Event::Partition(Partition { code, index, leader_epoch, end_offset }));
        } else if let Some(event) = topic_list::take_step(reply, step) {
            return reply.emit(event);
        }
    }
}
