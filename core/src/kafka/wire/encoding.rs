//! Writing the fields that differ between Kafka's two encodings.

use super::Writer;
use crate::common::linked;

/// The most bytes of an unsigned varint.
const MAX_UVARINT_LEN: usize = 5;

/// The highest length that [`Encoding::padded_len`] can hold.
pub const MAX_PADDED_LEN: u32 = (1 << 28) - 2;

/// How a version of a request, and of its reply, encodes lengths and ends structs.
///
/// Only consumers and transactions use flexible versions. In other builds this type has one value, so it takes no memory, and the
/// compiler drops all code for the flexible encoding.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Encoding {
    /// A length has a fixed width, and -1 means null.
    #[default]
    Classic,
    /// A length is an unsigned varint of the length plus one, and 0 means null. Every struct ends with tagged fields.
    #[cfg(any(feature = "consumer", feature = "transactions"))]
    Flexible,
}

impl Encoding {
    #[inline(always)]
    pub(super) fn is_flexible(self) -> bool {
        !matches!(self, Self::Classic) && (linked::HAS_TRANSACTIONS || linked::READERS.is_linked())
    }

    pub(super) fn string(self, out: &mut Writer<'_>, text: &str) {
        if self.is_flexible() {
            out.bytes(uvarint(text.len() as u32 + 1, &mut [0; MAX_UVARINT_LEN]));
            out.bytes(text.as_bytes());
        } else {
            out.string(text);
        }
    }

    /// A length in four bytes, as in the classic encoding. A varint may have leading zeros, and brokers read them.
    #[inline(always)]
    pub(super) fn padded_len(self, len: u32) -> i32 {
        if !self.is_flexible() {
            return len as i32;
        }
        let group = |index: u32| ((len + 1) >> (7 * index)) as u8 & 0x7f;
        i32::from_be_bytes([group(0) | 0x80, group(1) | 0x80, group(2) | 0x80, group(3)])
    }

    /// Starts an array whose length is not known yet.
    pub(super) fn begin_array(self, out: &mut Writer<'_>) -> OpenArray {
        OpenArray { len_at: out.later_i32(), encoding: self }
    }

    /// Ends a header, a body, or a struct in an array. No request has any tagged fields.
    pub(super) fn end_struct(self, out: &mut Writer<'_>) {
        if self.is_flexible() {
            out.i8(0);
        }
    }
}

/// An array in a request, whose length is filled in after its items.
#[must_use]
pub struct OpenArray {
    len_at: usize,
    encoding: Encoding,
}

impl OpenArray {
    /// As [`Self::end`], for items that must not move because pages are lent between them. Also ends the struct that
    /// holds the array.
    #[inline(always)]
    pub fn end_in_place(self, out: &mut Writer<'_>, len: u32) {
        out.patch_i32(self.len_at, self.encoding.padded_len(len));
        self.encoding.end_struct(out);
    }

    /// Fills in the number of items. A flexible length is shorter than the room left for it, so the items move up.
    pub fn end(self, out: &mut Writer<'_>, len: u32) {
        if self.encoding.is_flexible() {
            out.shrink(self.len_at..self.len_at + 4, uvarint(len + 1, &mut [0; MAX_UVARINT_LEN]));
        } else {
            out.patch_i32(self.len_at, len as i32);
        }
    }
}

/// Encodes `value` in seven bits a byte, low bits first.
fn uvarint(mut value: u32, buffer: &mut [u8; MAX_UVARINT_LEN]) -> &[u8] {
    let mut len = 0;
    for byte in buffer.iter_mut() {
        len += 1;
        *byte = value as u8;
        value >>= 7;
        if value == 0 {
            break;
        }
        *byte |= 0x80;
    }
    buffer.get(..len).unwrap_or_default()
}
