//! Writing bytes to a slice or to pages.

use super::{Draft, Pool};

/// Somewhere to write bytes.
pub trait Sink {
    fn bytes(&mut self, bytes: &[u8]);

    fn byte(&mut self, byte: u8) {
        self.bytes(&[byte]);
    }
}

/// A slice that is known to be long enough.
impl Sink for &mut [u8] {
    #[inline(always)]
    fn bytes(&mut self, bytes: &[u8]) {
        if let Some(place) = self.split_off_mut(..bytes.len()) {
            crate::common::storage::copy(place, bytes);
        }
    }

    #[inline(always)]
    fn byte(&mut self, byte: u8) {
        if let Some(place) = self.split_off_first_mut() {
            *place = byte;
        }
    }
}

/// A draft, and a pool that is known to have the pages that it will need.
pub struct Paged<'a>(pub &'a mut Draft, pub &'a mut Pool);

impl Sink for Paged<'_> {
    fn bytes(&mut self, bytes: &[u8]) {
        self.0.put(bytes, self.1);
    }

    #[inline(always)]
    fn byte(&mut self, byte: u8) {
        self.0.put_byte(byte, self.1);
    }
}
