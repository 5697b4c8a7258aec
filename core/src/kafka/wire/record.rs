//! One record of a version 2 batch: a prefix that depends on its place in the batch, and a body that does not.

use crate::common::pool::{Bytes, FOR_SPEED, Sink};
use crate::{Header, Record};

/// The most that a prefix takes: length 5, attributes 1, time 10, index 5.
pub const MAX_PREFIX_LEN: u32 = 21;

/// The widest number in a record, which is its time. It is one machine word. A 32-bit machine therefore starts a new
/// batch for a record that is over 24 days from the first.
pub type Signed = isize;
type Unsigned = usize;

/// Encoding the fields of a record.
pub trait RecordSink: Sink {
    #[cfg_attr(for_speed, inline(always))]
    fn varint(&mut self, mut value: Unsigned) {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8);
    }

    #[inline(always)]
    fn count(&mut self, count: usize) {
        self.varint(count << 1); // The zigzag of a number that is not negative.
    }

    #[cfg_attr(for_speed, inline(always))]
    fn field(&mut self, field: Option<&[u8]>) {
        match field {
            Some(bytes) => {
                self.count(bytes.len());
                self.bytes(bytes);
            }
            None => self.varint(zigzag(-1)),
        }
    }
}

impl<S: Sink> RecordSink for S {}

#[inline(always)]
const fn zigzag(value: Signed) -> Unsigned {
    (value << 1 ^ value >> (Signed::BITS - 1)) as Unsigned
}

#[inline(always)]
const fn varint_len(value: Unsigned) -> u32 {
    match value {
        // A branch is predicted, so the next length need not wait for this one.
        ..0x80 if FOR_SPEED => 1,
        ..0x4000 if FOR_SPEED => 2,
        // Division by 7, exact for up to 64 bits.
        _ => ((Unsigned::BITS + 6 - (value | 1).leading_zeros()) * 37) >> 8,
    }
}

#[inline(always)]
pub fn count_len(count: usize) -> usize {
    varint_len(count << 1) as usize
}

#[inline(always)]
fn field_len(field: Option<&[u8]>) -> usize {
    field.map_or(1, |bytes| count_len(bytes.len()) + bytes.len())
}

/// The bytes of a record's key, value and headers.
#[inline(always)]
pub fn body_len(record: &Record<'_>) -> usize {
    let added = record.added_headers();
    let headers_len = count_len(record.get_headers().len() + added.count as usize) + added.bytes.len();
    let mut len = field_len(record.key).saturating_add(field_len(record.value) + headers_len);
    for header in record.get_headers() {
        len = len.saturating_add(field_len(Some(header.name.as_bytes()))).saturating_add(field_len(header.value));
    }
    len
}

#[cfg_attr(for_speed, inline(always))]
pub fn write_body(record: &Record<'_>, sink: &mut impl Sink) {
    sink.field(record.key);
    sink.field(record.value);
    write_headers(record, sink);
}

#[inline(always)]
pub fn write_headers(record: &Record<'_>, sink: &mut impl Sink) {
    let added = record.added_headers();
    sink.count(record.get_headers().len() + added.count as usize);
    for header in record.get_headers() {
        write_header(header, sink);
    }
    if added.count > 0 {
        sink.bytes(added.bytes);
    }
}

#[inline(always)]
pub fn write_header(header: &Header<'_>, sink: &mut impl Sink) {
    sink.field(Some(header.name.as_bytes()));
    sink.field(header.value);
}

/// What comes before a record's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prefix {
    pub body_len: u32,
    /// Zero on the wire, and always short enough to be written as a varint.
    pub attributes: u8,
    pub time_delta: Signed,
    /// On the wire, the record's place in its batch.
    pub index: i32,
    /// The bytes that the record's length field counts.
    counted_len: u32,
    /// The bytes of the whole record.
    pub record_len: u32,
}

impl Prefix {
    #[cfg_attr(for_speed, inline(always))]
    pub fn new(body_len: u32, attributes: u8, time_delta: Signed, index: i32) -> Self {
        let counted_len = 1 + varint_len(zigzag(time_delta)) + varint_len(zigzag(index as Signed)) + body_len;
        let record_len = count_len(counted_len as usize) as u32 + counted_len;
        Self { body_len, attributes, time_delta, index, counted_len, record_len }
    }

    #[inline(always)]
    pub fn len(&self) -> u32 {
        self.record_len - self.body_len
    }

    /// The place of the attributes, from the start of the record.
    pub fn attributes_at(&self) -> u32 {
        self.record_len - self.counted_len
    }

    /// The record's time, in a batch whose times count from `base`.
    #[inline(always)]
    pub fn time(&self, base: i64) -> i64 {
        Self::time_at(base, self.time_delta)
    }

    #[inline(always)]
    pub fn time_at(base: i64, delta: Signed) -> i64 {
        base.wrapping_add(delta as i64)
    }

    #[cfg_attr(for_speed, inline(always))]
    pub fn write(&self, sink: &mut impl Sink) {
        sink.count(self.counted_len as usize);
        sink.varint(self.attributes.into());
        sink.varint(zigzag(self.time_delta));
        sink.varint(zigzag(self.index as Signed));
    }

    /// Reads a prefix that [`Self::write`] wrote. Other bytes give a body that is longer than what is left of them.
    #[cfg_attr(for_speed, inline(always))]
    pub fn read(bytes: &mut Bytes<'_>) -> Self {
        let start = bytes.len() as u32;
        let counted_len = read_varint(bytes) as u32;
        let end = (bytes.len() as u32).wrapping_sub(counted_len);
        let attributes = bytes.next_byte();
        let time_delta = read_varint(bytes);
        let index = read_varint(bytes) as i32;
        let (body_len, record_len) = ((bytes.len() as u32).wrapping_sub(end), start.wrapping_sub(end));
        Self { body_len, attributes, time_delta, index, counted_len, record_len }
    }
}

#[cfg_attr(for_speed, inline(always))]
pub fn read_varint(bytes: &mut Bytes<'_>) -> Signed {
    let mut value: Unsigned = 0;
    let mut shift = 0_u32;
    loop {
        let byte = bytes.next_byte();
        value |= Unsigned::from(byte & 0x7f).wrapping_shl(shift);
        if byte < 0x80 {
            return (value >> 1) as Signed ^ -((value & 1) as Signed);
        }
        shift = shift.wrapping_add(7);
    }
}

/// Reads a number that anyone may have written.
#[inline]
pub fn varint(bytes: &mut &[u8]) -> Option<i64> {
    unsigned_varint(bytes).map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
}

/// As [`varint`], without undoing the zigzag.
#[inline]
pub fn unsigned_varint(bytes: &mut &[u8]) -> Option<u64> {
    // Nearly all of a record's numbers have one byte or two. On a microcontroller, the flash matters more.
    const IS_UNROLLED: bool = usize::BITS == 64;
    let value;
    (value, *bytes) = match *bytes {
        [low @ ..0x80, rest @ ..] if IS_UNROLLED => (u64::from(*low), rest),
        [low, high @ ..0x80, rest @ ..] if IS_UNROLLED => (u64::from(low & 0x7f) | u64::from(*high) << 7, rest),
        all => split_varint(all)?,
    };
    Some(value)
}

#[cold]
fn split_varint(mut bytes: &[u8]) -> Option<(u64, &[u8])> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((value, bytes));
        }
    }
    None
}

pub fn read_field<'a>(bytes: &mut Bytes<'a>) -> Option<Bytes<'a>> {
    let len = usize::try_from(read_varint(bytes)).ok()?;
    Some(bytes.split_to(len))
}

#[cfg(all(test, heap))]
mod tests {
    use super::*;
    use crate::common::pool::{Draft, Paged, allocate::heap_pool};

    #[test]
    fn records_of_any_shape_take_the_stated_bytes_and_read_back() {
        let text = "0123456789".repeat(2000);
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut field =
                || (random.u8(..5) > 0).then(|| &text.as_bytes()[..random.usize(..20_000) >> random.u8(..14)]);
            let headers = [Header { name: "é", value: field() }; 70];
            let (key, value) = (field(), field());
            let record = Record { key, value, headers: &headers[..70 >> random.u8(..8)], ..Record::null() };
            let prefix = Prefix::new(
                body_len(&record) as u32,
                random.u8(..0x80),
                random.isize(..) >> random.u8(..64),
                random.i32(..) >> random.u8(..32),
            );
            let mut pool = heap_pool(prefix.record_len as usize / 256 + 1, 256);
            let mut draft = Draft::default();
            prefix.write(&mut Paged(&mut draft, &mut pool));
            write_body(&record, &mut Paged(&mut draft, &mut pool));
            let chain = draft.finish();
            assert_eq!(chain.chunks().map(<[u8]>::len).sum::<usize>(), prefix.record_len as usize, "seed {seed}");
            let mut bytes = chain.view(prefix.record_len);
            assert_eq!(Prefix::read(&mut bytes), prefix, "seed {seed}");
            assert_eq!(read_field(&mut bytes).map(|key| key.to_vec()).as_deref(), key, "seed {seed}");
            assert_eq!(read_field(&mut bytes).map(|value| value.to_vec()).as_deref(), value, "seed {seed}");
            assert_eq!(read_varint(&mut bytes), record.headers.len() as Signed, "seed {seed}");
        }
    }
}
