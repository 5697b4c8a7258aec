//! Compressing batches on their way out.
//!
//! The pool stays uncompressed. Each attempt is compressed straight into its socket's send buffer, so compression needs
//! no pages, and a full pool cannot hold it up.

#[cfg(feature = "lz4")]
pub(crate) mod lz4;

use crate::Bytes;
use crate::common::codec::Writer;
use crate::common::gated::Gated;
use crate::common::linked::HAS_COMPRESSION;
use crate::common::storage::Owned;
use crate::common::unwind::contain;
use crate::kafka::wire::produce::PARTITION_LEN;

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

/// The runner's codec, if it has one. Without the `compression` feature it never has, and this takes no space.
#[derive(Default)]
pub(crate) struct Compressor(Gated<Option<Chosen>, { HAS_COMPRESSION as usize }>);

struct Chosen {
    codec: Owned<dyn Codec>,
    /// The bytes of records and of a topic's name that are sure to fit a send buffer once compressed.
    fitting: u32,
}

impl Compressor {
    /// A send buffer that exists already has only so much `room` for a batch, so batches then shrink to fit it.
    pub fn new(codec: Owned<dyn Codec>, longest_write: usize, room: Option<usize>) -> Self {
        let fitting = room.map_or(longest_write, |room| room.saturating_sub(OVERHEAD) / 6 * 5);
        Self(Gated::new(Some(Chosen { codec, fitting: fitting as u32 })))
    }

    /// The room that a send buffer needs to compress `longest_write` bytes.
    pub fn scratch_len(longest_write: usize) -> usize {
        room_for(longest_write)
    }

    /// The most bytes of records in a batch of `topic`. There is no limit without a codec.
    #[inline(always)]
    pub fn batch_limit(&self, topic: &str) -> u32 {
        self.0.as_ref().map_or(u32::MAX, |chosen| chosen.fitting.saturating_sub(topic.len() as u32))
    }

    /// Whether a batch of `len` bytes can be compressed into what is left of `out`. Without a codec it needs no room.
    #[inline(always)]
    pub fn has_room(&self, len: u32, out: &Writer<'_>) -> bool {
        self.0.as_ref().is_none() || out.room() >= PARTITION_LEN + room_for(len as usize)
    }

    /// Compresses `records` into the room of `out`, leaving a gap for the partition's and the batch's headers.
    /// Gives the codec's id and the length, unless there is no codec or the records do not shrink.
    #[inline(always)]
    pub fn compress(&mut self, records: Bytes<'_>, out: &mut Writer<'_>) -> Option<(u8, u32)> {
        let codec = &mut self.0.as_mut()?.codec;
        let output = out.unwritten().get_mut(PARTITION_LEN..)?;
        let len = contain(|| codec.compress(records, output)).flatten()?;
        (len < records.len()).then(|| (codec.id(), len as u32))
    }
}
