//! The buffer that one fetch is read into. It passes whole from the runner to the consumer and back, so neither holds
//! a lock while it works on the bytes.
//!
//! It holds one [`Run`] for each partition that has moved on, each followed by its batches. Those have passed their
//! CRC, and none is a control batch or part of an aborted transaction.

use super::engine::Unpacker;
use super::subscription_state::{Tag, TopicPartition};
use crate::common::codec::{Reader, Writer};
use crate::common::storage::Table;
use crate::kafka::client::NodeId;

pub(super) struct FetchBuffer {
    pub bytes: Table<u8>,
    pub broker: NodeId,
    pub unpacker: Unpacker,
}

/// Some consecutive offsets of one partition.
#[derive(Clone, Copy, Default)]
pub(super) struct Run {
    pub tag: Tag,
    /// The first batch may begin before this.
    pub from: i64,
    /// Where the partition goes on. The last record may be well before this.
    pub until: i64,
    /// The bytes of its batches.
    pub len: u32,
}

impl Run {
    pub const LEN: usize = 28;

    pub fn write(&self, place: &mut [u8]) {
        let mut len = 0;
        let mut out = Writer::new(place, &mut len);
        out.i16(self.tag.place.topic as i16);
        out.i16(self.tag.place.partition as i16);
        out.i32(self.tag.epoch as i32);
        out.i64(self.from);
        out.i64(self.until);
        out.i32(self.len as i32);
    }

    pub fn read(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader::new(bytes);
        let place = TopicPartition { topic: reader.i16()? as u16, partition: reader.i16()? as u16 };
        let tag = Tag { place, epoch: reader.i32()? as u32 };
        Some(Self { tag, from: reader.i64()?, until: reader.i64()?, len: reader.count()? })
    }
}
