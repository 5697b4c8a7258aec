//! The header of a version 2 record batch.

use super::Writer;
use crate::Platform;
use crate::common::linked::{HAS_COMPRESSION, HAS_TRANSACTIONS};

pub const HEADER_LEN: usize = 61;
const CRC_AT: usize = 17;
/// The length field counts what follows it.
const LENGTH_END: usize = 12;
/// The attribute of a batch that belongs to a transaction.
const TRANSACTIONAL: i16 = 0x10;

/// The timestamp of a record that has none.
pub const NO_TIMESTAMP: i64 = -1;

/// Who wrote a batch, as far as idempotence goes.
#[derive(Clone, Copy)]
#[repr(Rust, packed(2))] // Every partition has one.
pub struct ProducerIdAndEpoch {
    pub id: i64,
    pub epoch: i16,
}

impl ProducerIdAndEpoch {
    /// A producer that is not idempotent.
    pub const NONE: Self = Self { id: -1, epoch: -1 };

    pub fn is_none(&self) -> bool {
        self.epoch < 0
    }

    #[inline(always)]
    pub(super) fn write(self, out: &mut Writer<'_>) {
        out.i64(self.id);
        out.i16(self.epoch);
    }
}

pub struct Header {
    pub count: u16,
    /// Zero, or the codec of records that stand compressed in the writer's room, just after the header's place.
    pub codec: u8,
    pub is_transactional: bool,
    pub records_len: u32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer: ProducerIdAndEpoch,
    pub sequence: i32,
}

impl Header {
    /// Writes the header, with the checksum of itself and the records: the compressed ones, or else `records`.
    pub fn write<'a>(&self, out: &mut Writer<'_>, records: impl Iterator<Item = &'a [u8]>, platform: &dyn Platform) {
        let start = out.len();
        out.i64(0); // The base offset is the broker's to set,
        out.i32((HEADER_LEN - LENGTH_END) as i32 + self.records_len as i32);
        out.i32(-1); // and so is the leader's epoch.
        out.i8(2);
        out.later_i32();
        out.i16(i16::from(self.codec) | if HAS_TRANSACTIONS && self.is_transactional { TRANSACTIONAL } else { 0 });
        out.i32(i32::from(self.count) - 1);
        out.i64(self.base_timestamp);
        out.i64(self.max_timestamp);
        self.producer.write(out);
        out.i32(if self.producer.is_none() { -1 } else { self.sequence });
        out.i32(self.count.into());
        let compressed = HAS_COMPRESSION && self.codec != 0;
        if compressed {
            out.skip(self.records_len as usize);
        }
        let mut crc = platform.crc32c(0, out.since(start + CRC_AT + 4));
        if !compressed {
            crc = records.fold(crc, |crc, chunk| platform.crc32c(crc, chunk));
        }
        out.patch_i32(start + CRC_AT, crc as i32);
    }
}
