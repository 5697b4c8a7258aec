//! Big-endian fields into a buffer.

use core::ops::Range;

/// Appends to a buffer. What does not fit is counted but not stored, so one check at the end serves.
pub struct Writer<'a> {
    buffer: &'a mut [u8],
    len: &'a mut usize,
}

impl<'a> Writer<'a> {
    /// A writer that goes on from `len`, and keeps it up to date.
    pub fn new(buffer: &'a mut [u8], len: &'a mut usize) -> Self {
        Self { buffer, len }
    }

    pub fn len(&self) -> usize {
        *self.len
    }

    pub fn room(&self) -> usize {
        self.buffer.len().saturating_sub(*self.len)
    }

    /// The room, to be filled ahead of time and then taken in by [`Self::skip`].
    pub fn unwritten(&mut self) -> &mut [u8] {
        self.buffer.get_mut(*self.len..).unwrap_or_default()
    }

    pub fn skip(&mut self, len: usize) {
        *self.len += len;
    }

    pub fn truncate(&mut self, len: usize) {
        *self.len = len;
    }

    /// What has been written from `start` on.
    pub fn since(&self, start: usize) -> &[u8] {
        self.buffer.get(start..*self.len).unwrap_or_default()
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.patch(*self.len, bytes);
        *self.len += bytes.len();
    }

    #[inline(always)]
    pub fn i8(&mut self, value: i8) {
        self.bytes(&value.to_be_bytes());
    }

    pub fn i16(&mut self, value: i16) {
        self.bytes(&value.to_be_bytes());
    }

    pub fn i32(&mut self, value: i32) {
        self.bytes(&value.to_be_bytes());
    }

    pub fn i64(&mut self, value: i64) {
        self.bytes(&value.to_be_bytes());
    }

    pub fn string(&mut self, text: &str) {
        self.i16(text.len() as i16);
        self.bytes(text.as_bytes());
    }

    /// Leaves room for a number that is not known yet, and gives its place for [`Self::patch_i32`].
    pub fn later_i32(&mut self) -> usize {
        self.i32(0);
        *self.len - 4
    }

    pub fn patch_i32(&mut self, at: usize, value: i32) {
        self.patch(at, &value.to_be_bytes());
    }

    /// Puts `bytes` in place of the longer `range`, and moves what follows up to them.
    pub fn shrink(&mut self, range: Range<usize>, bytes: &[u8]) {
        // After an overflow the length must stay too long, because bytes have been lost.
        if let Some(written) = self.buffer.get_mut(..*self.len) {
            written.copy_within(range.end.., range.start + bytes.len());
            self.patch(range.start, bytes);
            *self.len -= range.len() - bytes.len();
        }
    }

    fn patch(&mut self, at: usize, bytes: &[u8]) {
        let place = self.buffer.get_mut(at..).unwrap_or_default();
        place.iter_mut().zip(bytes).for_each(|(place, byte)| *place = *byte);
    }
}
