//! The header that stands before one partition's batches in a fetch buffer.

use super::partition_state::{TopicPartition, VersionedPartition};
use crate::common::codec::{Reader, Writer};

/// The range of offsets that one fetch has brought for one partition.
#[derive(Clone, Copy, Default)]
pub(super) struct CompletedFetch {
    pub source: VersionedPartition,
    /// The first offset that is wanted. The first batch may begin before it.
    pub from: i64,
    /// Where the next fetch starts. The last record may be well before it.
    pub until: i64,
    /// The bytes of the batches.
    pub len: u32,
}

impl CompletedFetch {
    pub const LEN: usize = 28;

    pub fn write(&self, bytes: &mut [u8]) {
        let mut len = 0;
        let mut out = Writer::new(bytes, &mut len);
        out.i16(self.source.tp.topic as i16);
        out.i16(self.source.tp.partition as i16);
        out.i32(self.source.version as i32);
        out.i64(self.from);
        out.i64(self.until);
        out.i32(self.len as i32);
    }

    pub fn read(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader::new(bytes);
        let tp = TopicPartition { topic: reader.i16()? as u16, partition: reader.i16()? as u16 };
        let source = VersionedPartition { tp, version: reader.i32()? as u32 };
        Some(Self { source, from: reader.i64()?, until: reader.i64()?, len: reader.i32()? as u32 })
    }
}
