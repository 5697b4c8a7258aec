//! Batches and records as a broker hands them out. Anyone may have written them, so every length is checked.

use crate::common::codec::Reader;
use crate::kafka::wire::batch::HEADER_LEN;
use crate::kafka::wire::record::unsigned_varint;
pub use crate::kafka::wire::record::varint;

/// The bytes up to a batch's magic number, which every format has.
pub const PREAMBLE_LEN: usize = 17;
/// Where the length field is, and where what it counts begins.
pub const LENGTH_AT: usize = 8;
pub const COUNTED_FROM: usize = 12;
pub const CHECKED_FROM: usize = 21;

/// What tells a batch's size and format.
pub struct Preamble {
    pub offset: i64,
    /// The bytes of the whole batch.
    pub len: u32,
    pub leader_epoch: i32,
    pub magic: u8,
}

impl Preamble {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader::new(bytes);
        let (offset, counted, leader_epoch) = (reader.i64()?, reader.i32()?.max(0) as u32, reader.i32()?);
        Some(Self { offset, len: counted + COUNTED_FROM as u32, leader_epoch, magic: *reader.bytes(1)?.first()? })
    }
}

#[derive(Clone, Copy, Default)]
pub struct Header {
    pub base_offset: i64,
    /// The offset after the batch. Compaction may have removed the records before it.
    pub end_offset: i64,
    pub records_len: u32,
    pub crc: u32,
    attributes: i16,
    base_timestamp: i64,
    max_timestamp: i64,
    pub producer: i64,
    pub epoch: i16,
    pub sequence: i32,
    /// The records that compaction has left.
    pub count: i32,
}

impl Header {
    /// Gives `None` if `bytes` are too few, or no header.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let Preamble { offset: base_offset @ 0.., len, .. } = Preamble::read(bytes)? else { return None };
        let mut reader = Reader::new(bytes.get(PREAMBLE_LEN..HEADER_LEN)?);
        let (crc, attributes, last_delta) = (reader.i32()? as u32, reader.i16()?, reader.i32()?);
        Some(Self {
            base_offset,
            end_offset: base_offset.checked_add(i64::from(last_delta) + 1)?,
            records_len: len.checked_sub(HEADER_LEN as u32)?,
            crc,
            attributes,
            base_timestamp: reader.i64()?,
            max_timestamp: reader.i64()?,
            producer: reader.i64()?,
            epoch: reader.i16()?,
            sequence: reader.i32()?,
            count: reader.i32()?,
        })
    }

    pub fn codec(&self) -> u8 {
        self.attributes as u8 & 7
    }

    pub fn is_stamped_by_broker(&self) -> bool {
        self.attributes & 8 != 0
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & 16 != 0
    }

    pub fn is_control(&self) -> bool {
        self.attributes & 32 != 0
    }

    /// Reads the start of one of this batch's records. `bytes` need hold no more than that.
    #[inline(always)]
    pub fn read_prefix(&self, bytes: &[u8]) -> Option<Prefix> {
        let mut rest = bytes;
        let counted = u32::try_from(varint(&mut rest)?).ok()?;
        let len = counted.checked_add((bytes.len() - rest.len()) as u32)?;
        let (_attributes, time_delta, index) = (rest.split_off_first()?, varint(&mut rest)?, varint(&mut rest)?);
        let (offset, body_at) = (self.base_offset.checked_add(index)?, (bytes.len() - rest.len()) as u32);
        let timestamp =
            if self.is_stamped_by_broker() { self.max_timestamp } else { self.base_timestamp.wrapping_add(time_delta) };
        let fits = body_at <= len && (self.base_offset..self.end_offset).contains(&offset);
        fits.then_some(Prefix { len, body_at, offset, timestamp })
    }
}

/// What comes before a record's key.
#[derive(Clone, Copy, Default)]
pub struct Prefix {
    /// The bytes of the whole record.
    pub len: u32,
    pub body_at: u32,
    pub offset: i64,
    pub timestamp: i64,
}

/// Whether `body` is exactly a key, a value and headers.
#[inline(always)]
pub fn is_whole(body: &[u8]) -> bool {
    after_headers(body).is_some_and(<[u8]>::is_empty)
}

#[inline(always)]
fn after_headers(mut body: &[u8]) -> Option<&[u8]> {
    let (_key, _value) = (field(&mut body)?, field(&mut body)?);
    for _ in 0..u32::try_from(varint(&mut body)?).ok()? {
        let (_name, _value) = (field(&mut body)??, field(&mut body)?);
    }
    Some(body)
}

/// A run of bytes after its length, which may be null.
#[inline]
pub fn field<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    // The zigzag of a negative number is odd.
    match unsigned_varint(bytes)? {
        zigzag if zigzag & 1 == 1 => Some(None),
        zigzag => bytes.split_off(..usize::try_from(zigzag >> 1).ok()?).map(Some),
    }
}
