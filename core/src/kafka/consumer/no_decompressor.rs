//! The stand-in for `decompressor.rs` where there is no heap.

use super::{CodecId, Flaw, Subscription};

#[derive(Default)]
pub(super) struct Decompressor(());

impl Decompressor {
    pub fn decompress(&mut self, codec: CodecId, _: &[u8], _: &Subscription) -> Result<usize, Flaw> {
        Err(Flaw::Compressed(codec))
    }

    #[inline]
    pub fn records(&self) -> Option<&[u8]> {
        None
    }
}
