//! Why records cannot be handed over.

use core::fmt;

use super::TopicName;

/// A partition, of a topic that is given by its index in the subscription.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) struct TopicPartition {
    pub topic: u16,
    pub partition: u16,
}

/// The name of the topic that an error is about. Errors are kept small, so it holds only the first 63 bytes, or 23
/// where there is no operating system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicLabel(pub(crate) TopicName);

impl TopicLabel {
    /// The name, or its start.
    pub fn as_str(&self) -> &str {
        self.0.get().unwrap_or_default()
    }
}

impl fmt::Display for TopicLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for TopicLabel {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "{=str}", self.as_str());
    }
}

/// Records that cannot be handed over. Their partition stays at them, and they are tried and reported again until
/// they can be read or are [skipped](crate::consumer::Consumer::skip). Other partitions carry on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[error("partition {} cannot be read at offset {offset}: {flaw}", tp.partition)]
pub struct Unreadable {
    pub(crate) tp: TopicPartition,
    pub(crate) offset: i64,
    /// The offset after what cannot be read.
    pub(crate) end: i64,
    pub(crate) flaw: Flaw,
}

impl Unreadable {
    /// The topic's place in the subscription, from 0.
    pub fn topic_index(&self) -> usize {
        self.tp.topic.into()
    }

    /// The partition.
    pub fn partition(&self) -> u32 {
        self.tp.partition.into()
    }

    /// The offsets that a skip passes over.
    pub fn offsets(&self) -> core::ops::Range<u64> {
        self.offset as u64..self.end as u64
    }

    /// What is wrong with them.
    pub fn flaw(&self) -> Flaw {
        self.flaw
    }
}

/// What is wrong with a record or its batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Flaw {
    /// A record, or a compressed batch, is larger than the consumer's buffer.
    #[error("it does not fit; raise the consumer's buffer (BYTES, max_batch_size or max.batch.size) to at least {0}")]
    TooLarge(u32),
    /// A reply is larger than a requester's room for one.
    #[error("the reply does not fit; raise REPLY to at least {0}")]
    ReplyTooLarge(u32),
    /// The batch grows past [`Subscription::max_batch_size`](crate::consumer::Subscription) as it is decompressed.
    #[error("the batch decompresses to more than max_batch_size; raise that, or the property max.batch.size")]
    ExpandsTooFar,
    /// This consumer cannot decompress the batch.
    #[error("the batch is compressed with {0}, which this consumer cannot undo; send to it uncompressed")]
    Compressed(CodecId),
    /// An lz4 block does not fit the buffer that was given to `with_lz4`.
    #[error("an lz4 block does not fit; give with_lz4 room for the block both compressed and decompressed")]
    BlockTooLarge,
    /// The batch does not match its checksum.
    #[error("the batch fails its CRC; if that lasts, the broker's copy is damaged")]
    Corrupt,
    /// The batch or the record breaks the format.
    #[error("the batch cannot be decoded")]
    Malformed,
    /// The records are in a format from before Kafka 0.11.
    #[error("the records are in a format from before Kafka 0.11")]
    OldFormat,
    /// More aborted transactions overlap here than the consumer can keep track of: 8 in static memory, or 4,096.
    #[error("too many aborted transactions overlap here to tell which records were committed")]
    TooManyAborts,
}

/// How a batch is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum CodecId {
    /// The gzip container.
    Gzip,
    /// One raw snappy block, or the Java client's run of them.
    Snappy,
    /// An LZ4 frame.
    Lz4,
    /// A Zstandard frame.
    Zstd,
}

impl CodecId {
    pub(crate) fn from_id(id: u8) -> Option<Self> {
        [Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd].get(usize::from(id).checked_sub(1)?).copied()
    }
}

impl fmt::Display for CodecId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["gzip", "snappy", "lz4", "zstd"][*self as usize])
    }
}
