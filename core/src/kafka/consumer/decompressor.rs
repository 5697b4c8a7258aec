//! Decompressing a batch's records, which needs a heap.

use alloc::vec::Vec;

use super::{CodecId, Flaw, Subscription};

/// Holds the records of the last batch that was decompressed.
#[derive(Default)]
pub(super) struct Decompressor(Vec<u8>);

impl Decompressor {
    /// Gives the length of the records.
    pub fn decompress(&mut self, codec: CodecId, compressed: &[u8], settings: &Subscription) -> Result<usize, Flaw> {
        let decompress = settings.heap.decompress.ok_or(Flaw::Compressed(codec))?;
        self.0.clear();
        // Compaction can leave a batch with no records. No codec would accept its empty body.
        if !compressed.is_empty() {
            decompress(codec, compressed, settings.heap.max_batch_size, &mut self.0)?;
        }
        Ok(self.0.len())
    }

    #[inline]
    pub fn records(&self) -> Option<&[u8]> {
        Some(&self.0)
    }
}
