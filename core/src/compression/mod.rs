//! Compressing batches on their way out.
//!
//! The pool stays uncompressed. Each attempt is compressed straight into its socket's send buffer, so compression needs
//! no pages, and a full pool cannot hold it up.

#[cfg(feature = "lz4")]
mod lz4;

#[cfg(heap)]
use alloc::boxed::Box;

#[cfg(feature = "lz4")]
pub use lz4::Lz4;

use crate::storage::Owned;
use crate::unwind::contain;
use crate::wire::Writer;
use crate::wire::produce::PARTITION_LEN;
use crate::{Bytes, Runner};

/// One of Kafka's compression formats.
pub trait Codec: Send {
    /// Kafka's number for the format: 1 for gzip, 2 for snappy, 3 for lz4 and 4 for zstd.
    fn id(&self) -> u8;

    /// Compresses `records` to the start of `output`, and gives the length. With `None`, or after a panic, they go
    /// as they are.
    fn compress(&mut self, records: Bytes<'_>, output: &mut [u8]) -> Option<usize>;
}

/// What any codec may add to a short input.
const OVERHEAD: usize = 64;

/// The room that any codec needs to compress `len` bytes. Snappy asks for the most: a sixth more.
const fn room_for(len: usize) -> usize {
    len + len / 5 + OVERHEAD
}

/// The runner's codec.
pub(crate) struct Compressor {
    codec: Owned<dyn Codec>,
    /// The bytes of records and of a topic's name that are sure to fit a send buffer once compressed.
    fitting: u32,
}

impl Compressor {
    pub fn batch_limit(&self, topic: &str) -> u32 {
        self.fitting.saturating_sub(topic.len() as u32)
    }

    /// Whether a batch of `len` bytes can be compressed into what is left of `out`.
    pub fn has_room(len: u32, out: &Writer<'_>) -> bool {
        out.room() >= PARTITION_LEN + room_for(len as usize)
    }

    /// Compresses `records` into the room of `out`, leaving a gap for the partition's and the batch's headers.
    /// Gives the codec's id and the length, unless the records do not shrink.
    pub fn compress(&mut self, records: Bytes<'_>, out: &mut Writer<'_>) -> Option<(u8, u32)> {
        let output = out.unwritten().get_mut(PARTITION_LEN..)?;
        let len = contain(|| self.codec.compress(records, output)).flatten()?;
        (len < records.len()).then(|| (self.codec.id(), len as u32))
    }
}

impl Runner {
    /// Compresses every batch that shrinks. Call it before the runner first runs. Each socket then has a larger send
    /// buffer, for one whole request.
    #[cfg(heap)]
    pub fn compress_with(&mut self, codec: Box<dyn Codec>) {
        self.set_codec(Owned::Heap(codec));
    }

    /// As `compress_with`, with no allocator. Batches are kept small enough to fit a socket's send buffer.
    pub fn compress_with_static(&mut self, codec: &'static mut dyn Codec) {
        self.set_codec(Owned::Static(codec));
    }

    fn set_codec(&mut self, codec: Owned<dyn Codec>) {
        let (longest_write, framing) = self.engine.write_sizes();
        #[cfg(heap)]
        {
            self.scratch_size = room_for(longest_write);
        }
        // Buffers that exist already cannot grow, so the batches shrink to fit them.
        let room = self.buffers.first_mut().map(|buffers| buffers.outgoing.split().0.room());
        let fitting = room.map_or(longest_write, |room| room.saturating_sub(framing + OVERHEAD) / 6 * 5);
        self.engine.compressor = Some(Compressor { codec, fitting: fitting as u32 });
    }
}
